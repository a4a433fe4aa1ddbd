import json
import random

import pytest

from neurofab.cli import main
from neurofab.model import InputError, read_data
from neurofab.model.data.columns import Columns
from neurofab.model.data.tables import table

X = [[1.5, -2], [30.25, 0.004], [5, 6.5]]
LOG = """\
Time,State,a,b,note
2024-03-01 10:00:00.5,stall,1.5,-2,
2024-03-01 10:00:01.0,idle,30.25,4e-3,"hot, loud"
2024-03-01 10:00:01.5,run,5,6.5,
"""
NUMBERS = "2,1.5,-2\n0,30.25,4e-3\n1,5,6.5\n"
BY_NAME = {"label": "state", "ignore": "TIME,note"}
BY_NUMBER = {"label": 2, "ignore": [1, "5"]}


@pytest.fixture
def read(tmp_path):
    def read(text, inputs=2, outputs=3, **options):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return read_data(tmp_path / "data.csv", inputs, outputs, Columns.of(**options))

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LOG, BY_NAME),
        (LOG, BY_NUMBER),
        (LOG.partition("\n")[2], BY_NUMBER),
        ("Bench 3,,,,\n" + LOG.replace('"hot, loud"', ""), BY_NAME),
        (LOG.replace(",", ";").replace(".", ","), BY_NAME),
        (LOG.replace(",", "\t").replace("\t ", " "), BY_NAME),
        (NUMBERS, {"label": "1"}),
        ("label,1x1,1x2\n" + NUMBERS, {"label": 1}),
        ("kind,400,410\n" + NUMBERS, {"label": "Kind"}),
        ("y,Y,b\n" + NUMBERS, {"label": "y"}),
        (",y,a,b\n0,2,1.5,-2\n1,0,30.25,4e-3\n2,1,5,6.5\n", {"label": 2}),
        ("id,y,a,b\n0,2,1.5,-2\n1,0,30.25,4e-3\n2,1,5,6.5\n", {"label": "y"}),
        ("a,gap,b,y\n1.5,NaN,-2,2\n30.25,,4e-3,0\n5,1,6.5,1\n", {"ignore": "gap"}),
    ],
)
def test_named_columns_stand_anywhere(read, text, options):
    data = read(text, **options)
    assert (data.x.tolist(), data.labels.tolist()) == (X, [2, 0, 1])


def test_targets_come_in_the_order_given(read):
    data = read('u,a,"v, rms"\n1,7,0\n0,8,1\n', 1, 2, targets='"v, rms", u')
    assert (data.x.tolist(), data.targets.tolist()) == ([[7], [8]], [[0, 1], [1, 0]])
    assert (data.labels, data.input_names) == (None, ("a",))


def test_a_named_target_of_zeros_and_ones_is_no_label(read):
    assert read("5,0\n6,1\n", 1, 1, targets=2).targets.tolist() == [[0], [1]]


@pytest.mark.parametrize("header", ["", "step,b\n", "id,b\n", "index,b\n", "time,b\n"])
@pytest.mark.parametrize("start", [0, 1])
def test_a_first_input_may_count(read, header, start):
    rows = [[start + each, each * each] for each in range(5)]
    text = header + "".join(f"{a},{b}\n" for a, b in rows)
    assert read(text).x.tolist() == rows


def test_naming_the_label_confirms_a_counting_input(read):
    assert read("0,5,1\n1,6,0\n2,7,2\n", label=3).x.tolist() == [[0, 5], [1, 6], [2, 7]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LOG, {"ignore": "note"}, "line 2, column 1 is '2024.*--ignore 1"),
        (LOG, {"label": "mode", "ignore": 5}, "no column is named 'mode'.*'Time', 'State'"),
        (LOG + "x,run,1,,\n", BY_NAME, "line 5, column 4 is empty"),
        (LOG + "x,run,1,2\n", BY_NAME, "line 5, column 5 is empty"),
        (LOG + "x,,1,2,\n", BY_NAME, "line 5, column 2 is empty"),
        (LOG + "x,run,nan,2,\n", BY_NAME, "line 5, column 3 is nan"),
        (LOG.replace("note\n", "note\n10:00,,,,\n"), BY_NAME, "line 2, column 2 is empty"),
        (LOG + 'x,run,1,2,"two\nlines"\n', BY_NAME, "line 6, a quote is left open"),
        ("t,a,b\n9:00,1,2\n9:01,3,4\nTotal,4,6\n", {"ignore": "t"}, "line 4, 'Total'"),
        (NUMBERS, {"label": "y"}, "there is no header"),
        (NUMBERS, {"label": 0}, "no column 0"),
        (NUMBERS, {"label": 1, "ignore": 1}, "named twice"),
        (NUMBERS, {"label": 1, "targets": 2}, "not both"),
        (NUMBERS, {"ignore": "1,2,3"}, "no column for the inputs"),
        (NUMBERS, {"targets": 1}, "1 target columns.*3 outputs"),
        (NUMBERS, {"label": 2}, "line 1, column 2 is 1.5"),
        ("a,b,c,y\n1,2,3,0\n", {"label": "y"}, r"3 columns \('a', 'b', 'c'\).*--ignore"),
        ("y,y,b\n" + NUMBERS, {"label": "y"}, "columns 1 and 2 are both named"),
        ("label,0,1\n" + NUMBERS, {"label": "1"}, "write '#1' or '#3'"),
        ("t,400,410\n" + NUMBERS, {"ignore": 1}, "header or a sample"),
        ("a,label,b\n7,2,0\n9,0,1\n", {}, "in column 2"),
        ("time_s,a,b\n0.1,5,0\n0.2,6,1\n0.3,7,0\n", {}, "holds the time.*--ignore 1"),
        ("1,2,3,4,on\n1,2,3,4,off\n", {}, "column 5 is text"),
        ("5,6,1\n8,7,3\n", {}, "subtract 1"),
        ("1 1\n2 3\n1 2 3 4 5\n", {"label": 1}, "a case file"),
    ],
)
def test_refusals(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)


@pytest.mark.parametrize("text", [NUMBERS, "1 2\n2 3\n1 2 3 4 5\n1 2 3 4 5\n"])
def test_text_past_the_limit(read, monkeypatch, text):
    monkeypatch.setattr(table, "MAX_DATA_VALUES", 8)
    with pytest.raises(InputError, match="past the limit of 8"):
        read(text)


def test_shuffled_columns_are_found_again(read):
    rng = random.Random(0)
    columns = {
        "a": [1.5, 30.25, 5],
        "b": [-2, 0.004, 6.5],
        "y": ["stall", "idle", "run"],
        "when": ["1.3.2024", "2.3.2024", "3.3.2024"],
        "note": ["", "ok", ""],
    }
    for _ in range(100):
        order, separator = rng.sample(list(columns), 5), rng.choice(",;\t")
        rows = [order, *zip(*(columns[name] for name in order), strict=True)]
        text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
        data = read(text, label="y", ignore="when,note")
        assert data.input_names == tuple(name for name in order if name in "ab")
        assert data.x.T.tolist() == [columns[name] for name in data.input_names]
        assert data.labels.tolist() == [2, 0, 1]


def test_mutated_logs_are_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(600):
        text = list(LOG)
        for _ in range(rng.randint(1, 5)):
            start = rng.randrange(len(text) + 1)
            text[start : start + rng.randrange(4)] = rng.choice('\n\t ,;."#e-0\x01\xa0\f')
        try:
            assert read("".join(text), **rng.choice([BY_NAME, BY_NUMBER])).x.shape[1] == 2
        except InputError as error:
            refused += 1
            assert len(str(error).splitlines()) == 1
    assert 0 < refused < 600


def test_every_command_takes_the_options(tmp_path, capsys):
    rng = random.Random(0)
    points = [(rng.uniform(-1, 1), rng.uniform(-1, 1)) for _ in range(200)]
    rows = (f"{'up' if a > b else 'down'},10:{i},{a},{b}\n" for i, (a, b) in enumerate(points))
    (tmp_path / "log.csv").write_text("side,time,a,b\n" + "".join(rows))
    model, core = tmp_path / "m.onnx", tmp_path / "core"

    def run(*words):
        data = ["--data", tmp_path / "log.csv", "--label", "side", "--ignore", "time"]
        assert main([*map(str, [*words, *data]), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    trained = run("train", "--layers", "2,2", "-e", "0.1", "-t", "20", "-o", model)
    assert trained["training"]["accuracy"] > 0.9
    run("build", model, "-o", core, "--no-sim", "--reloadable", "--output", "logits")
    run("reload", core, model, "-o", tmp_path / "again")
    run("compare", core)
    assert run("predict", core, "-o", tmp_path / "out.csv")["rows"] == 200

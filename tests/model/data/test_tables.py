import random

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from neurofab.model.data.columns import ALL_COLUMNS
from neurofab.model.data.dataset import read_data
from neurofab.model.data.input_names import InputNames
from neurofab.model.data.tables.table import read_text
from neurofab.model.errors import InputError

X = [[1.5, -2], [30.25, 0.004], [5, 6.5]]
ROWS = "1.5,-2,2\n30.25,4e-3,0\n5,6.5,1\n"
CLEAN = "a,b,y\n" + ROWS
TEXT_LABELS = 'a,b,y\n1.5,-2,"stall, hot"\n30.25,4e-3,idle\n5,6.5,run 2\n'


def indexed(header, index="012"):
    rows = (f"{i},{row}\n" for i, row in zip(index, ROWS.split(), strict=True))
    return header + "".join(rows)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        if isinstance(content, np.ndarray):
            np.save(tmp_path / "data.npy", content)
            return tmp_path / "data.npy"
        (tmp_path / "data.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return tmp_path / "data.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        '"a","b","y"\n"1,5","-2","2"\n"30,25","4e-3","0"\n"5","6,5","1"',
        "Motor test 3,,\nSample rate,1000\n\n" + CLEAN,
        b"At 20 \xb0C\n" + CLEAN.encode(),
        "a,b,y\nV,A,-\n" + ROWS,
        "# from the bench\n# " + CLEAN + "# end\n",
        indexed(",a,b,y\n"),
        indexed(",a,b,y\n", "pqr"),
        indexed("Unnamed: 0,a,b,y\n", "729"),
        indexed("index,a,b,y\n", "729"),
        indexed("ID,a,b,y\n", "123"),
        TEXT_LABELS,
    ],
)
def test_ways_to_save_the_same_table(saved, text):
    data = read_data(saved(text), 2, 3)
    assert (data.x.tolist(), data.labels.tolist()) == (X, [2, 0, 1])
    assert (data.labels.dtype, data.targets, data.input_names) == (np.int64, None, ("a", "b"))


@pytest.mark.parametrize("text", [ROWS, "Log\n" + ROWS, indexed(",0,1,2\n"), "0,1,y\n" + ROWS])
def test_columns_without_names(saved, text):
    assert read_data(saved(text), 2, 3).x.tolist() == X


@given(
    values=arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e30, 1e30)),
    separator=st.sampled_from(",;\t "),
    header=st.sampled_from(["", "measured on Monday"]),
)
def test_numpy_text_is_read_exactly(tmp_path_factory, values, separator, header):
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    np.savetxt(path, values, delimiter=separator, header=header)
    assert np.array_equal(read_text(path, ALL_COLUMNS, InputNames()).values, values)


@pytest.mark.parametrize(
    ("text", "outputs", "labels", "targets"),
    [
        ("7,8\n", 3, None, None),
        ("7,8,1\n7,8,0\n", 1, [1, 0], None),
        ("7,8,yes\n7,8,no\n", 1, [1, 0], None),
        ("7,8,1\n7,8,2\n", 1, None, [[1], [2]]),
        ("7,8,0,1\n", 2, None, [[0, 1]]),
        ("7,8,9\n", None, [9], None),
        ("7,8,0.5\n", None, None, [[0.5]]),
    ],
)
def test_what_follows_the_inputs(saved, text, outputs, labels, targets):
    data = read_data(saved(text), 2, outputs)
    found = [None if each is None else each.tolist() for each in (data.labels, data.targets)]
    assert found == [labels, targets]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b,y\n", "no row of numbers"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN + "\n1,,1", "line 6, column 2 is empty"),
        (CLEAN + "1,2,", "line 5, column 3 is empty"),
        (CLEAN + "1,2,1,4", "line 5, column 4 is one too many"),
        (CLEAN + "1,NaN,1", "line 5, column 2 is nan"),
        (CLEAN + "1e999,2,1", "line 5, column 1 is inf"),
        (ROWS * 500 + "1,two,1\n" + ROWS, "line 1501, column 2 is 'two'"),
        (indexed(",a,b,y\n") + "3,1,2,7", "line 5, column 4 is 7.*from 0 to 2"),
        (CLEAN + "1,2,0.5", "line 5, column 3 is 0.5"),
        (TEXT_LABELS + "1,2,NA", "line 5, column 3 is 'NA'"),
        (TEXT_LABELS + "1,2,Idle", "4 different labels.*3 classes"),
        ("1,2,3,4\n", "4 columns.*2 inputs, or 3 with a label or 5 with targets"),
        ("1,cat\n", "leaves 1 inputs"),
        ("a,label\n5,1\n", "leaves 1 inputs"),
        ("a,b,y\n1,2,\n3,4,\n", "line 1 names 3 columns"),
        ("label,a,b\n2,5,1\n", "--label or --targets 1;"),
        ("2,5,0\n0,6,0\n1,7,0\n", "--label or --targets 1;"),
        (
            "0,5,1\n1,6,0\n2,7,2\n",
            "counts the rows.*--ignore 1; if it is an input, give --label or --targets 3",
        ),
        (indexed(""), "counts the rows"),
        ("0,1,2\n" + ROWS, "header or a sample"),
        ("1,5;2,5\n1.234;3,5\n", "line 2, column 1 is '1.234'"),
        ("1,234\t5\n", "decimals or thousands"),
        (np.array([[1, 2], [3, np.nan]]), "row 2, column 2 is nan"),
        (np.array([[1, None]]), "not an array of numbers"),
        (np.ones((2, 2), complex), "complex"),
        (np.ones((2, 2, 2)), "one row for each sample"),
        (np.ones((0, 2)), "shape"),
        (np.ones((2, 9)), "transpose"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_refusals(saved, content, cause):
    path = saved(content)
    with pytest.raises(InputError, match=cause) as error:
        read_data(path, 2, 3)
    assert str(error.value).startswith(f"{path}: ")


@pytest.mark.parametrize("header", ["", "a,b,y\n"])
@pytest.mark.parametrize(
    "row", ["x,2,idle", ",2,idle", ",,idle", "nan,nan,new", "#N/A,2,idle", "1,2", "1 V,2 A,new"]
)
def test_a_damaged_first_row_is_no_header(saved, header, row):
    with pytest.raises(InputError, match=f"line {1 + bool(header)}, column"):
        read_text(saved(f"{header}{row}\n3,4,idle\n5,6,run\n"), ALL_COLUMNS, InputNames())


def test_npy_is_mapped_and_not_copied(saved):
    data = read_data(saved(np.array([[1.5, 2, 1], [3, 4, 0]], np.float32)), 2, 2)
    assert (data.x.tolist(), data.labels.tolist()) == ([[1.5, 2], [3, 4]], [1, 0])
    assert not data.x.flags.writeable  # as only the file's own pages are


@pytest.mark.parametrize(("inputs", "rows"), [(2, [[7, 9]]), (1, [[7], [9]])])
def test_npy_vectors(saved, inputs, rows):
    x = read_data(saved(np.array([7, 9], np.uint8)), inputs).x
    assert (x.tolist(), x.dtype) == (rows, np.float64)


def test_cut_off_npy(saved):
    path = saved(np.ones((4, 2)))
    whole = path.read_bytes()
    for size in range(1, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut off"):
            read_data(path, 2)


def test_mutated_text_is_read_or_refused_in_one_line(saved):
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        text = list(rng.choice([CLEAN, ROWS, TEXT_LABELS, indexed(",a,b,y\n")]))
        for _ in range(rng.randint(1, 6)):
            start = rng.randrange(len(text) + 1)
            text[start : start + rng.randrange(4)] = rng.choice('\n\t ,;."#e-0\x01\xa0\f')
        try:
            assert np.isfinite(read_data(saved("".join(text)), 2, 3).x).all()
        except InputError as error:
            refused += 1
            assert len(str(error).splitlines()) == 1
    assert 0 < refused < 1000

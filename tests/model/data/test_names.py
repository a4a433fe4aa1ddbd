"""A build that knows its inputs' names finds them wherever they stand."""

import numpy as np
import pytest

from neurofab import flow
from neurofab.flow.inputs import open_data
from neurofab.model import Dataset, InputError, Wiring
from neurofab.model.data.columns import Columns
from support import random_network, random_rows

NAMES = ("motor speed", "id", "temp")
CELLS = {
    "A": ["1.5", "30.25", "5"],
    "B": ["-2", "0.25", "6.5"],
    "C": ["7", "-8", "9.5"],
    "L": ["2", "0", "1"],
    "W": ["stall", "idle", "run"],
    "N": ["0", "1", "2"],
    "E": ["", "hot", ""],
}
X = [[1.5, -2, 7], [30.25, 0.25, -8], [5, 6.5, 9.5]]


@pytest.fixture
def read(tmp_path):
    def read(header, kinds, names=NAMES, outputs=3, needs_answers=True, **options):
        rows = [",".join(CELLS[kind][row] for kind in kinds) for row in range(3)]
        (tmp_path / "data.csv").write_text("\n".join([header, *rows, ""]), encoding="utf-8")
        keywords = {"names": names, "needs_answers": needs_answers}
        return open_data(
            tmp_path / "data.csv", Wiring.chain([3, outputs]), Columns.of(**options), **keywords
        )

    return read


@pytest.mark.parametrize(
    ("header", "kinds", "has_labels"),
    [
        ("temp,motor speed,id", "CAB", False),
        (" ID ,Temp,Motor_Speed", "BCA", False),
        ("# temp,motorspeed,id", "CAB", False),
        ("Bench 3\ntemp,motor speed,id\nK,rpm,A", "CAB", False),
        ("Bench 3,,,\ntemp,motor speed,id,state", "CABL", True),
        ("Bench,hall,night\ntemp,motor speed,id", "CAB", False),
        ("temp,motor speed,id,state", "CABL", True),
        ("state,temp,motor speed,id", "WCAB", True),
        ("temp,label,motor speed,id,note", "CLABE", True),
        (",time,temp,state,motor speed,id", "NNCLAB", True),
        ("row,motor speed,id,temp", "NABC", False),
        ("note,temp,other,motor speed,id", "ECLAB", False),
        ("TEMP,temp,motor speed,id", "LCAB", True),
        ("p,q,r,state", "ABCL", True),
        ("", "ABCL", True),
    ],
)
def test_inputs_are_found(read, header, kinds, has_labels):
    data = read(header, kinds)
    assert data.x.tolist() == X and data.targets is None
    assert (data.labels is not None and data.labels.tolist()) == (has_labels and [2, 0, 1])


def test_targets_keep_the_order_of_the_file_or_of_the_option(read):
    header, kinds = "u,temp,motor speed,v,id", "LCANB"
    assert read(header, kinds, outputs=2).targets.T.tolist() == [[2, 0, 1], [0, 1, 2]]
    assert read(header, kinds, outputs=2, targets="v,u").targets.T[0].tolist() == [0, 1, 2]
    assert read(header, kinds, label="v").labels.tolist() == [0, 1, 2]


def test_predicting_reads_no_other_column(read):
    assert read("id,temp,motor speed,note", "BCAE", needs_answers=False).x.tolist() == X


def test_names_that_are_numbers_make_a_header(read):
    assert read("420,400,410", "CAB", names=["400", "410", "420"]).x.tolist() == X


def test_a_renamed_column_is_read_in_its_place_with_a_warning(read, caplog):
    assert read("motor speed,current,temp", "ABC").x.tolist() == X
    assert "No column is named 'id'" in caplog.text


def test_twins_are_read_where_they_stood_or_ignored(read):
    assert read("v,v,temp", "ABC", names=["v", "v", "temp"]).x.tolist() == X
    assert read("temp,temp,motor speed,id", "NCAB", ignore=1).x.tolist() == X


@pytest.mark.parametrize(
    ("header", "kinds", "names", "cause"),
    [
        ("temp,motor speed,current", "CAB", NAMES, "is named 'id', though"),
        ("motor speed,id", "AB", NAMES, "is named 'temp', though"),
        ("temp,temp,motor speed,id", "NCAB", NAMES, "columns 1 and 2 are both named 'temp'"),
        ("temp,v,v", "CAB", ["v", "v", "temp"], "2 of the build's inputs are named 'v'"),
        ("temp,motor speed,id", "CAW", NAMES, "column 3 is 'stall', not a plain number"),
        ("temp,motor speed,id", "CEB", NAMES, "line 2, column 2 is empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(read, header, kinds, names, cause):
    with pytest.raises(InputError, match=cause):
        read(header, kinds, names)


class Frame:
    def __init__(self, **columns):
        self.columns = columns

    def __getitem__(self, names):
        return np.column_stack([self.columns[name] for name in names])


def test_predict_and_compare_match_files_and_objects_by_name(tmp_path):
    rows, folder, file = random_rows(200, 3) * [1, 5, 20], tmp_path / "core", tmp_path / "x.csv"
    built = Dataset(rows, input_names=("a", "b", "c"))
    flow.build(random_network([3, 6, 2]), built, folder, simulate=False)
    np.savetxt(file, rows[:, [2, 0, 1]], delimiter=",", header="c,a,b", comments="")
    turned = Dataset(rows[:, [2, 0, 1]], input_names=("c", "a", "b"))
    for data in (file, turned, Frame(c=rows[:, 2], a=rows[:, 0], b=rows[:, 1])):
        assert (flow.predict(folder, data).outputs == flow.predict(folder, rows).outputs).all()
        assert flow.compare(folder, data).sqnr_db == pytest.approx(
            flow.compare(folder, rows).sqnr_db
        )

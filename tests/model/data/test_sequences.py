"""Arrays of shape (sequences, steps, inputs)."""

import numpy as np
import pytest
from scipy.io import savemat

from neurofab.model import InputError, read_data
from neurofab.model.data.columns import Columns

RNG = np.random.default_rng(0)
X, TARGETS = RNG.normal(size=(5, 4, 2)), RNG.normal(size=(5, 4, 3))
LABELS = RNG.integers(3, size=(5, 4))


@pytest.fixture(params=["npz", "mat"])
def saved(tmp_path, request):
    def save(**arrays):
        path = tmp_path / f"data.{request.param}"
        savemat(path, arrays) if request.param == "mat" else np.savez(path, **arrays)
        return path

    return save


def test_answers_have_a_row_for_each_step(saved):
    data = read_data(saved(x=X, y=TARGETS), 2, 3, sequences=True)
    assert data.x.tolist() == X.tolist()
    assert data.targets.tolist() == [step for each in TARGETS.tolist() for step in each]
    labels = read_data(saved(x=X, y=LABELS), 2, 3, sequences=True).labels
    assert labels.tolist() == [step for each in LABELS.tolist() for step in each]


@pytest.mark.parametrize(("y", "options"), [(LABELS[:, 0], {"label": "y"}), (TARGETS[:, 0], {})])
def test_answers_for_whole_sequences_are_left_out(saved, caplog, y, options):
    data = read_data(saved(x=X, y=y), 2, 3, Columns.of(**options), sequences=True)
    assert (data.x.tolist(), data.labels, data.targets) == (X.tolist(), None, None)
    assert "Not reading 'y'" in caplog.text


def test_as_many_steps_as_outputs_need_an_option(saved):
    path = saved(x=X, y=LABELS)
    with pytest.raises(InputError, match="label for each step or targets for each sequence"):
        read_data(path, 2, 4, sequences=True)
    assert len(read_data(path, 2, 4, Columns.of(label="y"), sequences=True).labels) == 20


def test_without_state_a_sequence_is_a_row(saved):
    data = read_data(saved(x=X, y=LABELS[:, 0]), 8, 3)
    assert data.x.tolist() == [np.concatenate(each).tolist() for each in X]
    assert data.labels.tolist() == LABELS[:, 0].tolist()


def test_a_lone_array_may_hold_its_labels_and_a_table_stays(tmp_path):
    np.save(path := tmp_path / "x.npy", np.dstack([X, LABELS]))
    data = read_data(path, 2, 3, sequences=True)
    assert (data.x.tolist(), data.labels.tolist()) == (X.tolist(), LABELS.ravel().tolist())
    np.save(path := tmp_path / "table.npy", X[0])
    assert read_data(path, 2, sequences=True).x.tolist() == X[0].tolist()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X, "y": TARGETS[:, :3]}, "do not match"),
        ({"x": X, "y": LABELS[:4]}, "do not match"),
        ({"x": TARGETS, "y": LABELS}, "3 columns, but the network takes 2"),
        ({"x": np.where(X == X[2, 1, 0], np.nan, X)}, "sequence 3, step 2, column 1 is nan"),
    ],
)
def test_refusals(saved, arrays, cause):
    with pytest.raises(InputError, match=cause):
        read_data(saved(**arrays), 2, 3, sequences=True)

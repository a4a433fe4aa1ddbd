import numpy as np
import pytest

from neurofab.model import InputError, read_data
from neurofab.model.activations import DEFINITIONS, softmax
from neurofab.model.training.gradients import Parameters
from neurofab.model.training.trainer import Recipe, fit_network, loss_and_gradient
from support import random_network, random_rows


@pytest.mark.parametrize("hidden", DEFINITIONS)
@pytest.mark.parametrize(
    ("last", "has_softmax", "loss"),
    [
        ("tanh", False, "squared"),
        ("linear", True, "squared"),
        ("linear", True, "cross-entropy"),
        ("sigmoid", False, "cross-entropy"),
    ],
)
def test_gradients_match_finite_differences(hidden, last, has_softmax, loss):
    parameters = Parameters(random_network([3, 4, 4, 3], [hidden, hidden, last], 3, has_softmax))
    x, targets = random_rows(5, 3), softmax(random_rows(5, 3, seed=2))
    loss_and_gradient(parameters, x, targets, loss)
    gradient, slopes = parameters.gradient.copy(), []
    for nudge in np.eye(len(gradient)) * 1e-6:
        parameters.values += nudge
        above = loss_and_gradient(parameters, x, targets, loss)
        parameters.values -= 2 * nudge
        slopes.append((above - loss_and_gradient(parameters, x, targets, loss)) / 2e-6 / len(x))
        parameters.values += nudge
    assert gradient == pytest.approx(slopes, abs=1e-7)


def test_momentum_steps_case_by_case_as_on_paper():
    network, cases = random_network([1, 1]), [(1.0, 2.0), (3.0, -1.0)]
    w, b, dw, db = network.layers[0].weights.item(), network.layers[0].bias.item(), 0, 0
    for x, t in cases * 3:
        error = t - (w * x + b)
        dw, db = 0.05 * error * x + 0.5 * dw, 0.05 * error + 0.5 * db
        w, b = w + dw, b + db
    x, t = np.array(cases).T[:, :, None]
    (layer,) = fit_network(network, x, t, Recipe(passes=3, eta=0.05, alpha=0.5)).layers
    assert (layer.weights.item(), layer.bias.item()) == pytest.approx((w, b))


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 1\n1 2 3\n4 5 6\n",
        "\ufeff\r\n1\t2\r\n\r\n2 1 \r\n# cases\r\n1.0  2 3\r\n4 5e0 6",
    ],
)
def test_a_case_file_serves_as_data(tmp_path, text):
    (tmp_path / "data.txt").write_bytes(text.encode())
    data = read_data(tmp_path / "data.txt", 2, 1)
    assert (data.x.tolist(), data.targets.tolist()) == ([[1, 2], [4, 5]], [[3], [6]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 3\n2 1\n1 2 3\n4 5 6\n", "announces 3 cases, but 2"),
        ("1 2\n2 1\n1 2 3\n4 5\n", "line 4, column 3 is empty: give the row 3 values"),
        ("1 2\n2 1\n1 2 3\n4 nan 6\n", "line 4, column 2"),
        ("1 1\n3 1\n1 2 3 4\n", "3 inputs and 1 targets"),
    ],
)
def test_a_bad_case_file_is_refused(tmp_path, text, cause):
    (tmp_path / "data.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_data(tmp_path / "data.txt", 2, 1)


def test_a_table_of_two_columns_is_not_taken_for_a_case_file(tmp_path):
    (tmp_path / "data.txt").write_text("1 7\n1 1\n5 6\n")
    assert read_data(tmp_path / "data.txt", 2, 3).x.shape == (3, 2)

import re

import numpy as np
import onnxruntime
import pytest

from neurofab import flow
from neurofab.cli import main
from neurofab.model import Dataset, InputError, Layer, Network, load
from neurofab.model.activations import DEFINITIONS
from support import ROOT, random_network, random_rows

GATES, DIGITS = ROOT / "examples/gates/data.txt", ROOT / "examples/digits/digits.csv"
INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
# As printed by Jaeyeong Yang's "Multilayer Perceptron" program: a row per neuron, bias first.
PUBLISHED_WEIGHTS = [
    [
        [2.554752, -5.885810, -6.037463],
        [6.903305, -4.302409, -5.145883],
        [-2.980794, 5.578378, 0.802870],
    ],
    [
        [-0.015197, -1.812910, -7.211772, 3.813242],
        [3.729935, -6.422554, -1.156519, 4.435602],
        [1.502379, 1.134523, 2.860297, -8.014769],
        [2.423113, 8.414084, -7.152882, 1.065576],
    ],
]
PUBLISHED_OUTPUTS = [
    [0.000, 0.040, 0.993, 0.958],
    [0.003, 0.953, 0.959, 0.035],
    [0.038, 0.999, 0.037, 0.050],
    [0.959, 1.000, 0.002, 0.950],
]


def from_printed(layers):
    return Network([Layer(rows[:, 1:].T, rows[:, 0], "sigmoid") for rows in map(np.array, layers)])


def test_the_published_weights_give_the_published_outputs(tmp_path):
    network = from_printed(PUBLISHED_WEIGHTS)
    assert network.predict(INPUTS).round(3).tolist() == PUBLISHED_OUTPUTS
    built = flow.build(network, GATES, tmp_path, vectors=50)
    assert built.verification.coverage["data row"] == 4  # so the RTL gave exactly these:
    assert np.abs(flow.predict(tmp_path, INPUTS).outputs - PUBLISHED_OUTPUTS).max() <= 0.005


def test_nine_of_ten_seeds_learn_the_gates():
    results = [flow.train(GATES, seed=seed) for seed in range(10)]
    errors = [np.abs(r.network.predict(INPUTS) - r.cases.targets).max() for r in results]
    assert sum(error <= 0.12 for error in errors) >= 9


def test_the_printed_weights_give_the_printed_outputs(monkeypatch, capsys):
    monkeypatch.chdir(GATES.parent)
    assert main(["train", "-t", "300", "-a", "0.5", "-f", "Logistic", "-v"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("[PARAMETERS]\n    ACT_FUNC: Sigmoid function\n     N_TRAIN: 300\n")
    assert "      N_NODE: [ 2 3 4 ]\n" in out and "       ALPHA: 0.500000\n" in out
    assert "[CASE 1]   x: [ 0.000 1.000 ] / t: [ 0.000 1.000 1.000 0.000 ] / y: [ " in out
    assert err.count("[TRAIN ") == 300
    rows = [list(map(float, row.split())) for row in re.findall(r"\[ ([-\d. ]+) \]", out)]
    outputs = from_printed([rows[1:4], rows[4:8]]).predict(INPUTS)
    assert outputs == pytest.approx(np.array(rows[10::3]), abs=6e-4)


def test_the_digits_example_comes_from_the_trainer():
    trained = flow.train(DIGITS, layers=[64, 32, 10])
    assert trained.validation.rows == 359 and trained.validation.accuracy >= 0.97
    x = np.loadtxt(DIGITS, delimiter=",")[:, :64]
    example = load(DIGITS.with_suffix(".onnx")).predict(x)
    assert (example.argmax(1) == trained.network.predict(x).argmax(1)).mean() > 0.995


@pytest.mark.parametrize("optimizer", ["adam", "momentum"])
def test_a_regressor_learns_in_physical_units(optimizer):
    u = random_rows(600, 3)
    x = u * [0.01, 900, 0] + [0, 3000, 48]
    targets = np.column_stack([500 + 80 * np.tanh(u[:, 0] + u[:, 1]), 0.001 * u[:, 0]])
    trained = flow.train(
        Dataset(x, targets=targets), layers=[3, 16, 2], function="tanh", optimizer=optimizer
    )
    assert ((trained.network.predict(x) - targets).std(axis=0) < 0.06 * targets.std(axis=0)).all()


@pytest.mark.parametrize("name", DEFINITIONS)
def test_saved_models_run_in_onnxruntime_and_as_uz_nn(tmp_path, name):
    name += ":0.3" * (DEFINITIONS[name].default_alpha is not None)
    network, x = random_network([3, 5, 4], name, softmax=True), random_rows(20, 3)
    flow.save_model(network, tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    expected = pytest.approx(network.predict(x), abs=1e-5)
    assert session.run(None, {"input": x.astype(np.float32)})[0] == expected
    assert load(tmp_path / "net.onnx").predict(x) == expected
    flow.save_model(network, tmp_path / "uz")
    assert load(tmp_path / "uz", f"{name},softmax").predict(x) == expected


def test_divergence_names_its_cause_and_saves_nothing(tmp_path, capsys):
    out = tmp_path / "net.onnx"
    assert main(["train", "-d", str(GATES), "-f", "identity", "-e", "50", "-o", str(out)]) == 1
    assert "lower the learning rate" in capsys.readouterr().err and not out.exists()


def test_a_folder_with_a_deeper_network_is_not_mixed_into(tmp_path):
    flow.save_model(random_network([2, 3, 3, 4]), tmp_path)
    with pytest.raises(InputError, match="layer3"):
        flow.train(GATES, tmp_path)


@pytest.mark.parametrize(
    "flags",
    [
        "-e 0",
        "-a 1",
        "-t -1",
        "-f geglu",
        "-f relu,relu,relu",
        "-d gone.txt",
        "-o net.pt",
        "--validation 1",
    ],
)
def test_bad_flags(flags, capsys):
    assert main(["train", "-d", str(GATES), *flags.split()]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1

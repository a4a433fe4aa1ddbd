import numpy as np
import onnxruntime
import pytest

from graphs import autoencoder_score, recurrent
from neurofab import flow
from neurofab.model import InputError, Layer, Network, load
from neurofab.model.activations import DEFINITIONS

RNG = np.random.default_rng(0)
X = RNG.normal(0, 2, (40, 3)).astype(np.float32)
FIRST, LAST = RNG.normal(size=(2, 3, 3))


@pytest.mark.parametrize(
    ("name", "ending"),
    [*((name, None) for name in DEFINITIONS), ("relu", "argmax"), ("relu", "log_softmax")],
)
def test_a_saved_chain_runs_in_onnxruntime_and_is_read_back(tmp_path, name, ending):
    network = Network([Layer(FIRST, np.ones(3), name), Layer(LAST, np.ones(3))], ending=ending)
    flow.save_model(network, tmp_path / "a.onnx")
    (y,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"input": X})
    assert y == pytest.approx(network.predict(X), abs=1e-4)
    again = load(tmp_path / "a.onnx")
    assert again.predict(X) == pytest.approx(y, abs=1e-4)
    assert again.layers[0].activation.name == name.removesuffix("2")


@pytest.mark.parametrize("name", ["a.onnx", "uz_nn"])
@pytest.mark.parametrize("network", [autoencoder_score(4, 2), recurrent("gru", 2, [3], 1)])
def test_only_chains_are_saved(tmp_path, name, network):
    with pytest.raises(InputError, match="only a chain"):
        flow.save_model(network, tmp_path / name)


def test_uz_nn_drops_no_ending(tmp_path):
    with pytest.raises(InputError, match="final argmax"):
        flow.save_model(Network([Layer(LAST, np.ones(3))], ending="argmax"), tmp_path / "uz_nn")

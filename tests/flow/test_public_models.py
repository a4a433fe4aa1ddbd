"""Every public model goes all the way: read, quantised, and its Verilog simulated."""

import numpy as np
import pytest

from neurofab import flow
from neurofab.model import load, sqnr_db

MODELS = {
    "ultrazohm/full_example": "relu,relu,linear",
    "ultrazohm/mlp_three_layer": "relu,relu,relu,linear",
    "ultrazohm/ddpg_pmsm": "relu,tanh",
    "ultrazohm/iemdc": "relu,relu,relu,tanh",
    "hls4ml/KERAS_1layer.json": None,
    "hls4ml/KERAS_3layer.json": None,
    "hls4ml/KERAS_3layer_batch_norm.json": None,
    "hls4ml/KERAS_mnist_mlp.json": None,
    "hls4ml/two_layer_keras.onnx": None,
    "hls4ml/three_layer_keras.onnx": None,
    "hls4ml/three_layer_bn_keras.onnx": None,
    "hls4ml/three_layer_pytorch.onnx": None,
    "juliareach/attitude_control_3_64_torch.onnx": None,
    "juliareach/spacecraft.onnx": None,
    "mujoco_playground/go1_policy.onnx": None,
    "onnx/test_Linear/model.onnx": None,
    "onnx/test_Linear_no_bias/model.onnx": None,
}


def rows_for(path, inputs):
    rng = np.random.default_rng(0)
    if "mnist" not in path.name:
        return rng.uniform(-1, 1, (1000, inputs))
    digits = np.loadtxt(path.with_name(f"{path.stem}_inputs.dat")).reshape(-1, 28, 28)
    moved = [np.roll(digits, rng.integers(-3, 4, 2), (1, 2)) for _ in range(200)]
    return np.reshape(moved, (-1, inputs)) * rng.uniform(0.5, 1, (600, 1))


@pytest.mark.parametrize(("name", "activations"), MODELS.items())
def test_builds_and_verifies(shared_models, tmp_path, name, activations):
    path = shared_models / name
    rows = rows_for(path, load(path, activations).sizes[0])
    built = flow.build(path, rows, tmp_path, activations=activations, vectors=8, multipliers=32)
    assert built.verification.vectors == 8
    assert built.comparison.sqnr_db >= 40


QUANTIZED = [
    "qonnx_zoo/TFC_1W1A.onnx",
    "qonnx_zoo/TFC_2W2A.onnx",
    "tflite_micro/hello_world_int8.tflite",
    "mlperf_tiny/ad01_int8.tflite",
    "cartpole/Dense-7IN-32H1-32H2-1OUT-8.keras",
]
FLOAT = ["tflite_micro/hello_world_float.tflite", "cartpole/Dense-7IN-32H1-32H2-1OUT-0.keras"]


@pytest.mark.parametrize("name", QUANTIZED + FLOAT)
def test_it_gives_what_its_own_runtime_gave(shared_models, tmp_path, name):
    path = shared_models / name
    with np.load(path.with_suffix(".io.npz")) as rows:
        x, y = rows["x"], rows["y"]
    built = flow.BuildFolder(flow.build(path, x, tmp_path, vectors=3, multipliers=32).folder)
    assert built.network.predict(x) == pytest.approx(y, abs=1e-5)
    if name in QUANTIZED:
        assert built.fixed.predict(x) == pytest.approx(y, abs=1e-5)
    else:
        assert sqnr_db(y, built.fixed.predict(x)) >= 40


def test_an_nnet_file_needs_no_rows(shared_models, tmp_path):
    built = flow.build(shared_models / "nnet/TestNetwork.nnet", None, tmp_path, vectors=3)
    assert built.comparison.sqnr_db >= 40 and built.verification.vectors == 3

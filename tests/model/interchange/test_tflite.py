"""Files from TensorFlow's converter, against the outputs of LiteRT's reference kernels."""

import random

import numpy as np
import pytest

from neurofab.model import InputError, load, quantize
from support import ROOT

FOLDER = ROOT / "tests/fixtures/tflite"


def case(name):
    with np.load(FOLDER / "outputs.npz") as rows:
        return load(FOLDER / f"{name}.tflite"), rows[f"{name}_x"], rows[f"{name}_y"]


@pytest.mark.parametrize(
    "name",
    [
        "dense_float16",
        *(f"{x}_float32" for x in "activations branches classifier convolutions".split()),
        *("lstm_float32", "unrolled_gru_float32"),
    ],
)
def test_float_models(name):
    network, x, y = case(name)
    assert network.predict(x) == pytest.approx(y, abs=2e-5) and not network.is_quantized


def test_int8_dense_layers_are_exact():
    network, x, y = case("dense_int8")
    fixed = quantize(network)
    scale, zero = (each[0] for each in fixed.output_coding)
    assert np.array_equal(fixed.run_codes(fixed.encode(x))[0], np.rint(y / scale) + zero)
    assert [layer.weight_bits for layer in fixed.layers] == [8, 8, 8]


def test_int8_between_float_ports_is_exact_up_to_its_softmax():
    network, x, y = case("classifier_int8_inside")
    assert np.abs(network.predict(x) - y).max() <= 1 / 256
    assert all(layer.is_exact for layer in quantize(network, x).layers[:3])


@pytest.mark.parametrize("name", ["branches_int8", "convolutions_int8"])
def test_other_int8_kernels_are_followed_to_a_code_or_two(name):
    """They round twice, where a core rounds once."""
    network, x, y = case(name)
    assert np.abs((network.predict(x) - y) / network.layers[-1].quantizer.scale).max() < 2.5


def test_int8_weights_alone_are_read_with_a_warning(caplog):
    network, x, y = case("dense_int8_weights")
    assert "answers will differ a little" in caplog.text
    assert np.abs(network.predict(x) - y).max() < 0.02 * np.abs(y).max()


def test_a_stream_keeps_a_cell_clip_that_one_sequence_cannot_reach(tmp_path):
    whole = (FOLDER / "lstm_float32.tflite").read_bytes()
    with np.load(FOLDER / "outputs.npz") as rows:
        x, y = rows["stream_x"], rows["stream_y"]

    def stream(clip):
        path = tmp_path / "a.tflite"
        path.write_bytes(whole.replace(np.float32(10).tobytes(), np.float32(clip).tobytes()))
        return load(path, stream=True).predict(x)

    assert stream(10)[13::14] == pytest.approx(y, abs=2e-5)
    assert stream(0)[13::14] != pytest.approx(y, abs=0.01)
    assert stream(14) == pytest.approx(stream(13.9999), abs=1e-3)  # it has 14 steps
    assert stream(14) != pytest.approx(stream(0), abs=0.01)


def test_a_loop_is_refused_with_a_cure():
    with pytest.raises(InputError, match="'WHILE': give the Keras model"):
        load(FOLDER / "gru_float32.tflite")


@pytest.mark.parametrize("name", ["branches_int8", "convolutions_float32"])
def test_mutated_files_load_or_are_refused(tmp_path, name):
    whole, rng, path = (
        (FOLDER / f"{name}.tflite").read_bytes(),
        random.Random(0),
        tmp_path / "a.tflite",
    )
    refused = 0
    for _ in range(150):
        mutated = bytearray(whole)
        mutated[rng.randrange(len(whole))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        path.write_bytes(mutated[: rng.choice([None] * 9 + [rng.randrange(1, len(whole))])])
        try:
            load(path)
        except InputError as error:
            assert len(str(error).splitlines()) == 1
            refused += 1
    assert refused > 10

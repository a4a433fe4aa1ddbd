import json
import random
import zipfile
from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from safetensors.numpy import save_file

from neurofab.model import InputError, load
from support import ROOT


def save(folder, arrays, suffix="npz"):
    path = folder / f"model.{suffix}"
    if suffix == "npz":
        np.savez_compressed(path, **arrays)
    else:
        save_file({name: np.ascontiguousarray(each) for name, each in arrays.items()}, path)
    return path


def pairs_of(sizes):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=(m, n)), rng.normal(size=n)) for m, n in pairwise(sizes)]


def state_dict(pairs, names):
    arrays = {}
    for name, (weights, bias) in zip(names, pairs, strict=True):
        arrays |= {f"{name}.weight": weights.T, f"{name}.bias": bias}
    return arrays


def assert_reads_as(path, pairs):
    network = load(path, ["tanh"] * len(pairs))
    read = [(layer.weights.tolist(), layer.bias.tolist()) for layer in network.layers]
    assert read == [(w.astype(float).tolist(), b.astype(float).tolist()) for w, b in pairs]


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
@pytest.mark.parametrize(
    ("sizes", "names"),
    [
        ([3] * 13, [f"net.{2 * number}" for number in range(12)]),
        ([4, 8, 8, 2], ["fc1", "fc2", "classifier"]),
        ([4, 8, 6, 2], ["input", "hidden", "head"]),
    ],
)
def test_state_dicts(tmp_path, suffix, sizes, names):
    pairs = pairs_of(sizes)
    assert_reads_as(save(tmp_path, state_dict(pairs, names), suffix), pairs)


@pytest.mark.parametrize("kind", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_exact(tmp_path, kind):
    pairs = [(w.astype(kind), b.astype(kind)) for w, b in pairs_of([5, 4, 3])]
    assert_reads_as(save(tmp_path, state_dict(pairs, "02"), "safetensors"), pairs)


def test_a_file_written_by_pytorch_gives_its_outputs():
    folder = ROOT / "tests" / "fixtures" / "tensors"
    saved = json.loads((folder / "outputs.json").read_text())
    network = load(folder / "bfloat16.safetensors", ["tanh"] * 6)
    assert network.predict(saved["x"]) == pytest.approx(np.array(saved["y"]), abs=1e-12)


def test_a_layer_without_a_bias(tmp_path):
    path = save(tmp_path, {"weight": np.array([[1.0, 2], [3, 4]])})
    assert load(path, "linear").predict([1, 10]).tolist() == [21, 43]


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 3), min_size=2, max_size=5),
    st.sampled_from(["W{0} b{0}", "arr_{1} arr_{2}", "layer{0}_weights layer{0}_bias"]),
    st.booleans(),
)
def test_shapes_settle_the_orientation_or_it_is_refused(tmp_path_factory, sizes, style, transposed):
    pairs, arrays = pairs_of(sizes), {}
    for number, (weights, bias) in enumerate(pairs):
        names = style.format(number, 2 * number, 2 * number + 1).split()
        arrays |= dict(zip(names, (weights.T if transposed else weights, bias), strict=True))
    path = save(tmp_path_factory.mktemp("npz"), arrays)
    if len(set(sizes)) == 1:
        with pytest.raises(InputError, match="and as its transpose"):
            load(path)
    else:
        assert_reads_as(path, pairs)


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"encoder.weight": (2, 5), "decoder.weight": (5, 2)}, "order of .* is unclear"),
        ({"fc1.weight": (2, 5), "fc2.weight": (5, 4)}, "one chain"),
        ({"body.weight": (8, 4), "mean.weight": (2, 8), "std.weight": (2, 8)}, "one chain"),
        ({"0.weight": (2, 5), "0.bias": (5,)}, "one chain"),
        ({"0.weight": (2, 2), "00.weight": (2, 2)}, "the same thing"),
        ({"0.weight": (2, 5), "log_std": (2,)}, "'log_std'.*no dense layer's"),
        ({"0.weight": (2, 5), "1.bias": (2,)}, "'1.bias'.*no dense layer's"),
        ({"0.weight": (2, 5), "1.weight": (2,)}, "'1.weight'.*no dense layer's"),
        ({"0.weight": (2, 5), "1.running_mean": (2,), "1.weight": (2,)}, "BatchNorm.*ONNX"),
        ({"0.weight": (2, 1, 3, 3)}, "convolution.*ONNX"),
        ({"rnn.weight_ih_l0": (2, 2)}, "recurrent.*ONNX"),
        ({}, "no arrays"),
    ],
)
def test_refused_arrangements(tmp_path, suffix, shapes, cause):
    path = save(tmp_path, {name: np.ones(shape) for name, shape in shapes.items()}, suffix)
    with pytest.raises(InputError, match=cause):
        load(path, "relu")


@pytest.mark.parametrize(
    ("suffix", "kind", "cause"),
    [("npz", object, "pickle"), ("npz", "i1", "int8 values"), ("safetensors", "i1", "I8 values")],
)
def test_refused_types(tmp_path, suffix, kind, cause):
    with pytest.raises(InputError, match=cause):
        load(save(tmp_path, {"weight": np.ones((2, 3), kind)}, suffix), "relu")


def test_a_declared_huge_shape_is_not_allocated(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("w.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path / "a.npz", "relu")


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_mutated_files_load_or_are_refused(tmp_path, suffix):
    path = save(tmp_path, state_dict(pairs_of([3, 4, 2]), "02"), suffix)
    original, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        content = bytearray(original)
        content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            assert load(path, "relu,relu").sizes == (3, 4, 2)
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
            refused += 1
    assert 0 < refused < 300

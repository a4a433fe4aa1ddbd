import json
import random
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest

from neurofab.model import InputError, load
from neurofab.model.files import child
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "keras"
MODELS = ("sequential", "nested", "clipping")
KERNEL = "layers/dense/vars/0"


def assert_matches_keras(path, name):
    saved = json.loads((FIXTURES / f"{name}_outputs.json").read_text())
    assert load(path).predict(saved["x"]) == pytest.approx(np.array(saved["y"]), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    "file",
    [
        *(f"{m}{v}.{s}" for m in MODELS for v in "23" for s in ("keras", "h5")),
        "merges1.h5",
        "sequential2_apart.json",
        "sequential2_apart_weights.h5",
        "sequential3_apart.json",
        "sequential3_apart.weights.h5",
    ],
)
def test_files_written_by_keras_give_its_outputs(file):
    assert_matches_keras(FIXTURES / file, file.split(".")[0].split("_")[0])


GRAPHS = "heads operators convolutions causal cells filters sequences stateful ports".split()


@pytest.mark.parametrize(
    "file",
    [
        *(f"{model}{version}.keras" for model in GRAPHS for version in "23"),
        *(f"{model}{version}.h5" for model in ("heads", "causal", "cells") for version in "23"),
        *(f"{model}2.onnx" for model in ("operators", "causal", "filters", "sequences", "ports")),
    ],
)
def test_branches_and_time_give_the_outputs_of_keras(file):
    name = file.split(".")[0]
    saved, network = (
        json.loads((FIXTURES / f"{name}_outputs.json").read_text()),
        load(FIXTURES / file),
    )
    assert network.predict(saved["x"]) == pytest.approx(np.array(saved["y"]), rel=1e-4, abs=1e-5)
    assert network.wiring.stateful == (name[:-1] in ("causal", "stateful", "ports"))
    assert network.wiring.steps == {"cells": 5, "filters": 6, "sequences": 4}.get(name[:-1], 1)


def test_a_stream_ends_in_the_answer_for_its_sequence():
    saved = json.loads((FIXTURES / "cells3_outputs.json").read_text())
    steps = load(FIXTURES / "cells3.keras", stream=True).predict(np.reshape(saved["x"], (6, 5, 2)))
    assert steps[:, -1] == pytest.approx(np.array(saved["y"]), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "kind", "options", "cause"),
    [
        ("cells3", "GRU", {"go_backwards": True}, "go_backwards"),
        ("cells3", "GRU", {"stateful": True}, "'LSTM' starts afresh.*--stream"),
        ("cells3", "LSTM", {"units": 2}, "needs weights of shapes"),
        ("causal3", "Conv1D", {"kernel_size": [2]}, "kernel does not fit"),
    ],
)
def test_refused_sequence_layers(tmp_path, name, kind, options, cause):
    config, _ = unpack(name, tmp_path)
    model = json.loads(config.read_text())
    next(x for x in model["config"]["layers"] if x["class_name"] == kind)["config"].update(options)
    config.write_text(json.dumps(model))
    with pytest.raises(InputError, match=cause):
        load(packed(config))


def test_published_mnist_outputs(shared_models):
    stem = shared_models / "hls4ml/KERAS_mnist_mlp"
    x, y = np.loadtxt(f"{stem}_inputs.dat"), np.loadtxt(f"{stem}_outputs.dat")
    assert load(f"{stem}.json").predict(x) == pytest.approx(y, rel=1e-3, abs=0)


def test_jet_tagger_matches_its_onnx_twin(shared_models):
    session = onnxruntime.InferenceSession(shared_models / "hls4ml/three_layer_keras.onnx")
    x = np.random.default_rng(0).normal(size=(20, 1, 16)).astype(np.float32)
    y = np.vstack([session.run(None, {session.get_inputs()[0].name: row})[0] for row in x])
    network = load(shared_models / "hls4ml/KERAS_3layer_weights.h5")
    assert network.predict(x[:, 0]) == pytest.approx(y, abs=1e-5)


@pytest.mark.parametrize("name", ["1layer", "3layer", "3layer_batch_norm"])
def test_public_models_match_a_plain_computation(shared_models, name):
    stem = shared_models / f"hls4ml/KERAS_{name}"
    network = load(f"{stem}.json")
    y = x = np.random.default_rng(0).normal(size=(20, network.sizes[0]))
    functions = {
        "linear": lambda v: v,
        "relu": lambda v: v * (v > 0),
        "sigmoid": lambda v: 1 / (1 + np.exp(-v)),
        "softmax": lambda v: np.exp(v) / np.exp(v).sum(1, keepdims=True),
    }
    with h5py.File(f"{stem}_weights.h5") as file:
        for layer in json.loads(Path(f"{stem}.json").read_text())["config"]["layers"]:
            group, config = file[layer["name"]], layer["config"]
            w = {n.split(b"/")[1][:-2].decode(): group[n][()] for n in group.attrs["weight_names"]}
            if "kernel" in w:
                y = y @ w["kernel"] + w["bias"]
            if "gamma" in w:
                y = (y - w["moving_mean"]) / np.sqrt(w["moving_variance"] + config["epsilon"])
                y = y * w["gamma"] + w["beta"]
            y = functions[config.get("activation", "linear")](y)
    assert network.predict(x) == pytest.approx(y, abs=1e-5)


def unpack(name, folder):
    """The unzipped archive is JSON beside a weights file."""
    with zipfile.ZipFile(FIXTURES / f"{name}.keras") as archive:
        archive.extractall(folder)
    return folder / "config.json", folder / "model.weights.h5"


def packed(config, compression=zipfile.ZIP_STORED):
    """The archive again, which is read without the cost of a child process."""
    with zipfile.ZipFile(config.with_name("a.keras"), "w", compression) as archive:
        for name in (config.name, "model.weights.h5"):
            archive.write(config.with_name(name), name)
    return config.with_name("a.keras")


def test_hard_sigmoid_is_never_of_a_guessed_version(tmp_path):
    config, _ = unpack("clipping3", tmp_path)
    model = json.loads(config.read_text())
    del model["config"]["layers"][0]
    config.write_text(json.dumps(model))
    with pytest.raises(InputError, match="differs between Keras 2 and 3"):
        load(packed(config))


@pytest.mark.parametrize("compression", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_unbounded_compression_is_refused(tmp_path, compression):
    with pytest.raises(InputError, match="has a compression"):
        load(packed(unpack("nested3", tmp_path)[0], compression))


def test_a_file_that_hangs_the_hdf5_library_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "BASE_SECONDS", 2)
    content = bytearray((FIXTURES / "nested2.h5").read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 16] = bytes(16)  # free space of size 0 in the text heap
    (tmp_path / "a.h5").write_bytes(content)
    with pytest.raises(InputError, match="did not finish in 2 s"):
        load(tmp_path / "a.h5")


def test_the_child_passes_on_its_warnings(tmp_path, caplog):
    load(unpack("ports3", tmp_path)[0])
    assert "The core keeps the model's state" in caplog.text


def test_the_child_imports_nothing_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "h5py.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert_matches_keras(Path(shutil.copy(FIXTURES / "nested2.h5", "-a.h5")), "nested2")


def test_other_ways_of_saving(tmp_path):
    config, weights = unpack("nested3", tmp_path)
    config.write_text(json.dumps(config.read_text()), encoding="utf-8-sig")
    assert_matches_keras(weights, "nested3")
    assert_matches_keras(shutil.copy(FIXTURES / "nested2.h5", tmp_path / "old.keras"), "nested2")


def test_the_other_half_is_never_guessed(tmp_path):
    config, weights = unpack("nested3", tmp_path)
    shutil.copy(weights, tmp_path / "weights.h5")
    with pytest.raises(InputError, match=r"both model\.weights\.h5 and weights\.h5"):
        load(config)
    config.rename(tmp_path / "another.json")
    with pytest.raises(InputError, match=r"half of a Keras model.*to_json.* model\.json"):
        load(weights)


def test_layer_10_comes_after_layer_2(tmp_path):
    dense = {"units": 1, "use_bias": True, "activation": "relu"}
    layers = [{"class_name": "Dense", "config": dense}] * 12
    (tmp_path / "a.json").write_text(json.dumps({"class_name": "Sequential", "config": layers}))
    with h5py.File(tmp_path / "a.weights.h5", "w") as file:
        for number in range(12):
            place = f"layers\\dense_{number}".removesuffix("_0")  # as once written on Windows
            file[f"{place}/vars/0"], file[f"{place}/vars/1"] = [[1.0]], [float(number)]
    assert [layer.bias[0] for layer in load(tmp_path / "a.json").layers] == list(range(12))


def calls(source, **keywords):
    return [[[source, 0, 0, keywords]]]


@pytest.mark.parametrize(
    ("kind", "entry", "options", "cause"),
    [
        ("Dense", {"class_name": "Conv2D"}, {}, "'Conv2D': it slides along two axes"),
        ("Dense", {"class_name": "Bidirectional"}, {}, "bidirectional layers are not"),
        ("Dense", {"class_name": "MultiHeadAttention"}, {}, "attention is not"),
        ("Dense", {"class_name": "Lambda"}, {}, "'Lambda': its code is never run"),
        ("Dense", {"class_name": "QDense"}, {}, "'QDense': of quantised layers, only QKeras's"),
        ("Dense", {"class_name": "LSTM"}, {"inner_init": "orthogonal"}, "of Keras 1, only dense"),
        ("BatchNormalization", {}, {"mode": 2}, "of Keras 1, only dense"),
        ("Dense", {"class_name": "LayerNormalization"}, {}, "depends on each sample"),
        ("Dense", {"module": "mine"}, {}, "'mine.Dense': it is not supported"),
        ("Dense", {}, {"dtype": "int8_from_float32"}, "computes in 'int8_from_float32'"),
        ("Dense", {}, {"activation": "exponential"}, "activation 'exponential'"),
        ("Dense", {}, {"activation": "softmax"}, "follows a Softmax"),
        ("Dense", {}, {"units": 4}, "needs weights of shapes"),
        ("Dense", {}, {"use_bias": False}, "needs weights of shapes"),
        ("Dense", {"inbound_nodes": calls("nothing")}, {}, "not clear what layer"),
        ("Dense", {"inbound_nodes": calls("flatten") * 2}, {}, "not clear what layer"),
        ("GaussianNoise", {"inbound_nodes": calls("flatten", training=True)}, {}, "training=True"),
        ("Activation", {"class_name": "ReLU"}, {"threshold": 1}, "threshold"),
        ("Activation", {"class_name": "ReLU"}, {"max_value": 6, "negative_slope": 1}, "both a"),
        ("Activation", {"class_name": "Softmax"}, {"axis": 0}, "across the samples"),
        ("BatchNormalization", {"class_name": "Dropout"}, {}, "no layer takes the weights"),
        ("Flatten", {"class_name": "Softmax"}, {"axis": -1}, "not over the values of one sample"),
        ("InputLayer", {}, {"batch_shape": [None, 0, 3]}, "no fixed size"),
        ("InputLayer", {}, {"batch_shape": [None, 10**6, 10**6]}, "past the limit"),
    ],
)
def test_refused_layers(tmp_path, kind, entry, options, cause):
    config, _ = unpack("nested3", tmp_path)
    model = json.loads(config.read_text())
    layer = next(each for each in model["config"]["layers"] if each["class_name"] == kind)
    layer.update(entry)
    layer["config"].update(options)
    config.write_text(json.dumps(model))
    with pytest.raises(InputError, match=cause):
        load(packed(config))


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("link", "HDF5 link"),
        ("external", "stored in another file"),
        ("virtual", "stored in another file"),
        ("huge", "past the limit"),
        ("huge chunk", "past the limit"),
        ("integers", "are int8"),
    ],
)
def test_refused_weights(tmp_path, how, cause):
    config, weights = unpack("nested3", tmp_path)
    other = str(shutil.copy(weights, tmp_path / "other.bin"))
    with h5py.File(weights, "r+") as file:
        del file[KERNEL]
        if how == "link":
            file[KERNEL] = h5py.ExternalLink(other, KERNEL)
        elif how == "virtual":
            layout = h5py.VirtualLayout((6, 3), "f4")
            layout[:] = h5py.VirtualSource(other, KERNEL, (6, 3))
            file.create_virtual_dataset(KERNEL, layout)
        else:
            options = {
                "external": {"external": [(other, 0, 72)]},
                "huge": {"shape": (10**6, 10**6)},
                "huge chunk": {"chunks": (10**8, 3), "maxshape": (None, 3)},
                "integers": {"dtype": "i1"},
            }
            file.create_dataset(KERNEL, **{"shape": (6, 3), "dtype": "f4", **options[how]})
    with pytest.raises(InputError, match=cause):
        load(weights if how == "link" else packed(config))


def test_a_huge_member_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.getinfo("config.json").file_size = 1 << 30
    with pytest.raises(InputError, match="unpacks to 1,073,741,824 bytes"):
        load(tmp_path / "a.keras")


def outcome(path):
    try:
        return type(load(path)).__name__
    except InputError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
        return "refused"


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@pytest.mark.parametrize("name", ["nested3", "heads2", "filters3"])
def test_mutated_configurations_load_or_are_refused(tmp_path, name):
    config, _ = unpack(name, tmp_path)
    text, rng, outcomes = config.read_text(), random.Random(0), set()
    for _ in range(100):
        model = json.loads(text)
        for holder, key in rng.sample(list(slots(model)), 3):
            holder[key] = rng.choice([None, -1, 0, 10**12, 1e308, "x\n", [], {}, [[1]], True])
        config.write_text(json.dumps(model))
        outcomes.add(outcome(packed(config)))
    assert outcomes == {"Network", "refused"}


def test_mutated_archives_load_or_are_refused(tmp_path):
    original, rng, outcomes = (FIXTURES / "nested3.keras").read_bytes(), random.Random(0), set()
    for _ in range(100):
        content = bytearray(original)
        content[rng.randrange(-300, 100)] = rng.randrange(256)  # where the zip headers are
        (tmp_path / "a.keras").write_bytes(content)
        outcomes.add(outcome(tmp_path / "a.keras"))
    assert outcomes == {"Network", "refused"}

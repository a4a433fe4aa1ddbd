"""Whole jobs on networks with windows, steps and state."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from graphs import autoencoder_score, recurrent
from neurofab import flow
from neurofab.cli import main
from neurofab.model import CheckFailed, InputError, Layer, sqnr_db
from support import ROOT, random_network, random_rows


def wave(steps, columns, seed=0):
    rng = np.random.default_rng(seed)
    angles = np.arange(steps)[:, None] * rng.uniform(0.3, 1.5, columns)
    return np.sin(angles) + 0.4 * rng.normal(size=angles.shape)


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    flat, folder = random_network([8, 6, 2], "gelu"), tmp_path_factory.mktemp("window")
    return flat, flow.build(flat, wave(1500, 2), folder, window=4, vectors=40)


def test_a_window_takes_one_step_and_keeps_the_others(windowed):
    (flat, built), rows = windowed, wave(300, 2, seed=1)
    assert built.manifest["stateful"] is True and built.manifest["format_version"] == 2
    assert len(built.manifest["input"]["formats"]) == 2
    assert "s_axis_tuser" in (built.folder / "report.html").read_text("utf-8")
    padded = np.vstack([np.zeros((3, 2)), rows])
    wanted = flat.predict([padded[k : k + 4].ravel() for k in range(len(rows))])
    assert flow.predict(flat, rows, window=4).outputs == pytest.approx(wanted)
    assert sqnr_db(wanted, flow.predict(built.folder, rows).outputs) >= 40


def test_a_stack_of_sequences_gives_a_row_for_each_step(windowed, tmp_path):
    folder, stack = windowed[1].folder, wave(60, 2).reshape(3, 20, 2)
    np.save(tmp_path / "stack.npy", stack)
    flow.predict(folder, tmp_path / "stack.npy", tmp_path / "out.csv", layers=tmp_path / "codes")
    apart = np.vstack([flow.predict(folder, each).outputs for each in stack])
    assert (np.loadtxt(tmp_path / "out.csv", delimiter=",") == apart).all()
    codes = np.loadtxt(tmp_path / "codes/layer2.csv", delimiter=",")
    assert (flow.BuildFolder(folder).fixed.decode(codes) == apart).all()
    assert flow.compare(folder, tmp_path / "stack.npy").rows == 60


def test_an_overflow_is_flagged_for_as_long_as_the_window_holds_it(windowed):
    rows = wave(30, 2)
    rows[10, 0] = 1e3
    flags = flow.BuildFolder(windowed[1].folder).fixed.run(rows)[1]
    assert np.flatnonzero(flags).tolist() == [10, 11, 12, 13]


def test_a_build_keeps_the_steps_that_it_was_made_with(windowed):
    assert flow.inspect(windowed[1].folder, window=4).stateful
    with pytest.raises(InputError, match="not built with that"):
        flow.predict(windowed[1].folder, wave(9, 2), window=2)


def test_a_fixed_length_is_one_vector_or_a_stream(tmp_path):
    network, stack = recurrent("gru", 2, [4], 2, steps=5), wave(3000, 2).reshape(-1, 5, 2)
    whole = flow.build(network, stack, tmp_path / "whole", lanes=4, vectors=20).manifest
    assert not whole["stateful"] and len(whole["input"]["formats"]) == 10
    assert whole["input"]["lanes"] == 2
    stream = flow.build(network, wave(3000, 2), tmp_path / "stream", stream=True, vectors=30)
    assert stream.manifest["stateful"] and len(stream.manifest["input"]["formats"]) == 2
    last_steps = flow.predict(stream.folder, stack).outputs[4::5]
    for outputs in (last_steps, flow.predict(tmp_path / "whole", stack).outputs):
        assert sqnr_db(network.predict(stack.reshape(-1, 10)), outputs) >= 39
    with pytest.raises(InputError, match="--arch folded"):
        flow.build(network, stack, tmp_path / "unrolled", arch="unrolled")


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda seed: recurrent("gru", 2, [4], 1, seed=seed), {"bus": "axi-lite"}),
        (lambda seed: autoencoder_score(6, 3, seed), {"window": 3}),
    ],
)
def test_a_core_with_state_takes_a_retrained_model(tmp_path, make, options):
    first, rows, rng = make(0), wave(1500, 2), np.random.default_rng(0)
    built = flow.build(first, rows, tmp_path / "old", reloadable=True, simulate=False, **options)
    layers = [
        replace(x, weights=x.weights * rng.uniform(0.8, 1.2, x.weights.shape))
        if type(x) is Layer
        else x
        for x in first.layers
    ]
    second = replace(first, layers=layers)
    new = flow.reload(built.folder, second, tmp_path / "new", rows)
    assert flow.simulate(new.folder, vectors=30).vectors >= 30
    wanted = flow.predict(second, rows, window=options.get("window")).outputs
    assert sqnr_db(wanted, flow.predict(new.folder, rows).outputs) >= 40
    assert sqnr_db(wanted, flow.predict(built.folder, rows).outputs) < 35

    (new.folder / "layout.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"layout\.npz cannot be read"):
        flow.simulate(new.folder)


@pytest.mark.parametrize("options", [{}, {"bus": "axi-lite"}, {"interval": 40}])
def test_a_latency_limit_is_kept_or_refused(tmp_path, options):
    def build(**more):
        network, rows = random_network([6, 20, 3]), random_rows(200, 6)
        return flow.build(network, rows, tmp_path, bits=8, simulate=False, **options, **more)

    assert 50 < build(max_latency=60).manifest["latency_cycles"] <= 60
    with pytest.raises(CheckFailed, match="within 12 cycles"):
        build(max_latency=12)


def test_a_sweep_of_a_recurrent_model_tries_only_folded_cores(tmp_path):
    network = recurrent("rnn", 1, [4], 1, steps=3)
    found = flow.explore(network, wave(600, 1), tmp_path, bits=10, stream=True, jobs=1)
    assert not found.failures and {point.arch for point in found.points} == {"folded"}
    assert all(point.choices["stream"] for point in found.points)


def test_inspect_shows_the_wiring(capsys):
    model = str(ROOT / "examples/vibration/vibration.onnx")
    assert main(["inspect", model, "--window", "32"]) == 0
    assert "x@31,30,..,0" in capsys.readouterr().out
    assert main(["inspect", model, "--window", "32", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["inputs"], found["outputs"], found["stateful"]) == (1, 1, True)


def test_the_lstm_example_is_read_as_onnxruntime_runs_it():
    path, rows = ROOT / "examples/overdrive/overdrive.onnx", 0.3 * wave(500, 1).astype(np.float32)
    (wanted,) = onnxruntime.InferenceSession(path).run(None, {"guitar": rows[None]})
    assert flow.predict(path, rows).outputs == pytest.approx(wanted[0], abs=1e-5)

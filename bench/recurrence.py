"""Recurrent and pruned networks on the folded core: simulated cycles, accuracy and routed speed.

Name sections to run only those: cycles, survey, pruned, overdrive, routed.
"""

import runpy
import tempfile
import time
from dataclasses import replace

import numpy as np
from common import ROOT, run_sections
from random_networks import random_network, recurrent

from neurofab import flow
from neurofab.hw import plan_folded
from neurofab.model import Network, quantize

EXAMPLE = ROOT / "examples" / "overdrive"
SHAPES, SURVEYED, SEED = 10, 200, 31
SAMPLE_RATE = 48_000


def simulated(network, multipliers):
    rows = np.random.default_rng(1).uniform(-1, 1, (1000, network.ports[0]))
    with tempfile.TemporaryDirectory() as folder:
        return flow.build(
            network, rows, folder, bits=16, multipliers=multipliers, vectors=24
        ).verification


def random_cases(count):
    """1 to 16 inputs, 1 or 2 layers of 8 to 128 cells, and 1 to 128 multipliers: log-uniform."""
    rng = np.random.default_rng(SEED)
    for number in range(count):
        cell = ("lstm", "gru", "rnn")[number % 3]
        inputs, outputs, multipliers = (round(2 ** rng.uniform(0, top)) for top in (4, 2, 7))
        sizes = [round(2 ** rng.uniform(3, 7)) for _ in range(rng.integers(1, 3))]
        network = recurrent(cell, inputs, sizes, outputs, seed=number)
        name = f"{cell} {'-'.join(map(str, [inputs, *sizes, outputs]))}"
        yield name, network, multipliers, int(1.3 * network.macs / multipliers) + 100


def cycles():
    rows = []
    for name, network, multipliers, target in random_cases(SHAPES):
        seen = simulated(network, multipliers)
        measured = [seen.interval_cycles, seen.latency_cycles]
        rows.append([name, network.macs, multipliers, *measured, target])
    header = ["network", "MACs", "multipliers", "interval", "latency", "target"]
    return header, rows, all(latency <= target for *_, latency, target in rows)


def survey():
    """Those of many more shapes whose planned latency is over the target. It sets no limit."""
    rows = []
    for name, network, multipliers, target in random_cases(SURVEYED):
        x = np.random.default_rng(1).uniform(-1, 1, (200, network.ports[0]))
        timing = plan_folded(quantize(network, x, bits=16), multipliers).timing
        if timing.latency > target:
            rows.append([name, multipliers, timing.interval, timing.latency, target])
    return [f"of {SURVEYED} networks", "multipliers", "interval", "latency", "target"], rows, True


def pruned():
    """A tenth of each layer's 8 x 8 blocks are left, chosen at random."""
    rng, rows = np.random.default_rng(SEED), []
    for sizes, multipliers in (([64, 128, 128, 16], 8), ([128, 256, 256, 32], 32)):
        dense, layers = random_network(sizes), []
        for layer in dense.layers:
            blocks = np.array(layer.weights.shape) // 8
            kept = rng.permutation(blocks.prod()).reshape(blocks) < blocks.prod() / 10
            layers.append(replace(layer, weights=layer.weights * np.kron(kept, np.ones((8, 8)))))
        before, after = (simulated(x, multipliers).latency_cycles for x in (dense, Network(layers)))
        rows.append(["-".join(map(str, sizes)), multipliers, before, after, after / before])
    header = ["network", "multipliers", "dense latency", "pruned", "ratio (under 0.25)"]
    return header, rows, all(ratio < 0.25 for *_, ratio in rows)


def build_example(folder, **options):
    return flow.build(EXAMPLE / "overdrive.onnx", EXAMPLE / "overdrive.csv", folder, **options)


def overdrive():
    notes = runpy.run_path(EXAMPLE / "circuit.py")["notes"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        build_example(folder)
        built = time.perf_counter()
        unseen = flow.compare(folder, notes(100_000, SEED)[:, None])
        compared = time.perf_counter()
    rows = [
        ["build with simulation, s", built - start, "under 60"],
        ["dB over 100,000 unseen steps", unseen.sqnr_db, "at least 40"],
        ["steps with the overflow flag", unseen.overflowed_rows, "0"],
        ["float and fixed over those steps, s", compared - built, None],
    ]
    passed = built - start < 60 and unseen.sqnr_db >= 40 and not unseen.overflowed_rows
    return ["LSTM of 20 cells", "measured", "target"], rows, passed


def routed():
    with tempfile.TemporaryDirectory() as folder:
        interval = build_example(folder, device="up5k", interval=500).verification.interval_cycles
        routing = flow.synthesize(folder, "ice40", route=True).routing
    rate = routing.fmax_mhz * 1e6 / interval
    rows = [
        *([name, use.used, f"at most {use.capacity:,}"] for name, use in routing.use.items()),
        ["MHz", routing.fmax_mhz, None],
        ["cycles for a step", interval, None],
        ["thousand steps a second", rate / 1e3, "at least 48"],
    ]
    return ["LSTM of 20 cells on a UP5K", "measured", "target"], rows, rate >= SAMPLE_RATE


if __name__ == "__main__":
    run_sections(cycles, survey, pruned, overdrive, routed)

"""The folded core: simulated cycles against the multiplier bound, its size, and routed speed.

Name sections to run only those: cycles, shapes, parts.
"""

import tempfile
from itertools import pairwise

import numpy as np
from common import ROOT, public_model, run_sections
from random_networks import random_network

from neurofab import flow

CONTROLLER = [20, 64, 64, 64, 4]
SHAPES = 20


def build(network, multipliers, folder, **options):
    rows = np.random.default_rng(1).uniform(-1, 1, (1000, network.sizes[0]))
    return flow.build(network, rows, folder, bits=16, multipliers=multipliers, **options)


def simulated(network, multipliers, **options):
    with tempfile.TemporaryDirectory() as folder:
        return build(network, multipliers, folder, vectors=4, **options).verification


def bound(sizes, multipliers):
    return -(-sum(a * b for a, b in pairwise(sizes)) // multipliers)


def name(sizes):
    return "-".join(map(str, sizes))


def cycles():
    cases = [
        (random_network(CONTROLLER), 64, "values", "latency", 220),
        (public_model("ultrazohm/ddpg_pmsm", ["relu", "tanh"]), 16, "values", "latency", 110),
        (random_network([784, 256, 256, 10]), 64, "logits", "interval", 4600),
    ]
    rows = []
    for network, multipliers, output, measure, target in cases:
        seen = getattr(simulated(network, multipliers, output=output), f"{measure}_cycles")
        sizes = network.sizes
        rows.append([name(sizes), multipliers, bound(sizes, multipliers), measure, seen, target])
    header = ["network", "multipliers", "bound", "measure", "cycles", "target"]
    return header, rows, all(seen <= target for *_, seen, target in rows)


def shapes():
    """Sizes from 2 to 256 and budgets from 1 to 128, both log-uniform, with a bound over 200."""
    rng, rows = np.random.default_rng(0), []
    while len(rows) < SHAPES:
        sizes = np.rint(2 ** rng.uniform(1, 8, rng.integers(3, 7))).astype(int).tolist()
        multipliers = round(2 ** rng.uniform(0, 7))
        if (least := bound(sizes, multipliers)) > 200:
            seen = simulated(random_network(sizes, len(rows)), multipliers).latency_cycles
            target = 14 * least // 10 + sizes[0] + sizes[-1]
            rows.append([name(sizes), multipliers, least, seen, target])
    header = ["network", "multipliers", "bound", "latency", "target"]
    return header, rows, all(seen <= target for *_, seen, target in rows)


def parts():
    with tempfile.TemporaryDirectory() as folder:
        build(random_network(CONTROLLER), 64, folder, simulate=False)
        luts = flow.synthesize(folder, "xc7").luts
        fmax = flow.synthesize(folder, "ecp5", route=True, device="ecp5-85k").routing.fmax_mhz
    with tempfile.TemporaryDirectory() as folder:
        digits = ROOT / "examples" / "digits"
        flow.build(digits / "digits.onnx", digits / "digits.csv", folder, simulate=False)
        routed = flow.synthesize(folder, "ice40", route=True, device="up5k").routing
    rows = [
        [name(CONTROLLER), "LUTs on xc7", luts, "at most 6,000"],
        [name(CONTROLLER), "MHz on ECP5 grade 6", fmax, "at least 100"],
        *(
            ["digits", f"{resource} on UP5K", use.used, f"at most {use.capacity:,}"]
            for resource, use in routed.use.items()
        ),
        ["digits", "MHz on UP5K", routed.fmax_mhz, None],
    ]
    return ["network", "measure", "result", "target"], rows, luts <= 6000 and fmax >= 100


if __name__ == "__main__":
    run_sections(cycles, shapes, parts)

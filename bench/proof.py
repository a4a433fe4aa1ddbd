"""How near a proved bound comes to the worst error found, and what building for one costs."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import ROOT, public_model, run_sections

from neurofab import flow
from neurofab.model import load

MOTOR, MOTOR_RANGE = ROOT / "examples/motor/motor.onnx", [(-16, 16)] * 3 + [(-1500, 1500)]
MOST_SECONDS, MOST_EXTRA_LUTS = 120, 0.25


def controllers():
    """Each with its inputs' range and its target. The last two were not used in tuning."""
    yield "ddpg_pmsm", public_model("ultrazohm/ddpg_pmsm", "relu,tanh"), (-1, 1), 2.5
    yield "spacecraft", public_model("juliareach/spacecraft.onnx"), (-1, 1), 2.5
    yield "attitude", public_model("juliareach/attitude_control_3_64_torch.onnx"), (-1, 1), 5
    yield "cart-pole", public_model("cartpole/Dense-7IN-32H1-32H2-1OUT-0.keras"), (-1, 1), 3
    yield "iemdc", public_model("ultrazohm/iemdc", "relu,relu,relu,tanh"), (-1, 1), 3
    yield "motor example", load(MOTOR), MOTOR_RANGE, 3


def tightness():
    rows = []
    for name, network, ranges, target in controllers():
        with tempfile.TemporaryDirectory() as folder:
            flow.build(network, None, folder, input_range=ranges, simulate=False)
            proof = flow.prove(folder, 30)
        ratio = np.divide(proof.proved, proof.found).max()
        rows.append([name, max(proof.proved), max(proof.found), ratio, target, proof.overflow])
    header = ["network", "proved", "found", "worst ratio", "target", "overflow"]
    return header, rows, all(row[3] <= row[4] for row in rows)


def cost():
    rows = []
    for proves in (False, True):
        with tempfile.TemporaryDirectory() as name:
            started, folder = time.monotonic(), Path(name)
            flow.build(MOTOR, None, folder, input_range=MOTOR_RANGE, max_error=0.1, prove=proves)
            seconds, cells = time.monotonic() - started, flow.synthesize(folder, "xc7")
        rows.append(["--prove" * proves, seconds, cells.luts, cells.dsps])
    (_, _, luts, dsps), (_, seconds, proved_luts, proved_dsps) = rows
    is_small = proved_dsps <= dsps and proved_luts < (1 + MOST_EXTRA_LUTS) * luts
    return ["--max-error 0.1", "seconds", "LUTs", "DSPs"], rows, is_small and seconds < MOST_SECONDS


if __name__ == "__main__":
    run_sections(tightness, cost)

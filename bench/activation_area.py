"""Activation units: LUTs on xc7, error on every code, search time, and Fmax on ECP5."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import report

from neurofab import flow
from neurofab.flow.synthesis.job import synthesize_files
from neurofab.model import Activation, Format, approximate

# Function, formats, and the target in LUTs where one is set.
UNITS = [
    ("sigmoid", "Q4.8", "UQ0.12", 110),
    ("tanh", "Q3.9", "Q1.11", 115),
    ("sigmoid", "Q4.12", "UQ0.16", 350),
    ("softplus", "Q4.8", "UQ4.8", None),
    ("softplus", "Q4.12", "UQ4.12", None),
    ("silu", "Q4.8", "Q4.8", None),
    ("elu", "Q4.8", "Q4.8", None),
    ("sigmoid", "Q4.4", "UQ0.8", None),
    ("sigmoid", "Q5.9", "UQ0.14", None),
    ("tanh", "Q3.7", "Q1.9", None),
    ("tanh", "Q4.12", "Q1.15", None),
    ("sigmoid-derivative", "Q4.8", "UQ-1.13", None),
]


def hls4ml_error(name):
    """In LSB of Q6.10, for the algorithm of hls4ml 1.3's default 1,024-entry tables.

    Each takes the input's index by truncation, holds the function at that index in
    ap_fixed<18,8>, and clamps beyond its range. Softplus is measured inside that range only.
    """
    reach = 4 if name == "tanh" else 8
    x = Format.parse("Q6.10").all_codes() / 1024
    x = x[x < reach] if name == "softplus" else x
    index = np.clip(np.trunc(x * 512 / reach) + 512, 0, 1023)
    entries = np.floor(Activation(name)((index - 512) * reach / 512) * 1024)
    return float(np.abs(entries - Activation(name)(x) * 1024).max())


def full_table_luts(folder, unit):
    """The plain way: a registered case for every input code, with no symmetry or tails."""
    bits, width = unit.input.width, unit.output.width
    codes = unit.input.all_codes()
    cases = "".join(
        f"{x % (1 << bits)}: y <= {y % (1 << width)};\n"
        for x, y in zip(codes.tolist(), unit(codes).tolist(), strict=True)
    )
    (folder / "full.v").write_text(
        f"module full(input clk, input [{bits - 1}:0] x, output reg [{width - 1}:0] y);\n"
        f'always @(posedge clk) (* rom_style = "logic" *) case (x)\n{cases}endcase\nendmodule\n'
    )
    return synthesize_files([folder / "full.v"], "full", "xc7").luts


def measure(case):
    name, input, output, target = case
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        start = time.perf_counter()
        approximate(name, input, output)
        seconds = time.perf_counter() - start
        built = flow.activation(name, input, output, folder, simulate=False)
        cells = flow.synthesize(folder, "xc7")
        assert cells.dsps == cells.block_rams == 0
        narrow = built.unit.input.width <= 14
        full = full_table_luts(folder, approximate(name, input, output, "lut")) if narrow else None
        wide = built.unit.input.width == 16
        fmax = flow.synthesize(folder, "ecp5", route=True).routing.fmax_mhz if wide else None
    error = built.error
    row = [f"{name} {input} -> {output}", full, cells.luts, target, error.max_lsb, error.monotone]
    passed = cells.luts <= (target or np.inf) and error.max_lsb < 1 and seconds < 5
    return [*row, built.latency, seconds, fmax], passed and (fmax or 100) >= 100


def main():
    rows = []
    for name in ("sigmoid", "tanh", "softplus"):
        ours = approximate(name, "Q6.10", "Q6.10")
        error = np.abs(
            ours.outputs - np.minimum(Activation(name)(ours.input.all_codes() / 1024) * 1024, 32767)
        )
        rows.append([name, hls4ml_error(name), float(error.max())])
    report(["largest error in LSB, Q6.10", "hls4ml's method", "neurofab"], rows)
    with ThreadPoolExecutor(2) as pool:
        rows, passed = zip(*pool.map(measure, UNITS), strict=True)
    header = ["unit", "full table", "LUTs", "target", "error", "monotone", "latency", "s", "MHz"]
    report(header, rows, all(passed))


if __name__ == "__main__":
    main()

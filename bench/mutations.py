"""Plants 100 random faults in generated Verilog, and counts those that `sim` catches.

A fault that `sim` passes is then run beside the original in a plain Verilog bench of its own, on
random inputs, stalls and resets. It changes behaviour if the two ever differ on a port.
"""

import random
import re
import subprocess
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from common import report

from neurofab import flow
from neurofab.model import CheckFailed, InputError, Layer, Network

FAULTS = 100
MITER_CYCLES = 30_000
DESIGNS = [("tanh", {"multipliers": 6}), ("relu", {"arch": "unrolled", "sqnr": 30})]
SWAPS = [
    (" + ", " - "),
    (" - ", " + "),
    (" & ", " | "),
    (" | ", " & "),
    (" ^ ", " & "),
    (" == ", " != "),
    (" != ", " == "),
    (" > ", " >= "),
    (" * ", " + "),
    ("= ~ ", "= "),
]


def faults_of(line, rng):
    """Each way in which this line can go wrong."""
    if not re.match(r" *(assign |\w+\[\d+\] = )", line):
        return []
    faults = [line.replace(right, wrong, 1) for right, wrong in SWAPS if right in line]
    if choice := re.fullmatch(r"(.* \? )(.*) : (.*);", line):
        faults.append(f"{choice[1]}{choice[3]} : {choice[2]};")
    if constants := list(re.finditer(r"(\d+)'h([0-9a-f]+)", line)):
        found = rng.choice(constants)
        flipped = int(found[2], 16) ^ 1 << rng.randrange(int(found[1]))
        faults.append(f"{line[: found.start(2)]}{flipped:x}{line[found.end() :]}")
    return faults


def differs(folder, original, mutant, port_in, port_out):
    bits, out_bits = (port.lanes * port.lane_bits for port in (port_in, port_out))
    cores = "".join(
        f"wire [{out_bits + 1}:0] {n}_beat; wire {n}_valid, {n}_ready;\n"
        f"{n} {n}_core(clk, rst, data, valid, {n}_ready, last, {n}_beat[{out_bits - 1}:0], "
        f"{n}_valid, ready, {n}_beat[{out_bits}], {n}_beat[{out_bits + 1}]);\n"
        for n in ("good", "bad")
    )
    good, bad = re.sub(r"\bmlp\b", "good", original), re.sub(r"\bmlp\b", "bad", mutant)
    lane, spare = port_in.lane_bits, port_in.lane_bits - port_in.code_width
    (folder / "miter.v").write_text(f"""
{good}
{bad}
module miter;
reg clk = 0, rst = 1, valid = 0, last = 0, ready = 0; reg [{bits - 1}:0] data = 0;
integer cycle = 0, k, shift;
always #1 clk = ~clk;
{cores}
always @(posedge clk) begin
  if (cycle > 2 && ({{good_ready, good_valid}} !== {{bad_ready, bad_valid}}
      || good_valid && good_beat !== bad_beat)) begin $display("differs"); $finish; end
  if (cycle == {MITER_CYCLES}) $finish;
  cycle <= cycle + 1; rst <= $random % 2000 == 0;
  ready <= cycle % 1000 < 800 && $random % 4 != 0;
  if (!valid || good_ready) begin
    valid <= $random % 4 != 0; last <= $random % 40 == 0;
    for (k = 0; k < {port_in.lanes}; k = k + 1) begin
      shift = {32 - lane} + ($random % 16 == 0 ? 0 : {spare} + {{$random}} % 4);
      data[k * {lane} +: {lane}] <= $random >>> shift;
    end
  end
end
endmodule""")
    subprocess.run(["iverilog", "-s", "miter", "-o", "miter", "miter.v"], cwd=folder, check=True)
    return b"differs" in subprocess.run(["vvp", "miter"], cwd=folder, capture_output=True).stdout


def outcomes(activation, options, count):
    rng, values = random.Random(0), np.random.default_rng(0)
    layers = [
        Layer(values.normal(0, n**-0.5, (n, k)), values.normal(0, 0.2, k), name)
        for (n, k), name in zip(pairwise([5, 9, 7, 3]), [activation, "relu", "linear"], strict=True)
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flow.build(Network(layers), values.normal(size=(2000, 5)), folder, **options)
        interface, source = flow.BuildFolder(folder).interface, folder / "rtl/mlp.v"
        original = source.read_text()
        assert not differs(folder, original, original, interface.input, interface.output)
        lines = original.split("\n")
        faults = [(k, fault) for k, line in enumerate(lines) for fault in faults_of(line, rng)]
        for k, fault in rng.sample(faults, count):
            mutant = "\n".join([*lines[:k], fault, *lines[k + 1 :]])
            source.write_text(mutant)
            try:
                flow.simulate(folder, simulator="icarus")
            except CheckFailed:
                yield "caught"
                continue
            except InputError:
                print(f"no Verilog: {fault.strip()}", flush=True)
                yield "does not compile"
                continue
            missed = differs(folder, original, mutant, interface.input, interface.output)
            if missed:
                print(f"missed: {lines[k].strip()} -> {fault.strip()}", flush=True)
            yield "missed" if missed else "no change seen"


def main():
    tally = Counter(x for design in DESIGNS for x in outcomes(*design, FAULTS // len(DESIGNS)))
    share = tally["caught"] / (tally["caught"] + tally["missed"])
    rows = [*tally.items(), ("caught, of those that change behaviour (target 95%)", f"{share:.1%}")]
    report(["faults", "count"], rows, passed=share >= 0.95)


if __name__ == "__main__":
    main()

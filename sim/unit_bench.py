"""The cocotb bench for a lone activation unit."""

import random
from typing import Any

from cocotb.triggers import RisingEdge

from ..model.errors import CheckFailed
from .driver import pin, start_clock
from .harness import bench, read, tick
from .verify_unit import CODES_PER_TICK, UnitJob


@bench
async def check_unit(dut: Any, job: UnitJob) -> int:
    """Every code in turn, while `ce` drops at random. Returns how many were checked."""
    clock, enable, x, y = (pin(dut, name) for name in ("clk", "ce", "x", "y"))
    input, output, rng = job.input, job.output, random.Random(0)
    if (len(x), len(y)) != (input.width, output.width):
        raise CheckFailed(f"x and y have {len(x)} and {len(y)} bits, not {input} and {output}")
    start_clock(clock)
    due = -job.latency  # the index of the code whose answer `y` shows
    while due < len(job.codes):
        advances = not job.latency or rng.random() >= 0.1
        code = job.codes[(due + job.latency) % len(job.codes)]
        enable.value = advances
        x.value = code % (1 << input.width) if advances else rng.getrandbits(input.width)
        await RisingEdge(clock)
        if due >= 0:
            code, expected, got = job.codes[due], job.expected[due], read(y)
            got -= (output.signed and got >> output.width - 1) << output.width
            if got != expected:
                place = f"input code {code} ({code * input.step:.8g})"
                raise CheckFailed(f"{place}: expected code {expected}, got {got}")
        due += advances
        if advances and due % CODES_PER_TICK == CODES_PER_TICK - 1:
            tick()
    return due

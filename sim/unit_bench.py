"""The cocotb bench for a lone activation unit."""

import random
from collections import deque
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
    edge, checked = RisingEdge(clock), 0
    in_flight: deque[tuple[int, int]] = deque()
    pairs = list(zip(job.codes, job.expected, strict=True))

    def check() -> None:
        code, expected = in_flight[0]
        got = read(y)
        got -= (output.signed and got >> output.width - 1) << output.width
        if got != expected:
            raise CheckFailed(
                f"input code {code} ({code * input.step:.8g}): expected code {expected}, got {got}"
            )

    enable.value = 1
    for pair in pairs + pairs[:1] * job.latency:
        if job.latency and rng.random() < 0.1:
            enable.value, x.value = 0, rng.getrandbits(input.width)
            await edge
            if len(in_flight) == job.latency:
                check()
            enable.value = 1
        x.value = pair[0] % (1 << input.width)
        in_flight.append(pair)
        await edge
        if len(in_flight) > job.latency:
            check()
            in_flight.popleft()
            checked += 1
            if checked % CODES_PER_TICK == 0:
                tick()
    return checked

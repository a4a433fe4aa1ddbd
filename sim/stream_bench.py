"""The cocotb bench for a network's AXI4-Stream ports: stalls, resets and full rate."""

import random
from collections.abc import Sequence
from typing import Any

from .checker import Checker
from .driver import FULL_RATE, Packet, Response, StreamDriver, Traffic
from .harness import bench, tick
from .verify import NetworkJob, Observed


@bench
async def check_without_bus(dut: Any, job: NetworkJob) -> Observed:
    driver = StreamDriver(dut, job.interface)
    await driver.start()
    return await check_streams(driver, job)


async def check_streams(driver: StreamDriver, job: NetworkJob) -> Observed:
    interface, count = job.interface, len(job.stimulus.kinds)
    checker = Checker(job.fixed, interface, job.stimulus.codes, job.stimulus.kinds)
    rng = random.Random(0)
    outputs: dict[int, list[int]] = {}

    async def run(rows: Sequence[int], traffic: Traffic, untidy: bool = False) -> list[Response]:
        packets = []
        for place, row in enumerate(rows):
            packets.append(checker.packet(row, tlast=not untidy or rng.random() < 0.5))
            if untidy and place % 8 == 0 and interface.input.beats > 1:
                other = checker.packet(rng.randrange(count)).beats
                packets.insert(-1, Packet(other[: rng.randrange(1, len(other))]))

        def check(number: int, response: Response) -> None:
            row = rows[number]
            tick(row not in outputs)
            outputs[row] = checker.check(row, response)

        return await driver.exchange(packets, traffic, check)

    # Mixed, so that a flag which sticks from one vector to the next is seen.
    order = rng.sample(range(count), count)
    shares = [order[k::5] for k in range(5)]
    in_flight = -(-interface.latency // interface.interval)
    await run(shares[0], Traffic(idle=0.3), untidy=True)
    await run(shares[1], Traffic(idle=0.3, stall=0.5), untidy=True)
    # Long enough that every buffer fills and the input has to wait.
    blocked = interface.latency + (2 * in_flight + 3) * interface.interval
    await run(shares[2], Traffic(stall=0.7, blocked_cycles=blocked))
    await driver.expect_silence()

    # Resets in the middle of an input packet, of the computation, and of an output packet.
    packets = [checker.packet(row) for row in (order * 3)[:3]]
    for cycles in ((interface.input.beats + 1) // 2, interface.latency // 2, interface.latency):
        await driver.exchange(packets, cycles=max(cycles, 1))
        await driver.reset()
        await run([0], FULL_RATE)  # a data row: a flag that a reset leaves set would show
    await run(shares[3], Traffic(idle=0.1, stall=0.1))
    await driver.expect_silence()

    timed = (shares[4] + order * 3)[: max(len(shares[4]), 3)]
    latency, interval = checker.check_timing(await run(timed, FULL_RATE))
    await driver.expect_silence()
    return Observed([outputs[row] for row in range(count)], latency, interval)

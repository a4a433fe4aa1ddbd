"""From a fixed network and the build options to a design, and its files."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..hw.bus.axi_lite import BUS_LATENCY
from ..hw.cost.devices import Device, misfit
from ..hw.cost.estimate import estimate
from ..hw.design import Design
from ..hw.folded.jobs import LayerRun
from ..hw.folded.plan import Plan
from ..hw.folded.planner import (
    DEFAULT_MULTIPLIERS,
    MAX_MULTIPLIERS,
    plan_folded,
    plan_for_interval,
    plan_for_latency,
)
from ..hw.unrolled.plan import DEFAULT_CLOCK_MHZ, UnrolledPlan, plan_unrolled
from ..hw.verilog.tables import table_files
from ..model.errors import CheckFailed, InputError
from ..model.fixed import FixedNetwork
from .folder.shipped_image import IMAGE, image_header_name
from .folder.staging import Staging
from .integration import image_header
from .options import BuildOptions

_MOST_DMA_BITS = 1024
_USABLE_LUTS = 0.7  # of a device: a fuller one is hard to route, while its DSP blocks stand idle


def design_for(
    fixed: FixedNetwork, top: str, options: BuildOptions, must_fit: bool = True
) -> Design:
    """Without `must_fit`, a core that is too large for the device is neither shrunk nor refused."""
    through_registers = options.bus == "axi-lite"
    ports: dict[str, Any] = {"lanes": options.lanes, "lane_bits": 32 if through_registers else 8}
    if dma := options.bus == "dma":
        ports["lanes"] = min(options.lanes, _dma_lanes(fixed)[-1])
    device, limit, clock = options.part, options.part if must_fit else None, None
    ports["dsp_port"] = max(device.dsp_bits) if device else 0

    def designed(plan: Plan | UnrolledPlan) -> Design:
        return Design(top, plan, through_registers, repr(options.scaling), clock, dma)

    def excess(plan: Plan | UnrolledPlan, device: Device) -> str | None:
        return misfit(device, designed(plan).estimate(device.family))

    if options.arch == "unrolled":
        clock = DEFAULT_CLOCK_MHZ if options.clock is None else float(options.clock)
        plan = plan_unrolled(fixed, clock)
        if options.max_latency and plan.timing.latency > options.max_latency:
            raise CheckFailed(
                f"the core takes {plan.timing.latency} cycles, over {options.max_latency}: "
                "allow more, or lower --clock for fewer and longer stages"
            )
    elif options.interval is not None or options.max_latency is not None:
        plan = _on_device(_plan_in_time(fixed, options, ports), device)
    else:
        budget = DEFAULT_MULTIPLIERS if options.multipliers is None else options.multipliers
        budget = min(budget, most_multipliers(fixed, limit)) if limit else budget
        plan = _on_device(plan_folded(fixed, budget, **ports), device)
        while limit and excess(plan, limit) and plan.multipliers > 1:
            fewer = plan.multipliers - max(plan.multipliers // 8, 1)
            plan = _on_device(plan_folded(fixed, fewer, **ports), device)
    if limit and (cause := excess(plan, limit)):
        raise CheckFailed(cause)
    widest = 8 * max(each.for_dma().beat_bytes for each in (plan.input, plan.output))
    if dma and widest > _MOST_DMA_BITS:
        raise InputError(
            f"a beat would have {widest:,} bits, and a DMA engine takes {_MOST_DMA_BITS:,}: "
            "use a folded core with fewer --lanes, or --bus stream"
        )
    return designed(plan)


def _dma_lanes(fixed: FixedNetwork) -> list[int]:
    """Powers of two, up to a whole vector. No beat spans two steps of a sequence."""
    powers = (1 << k for k in range(max(fixed.ports).bit_length() + 1))
    return [n for n in powers if fixed.wiring.steps == 1 or fixed.sizes[0] % n == 0]


def most_multipliers(fixed: FixedNetwork, device: Device) -> int:
    """As far as the device's DSP blocks limit them."""
    operands = LayerRun(fixed, dsp_port=max(device.dsp_bits)).operands
    if operands.suit_logic or not device.dsps:
        return MAX_MULTIPLIERS
    return device.dsps * (1 + bool(operands.spacing))


def _on_device(plan: Plan, device: Device | None) -> Plan:
    """Where multipliers of logic take too many LUTs, as few rows as will do go to DSP blocks."""
    if not (device and device.dsps):
        return plan
    for index, array in enumerate(plan.arrays):
        for rows in range(1, array.rows + 1) if array.run.operands.suit_logic else ():
            if estimate(plan, device.family).lut_places <= _USABLE_LUTS * device.luts:
                return plan
            arrays = [
                *plan.arrays[:index],
                replace(array, dsp_rows=rows),
                *plan.arrays[index + 1 :],
            ]
            if estimate(replace(plan, arrays=arrays), device.family).dsps > device.dsps:
                break
            plan = replace(plan, arrays=arrays)
    return plan


def _plan_in_time(fixed: FixedNetwork, options: BuildOptions, ports: dict[str, Any]) -> Plan:
    interval, latency = options.interval, options.max_latency
    choices = _dma_lanes(fixed) if options.bus == "dma" else ()
    plan = (
        None
        if interval is None
        else plan_for_interval(fixed, interval, **ports, lane_choices=choices)
    )
    if plan and plan.timing.latency <= (latency or np.inf):
        return plan
    assert latency
    most = MAX_MULTIPLIERS if options.multipliers is None else options.multipliers
    added = BUS_LATENCY * (options.bus == "axi-lite")
    return plan_for_latency(
        fixed, latency, **ports, multipliers=most, interval=interval, added=added
    )


def write_verilog(staging: Staging, top: str, verilog: str) -> str:
    """With its tables beside it. Returns its path in the folder."""
    for name, text in {f"{top}.v": verilog, **table_files(verilog)}.items():
        staging.write(f"rtl/{name}", text)
    return f"rtl/{top}.v"


def write_image(staging: Staging, top: str, image: list[int]) -> None:
    """Little-endian words for a loader that reads files, and the same as a C array."""
    staging.path(IMAGE).write_bytes(np.array(image, dtype="<u4").tobytes())
    staging.write(image_header_name(top), image_header(top, image))

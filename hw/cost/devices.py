"""FPGA parts and what they hold, from their makers' family tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...model.errors import InputError

if TYPE_CHECKING:
    from .estimate import Estimate

DSP_BITS = {"xc7": (25, 18), "ecp5": (18, 18), "ice40": (16, 16), "gowin": (18, 18)}


@dataclass(frozen=True)
class Device:
    name: str
    family: str
    luts: int
    dsps: int
    block_rams: int  # of 18 kbit, or of 4 kbit on iCE40
    nextpnr: str = ""  # the arguments that select it, if it can be routed

    @property
    def dsp_bits(self) -> tuple[int, int]:
        """The signed operand widths that one DSP takes, the wider first."""
        return DSP_BITS[self.family]


DEVICES = {
    device.name: device
    for device in (
        Device("up5k", "ice40", 5280, 8, 30, "--up5k --package sg48"),
        Device("ecp5-25k", "ecp5", 24288, 28, 56, "--25k --package CABGA381 --speed 6"),
        Device("ecp5-45k", "ecp5", 43848, 72, 108, "--45k --package CABGA381 --speed 6"),
        Device("ecp5-85k", "ecp5", 83640, 156, 208, "--85k --package CABGA381 --speed 6"),
        Device("xc7a35t", "xc7", 20800, 90, 100),
        Device("xc7a100t", "xc7", 63400, 240, 270),
        Device("xc7z010", "xc7", 17600, 80, 120),
        Device("xc7z020", "xc7", 53200, 220, 280),
        Device("gw1nr-9", "gowin", 8640, 20, 26),
        Device("gw2a-18", "gowin", 20736, 48, 46),
    )
}


def device_named(name: str) -> Device:
    if name.lower() not in DEVICES:
        raise InputError(f"unknown device {name!r}: use {', '.join(DEVICES)}")
    return DEVICES[name.lower()]


def misfit(device: Device, estimate: "Estimate") -> str | None:
    """What the design needs more of than the device has, and the cure. None if it fits."""
    narrow = f"fewer --multipliers, operands within {'x'.join(map(str, device.dsp_bits))} bits"
    resources = [
        ("DSPs", estimate.dsps, device.dsps, narrow),
        ("block RAMs", estimate.block_rams, device.block_rams, "fewer bits, a smaller network"),
        ("LUTs", estimate.luts, device.luts, "fewer --multipliers or --lanes, fewer bits"),
    ]
    exceeded = [
        f"{needed:,} {name}, {needed - has:,} more than {device.name} has "
        f"(use {cure}, or a larger device)"
        for name, needed, has, cure in resources
        if needed > has
    ]
    return f"the core needs about {' and '.join(exceeded)}" if exceeded else None

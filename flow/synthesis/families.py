"""The FPGA families: how Yosys synthesises for each, and what its cells count as."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...model.errors import InputError


@dataclass(frozen=True)
class Router:
    program: str
    default_device: str
    flip_flop: tuple[str, str, str]  # its cell, clock pin and data pin
    resources: Mapping[str, str]  # nextpnr's name for each


@dataclass(frozen=True)
class Family:
    """Each resource maps patterns of cell names to what one such cell counts."""

    synthesis: str  # Yosys commands, with a place for `top`
    luts: Mapping[str, int]
    flip_flops: Mapping[str, int]
    dsps: Mapping[str, int]
    block_rams: Mapping[str, int]
    router: Router | None = None


# Yosys 0.69 miscompiles adders that it packs into iCE40 DSPs: it gives the register between two
# DSPs to both, and drops a multiplier. Adders that are already $alu cells stay in logic.
_SYNTH_ICE40 = (
    "synth_ice40 -top {top} -run :coarse; opt -nodffe -nosdff; wreduce; alumacc t:$add; "
    "synth_ice40 -dsp -run coarse:"
)

FAMILIES = {
    "xc7": Family(
        "synth_xilinx -family xc7 -flatten -noiopad -top {top}",
        luts={
            r"LUT[1-6]|SRL.*|RAM(32|64)X1S": 1,
            r"RAM(32|64)X1D|RAM128X1S": 2,
            r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        },
        flip_flops={r"FD[RSCP]E": 1},
        dsps={"DSP48E1": 1},
        block_rams={"RAMB18E1": 1, "RAMB36E1": 2},
    ),
    "ecp5": Family(
        "synth_ecp5 -top {top}",
        luts={"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        flip_flops={"TRELLIS_FF": 1},
        dsps={"MULT18X18D": 1},
        block_rams={"DP16KD|PDPW16KD": 1},
        router=Router(
            "nextpnr-ecp5",
            "ecp5-85k",
            ("TRELLIS_FF", "CLK", "DI"),
            {
                "luts": "TRELLIS_COMB",
                "flip_flops": "TRELLIS_FF",
                "dsps": "MULT18X18D",
                "block_rams": "DP16KD",
            },
        ),
    ),
    "ice40": Family(
        _SYNTH_ICE40,
        luts={"SB_LUT4": 1},
        flip_flops={"SB_DFF.*": 1},
        dsps={"SB_MAC16": 1},
        block_rams={"SB_RAM40_4K.*": 1},
        router=Router(
            "nextpnr-ice40",
            "up5k",
            ("SB_DFF", "C", "D"),
            {"logic_cells": "ICESTORM_LC", "dsps": "ICESTORM_DSP", "block_rams": "ICESTORM_RAM"},
        ),
    ),
    "gowin": Family(
        "synth_gowin -noiopads -top {top}",
        luts={"LUT[1-4]|ALU": 1, "RAM16SDP[124]": 6},
        flip_flops={"DFF.*": 1},
        dsps={"MULT(9X9|18X18)": 1, "MULT36X36": 4},
        block_rams={"(S?DP|SP|pROM)(X9)?B?": 1},
    ),
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(f"unknown target {name!r}: use {', '.join(FAMILIES)}")
    return FAMILIES[name]


def count_cells(weights: Mapping[str, int], cells: Mapping[str, int]) -> int:
    return sum(
        weight * count
        for pattern, weight in weights.items()
        for cell, count in cells.items()
        if re.fullmatch(pattern, cell)
    )

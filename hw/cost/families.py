"""Every fact about an FPGA family, for the estimate and for synthesis. A new one is one entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...model.errors import InputError

_18_KBIT = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


@dataclass(frozen=True)
class DspRule:
    """One pass of Yosys's mul2dsp. The wider operand comes first."""

    most: tuple[int, int]
    least: tuple[int, int] = (2, 2)
    least_product: int = 0
    signed_only: bool = False
    dsps: int = 1


@dataclass(frozen=True)
class Router:
    program: str
    flip_flop: tuple[str, str, str]  # its cell, clock pin and data pin
    resources: Mapping[str, str]  # nextpnr's name for each
    # Arguments and lines are words between spaces. Files are `pins`, `routed` and `{bitstream}`.
    files: str  # nextpnr's arguments that read the pins and write its result
    pin: str  # what puts `{port}` on `{pin}`, at 3.3 V
    packer: str  # the command that makes a bitstream
    suffix: str  # of that
    pads: Mapping[str, str] = field(default_factory=dict)  # cells for ports, if it adds none itself


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    # From the maker's tables: LUTs, DSPs, block RAMs, and nextpnr's arguments if it can be routed.
    # The last device is the one that is routed by default.
    devices: Mapping[str, tuple[int, int, int, str]]

    # How Yosys maps logic to the family, by its own rules and costs. Defaults are what most share.
    lut_inputs: int = 4
    dsp_rules: Sequence[DspRule]
    block_shapes: Sequence[tuple[int, int]] = _18_KBIT  # depth and width
    block_cost: int = 128
    lut_rams: Sequence[tuple[int, int, int, int]]  # depth, width, cost and LUTs
    luts_per_part: Sequence[float]  # for the estimate's `PARTS`, from `bench/estimates.py --fit`

    synthesis: str  # Yosys commands, with a place for `top`
    # Patterns of cell names, each with what one such cell counts.
    luts: Mapping[str, int]
    flip_flops: Mapping[str, int]
    dsps: Mapping[str, int]
    block_rams: Mapping[str, int]

    router: Router | None = None
    dsp_adds: bool = False  # whether a chain of products is summed inside the DSPs
    free_carries: bool = False  # whether a carry bit may need no LUT, though it takes its place
    free_chain_ends: int = 0  # places of a carry chain, such as its carry out, that take no LUT
    write_lane: int = 9  # bits that share a write enable, in the wider shapes of block RAM


# Yosys 0.69 miscompiles adders that it packs into iCE40 DSPs: it gives the register between two
# DSPs to both, and drops a multiplier. Adders that are already $alu cells stay in logic.
_SYNTH_ICE40 = (
    "synth_ice40 -top {top} -run :coarse; opt -nodffe -nosdff; wreduce; alumacc t:$add; "
    "synth_ice40 -dsp -run coarse:"
)

FAMILIES = {
    "ice40": Family(
        devices={"up5k": (5280, 8, 30, "--up5k --package sg48")},
        dsp_rules=[DspRule((16, 16), least_product=11)],
        block_shapes=((256, 16), (512, 8), (1024, 4), (2048, 2)),
        block_cost=64,
        write_lane=1,
        free_chain_ends=2,
        lut_rams=[],
        luts_per_part=(0.67, 1.33, 1.19, 1.22, 1.22, 1.62, 1.06),
        synthesis=_SYNTH_ICE40,
        luts={"SB_LUT4": 1},
        flip_flops={"SB_DFF.*": 1},
        dsps={"SB_MAC16": 1},
        block_rams={"SB_RAM40_4K.*": 1},
        router=Router(
            "nextpnr-ice40",
            ("SB_DFF", "C", "D"),
            {"logic_cells": "ICESTORM_LC", "dsps": "ICESTORM_DSP", "block_rams": "ICESTORM_RAM"},
            files="--pcf pins --asc routed",
            pin="set_io -pullup yes {port} {pin}",
            packer="icepack routed {bitstream}",
            suffix=".bin",
        ),
    ),
    "ecp5": Family(
        devices={
            "ecp5-12k": (12144, 28, 32, "--12k --package CABGA381 --speed 6"),
            "ecp5-25k": (24288, 28, 56, "--25k --package CABGA381 --speed 6"),
            "ecp5-45k": (43848, 72, 108, "--45k --package CABGA381 --speed 6"),
            "ecp5-85k": (83640, 156, 208, "--85k --package CABGA381 --speed 6"),
        },
        dsp_rules=[DspRule((18, 18))],
        lut_rams=[(16, 4, 4, 6)],
        luts_per_part=(0.7, 1.41, 1.0, 1.15, 0.82, 1.46, 1.21),
        synthesis="synth_ecp5 -top {top}",
        luts={"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        flip_flops={"TRELLIS_FF": 1},
        dsps={"MULT18X18D": 1},
        block_rams={"DP16KD|PDPW16KD": 1},
        router=Router(
            "nextpnr-ecp5",
            ("TRELLIS_FF", "CLK", "DI"),
            {
                "luts": "TRELLIS_COMB",
                "flip_flops": "TRELLIS_FF",
                "dsps": "MULT18X18D",
                "block_rams": "DP16KD",
            },
            files="--lpf pins --textcfg routed",
            pin='LOCATE COMP "{port}" SITE "{pin}";\nIOBUF PORT "{port}" IO_TYPE=LVCMOS33;',
            packer="ecppack --compress routed {bitstream}",
            suffix=".bit",
        ),
    ),
    "xc7": Family(
        devices={
            "xc7a35t": (20800, 90, 100, ""),
            "xc7a100t": (63400, 240, 270, ""),
            "xc7z010": (17600, 80, 120, ""),
            "xc7z020": (53200, 220, 280, ""),
        },
        lut_inputs=6,
        free_carries=True,
        dsp_rules=[DspRule((25, 18), least_product=9, signed_only=True)],
        dsp_adds=True,
        block_cost=129,
        lut_rams=[(32, 6, 8, 4), (64, 3, 8, 4)],
        luts_per_part=(0.65, 1.07, 1.0, 0.96, 0.97, 0.32, 0.74),
        synthesis="synth_xilinx -family xc7 -flatten -noiopad -top {top}",
        luts={
            r"LUT[1-6]|SRL.*|RAM(32|64)X1S": 1,
            r"RAM(32|64)X1D|RAM128X1S": 2,
            r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        },
        flip_flops={r"FD[RSCP]E": 1},
        dsps={"DSP48E1": 1},
        block_rams={"RAMB18E1": 1, "RAMB36E1": 2},
    ),
    "gowin": Family(
        devices={
            "gw2a-18": (20736, 48, 46, "--device GW2A-LV18PG256C8/I7 --vopt family=GW2A-18"),
            "gw1nr-9": (8640, 20, 26, "--device GW1NR-LV9QN88PC6/I5 --vopt family=GW1N-9C"),
        },
        dsp_rules=[
            DspRule((36, 36), (22, 22), dsps=4),
            DspRule((18, 18), (10, 4)),
            DspRule((9, 9), (4, 4)),
        ],
        lut_rams=[(16, 4, 4, 6)],
        luts_per_part=(0.76, 1.36, 2.04, 1.13, 0.97, 1.48, 1.16),
        synthesis="synth_gowin -noiopads -top {top}",
        luts={"LUT[1-4]|ALU": 1, "RAM16SDP[124]": 6},
        flip_flops={"DFF.*": 1},
        dsps={"MULT(9X9|18X18)": 1, "MULT36X36": 4},
        block_rams={"(S?DP|SP|pROM)(X9)?B?": 1},
        router=Router(
            "nextpnr-himbaechel-gowin",
            ("DFF", "CLK", "D"),
            {"luts": "LUT4", "flip_flops": "DFF", "dsps": "MULT18X18", "block_rams": "BSRAM"},
            files="--vopt cst=pins --write routed",
            pin='IO_LOC "{port}" {pin};\nIO_PORT "{port}" IO_TYPE=LVCMOS33 PULL_MODE=UP;',
            packer="gowin_pack -d GW1N-9C -o {bitstream} routed",
            suffix=".fs",
            pads={"input": "IBUF", "output": "OBUF"},
        ),
    ),
}
# A family whose name begins with another's is a branch of it, which a device alone can choose.
FAMILIES["ice40hx"] = replace(
    FAMILIES["ice40"],
    devices={"hx8k": (7680, 0, 32, "--hx8k --package ct256")},
    dsp_rules=[],
    luts_per_part=(0.67, 1.33, 2.95, 1.22, 1.22, 1.62, 1.06),
    synthesis="synth_ice40 -top {top}",
)
FAMILIES["xcup"] = replace(  # UltraScale+
    FAMILIES["xc7"],
    devices={"xck26": (117120, 1248, 288, ""), "xczu9eg": (274080, 2520, 1824, "")},
    dsp_rules=[DspRule((27, 18), least_product=9, signed_only=True)],
    dsp_adds=False,
    luts_per_part=(0.7, 0.8, 1.0, 1.0, 0.89, 0.35, 0.7),
    lut_rams=[(32, 14, 16, 8), (64, 7, 16, 8), (32, 6, 8, 4), (64, 3, 8, 4)],
    synthesis="synth_xilinx -family xcup -flatten -noiopad -top {top}",
    luts={**FAMILIES["xc7"].luts, "RAM32M16|RAM64M8|RAM(32X16DR8|64X8SW)|RAM256X1D|RAM512X1S": 8},
    dsps={"DSP48E2": 1},
    block_rams={"RAMB18E2": 1, "RAMB36E2": 2},
)


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(f"unknown FPGA family {name!r}: use {', '.join(FAMILIES)}")
    return FAMILIES[name]

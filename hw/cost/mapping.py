"""How Yosys maps multipliers and memories to each family's blocks, by its own rules and costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

TABLE_ROWS = 16  # for each LUT of a table. Yosys gets no more from xc7's six inputs.


@dataclass(frozen=True)
class DspRule:
    """One pass of Yosys's mul2dsp. The wider operand comes first."""

    most: tuple[int, int]
    least: tuple[int, int] = (2, 2)
    least_product: int = 0
    signed_only: bool = False
    dsps: int = 1


@dataclass(frozen=True)
class Fabric:
    lut_inputs: int
    dsp_rules: Sequence[DspRule]
    dsp_adds: bool  # whether a chain of products is summed inside the DSPs
    block_shapes: Sequence[tuple[int, int]]  # depth and width
    block_cost: int
    lut_rams: Sequence[tuple[int, int, int, int]]  # depth, width, cost and LUTs
    write_lane: int = 9  # bits that share a write enable, in the wider shapes


_18_KBIT = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_4_KBIT = ((256, 16), (512, 8), (1024, 4), (2048, 2))
_GOWIN_DSPS = (
    DspRule((36, 36), (22, 22), dsps=4),
    DspRule((18, 18), (10, 4)),
    DspRule((9, 9), (4, 4)),
)
_XC7_DSP = DspRule((25, 18), least_product=9, signed_only=True)
FABRICS = {
    "xc7": Fabric(6, [_XC7_DSP], True, _18_KBIT, 129, [(32, 6, 8, 4), (64, 3, 8, 4)]),
    "ecp5": Fabric(4, [DspRule((18, 18))], False, _18_KBIT, 128, [(16, 4, 4, 6)]),
    "ice40": Fabric(4, [DspRule((16, 16), least_product=11)], False, _4_KBIT, 64, [], 1),
    "gowin": Fabric(4, _GOWIN_DSPS, False, _18_KBIT, 128, [(16, 4, 4, 6)]),
}


@dataclass(frozen=True)
class Multiplier:
    dsps: int
    soft_bits: int  # partial products that are left to logic
    adder_bits: int  # that join the pieces


@cache
def map_multiplier(family: str, x_width: int, weight_width: int, product_width: int) -> Multiplier:
    pieces = [(x_width, weight_width, 0)]  # with the shift of each
    dsps, shifts = 0, []
    for rule in FABRICS[family].dsp_rules:
        waiting, pieces = [(max(a, b), min(a, b), shift) for a, b, shift in pieces], []
        step = rule.most[1] - rule.signed_only
        while waiting:
            a, b, shift = waiting.pop()
            product = min(a + b, product_width)
            if shift >= product_width:
                continue
            if a < rule.least[0] or b < rule.least[1] or product < rule.least_product:
                pieces.append((a, b, shift))
            elif a > rule.most[0]:
                waiting += [(rule.most[1], b, shift), (a - step, b, shift + step)]
            elif b > rule.most[1]:
                waiting += [(a, rule.most[1], shift), (a, b - step, shift + step)]
            else:
                dsps += rule.dsps
                shifts.append(shift)
    shifts += [shift for _, _, shift in pieces]
    adder_bits = sum(product_width - shift for shift in shifts if shift)
    return Multiplier(dsps, sum(a * b for a, b, _ in pieces), adder_bits)


@dataclass(frozen=True)
class Storage:
    block_rams: int = 0
    ram_luts: int = 0
    rom_luts: float = 0
    mux_bits: int = 0  # inputs of the multiplexers that join its banks


def map_ram(family: str, depth: int, width: int) -> Storage:
    fabric = FABRICS[family]
    flip_flops = depth * width, Storage(mux_bits=depth * width)
    options = [flip_flops, _blocks(fabric, depth, width, True)]
    for rows, columns, cost, luts in fabric.lut_rams:
        banks = math.ceil(depth / rows)
        cells, muxes = banks * math.ceil(width / columns), (banks - 1) * width
        options.append((cells * cost + muxes / 2, Storage(ram_luts=cells * luts, mux_bits=muxes)))
    return min(options, key=lambda option: option[0])[1]


def map_rom(family: str, depth: int, width: int, in_blocks: bool) -> Storage:
    fabric = FABRICS[family]
    cost, blocks = _blocks(fabric, depth, width, False)
    if in_blocks or cost < depth * width / 2**fabric.lut_inputs:
        return blocks
    return Storage(rom_luts=table_luts(depth, width))


def table_luts(depth: int, width: int) -> float:
    """For random contents. In a shallow table many columns are equal, and share their LUT."""
    if depth <= 2:
        return 0
    possible = 2 ** min(depth, 32)
    distinct = -possible * math.expm1(-width / possible)
    return distinct * max(depth / TABLE_ROWS, 1)


def _blocks(fabric: Fabric, depth: int, width: int, writable: bool) -> tuple[float, Storage]:
    """Banks lie side by side, so one block can hold the odd bits of several."""
    options = []
    for rows, columns in fabric.block_shapes:
        banks = math.ceil(depth / rows)
        lane = 1 if not writable else fabric.write_lane if columns >= 9 else columns
        blocks = math.ceil(banks * math.ceil(width / lane) * lane / columns)
        muxes = (banks - 1) * width
        options.append((blocks * fabric.block_cost + muxes / 2, Storage(blocks, mux_bits=muxes)))
    return min(options, key=lambda option: option[0])

"""How Yosys maps multipliers and memories to each family's blocks, by its own rules and costs."""

import math
from dataclasses import dataclass
from functools import cache

from .families import Family

TABLE_ROWS = 16  # for each LUT of a table. Yosys gets no more from xc7's six inputs.


@dataclass(frozen=True)
class Multiplier:
    dsps: int
    soft_bits: int  # partial products that are left to logic
    adder_bits: int  # that join the pieces


@cache
def map_multiplier(
    family: Family, x_width: int, weight_width: int, product_width: int
) -> Multiplier:
    pieces = [(x_width, weight_width, 0)]  # with the shift of each
    dsps, shifts = 0, []
    for rule in family.dsp_rules:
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


def map_ram(family: Family, depth: int, width: int) -> Storage:
    flip_flops = depth * width, Storage(mux_bits=depth * width)
    options = [flip_flops, _blocks(family, depth, width, True)]
    for rows, columns, cost, luts in family.lut_rams:
        banks = math.ceil(depth / rows)
        cells, muxes = banks * math.ceil(width / columns), (banks - 1) * width
        options.append((cells * cost + muxes / 2, Storage(ram_luts=cells * luts, mux_bits=muxes)))
    return min(options, key=lambda option: option[0])[1]


def map_rom(family: Family, depth: int, width: int, in_blocks: bool) -> Storage:
    cost, blocks = _blocks(family, depth, width, False)
    if in_blocks or cost < depth * width / 2**family.lut_inputs:
        return blocks
    return Storage(rom_luts=table_luts(depth, width))


def table_luts(depth: int, width: int) -> float:
    """For random contents. In a shallow table many columns are equal, and share their LUT."""
    if depth <= 2:
        return 0
    possible = 2 ** min(depth, 32)
    distinct = -possible * math.expm1(-width / possible)
    return distinct * max(depth / TABLE_ROWS, 1)


def _blocks(family: Family, depth: int, width: int, writable: bool) -> tuple[float, Storage]:
    """Banks lie side by side, so one block can hold the odd bits of several."""
    options = []
    for rows, columns in family.block_shapes:
        banks = math.ceil(depth / rows)
        lane = 1 if not writable else family.write_lane if columns >= 9 else columns
        blocks = math.ceil(banks * math.ceil(width / lane) * lane / columns)
        muxes = (banks - 1) * width
        options.append((blocks * family.block_cost + muxes / 2, Storage(blocks, mux_bits=muxes)))
    return min(options, key=lambda option: option[0])

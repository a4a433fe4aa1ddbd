"""What a core costs in LUTs, DSPs and memory, without running synthesis.

The structure is counted in bits of adders, multiplexers and tables. A family's `luts_per_part`
turns each count into the LUTs that Yosys gives, and `bench/estimates.py` fits and checks it.
"""

from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...model.formats import signed_width
from ...model.units.heads import Head, Softmax
from ...model.units.unit import SegmentUnit, Unit, fold_adder_bits, varying_bits
from ..bus.registers import RegisterMap
from ..folded.mac import chain_lengths, column_skews
from ..folded.multipliers import Build
from ..folded.plan import Plan
from ..folded.program import Program
from ..folded.schedule import Schedule
from ..heads import quotient_bits
from ..logic import BLOCK_RAM_DEPTH
from ..unrolled.plan import UnrolledPlan
from ..unrolled.staging import LayerSums
from .devices import Estimate
from .families import family_named
from .mapping import TABLE_ROWS, Multiplier, Storage, map_multiplier, map_ram, map_rom, table_luts

PARTS = ("adders", "muxes", "soft_products", "roms", "units", "unit_tables", "control")
_LUTS_PER_MULTIPLIER = 30  # what the planner will spend in logic to save one
_BARE_CARRIES = {"control": 0.5, "units": 0.3}  # for each bit of a part
_CHECKSUM_BITS = 400
_FLAGS = 3  # that travel with each beat

Cells = NDArray[np.bool_]


def estimate(
    plan: Plan | UnrolledPlan, family: str = "xc7", registers: RegisterMap | None = None
) -> Estimate:
    tally = count_parts(plan, family)
    if registers:
        _count_registers(tally, plan, registers)
    luts, places = round(tally.luts), round(tally.luts + tally.bare_carries)
    return Estimate(family, luts, tally.dsps, tally.block_rams, tally.memory_bits, places)


def array_cost(array: Schedule) -> float:
    """LUTs on xc7, with a price on multipliers. It reads no weights, so every cell counts."""
    tally = Tally("xc7")
    buffers = 2 * array.run.wiring.steps * array.inlet.array_beats, 2 * array.outlet.array_beats
    _count_array(tally, array, np.ones((array.rows, array.columns), dtype=bool), *buffers)
    return tally.luts + array.rows * array.columns * _LUTS_PER_MULTIPLIER


class Tally:
    """Running counts of a design's `PARTS` and blocks."""

    def __init__(self, family: str) -> None:
        self.family = family_named(family)
        self.parts: dict[str, float] = defaultdict(float)
        self.plain_luts = self.dsps = self.block_rams = self.memory_bits = 0
        self.chain_carries = 0  # bare ones in an unrolled core

    @property
    def luts(self) -> float:
        prices = zip(PARTS, self.family.luts_per_part, strict=True)
        return self.plain_luts + sum(self.parts[part] * price for part, price in prices)

    @property
    def bare_carries(self) -> float:
        """Carry bits that take a LUT's place, though Yosys counts no LUT for them."""
        adders = sum(self.parts[part] * share for part, share in _BARE_CARRIES.items())
        return (self.chain_carries + adders) * self.family.free_carries

    def add(self, **parts: float) -> None:
        for part, count in parts.items():
            self.parts[part] += count

    def choose(self, options: int, width: int) -> None:
        """A multiplexer. Six inputs let one LUT choose among four."""
        per_lut = 3 if self.family.lut_inputs == 6 else 1
        self.add(muxes=width * -(-(options - 1) // per_lut))

    def gather(self, bits: int) -> None:
        """A tree that tells whether any of them is set."""
        self.plain_luts += max(-(-(bits - 1) // (self.family.lut_inputs - 1)), 0)

    def clip(self, width: int, telling_bits: int) -> None:
        """A saturation. Each bit's own LUT reads as many of the telling bits as it can."""
        self.plain_luts += width
        self.gather(telling_bits + 2 - self.family.lut_inputs)

    def ram(self, depth: int, width: int, copies: int = 1) -> None:
        self._store(map_ram(self.family, depth, width), depth * width, copies)

    def fifo(self, depth: int, width: int) -> None:
        self.ram(depth - 1, width)
        self.add(control=4 * depth.bit_length())

    def table(self, depth: int, width: int, writable: bool) -> None:
        if writable:
            self.ram(depth, width)
        else:
            self._store(map_rom(self.family, depth, width, depth > BLOCK_RAM_DEPTH), depth * width)

    def unit(self, unit: Unit, copies: int = 1) -> None:
        logic, tables = _unit_parts(unit)
        self.add(units=copies * logic, unit_tables=copies * tables)

    def _store(self, storage: Storage, bits: int, copies: int = 1) -> None:
        self.memory_bits += copies * bits
        self.block_rams += copies * storage.block_rams
        self.plain_luts += copies * storage.ram_luts
        self.add(roms=copies * storage.rom_luts)
        self.choose(2, copies * storage.mux_bits * 2 // self.family.lut_inputs)


def count_parts(plan: Plan | UnrolledPlan, family: str) -> Tally:
    if isinstance(plan, UnrolledPlan):
        return _count_unrolled(plan, family)
    tally, port = Tally(family), plan.input
    kinds = min(len(set(port.formats)), port.beats)
    saturates = kinds > 1 or port.formats[0].width < port.lane_bits
    tally.add(
        muxes=port.lanes * port.code_width * saturates,
        roms=port.lanes * table_luts(port.beats, (kinds - 1).bit_length()),
        control=2 * (port.beats.bit_length() + plan.timing.interval.bit_length()) + 10,
    )
    for index, array in enumerate(plan.arrays):
        _count_array(tally, array, array.live, *plan.buffer_depths(index))
    if plan.network.capacity:  # the loader's counters, its checksum, and two comparisons
        tally.add(control=40 + 20 * len(plan.arrays))
        tally.gather(_CHECKSUM_BITS)
    if plan.network.head:
        _count_head(tally, plan.network.head, plan.arrays[-1].outlet.dense)
    return tally


def _count_registers(tally: Tally, plan: Plan | UnrolledPlan, registers: RegisterMap) -> None:
    tally.gather(100 + 4 * registers.address_bits + 100 * bool(registers.image_words))
    if registers.inputs:
        tally.ram(max(registers.inputs, 2), 32)
        tally.ram(max(registers.outputs, 2), 32)
        tally.choose(2, 32)
        tally.add(control=4 * (registers.inputs * registers.outputs).bit_length() + 20)
    if registers.dma:
        tally.fifo(plan.timing.latency // plan.timing.interval + 3, 2)
        tally.choose(2, 32 + plan.output.lanes * plan.output.code_width)
        tally.add(control=40 + 2 * (plan.input.beats * plan.output.beats).bit_length())


def _count_unrolled(plan: UnrolledPlan, family: str) -> Tally:
    tally, port = Tally(family), plan.input
    for staged in plan.layers:
        _count_sums(tally, staged.sums)
    terms = (term for staged in plan.layers for term in staged.sums.terms)
    for lane in {factor.index for term in terms for factor in term if factor.value == 0}:
        if telling := port.readings[lane].saturated_bits(port.lane_bits):
            tally.clip(port.kept[lane].width, telling)
    tally.gather(sum(port.lane_bits - each.width for each in port.formats))
    tally.plain_luts += sum(each.width for each in plan.network.output_formats)  # the stall buffer
    if head := plan.network.head:
        _count_head(tally, head, head.classes)
    return tally


def _count_sums(tally: Tally, sums: LayerSums) -> None:
    family, graph = tally.family, sums.graph
    for term in sums.products:
        signs = any(x.signed_only for x in family.dsp_rules) or any(x.bits.signed for x in term)
        a, b = (x.bits.signed_width if signs else x.bits.width for x in term)
        each = map_multiplier(family, a, b, sum(x.bits.width for x in term))
        tally.dsps += each.dsps
        tally.add(adders=each.adder_bits, soft_products=each.soft_bits)
    spans = [adder.width - adder.shift + 1 for adder in graph.adders]
    chains = [chain for total in graph.totals for chain in total.heap.chains]
    counts = [*zip(graph.overlaps(), spans, strict=True), *(each.luts() for each in chains)]
    lengths = [*(each - 1 for each in spans), *(each.length for each in chains)]
    for (fewest, with_carries), length in zip(counts, lengths, strict=True):
        tally.plain_luts += fewest if family.free_carries else with_carries - family.free_chain_ends
        tally.chain_carries += max(length - fewest, 0)
    for clip in sums.clips:
        if clip.constant is None:
            if clip.telling_bits:
                tally.clip(clip.size, clip.telling_bits)
            tally.gather(clip.finish.shift * bool(clip.finish.rule) + 2 * clip.limited_bits)
            tally.plain_luts += clip.limited_bits + clip.size * clip.decrements
        if any(clip.flags):
            tally.plain_luts += 1
        if clip.live_unit:
            tally.unit(clip.live_unit)


def _count_array(
    tally: Tally, array: Schedule, live: Cells, input_depth: int, output_depth: int
) -> None:
    """`live` marks the cells that have a multiplier."""
    run = array.run
    _count_macs(tally, array, live)
    _count_requantizers(tally, array)
    _count_program(tally, program := Program(array))
    _count_buffers(tally, program, input_depth)
    tally.fifo(output_depth, array.drains * run.output_width + _FLAGS)
    for gearing, width in ((array.inlet, run.input_width), (array.outlet, run.output_width)):
        if not gearing.gathers:
            tally.choose(gearing.ratio, min(gearing.dense, gearing.slots) * width)
        tally.add(control=2 * (gearing.ratio - 1))
    counters = [array.weight_depth, array.group_beats, input_depth, input_depth, output_depth]
    tally.add(control=2 * sum(map(int.bit_length, counters)))


def _count_program(tally: Tally, program: Program) -> None:
    instructions, steps = program.instructions, program.schedule.run.wiring.steps
    for table in (instructions, program.routes):
        tally.table(table.depth, sum(table.widths.values()), False)
    counters = (
        instructions.widths.get(name, 0) for name in ("pause", "steps", "rounds", "address0")
    )
    tally.add(
        control=2 * (sum(counters) + instructions.depth.bit_length()) + 4 * (steps - 1).bit_length()
    )


def _count_buffers(tally: Tally, program: Program, input_depth: int) -> None:
    """Each read port takes a copy of a memory."""
    array, columns = program.schedule, program.instructions.columns
    run, depth, delays = array.run, array.placement.buffer_depth, array.placement.longest_delay
    if delays:
        tally.add(control=4 * (depth.bit_length() + delays.bit_length()))
    for port, rotations in enumerate(program.rotations):
        if (is_hidden := columns.get(f"hidden{port}")) is None:
            continue
        if not is_hidden.all():
            tally.ram(input_depth, array.columns * run.input_width + _FLAGS - 1)
        if is_hidden.any():
            tally.ram(depth, array.drains * run.hidden_width, array.columns // array.drains)
            tally.choose(2, array.columns * run.operand_width * (not is_hidden.all()))
        tally.choose(len(rotations) + port, array.product_lanes * run.operand_width)


def _count_macs(tally: Tally, array: Schedule, live: Cells) -> None:
    run, total_width = array.run, array.sum_widths[0]
    by_build = {x: [rows for build, rows in array.macs if build is x] for x in Build}
    own_rows = len(by_build[Build.DSP])  # they come first
    cells = int(live[:own_rows].sum())
    _count_shared_and_logic(tally, array, live, by_build[Build.PAIR], by_build[Build.LOGIC])
    product_width = min(run.operand_width + run.weight_width, total_width)
    each = map_multiplier(tally.family, run.operand_width, run.weight_width, product_width)
    tally.dsps += cells * each.dsps
    if lanes := array.product_lanes:
        factor = max(run.operand_width, run.weight_width)
        lane = map_multiplier(tally.family, run.operand_width, factor, run.operand_width + factor)
        tally.dsps += lanes * (lane.dsps - each.dsps)
        tally.add(soft_products=lanes * (lane.soft_bits - each.soft_bits))
        if shifts := [abs(each).bit_length() - 1 for each in run.alignments[1:]]:
            # A shifted product is zeros below its shift, and cannot use a DSP block's own adder.
            mean_width = total_width - sum(shifts) // len(shifts)
            tally.choose(len(run.alignments), lanes * mean_width)
            tally.add(adders=lanes * total_width * tally.family.dsp_adds)
    adders = cells
    if tally.family.dsp_adds and each.dsps == 1:
        adders = own_rows * len(chain_lengths(array.columns)) * (array.columns > 1)
    tally.add(
        adders=adders * total_width + cells * each.adder_bits,
        muxes=own_rows * total_width * (adders > 0 and not tally.family.dsp_adds),
        soft_products=cells * each.soft_bits,
    )
    tally.choose(2, (array.rows - array.drains) * total_width)
    by_skew: Counter[int] = Counter()
    for skew, rows in zip(column_skews(array.columns), live.sum(axis=0).tolist(), strict=True):
        by_skew[skew] += rows
    for count in by_skew.values():
        tally.table(array.weight_depth, count * run.weight_width, run.reloadable)


def _count_shared_and_logic(
    tally: Tally, array: Schedule, live: Cells, pairs: list[range], in_logic: list[range]
) -> None:
    """The rows whose products share a DSP block, and those that have none."""
    operands, lengths = array.run.operands, chain_lengths(array.columns)
    chains = sum(operands.sum_width(n + 1) for length in lengths for n in range(1, length))
    tree = (len(lengths) - 1) * operands.sum_width(3 * max(lengths)) + array.sum_widths[0]
    tally.add(adders=(2 * len(pairs) + len(in_logic)) * tree + len(in_logic) * chains)
    if pairs:
        tally.dsps += sum(int(live[rows].any(axis=0).sum()) for rows in pairs)
        is_split = operands.sum_width(max(lengths)) > operands.spacing
        tally.add(adders=2 * len(pairs) * chains * is_split)
    if in_logic:
        rows, wider = sorted(each.width for each in operands.shapes)
        tally.add(soft_products=int(live[in_logic[0][0] :].sum()) * rows * wider)


def _count_requantizers(tally: Tally, array: Schedule) -> None:
    run, finishes, lanes = array.run, array.run.finishes, array.drains
    beats = array.beat_starts[-1]
    total_width, sum_width = array.sum_widths
    tally.table(beats, lanes * run.bias_width, run.reloadable)
    held = max(high.bit_length() + (low < 0) for low, high, *_ in finishes.limits)
    tally.add(
        adders=lanes * sum_width,
        muxes=lanes * held * (1 + (len(finishes.limits) > 1)),
        control=2 * beats.bit_length(),
    )
    for bits, build in finishes.pieces:
        piece = Multiplier(0, total_width * len(bits), 0)
        if build is Build.DSP:
            width = len(bits) + 1
            piece = map_multiplier(tally.family, total_width, width, total_width + width)
        tally.dsps += lanes * piece.dsps
        joining = piece.adder_bits + (sum_width - bits.start) * bool(bits.start)
        tally.add(soft_products=lanes * piece.soft_bits, adders=lanes * joining)
    tally.add(
        adders=lanes * (finishes.thresholds * total_width + held * 2 * finishes.narrows),
        muxes=lanes * held * finishes.narrows,
    )
    tally.add(adders=lanes * (sum_width - finishes.shifts[0]) * any(finishes.rules))
    tally.choose(len(finishes.shifts), lanes * max(sum_width - finishes.shifts[0], 1))
    tally.choose(len(finishes.units), lanes * finishes.output_width)
    tally.choose(2, (lanes + 1) * finishes.output_width * any(array.pace.early))
    for unit in filter(None, finishes.units):
        tally.unit(unit, lanes)


def _count_head(tally: Tally, head: Head, lanes: int) -> None:
    width, beats = head.input.signed_width, -(-head.classes // lanes)
    tally.add(adders=lanes * width, muxes=lanes * width, control=4 * head.classes.bit_length())
    if isinstance(head, Softmax):
        power = head.exponential.output.width
        total = power + (head.classes - 1).bit_length()
        division = quotient_bits(head) * total
        tally.unit(head.exponential, lanes)
        tally.add(
            adders=lanes * (width + total + division + head.output.width),
            muxes=lanes * (width + division + head.output.width),
        )
        if beats > 1:
            for each, combined in ((width, width), (power, total)):
                tally.fifo(2 * beats + 2, lanes * each + _FLAGS)
                tally.fifo(4, combined)


@lru_cache(maxsize=64)
def _unit_parts(unit: Unit) -> tuple[float, float]:
    """Bits of arithmetic, and LUTs of tables."""
    if not isinstance(unit, SegmentUnit):
        return 2 * unit.input.width + 4 * unit.output.width, 0
    width = unit.output.width + unit.guard
    logic = fold_adder_bits(unit.mirror, unit.ramp, unit.input.width, width)
    logic += width * (1 + unit.saturates)  # the tails' multiplexer, and the saturation's
    if not len(unit.offsets):
        return logic, 0
    logic += unit.product.adder_bits(signed_width(unit.slopes)) + len(unit.product.rows) * width / 2
    return logic, sum(varying_bits(each, TABLE_ROWS) for each in (unit.offsets, unit.slopes))

"""Logic that reads a `ControlTable` in order, and counts through the steps of a vector."""

from amaranth.hdl import Const, Module, Mux, Signal, Value

from ..logic import count_round, wire
from .program import ControlTable
from .table_memory import TableMemory

Row = dict[str, Value]


def row_counter(
    m: Module, name: str, advance: Value, stepped: int, count: int, steps: int
) -> tuple[Signal, Value]:
    """Counts `steps` times through the first `stepped` of `count` rows, then through the others.

    Also returns whether the row is the last of a step, after which the count returns to 0.
    """
    row = Signal(range(max(count, 2)), name=name)
    step = Signal(range(steps), name=f"{name}_step")
    goes_back = (row == stepped - 1) & (step != steps - 1)
    wraps = wire(m, (row == count - 1) | goes_back, f"{name}_wraps")
    with m.If(advance):
        m.d.sync += row.eq(Mux(wraps, 0, row + 1))
        with m.If(wraps):
            count_round(m, step, steps)
    return row, wraps


def read_row(
    m: Module, name: str, table: ControlTable, address: Value, enable: Value | None = None
) -> Value:
    """The bits of a row, a clock later. While `enable` is low, they stay as they are."""
    if not table.widths:
        return Const(0, 1)
    memory = TableMemory(table.stored, [*table.widths.values()], name, gated=enable is not None)
    m.submodules[f"{name}_memory"] = memory
    m.d.comb += memory.address.eq(address)
    if enable is not None:
        m.d.comb += memory.enable.eq(enable)
    return memory.data


def columns_of(m: Module, name: str, table: ControlTable, bits: Value) -> Row:
    """A row's bits by column. One that never varies is a constant."""
    row, low = {}, 0
    for column, values in table.columns.items():
        row[column] = Const(int(values[0]))
        if width := table.widths.get(column):
            part, low = bits[low : low + width], low + width
            row[column] = wire(
                m, part.as_signed() if values.min() < 0 else part, f"{name}_{column}"
            )
    return row

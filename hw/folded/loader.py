"""Writes a weight image into a core's memories."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..image import WORD_BITS, Table
from ..logic import select

# From the side of whoever supplies the image. `write` counts only while `ready`.
RELOAD = wiring.Signature(
    {"begin": Out(1), "write": Out(1), "word": Out(WORD_BITS), "loading": In(1), "ready": In(1)}
)


def table_writes(tables: Sequence[Table]) -> wiring.Signature:
    """One enable for each table, and the address and data that they share."""
    return wiring.Signature(
        {
            "enables": Out(len(tables)),
            "address": Out(range(max(table.depth for table in tables))),
            "data": Out(max(table.width for table in tables)),
        }
    )


class Loader(wiring.Component):
    """Turns the words of a weight image into writes to the rows of `tables`.

    The core admits no vector during a load. A reset does not end one, since the memories would be
    left with a mix of two networks.

    Latency: 1 cycle from a row's last word to its write.

    Ports:
        `reload`: `begin` raises `loading`, and only the image's last word lowers it. `write` gives
            the next `word`, and counts only while `ready`.
        `empty`: no vector is in the core. `ready` waits for it.
        `o`: the writes, with one bit of `enables` for each table.
    """

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables
        super().__init__({"reload": In(RELOAD), "empty": In(1), "o": Out(table_writes(tables))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tables, reload, o = self._tables, self.reload, self.o
        loading = Signal(reset_less=True)
        table = Signal(range(len(tables)), reset_less=True)
        row = Signal.like(o.address, name="row", reset_less=True)
        word = Signal(range(max(each.words_per_row for each in tables)), reset_less=True)
        data, address, enables = (
            Signal.like(each, name=f"write_{each.name}", reset_less=True)
            for each in (o.data, o.address, o.enables)
        )
        m.d.comb += [o.data.eq(data), o.address.eq(address), o.enables.eq(enables)]
        m.d.comb += [reload.loading.eq(loading), reload.ready.eq(loading & self.empty)]

        m.d.sync += [enables.eq(0), address.eq(row)]
        with m.If(reload.begin):
            m.d.sync += [loading.eq(1), table.eq(0), row.eq(0), word.eq(0)]
        with m.Elif(reload.write & reload.ready):
            m.d.sync += [data.eq(Cat(reload.word, data)), word.eq(word + 1)]
            with m.If(word == select(table, [each.words_per_row - 1 for each in tables])):
                m.d.sync += [word.eq(0), row.eq(row + 1)]
                m.d.sync += enables.eq(Cat(table == k for k in range(len(tables))))
                with m.If(row == select(table, [each.depth - 1 for each in tables])):
                    m.d.sync += [row.eq(0), table.eq(table + 1)]
                    m.d.sync += loading.eq(table != len(tables) - 1)
        return m

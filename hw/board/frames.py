"""The board's side of the frames in `protocol`."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ETHERNET
from amaranth.lib.wiring import In, Out

from ..logic import byte_at, ram, register
from .protocol import CRC_BYTES, END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE


class Frames(wiring.Component):
    """Holds a request until it has passed its check, and its reply until the next is executed.

        receive -> execute -> seal -> open -> send -> close
           '------- a repeated number ---^

    The two lie in the halves of one memory, of `size` bytes each. Only while it receives does it
    listen to the line.

    Latency: 2 cycles for each byte of the commands, and their own time.

    Ports:
        `byte`, `valid`: from the line.
        `o`: to the line.
        `commands`: the bytes of a checked request.
        `result`, `gives`: a byte of the reply, for one cycle.
        `idle`: no command is under way.
        `stuck`: pulses if no byte has moved for `patience` cycles. The reply is then sent as it is.
    """

    def __init__(self, size: int, patience: int) -> None:
        self._size, self._patience = size, patience
        streams = dict.fromkeys(["o", "commands"], Out(stream.Signature(8)))
        inputs = {"byte": In(8), "valid": In(1), "result": In(8), "gives": In(1), "idle": In(1)}
        super().__init__({**streams, **inputs, "stuck": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        size, o, commands = self._size, self.o, self.commands
        write, read = ram(m, "buffer", 8, 2 * size)
        m.submodules.checksum = crc = CRC32_ETHERNET(data_width=8).create()
        received = Signal(range(size + 1))  # a full buffer means a request that is too long
        replied = Signal(range(size))
        at = Signal(range(2 * size))
        number = Signal(8)
        last_number = Signal(8)
        greeted = Signal()
        escaped = Signal()
        sealed = Signal(range(CRC_BYTES))
        waited = Signal(range(self._patience + 1))
        moves = Signal()
        is_fetched = register(m, ~moves, "is_fetched")
        m.d.comb += [read.addr.eq(at), crc.data.eq(write.data)]

        def reply(byte: Any) -> None:
            m.d.comb += [write.addr.eq(Cat(replied, 1)), write.data.eq(byte), write.en.eq(1)]
            m.d.sync += replied.eq(replied + 1)

        def move_to(address: Any) -> None:
            m.d.comb += moves.eq(1)
            m.d.sync += at.eq(address)

        with m.FSM():
            with m.State("listen"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [received.eq(0), escaped.eq(0)]
                m.next = "receive"
            with m.State("receive"), m.If(self.valid):
                m.d.sync += escaped.eq(self.byte == ESCAPE)
                with m.If(self.byte == END):
                    m.next = "listen"
                    with m.If(crc.match_detected & (received > CRC_BYTES) & ~received[-1]):
                        with m.If((number == 0) | greeted & (number != last_number)):
                            m.d.sync += [greeted.eq(1), last_number.eq(number), replied.eq(0)]
                            m.next = "begin"
                        with m.Elif(greeted):
                            m.next = "open"
                with m.Elif((self.byte != ESCAPE) & ~received[-1]):
                    plain = Mux(escaped, Mux(self.byte == ESCAPED_END, END, ESCAPE), self.byte)
                    m.d.comb += [write.addr.eq(received), write.data.eq(plain), write.en.eq(1)]
                    m.d.comb += crc.valid.eq(1)
                    m.d.sync += [received.eq(received + 1), number.eq(Mux(received, number, plain))]
            with m.State("begin"):
                reply(number)
                move_to(1)
                m.d.comb += [crc.start.eq(1), crc.valid.eq(1)]
                m.d.sync += [received.eq(received - CRC_BYTES), waited.eq(0)]
                m.next = "execute"
            with m.State("execute"):
                m.d.comb += [commands.valid.eq(is_fetched & (at != received))]
                m.d.comb += self.stuck.eq(waited == self._patience)
                m.d.sync += waited.eq(Mux(moves | self.gives, 0, waited + 1))
                with m.If(commands.valid & commands.ready):
                    move_to(at + 1)
                with m.If(self.gives):
                    reply(self.result)
                    m.d.comb += crc.valid.eq(1)
                with m.If((at == received) & self.idle | self.stuck):
                    m.next = "seal"
            with m.State("seal"):
                reply(byte_at(crc.crc, sealed))
                m.d.sync += sealed.eq(sealed + 1)
                with m.If(sealed == CRC_BYTES - 1):
                    m.next = "open"
            with m.State("open"):
                move_to(size)
                m.d.comb += [o.payload.eq(END), o.valid.eq(1)]
                m.d.sync += escaped.eq(0)
                with m.If(o.ready):
                    m.next = "send"
            with m.State("send"), m.If(is_fetched):
                is_special = (read.data == END) | (read.data == ESCAPE)
                second = Mux(read.data == END, ESCAPED_END, ESCAPED_ESCAPE)
                m.d.comb += o.payload.eq(Mux(escaped, second, Mux(is_special, ESCAPE, read.data)))
                with m.If(at[:-1] == replied):
                    m.next = "close"
                with m.Else():
                    m.d.comb += o.valid.eq(1)
                with m.If(o.valid & o.ready):
                    m.d.sync += escaped.eq(is_special & ~escaped)
                    with m.If(escaped | ~is_special):
                        move_to(at + 1)
            with m.State("close"):
                m.d.comb += [o.payload.eq(END), o.valid.eq(1)]
                with m.If(o.ready):
                    m.next = "listen"
        m.d.comb += commands.payload.eq(read.data)
        return m

"""The unrolled core's state: shift registers that hold values of earlier steps."""

from collections import defaultdict

from amaranth.hdl import Const, Module, Mux, ResetSignal, Signal, Value

from ..elastic import Elastic
from ..logic import Staged, wire


class History:
    """Each stage that reads earlier steps has its own, so that none are carried along the pipeline.

    They shift as a vector leaves their stage. They go to 0 as one with `clear` enters it, which
    the flip-flops' own synchronous reset does without a LUT.
    """

    def __init__(self, m: Module, pipe: Elastic) -> None:
        self._m, self._pipe = m, pipe
        self._lines: dict[tuple[str, int], list[Staged]] = defaultdict(list)
        self._controls: dict[int, tuple[Value, Value]] = {}

    def earlier(self, now: Staged, delay: int) -> Staged:
        """`now` as it was `delay` steps before the vector in the current stage."""
        pipe = self._pipe
        line = self._lines[now.name, pipe.stage]
        while len(line) < delay:
            shifts, wipes = self._control()
            newer = pipe.get(line[-1] if line else now)
            name = f"{now.name}_stage{pipe.stage}_ago{len(line) + 1}"
            held = Signal(newer.shape(), name=name, reset_less=True)
            self._m.d.sync += held.eq(Mux(wipes, Const(0, held.shape()), Mux(shifts, newer, held)))
            line.append(Staged(pipe.stage, name, False, [held]))
        return line[delay - 1] if delay else now

    def _control(self) -> tuple[Value, Value]:
        m, pipe, stage = self._m, self._pipe, self._pipe.stage
        if stage not in self._controls:
            shifts = wire(m, pipe.leaves(), f"stage{stage}_shifts")
            pipe.stage = stage - 1
            wipes = wire(m, pipe.leaves() & pipe.clear() | ResetSignal(), f"stage{stage}_wipes")
            pipe.stage = stage
            self._controls[stage] = shifts, wipes
        return self._controls[stage]

"""The unrolled core: one vector each clock, with shifts and adds for its weights."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Shape, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...model.fixed_layer import Finish
from ...model.units.unit import shift_down
from ...model.wiring import picked
from ..elastic import Elastic, SkidBuffer
from ..heads import head_unit
from ..logic import Staged, fields, resized, saturate, shape_holding, shape_of
from ..streams import (
    Egress,
    Ingress,
    LastingFlag,
    beat_stream,
    connect_chain,
    input_stream,
    output_stream,
)
from ..units import ActivationUnit
from .adder_graph import Adder
from .history import History
from .plan import UnrolledPlan
from .staging import NeuronStages, StagedLayer
from .terms import Factor, Term, bits_of


class UnrolledCore(wiring.Component):
    """Computes `plan.network` for one vector a clock, with logic of its own for every weight.

    Latency: `plan.timing.latency` cycles.

    Ports:
        `i`, `o`: as in `FoldedCore`, with a whole vector in each beat. Back-pressure stops the
            whole pipeline, a cycle later and through a register, and loses nothing.
    """

    def __init__(self, plan: UnrolledPlan) -> None:
        self.plan = plan
        super().__init__({"i": In(input_stream(plan.input)), "o": Out(output_stream(plan.output))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, head = self.plan, self.plan.network.head
        layers = _Layers(plan)
        chain: dict[str, Any] = {"ingress": Ingress(plan.input, 1), "layers": layers}
        if plan.input.clears:
            chain["flag"] = LastingFlag(*layers.output_size, plan.network.wiring.memory)
        chain["skid"] = SkidBuffer([*chain.values()][-1].o.p.shape())
        if head:
            chain["head"] = head_unit(head, head.classes)
        chain["egress"] = Egress(plan.output)
        connect_chain(m, self, chain)
        return m


class _Layers(wiring.Component):
    """Every layer's adders and finishes, as one pipeline.

    Latency: `plan.stages` cycles.

    Ports:
        `i`: a vector of input codes in each beat.
        `o`: the output layers' codes. While it is not taken, the whole pipeline stands still.
    """

    def __init__(self, plan: UnrolledPlan) -> None:
        self._plan, outputs = plan, plan.network.score_formats
        self._width = max(each.signed_width for each in outputs)
        self.output_size = len(outputs), self._width
        i = beat_stream(plan.input.lanes, plan.input.code_width, plan.input.clears)
        super().__init__({"i": In(i), "o": Out(beat_stream(*self.output_size, plan.input.clears))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, pipe = self._plan, Elastic(m, self.i)
        lanes = zip(fields(self.i.p.data, plan.input.code_width), plan.input.formats, strict=True)
        values = [[pipe.put(x, f"input{k}", shape_of(each)) for k, (x, each) in enumerate(lanes)]]
        history = History(m, pipe)
        clipped: list[Staged] = []
        for number, staged in enumerate(plan.layers, 1):
            layer = _LayerLogic(m, pipe, history, staged, f"layer{number}")
            values.append(layer.build(values))
            clipped += layer.clipped

        # A stage's flags are joined in the next stage, off the path through the saturation.
        pipe.stage = 0
        overflow = pipe.put(Const(0, 1), "overflow")
        for pipe.stage in range(1, plan.stages + 1):
            flags = [pipe.get(each) for each in clipped if each.stage == pipe.stage - 1]
            overflow = pipe.put(Cat(pipe.get(overflow), *flags).any(), f"overflow{pipe.stage}")
        scores = picked(plan.network.wiring.output, values)
        outputs = Cat(resized(pipe.get(each), self._width) for each in scores)
        pipe.finish(self.o, outputs, pipe.get(overflow))
        return m


class _LayerLogic:
    def __init__(
        self, m: Module, pipe: Elastic, history: History, staged: StagedLayer, name: str
    ) -> None:
        self._m, self._pipe, self._history = m, pipe, history
        self._staged, self._name = staged, name
        self.clipped: list[Staged] = []

    def build(self, values: list[list[Staged]]) -> list[Staged]:
        pipe, layer, graph = self._pipe, self._staged.sums.layer, self._staged.sums.graph
        inputs: list[Staged] = []
        for term, pipe.stage in zip(self._staged.sums.terms, self._staged.terms, strict=True):
            inputs.append(self._term(term, values, f"{self._name}_product{len(inputs)}"))
        sums: list[Staged] = []

        def node(index: int) -> Value:
            if index >= len(graph.terms):
                return pipe.get(sums[index - len(graph.terms)])
            bits = pipe.get(inputs[index]).as_unsigned()
            return Cat(bits[:-1], ~bits[-1]) if graph.terms[index].signed else bits

        for adder, pipe.stage in zip(graph.adders, self._staged.adders, strict=True):
            value = _add(adder, node(adder.low), node(adder.high))
            sums.append(pipe.put(value, f"{self._name}_sum{len(sums)}", adder.width))

        outputs, (least, most) = [], layer.product_limits
        for k, (total, stages) in enumerate(zip(graph.totals, self._staged.neurons, strict=True)):
            finish, bias = layer.finishes[k], int(layer.rounding_bias[k])
            pipe.stage = stages.bias
            value = Const(total.constant + bias)
            if total.node is not None:
                products = node(total.node).shift_left(total.shift)
                value = products + value if total.sign > 0 else value - products
            limits = [shift_down(int(each[k]) + bias, finish.shift) for each in (least, most)]
            name = f"{self._name}_neuron{k}"
            rounded = pipe.put(
                value.shift_right(finish.shift), f"{name}_rounded", shape_holding(*limits, 1)
            )
            outputs.append(self._finish(rounded, limits, finish, stages, name))
        return outputs

    def _term(self, term: Term, values: list[list[Staged]], name: str) -> Staged:
        elements = [self._history.earlier(values[x.value][x.index], x.delay) for x in term]
        if len(term) == 1:
            return elements[0]
        a, b = map(_bits_in, map(self._pipe.get, elements), term)
        bits = bits_of(term)
        return self._pipe.put(a * b, name, Shape(bits.width, bits.signed))

    def _finish(
        self, rounded: Staged, limits: list[int], finish: Finish, stages: NeuronStages, name: str
    ) -> Staged:
        m, pipe = self._m, self._pipe
        pipe.stage = stages.saturation
        value, low, high = pipe.get(rounded), finish.min_code, finish.format.max_code
        if limits[0] < low or limits[1] > high:
            value, below, above = saturate(m, value, [(low, high)], Const(0), f"{name}_held")
            flags = [below] * (finish.flags_low and limits[0] < low)
            flags += [above] * (finish.flags_high and limits[1] > high)
            if flags:
                self.clipped.append(pipe.put(Cat(flags).any(), f"{name}_clipped"))
        held = pipe.put(value, f"{name}_sum" if finish.unit else name, shape_of(finish.format))
        if not finish.unit:
            return held
        pipe.stage = stages.unit
        m.submodules[f"{name}_unit"] = unit = ActivationUnit(finish.unit, stages.unit_latency)
        m.d.comb += [unit.x.eq(pipe.get(held)), unit.ce.eq(pipe.enable)]
        pipe.cut(stages.unit_latency)
        return pipe.put(unit.y, name)


def _bits_in(element: Value, factor: Factor) -> Value:
    bits = element[factor.low : factor.low + factor.bits.width]
    return bits.as_signed() if factor.bits.signed else bits


def _add(adder: Adder, low: Value, high: Value) -> Value:
    """The low operand's bits below the shift pass by the adder."""
    if adder.shift >= len(low):
        return Cat(low, Const(0, adder.shift - len(low)), ~high if adder.subtracts else high)
    upper = low[adder.shift :]
    if not adder.subtracts:
        return Cat(low[: adder.shift], upper + high)
    ones = Const(1, 1).replicate(
        max(adder.width - adder.shift - len(high), 0)
    )  # they add the complement
    return Cat(low[: adder.shift], upper - Cat(high, ones))

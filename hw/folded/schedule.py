"""What one array of MACs does in each cycle, and when its results are ready.

An array has `rows` neurons by `columns` inputs. A layer's neurons are taken in groups of `rows`.
A group takes one step for each word of `columns` inputs, and its sums then drain through `drains`
requantisers while the next group runs. A layer starts as soon as its first word is there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...model.fixed import Capacity
from ...model.fixed_layer import FixedLayer
from ...model.formats import Codes, signed_width
from .gearbox import EMPTY, Gearing, group_ends
from .mac import mac_latency
from .requantizer import FinishSet

FETCH_LATENCY = 2  # a memory's read, then a register
FIFO_LATENCY = 2


class LayerRun:
    """Consecutive layers that share an array, and the widths that they need of it."""

    def __init__(self, layers: Sequence[FixedLayer], capacity: Capacity | None = None) -> None:
        self.layers, self.reloadable = layers, capacity is not None
        self.finishes = FinishSet(finish for layer in layers for finish in layer.finishes)
        self.weight_width = max(layer.weight_bits for layer in layers)
        input_widths = [max(each.signed_width for each in set(layer.inputs)) for layer in layers]
        self.input_width, self.hidden_width = input_widths[0], max(input_widths[1:], default=0)
        self.operand_width = max(input_widths)
        self.output_width = max(each.signed_width for each in set(layers[-1].outputs))
        self.total_width = max(signed_width(*layer.product_limits) for layer in layers)
        self.bias_width = max(signed_width(layer.rounding_bias) for layer in layers)
        self.sum_width = max(
            signed_width(*(limit + layer.rounding_bias for limit in layer.product_limits))
            for layer in layers
        )
        if capacity:
            self.weight_width, self.bias_width = capacity.weight_bits, capacity.bias_bits


@dataclass(frozen=True)
class ArrayShape:
    layers: int
    rows: int
    columns: int
    drains: int


@dataclass(frozen=True)
class LayerSteps:
    words: int  # of inputs: the steps of one group
    groups: int
    beats: int  # of results
    last_beats: int  # in the last group


@dataclass(frozen=True)
class Stages:
    """An array's pipeline: how many cycles after a group's last step each thing is there.

    `MacArray` delays its control signals by differences of these, and `timeline` counts with them.
    """

    read = 1  # the memories give the step's words, and the sequencer starts `draining`
    totals: int  # the accumulators hold the group's totals
    sums: int  # the first of them enter the requantisers
    results: int  # and leave them


@dataclass(frozen=True)
class Timing:
    latency: int
    interval: int
    input_lives: list[int]  # for each array: cycles for which a vector holds its input buffer
    output_lives: list[int]


@dataclass(frozen=True)
class Timeline:
    """The cycles of one vector in an idle array."""

    period: int  # between vectors, if inputs are always there
    inputs_released: int
    outputs_reserved: int
    departures: Codes


@dataclass(frozen=True, eq=False)
class Schedule:
    """`drains` divides `rows`, and also `columns` if the array feeds itself."""

    run: LayerRun
    rows: int
    columns: int
    drains: int
    input_lanes: int
    output_lanes: int | None  # None if another array takes the results as they drain

    @cached_property
    def inlet(self) -> Gearing:
        return Gearing(len(self.run.layers[0].inputs), self.input_lanes, self.columns, True)

    @cached_property
    def outlet(self) -> Gearing:
        lanes = self.output_lanes or self.drains
        return Gearing(len(self.run.layers[-1].finishes), lanes, self.drains, False)

    @property
    def shape(self) -> ArrayShape:
        return ArrayShape(len(self.run.layers), self.rows, self.columns, self.drains)

    @property
    def sum_widths(self) -> tuple[int, int]:
        """Before and after the bias. A reload can put any weight into any slot, padding too."""
        run = self.run
        if not run.reloadable:
            return run.total_width, run.sum_width
        products = self.columns * max(layer.words for layer in self.layers)
        total = (products << run.operand_width + run.weight_width - 2).bit_length() + 1
        return total, max(total, run.bias_width) + 1

    @property
    def group_beats(self) -> int:
        return self.rows // self.drains

    @cached_property
    def layers(self) -> list[LayerSteps]:
        hidden = [len(layer.finishes) for layer in self.run.layers[:-1]]
        words = [self.inlet.array_beats, *(-(-size // self.columns) for size in hidden)]
        beats = [*(-(-size // self.drains) for size in hidden), self.outlet.array_beats]
        return [
            LayerSteps(w, -(-b // self.group_beats), b, (b - 1) % self.group_beats + 1)
            for w, b in zip(words, beats, strict=True)
        ]

    @property
    def steps(self) -> int:
        return sum(layer.words * layer.groups for layer in self.layers)

    @cached_property
    def stages(self) -> Stages:
        totals = FETCH_LATENCY + mac_latency(self.columns)
        sums = totals + (self.group_beats > 1)  # through the drain's registers, if there are any
        return Stages(totals, sums, sums + self.run.finishes.latency)

    @cached_property
    def interval(self) -> int:
        """The fewest cycles between vectors that the array and its gearboxes allow."""
        period = self.timeline(np.zeros(self.inlet.array_beats, dtype=np.int64)).period
        return max(period, self.inlet.narrow_beats, self.outlet.narrow_beats)

    def timeline(self, arrivals: Codes) -> Timeline:
        """`arrivals` are the cycles in which the input words are written."""
        written, first_ends, last_ends = arrivals, [], []
        results = arrivals
        end, draining = -(1 << 40), 0
        for layer in self.layers:
            fed = int((written + np.arange(layer.words, 0, -1)).max())
            first_ends.append(max(fed, end + max(layer.words, draining)))
            ends = first_ends[-1] + np.arange(layer.groups) * max(layer.words, self.group_beats)
            end, draining = int(ends[-1]), layer.last_beats
            last_ends.append(end)
            results = (ends[:, None] + np.arange(self.group_beats)).ravel()[: layer.beats]
            results += self.stages.results
            written = group_ends(results, max(self.columns // self.drains, 1))
        period = end - first_ends[0] + max(self.layers[0].words, draining)
        return Timeline(period, last_ends[0], first_ends[-1], results + FIFO_LATENCY)

    def neuron_order(self, index: int) -> Codes:
        """The neuron that each requantiser finishes in each beat of a layer, or EMPTY."""
        if index == len(self.layers) - 1:
            return self.outlet.layout
        return Gearing(len(self.run.layers[index].finishes), self.drains, self.drains, False).layout

    def weight_table(self, weights: Sequence[Codes]) -> Codes:
        """Each layer's matrix of `weights`, rearranged by step, row and column."""
        tables = []
        for index, matrix in enumerate(weights):
            inputs = Gearing(len(matrix), self.columns, self.columns, True) if index else self.inlet
            neurons = self.neuron_order(index).ravel()
            neurons = np.pad(neurons, (0, -len(neurons) % self.rows), constant_values=EMPTY)
            padded = np.pad(matrix, ((0, 1), (0, 1)))  # EMPTY indexes these zeros
            table = padded[inputs.layout[None, :, None, :], neurons.reshape(-1, 1, self.rows, 1)]
            tables.append(table.reshape(-1, self.rows, self.columns))
        return np.concatenate(tables)

    @cached_property
    def weights(self) -> Codes:
        return self.weight_table([layer.weights for layer in self.run.layers])

    @cached_property
    def live(self) -> NDArray[np.bool_]:
        """Which cells ever have a weight other than 0. The others get no multiplier."""
        return np.asarray(self.weights.any(axis=0)) | self.run.reloadable

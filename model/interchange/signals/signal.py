"""A tensor that depends on a model's inputs.

Operators change its shape or its open values, and an activation closes those into a layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ...activations import Activation, Floats
from ...errors import InputError
from ...formats import Codes
from ...wiring import MAX_STEPS
from .affine import Affine
from .graph import DELAY, Graph, Term
from .rounding import after_quantizer
from .shapes import ANY_STEPS, Shape, describe, is_open, same_axis

NO_STREAM = "so it cannot run on a stream"
_LOOKS_AHEAD = f"it looks ahead, {NO_STREAM}: pad only before the first step (causal padding)"
ENDING_NAMES = {"softmax": "Softmax", "log_softmax": "LogSoftmax", "argmax": "ArgMax"}


class Quantized(np.ndarray):
    """A constant that was stored or trained as integers. Its views and copies stay marked."""

    limits: tuple[int, int] | None = None  # of its type, where it is as the file stored it


@dataclass(frozen=True, eq=False)
class Signal:
    """`values` are one sample's elements in row-major order.

    If it is `stepped`, they are those of one step. The last place on the time axis is then computed
    `ahead` steps after the last input has come, so that much must be cut off before it is used.
    """

    shape: Shape
    values: Affine
    batch_axis: int | None  # None: the tensor holds one sample
    time_axis: int | None = None
    stepped: bool = False
    ahead: int = 0
    ending: str | None = None  # a key of `ENDING_NAMES`, which follows the values
    whole: tuple[int, int] | None = None  # the limits of its type, if that is an integer

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def step_axis(self) -> int | None:
        return self.time_axis if self.stepped else None

    @property
    def sample_shape(self) -> Shape:
        outer = self.batch_axis, self.step_axis
        return tuple(1 if axis in outer else n for axis, n in enumerate(self.shape))

    @property
    def width(self) -> int:
        return prod(self.sample_shape)

    @property
    def places(self) -> Codes:
        """Where each element is in `values`."""
        return np.arange(self.width).reshape(self.sample_shape)

    @property
    def first_step(self) -> int:
        """When the first place on the time axis is computed. Padding comes before step 0."""
        axis = self.step_axis
        return 0 if axis is None else self.graph.steps + self.ahead - self.shape[axis]

    @property
    def depth(self) -> int:
        """How many layers in a row come before it."""
        return self.graph.depth(self.values.sources)

    def holding(self, values: Affine) -> Signal:
        """With values that were computed from its own."""
        if self.first_step < 0 and not np.isin(values.sources % DELAY, self._numbers).all():
            raise InputError(
                "it computes on the padding before the first step, where a stream has only zeros: "
                "pad just before a convolution, and by no more than it reaches back"
            )
        return replace(self, values=values)

    @property
    def _numbers(self) -> Codes:
        return self.values.sources % DELAY

    def scaled(self, factor: Floats) -> Signal:
        signal, factor = self.broadcast(factor)
        return signal.holding(signal.values.scaled(factor))

    def shifted(self, term: Floats) -> Signal:
        signal, term = self.broadcast(term)
        return signal.holding(signal.values.shifted(term))

    def activated(self, activation: Activation) -> Signal:
        self.require_no_ending()
        fused = after_quantizer(self.values, activation)
        return self.holding(fused or self.values.activated(activation))

    def shared(self) -> Signal:
        """For several readers, which should not each compute a sum again."""
        is_dear = self.values.is_sum and self.first_step >= 0
        return self.holding(self.values.closed) if is_dear else self

    def contracted(self, axis: int, weights: Floats, links: Floats | None = None) -> Signal:
        """The product with weights of shape (inputs, neurons), summed along `axis`.

        `links` is false where a weight is 0 by the model's structure.
        """
        self.require_no_ending()
        if axis == self.batch_axis:
            raise self._wrong_axis("sums", axis)
        x = self.over_all_steps() if axis == self.step_axis else self
        inputs, neurons = weights.shape
        if inputs != x.shape[axis]:
            raise InputError(
                f"its weights take {inputs} values, but get {x.shape[axis]}: export the model again"
            )
        is_whole = isinstance(weights, Quantized)
        if not x.values.is_selection and (is_whole or x.values.whole_weights):
            x = x.holding(x.values.closed)  # quantised weights stay as they are
        x.graph.findings.maps_steps |= x.stepped
        groups = np.moveaxis(x.places, axis, -1)
        links = np.broadcast_to(True, weights.shape) if links is None else links
        values = x.values.contracted(groups.reshape(-1, inputs), np.asarray(weights), links)
        order = np.moveaxis(np.arange(len(values)).reshape(*groups.shape[:-1], neurons), -1, axis)
        return replace(
            x.holding(replace(values.taken(order.ravel()), whole_weights=is_whole)),
            shape=(*x.shape[:axis], neurons, *x.shape[axis + 1 :]),
            time_axis=None if axis == x.time_axis else x.time_axis,
        )

    def selected(self, axis: int, places: Codes | range) -> Signal:
        """As `take` along an axis that is not the batch."""
        if not (len(places) if isinstance(places, range) else places.size):
            raise InputError(f"it picks nothing from {describe(self.shape)}: correct its limits")
        if axis == self.step_axis:
            return self._at_steps(axis, places)
        self.require_no_ending()
        places = np.asarray(places)
        values = self.values.taken(self.places.take(places, axis).ravel())
        return replace(self._with_axes(axis, places.shape), values=values)

    def _with_axes(self, axis: int, sizes: Shape) -> Signal:
        """With other axes in the place of one. The first of them is the time axis if that was."""

        def moved(other: int | None) -> int | None:
            if other == axis and not sizes:
                return None
            return other if other is None or other <= axis else other + len(sizes) - 1

        shape = (*self.shape[:axis], *sizes, *self.shape[axis + 1 :])
        axes = {"batch_axis": moved(self.batch_axis), "time_axis": moved(self.time_axis)}
        return replace(self, shape=shape, **axes)

    def without_axes(self, axes: Sequence[int]) -> Signal:
        """They must have a size of 1."""
        x = self
        for axis in sorted(axes, reverse=True):
            x = x._with_axes(axis, ())
        return x

    def _at_steps(self, axis: int, places: Codes | range) -> Signal:
        length, self.graph.findings.crosses_steps = self.shape[axis], True
        if isinstance(places, range) and places.step == 1 and len(places) > 1:
            ahead = self.ahead - (length - places.stop)
            if -ahead <= MAX_STEPS:
                # Without an offset, what a delay brings in before the first step is zero.
                closes = ahead < 0 == self.first_step and self.values.offset.any()
                values = self.values.closed if closes else self.values
                x = self.holding(values.earlier([max(-ahead, 0)]))
                return replace(x._with_axes(axis, (len(places),)), ahead=max(ahead, 0))
        elif len(places) <= MAX_STEPS if isinstance(places, range) else True:
            places = np.asarray(places) % length
            ago = length - self.ahead - 1 - places
            if ago.min() < 0:
                raise InputError(_LOOKS_AHEAD)
            is_latest = np.array_equal(ago.ravel(), np.arange(ago.size)[::-1])
            if ago.max() <= MAX_STEPS and (is_latest or not self.graph.stream):
                return self._steps_ago(axis, ago)
        raise InputError(
            f"it picks steps other than the last, {NO_STREAM}: export a fixed length, and leave "
            f"out --stream"
        )

    def _steps_ago(self, axis: int, ago: Codes) -> Signal:
        if ago.size > 1:
            self.require_no_ending()
        x = self.holding(self.values.earlier(ago.ravel()))
        order = np.arange(len(x.values)).reshape(ago.size, *self.sample_shape).swapaxes(0, axis + 1)
        values = x.values.taken(order.ravel())
        return replace(x._with_axes(axis, ago.shape), values=values, stepped=False, ahead=0)

    def over_all_steps(self) -> Signal:
        """With the steps side by side, as they are known once the last has come."""
        if (axis := self.step_axis) is None:
            return self
        if is_open(self.shape[axis]):
            raise InputError(
                f"it takes all the steps of {describe(self.shape)} at once, but their count is "
                f"open: export it with a fixed size on that axis"
            )
        return self._at_steps(axis, np.arange(self.shape[axis]))

    def unstepped(self, cause: str) -> Signal:
        """The same, for an operation that a stream cannot have because of `cause`."""
        if self.stepped and self.graph.stream:
            is_free = self.graph.steps == ANY_STEPS
            cure = "export a fixed length" if is_free else "leave out --stream, or use --window"
            raise InputError(f"{cause}, {NO_STREAM}: {cure}")
        return self.over_all_steps()

    def require_not_ahead(self) -> None:
        if self.ahead:
            raise InputError(_LOOKS_AHEAD)

    def along(self, axis: int) -> Signal:
        """For an operation that slides along `axis`, which shows that it is a time axis."""
        self.require_no_ending()
        if axis == self.batch_axis:
            raise InputError(
                f"it runs along the batch of {describe(self.shape)}: correct the order of the axes"
            )
        findings, x = self.graph.findings, self
        if self.graph.steps == self.shape[axis] == 1:  # an axis of size 1 cannot be followed
            x = replace(self, time_axis=axis, stepped=True)
        findings.slides |= axis == x.time_axis
        findings.length = findings.length or self.shape[axis]
        return x

    def ended(self, ending: str, axes: Sequence[int]) -> Signal:
        """The softmax, its logarithm or the argmax over `axes`."""
        if ending != "argmax" or self.ending == "argmax":  # the others keep the classes' order
            self.require_no_ending()
        x = self.unstepped("it compares the steps") if self.step_axis in axes else self
        if x.batch_axis in axes or prod(x.shape[axis] for axis in axes) != x.width:
            raise x._wrong_axis("compares", axes[0])
        return replace(x, ending=ending, time_axis=x.step_axis)

    def transposed(self, order: Sequence[int]) -> Signal:
        batch, time = (
            n if n is None else order.index(n) for n in (self.batch_axis, self.time_axis)
        )
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in order),
            values=self.values.taken(self.places.transpose(order).ravel()),
            batch_axis=batch,
            time_axis=time,
        )

    def moved(self, axis: int, to: int) -> Signal:
        order = [each for each in range(len(self.shape)) if each != axis]
        order.insert(to % len(self.shape), axis)
        return self.transposed(order)

    def reshaped(self, shape: Shape) -> Signal:
        """The same elements in the same order. The batch must keep an axis to itself."""
        batch, time = (same_axis(n, self.shape, shape) for n in (self.batch_axis, self.time_axis))
        if batch is None and self.batch_axis is not None:
            raise InputError(
                f"it mixes the samples of {describe(self.shape)}: "
                f"export the model with a batch of 1"
            )
        x = self.over_all_steps() if time is None else self
        if time is not None and shape[time] == 1 and not x.ahead:
            x, time = x.over_all_steps(), None
        x = replace(x, shape=shape, batch_axis=batch, time_axis=time)
        return x if time is not None or x.ending else x._stepped_again()

    def _stepped_again(self) -> Signal:
        """A flat input that is cut into its steps is stepped from there on."""
        steps, values = self.graph.steps, self.values
        if steps < 2 or not values.is_selection:
            return self
        weights, (sources,) = values.terms[0]
        for axis in (n for n, size in enumerate(self.sample_shape) if size == steps):
            places = np.moveaxis(self.places, axis, 0).reshape(steps, -1)
            now = sources[places] - np.arange(steps)[::-1, None] * DELAY
            if all((x == x[-1]).all() for x in (now, weights[places], values.offset[places])):
                term = Term(weights[places[-1]], (now[-1],))
                values = Affine(self.graph, values.offset[places[-1]], None, (term,))
                return replace(self, values=values, time_axis=axis, stepped=True)
        return self

    def at_rank(self, rank: int) -> Signal:
        """With leading axes of size 1, as broadcasting adds them."""
        more = max(rank - len(self.shape), 0)
        batch, time = (n if n is None else n + more for n in (self.batch_axis, self.time_axis))
        return replace(self, shape=(1,) * more + self.shape, batch_axis=batch, time_axis=time)

    def broadcast(self, constant: Floats) -> tuple[Signal, Floats]:
        """The signal at the rank of the result, and the constant for each value of a sample."""
        self.require_no_ending()
        x, shape = self.at_rank(constant.ndim), constant.shape
        constant = constant.reshape((1,) * (len(x.shape) - constant.ndim) + shape)
        for axis in (x.batch_axis, x.step_axis):
            if axis is not None and constant.shape[axis] == x.shape[axis] > 1:
                if not np.ptp(constant, axis=axis).any():
                    constant = constant.take([0], axis)
                elif axis == x.step_axis:
                    x = x.unstepped("its constant differs from step to step")
        try:
            return x, np.broadcast_to(constant, x.sample_shape).astype(np.float64).ravel()
        except ValueError:
            raise InputError(
                f"its constant of shape {describe(shape)} is not one number for each "
                f"value of a sample in {describe(self.shape)}: export with a batch of 1"
            ) from None

    def _wrong_axis(self, verb: str, axis: int) -> InputError:
        return InputError(
            f"it {verb} along axis {axis} of {describe(self.shape)}, not over the values of "
            f"one sample: correct the axis, or export the model for one flat vector"
        )

    def require_no_ending(self) -> None:
        if self.ending:
            name = ENDING_NAMES[self.ending]
            article = "an" if self.ending == "argmax" else "a"
            raise InputError(
                f"it follows {article} {name}, as in attention or on one of several heads: "
                f"export the model with one {name}, last and over all its outputs"
            )

"""What each layer of a network reads. The float and the fixed network share it.

A *value* is the inputs of one step (value 0) or a layer's outputs (value k for the k-th layer).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .errors import InputError

MAX_STEPS = 65_536  # of a delay, a window or a sequence


@dataclass(frozen=True)
class Tap:
    """Elements `start` to `stop` of a value, as they were `delay` steps ago.

    Before the first step they are 0. With a delay, a tap may point at a later layer.
    """

    value: int
    start: int
    stop: int
    delay: int = 0

    @property
    def width(self) -> int:
        return self.stop - self.start


Operand = tuple[Tap, ...]  # side by side


def width_of(operand: Operand) -> int:
    return sum(tap.width for tap in operand)


def picked(operand: Operand, values: Sequence[Any]) -> list[Any]:
    """What an operand takes from something that each element of each value has, like a format."""
    return [each for tap in operand for each in values[tap.value][tap.start : tap.stop]]


@dataclass(frozen=True)
class Wiring:
    """Layers are computed in order. The last `output_layers`, which none reads, are the output.

    Delays make a network `stateful`: each vector is one step. With several `steps`, a vector is
    instead a whole sequence, oldest step first, whose answer is the output at its last step.
    """

    sizes: tuple[int, ...]  # of each value
    reads: tuple[Operand, ...]  # of each layer
    output_layers: int = 1
    steps: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", tuple(self.sizes))
        object.__setattr__(self, "reads", tuple(map(tuple, self.reads)))
        count = len(self.reads)
        if len(self.sizes) != count + 1 or not min(count, 1) <= self.output_layers <= count:
            raise InputError("the wiring needs one operand for each layer, and an output layer")
        for index, tap in self.taps():
            readable = count - self.output_layers
            readable = readable if tap.delay else min(index, readable)
            if not (
                0 <= tap.value <= readable
                and 0 <= tap.start < tap.stop <= self.sizes[tap.value]
                and tap.delay >= 0
            ):
                raise InputError(f"layer {index + 1} cannot read {tap}")
        if not 1 <= max(self.steps, *self.depths) <= MAX_STEPS or self.steps < 1:
            raise InputError(f"a sequence or a delay must have 1 to {MAX_STEPS:,} steps")

    def __str__(self) -> str:
        """As in "a 4-8-2 network", where the sizes alone tell its shape."""
        return "-".join(map(str, self.sizes)) if self.is_chain else f"{len(self.reads)}-layer"

    @classmethod
    def chain(cls, sizes: Sequence[int]) -> Wiring:
        reads = [(Tap(value, 0, size),) for value, size in enumerate(sizes[:-1])]
        return cls(tuple(sizes), tuple(reads), min(len(reads), 1))

    @cached_property
    def is_chain(self) -> bool:
        return self == self.chain(self.sizes)

    def taps(self) -> Iterator[tuple[int, Tap]]:
        """Each tap, after the index of the layer that reads it."""
        return ((index, tap) for index, operand in enumerate(self.reads) for tap in operand)

    def whole(self, value: int) -> Tap:
        return Tap(value, 0, self.sizes[value])

    def readers(self, value: int) -> list[int]:
        """The indices of the layers that read any of it."""
        return sorted({index for index, tap in self.taps() if tap.value == value})

    @property
    def hidden_layers(self) -> int:
        """How many there are, which is the index of the first output layer."""
        return len(self.reads) - self.output_layers

    @cached_property
    def output(self) -> Operand:
        return tuple(map(self.whole, range(self.hidden_layers + 1, len(self.sizes))))

    @cached_property
    def ports(self) -> tuple[int, int]:
        """How many inputs and outputs a vector has."""
        return self.steps * self.sizes[0], width_of(self.output)

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """The longest delay on each value."""
        depths = [0] * len(self.sizes)
        for _, tap in self.taps():
            depths[tap.value] = max(depths[tap.value], tap.delay)
        return tuple(depths)

    @cached_property
    def stateful(self) -> bool:
        return self.steps == 1 and any(self.depths)

    @property
    def has_steps(self) -> bool:
        """Whether there is time at all: on a stream, or within a vector."""
        return self.stateful or self.steps > 1

    @cached_property
    def stepped_layers(self) -> int:
        """How many of the first layers run at each step. The others run only at the last."""
        if self.steps == 1:
            return len(self.reads)
        return max((value for value, depth in enumerate(self.depths) if depth), default=0)

    def runs(self, index: int) -> int:
        """How often a layer is computed for one vector."""
        return self.steps if index < self.stepped_layers else 1

    @cached_property
    def loops(self) -> tuple[range, ...]:
        """The runs of layers that feed themselves, and so must be computed one step at a time."""
        loops: list[range] = []
        for index, tap in self.taps():
            if loops and index < loops[-1].stop:
                loops[-1] = range(loops[-1].start, max(loops[-1].stop, tap.value))
            elif tap.value > index:
                loops.append(range(index, tap.value))
        return tuple(loops)

    @property
    def needs_folding(self) -> bool:
        """Whether a layer must wait for itself, or run several times for one vector."""
        return bool(self.loops) or self.steps > 1

    @cached_property
    def memory(self) -> int | None:
        """For how many later steps an input can change the outputs. None: until it is cleared."""
        if self.loops:
            return None
        reach = [0]
        for operand in self.reads:
            reach.append(max((reach[tap.value] + tap.delay for tap in operand), default=0))
        return max(reach)

    def with_layer(self, operand: Iterable[Tap], size: int) -> Wiring:
        """With one more layer, which is then the only output."""
        return Wiring((*self.sizes, size), (*self.reads, tuple(operand)), 1, self.steps)

    def with_input_layer(self) -> Wiring:
        """With a new first layer, which the others read in place of the inputs."""
        reads = [tuple(replace(tap, value=tap.value + 1) for tap in each) for each in self.reads]
        return replace(self, sizes=(self.sizes[0], *self.sizes), reads=((self.whole(0),), *reads))

    def windowed(self, window: int) -> Wiring:
        """The same layers on a stream, whose last `window` steps make up the former inputs."""
        if self.has_steps:
            raise InputError("the model has steps of its own: use --stream in place of --window")
        if window < 1 or self.sizes[0] % window:
            raise InputError(
                f"the model's {self.sizes[0]} inputs are not {window} equal steps: "
                "give a --window that divides them"
            )
        size = self.sizes[0] // window

        def delayed(tap: Tap) -> list[Tap]:
            return [
                Tap(0, max(tap.start - at, 0), min(tap.stop - at, size), window - 1 - at // size)
                for at in range(tap.start // size * size, tap.stop, size)
            ]

        reads = [
            tuple(part for tap in operand for part in ([tap] if tap.value else delayed(tap)))
            for operand in self.reads
        ]
        return replace(self, sizes=(size, *self.sizes[1:]), reads=tuple(reads))


CHAIN = Wiring.chain([0])  # stands for whichever chain the layers make

"""What the rules of all ONNX operators share: their operands, attributes and checks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...activations import Floats
from ...errors import InputError
from ..signals.shapes import describe, is_open
from ..signals.signal import Signal

Value = Floats | Signal
Rules = dict[str, Callable[..., Any]]
MAX_RANK = 32


@dataclass(frozen=True)
class Node:
    """A node's attributes. A rule takes each that it understands, and the rest are refused."""

    opset: int
    attributes: dict[str, Any]
    outputs: int
    is_last: bool

    def take(self, name: str, default: Any = None) -> Any:
        return self.attributes.pop(name, default)

    def ignore(self, *names: str) -> None:
        for name in names:
            self.take(name)

    def integers(self, name: str, operand: Value | None) -> list[int] | None:
        """A list that is an attribute in older opsets and an operand in newer ones."""
        return self.take(name) if operand is None else integers(operand, name)


def constant(value: Value | None, what: str) -> Floats:
    if value is None:
        raise InputError(f"it has no {what}: export the model again")
    if isinstance(value, Signal):
        raise InputError(f"its {what} must be constant: compute that outside the model")
    return value


def numbers(value: Value | None, what: str) -> Floats:
    """A constant to compute with, which the stand-in for an open size is not."""
    array = constant(value, what)
    if has_open_size(array):
        raise InputError(
            "it computes with the batch size, or with an open count of steps: "
            "export the model with a batch of 1 and a fixed length"
        )
    return array


def has_open_size(array: Floats) -> bool:
    is_shape = array.dtype.kind == "i" and array.size <= MAX_RANK
    return is_shape and any(is_open(abs(each)) for each in array.ravel().tolist())


def signal(value: Value) -> Signal:
    if not isinstance(value, Signal):
        raise InputError("it works on a constant: export the model with constant folding")
    return value


def integers(value: Value | None, what: str) -> list[int]:
    array = constant(value, what)
    if array.dtype.kind != "i" or array.size > 1024:
        raise InputError(f"its {what} must be a few whole numbers: export the model again")
    return array.ravel().tolist()


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"a tensor of rank {rank} has no axis {axis}: export the model again")
    return axis % rank


def mismatch(a: Value, b: Value) -> InputError:
    shapes = f"{describe(a.shape)} and {describe(b.shape)}"
    return InputError(f"it cannot combine the shapes {shapes}: export the model again")

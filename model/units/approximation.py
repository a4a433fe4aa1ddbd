"""One generator of units for any function, and the measure of a unit's error."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..activations import Activation, Floats
from ..errors import CheckFailed, InputError
from ..formats import Format
from .bounds import direction_of, evaluate
from .plan import PlanUnit
from .search import search_unit
from .unit import Unit

METHODS = ("auto", "lut", "piecewise", "plan")
MAX_UNIT_WIDTH = 24
_JUST_UNDER = 0.999  # a bound is not reached, even as another machine's float sees it

Function = str | Activation | Callable[[Floats], Floats]


def resolve(function: Function) -> tuple[str, Callable[[Floats], Floats]]:
    """A function's name and values. A name may end in `-derivative`: `elu-derivative:0.5`."""
    if isinstance(function, Activation):
        return str(function), function
    if not isinstance(function, str):
        return getattr(function, "__name__", "function"), function
    name, derivatives = re.subn(r"[-_ ]derivative", "", function, count=1, flags=re.IGNORECASE)
    activation = Activation.parse(name)
    if derivatives:
        return f"{activation}-derivative", activation.derivative
    return str(activation), activation


def approximate(
    function: Function,
    input: str | Format,
    output: str | Format,
    method: str = "auto",
    max_error: float | None = None,
) -> Unit:
    """A unit for a library function, a derivative, or any function of a float array.

    Its error is under `max_error` LSB (default 1) from the true function clipped to the output
    format, on every input code. It is monotone and odd if the function is. `lut` is correctly
    rounded; `plan` has its own, larger error.
    """
    input, output = Format.parse(input), Format.parse(output)
    check_method(method)
    if max(input.width, output.width) > MAX_UNIT_WIDTH:
        raise InputError(f"a unit's formats can have up to {MAX_UNIT_WIDTH} bits")
    if max_error is not None and not 0.5 <= max_error <= 1 << MAX_UNIT_WIDTH:
        raise InputError(
            f"the error bound must be 0.5 LSB (rounding alone) or more, not {max_error}"
        )
    if isinstance(function, str | Activation):
        return _cached(resolve(function)[0], input, output, method, max_error)
    if method == "plan":
        raise InputError("PLAN is a sigmoid or a tanh: use auto for a function of your own")
    return _generate(function, input, output, method, max_error)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"unknown kind of activation unit {method!r}: use {', '.join(METHODS)}")


def _generate(
    function: Function, input: Format, output: Format, method: str, max_error: float | None
) -> Unit:
    name, values = resolve(function)
    if method != "plan":
        return search_unit(name, values, input, output, method, (max_error or 1) * _JUST_UNDER)
    unit = PlanUnit(name, input, output)
    if max_error and (found := measure_error(unit, values).max_lsb) >= max_error:
        raise CheckFailed(f"PLAN errs by {found:.1f} LSB, not under {max_error:g}: use auto")
    return unit


_cached = lru_cache(maxsize=256)(_generate)


@dataclass(frozen=True)
class UnitError:
    max_lsb: float
    mean_lsb: float  # of the absolute errors
    monotone: bool


def errors_in_lsb(unit: Unit, function: Callable[[Floats], Floats]) -> Floats:
    """For every input code: the output less the true function clipped to the output format."""
    exact = evaluate(function, unit.input.decode(unit.input.all_codes())) / unit.output.step
    return unit.outputs - np.clip(exact, unit.output.min_code, unit.output.max_code)


def measure_error(unit: Unit, function: Callable[[Floats], Floats]) -> UnitError:
    error = np.abs(errors_in_lsb(unit, function))
    return UnitError(float(error.max()), float(error.mean()), direction_of(unit.outputs) != 0)

"""What a user can choose about a quantisation. Each option is declared here, and nowhere else."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..fixed import FixedNetwork
from ..formats import Format
from ..network import Network
from ..units.approximation import check_method
from .promise.target import DEFAULT_SQNR, Target
from .width_search import MAX_BITS, MIN_BITS

OUTPUTS = ("values", "logits", "argmax")
ARCHITECTURES = ("folded", "unrolled")
MAX_UNROLLED_WEIGHTS, MAX_EFFORT = 30_000, 1000
_LUTS_PER_WEIGHT = 6  # about, when unrolled at the default accuracy

ACCURACY, PORTS, HARDWARE = "accuracy", "ports (one value for all, or one each)", "hardware"

Formats = str | Format | Sequence[str | Format]


def option(group: str, metavar: str, help: str, default: Any = None) -> Any:
    """A field that is also a command-line option. `metavar` says how its text is read."""
    return field(default=default, metadata={"group": group, "metavar": metavar, "help": help})


@dataclass(frozen=True, kw_only=True)
class QuantizeOptions:
    """Each field is the `neurofab build` option of the same name."""

    sqnr: float | None = option(ACCURACY, "DB", "target for the worst output (default 40)")
    max_error: float | Sequence[float] | None = option(
        ACCURACY, "V,...", "limit on the error for every input: one for all outputs, or one each"
    )
    max_accuracy_drop: float | None = option(ACCURACY, "POINTS", "for a classifier, as in 0.5%%")
    bits: int | None = option(ACCURACY, "N", "use N bits throughout, and set no target")
    input_range: ArrayLike | None = option(PORTS, "LO:HI,...", "limits of the inputs")
    input_format: Formats | None = option(PORTS, "F,...", "pin the input formats, as in Q1.11")
    output_format: Formats | None = option(PORTS, "F,...", "pin the output formats")
    output: str = option(PORTS, "KIND", "values (default), logits or argmax", "values")
    arch: str = option(HARDWARE, "KIND", "folded (default) or unrolled", "folded")
    effort: float = option(HARDWARE, "TIMES", "retrain an unrolled core this much longer", 1.0)
    reloadable: bool = option(HARDWARE, "", "weights can be rewritten over AXI4-Lite", False)
    activation_unit: str = option(HARDWARE, "KIND", "auto (default), lut, piecewise, plan", "auto")

    def __post_init__(self) -> None:
        if self._stated != Target() and self.bits is not None:
            raise InputError("give an accuracy target or a bit count, not both")
        if self.bits is not None and not (
            isinstance(self.bits, Integral) and MIN_BITS <= self.bits <= MAX_BITS
        ):
            raise InputError(
                f"the bit count must be an integer from {MIN_BITS} to {MAX_BITS}, not {self.bits!r}"
            )
        if not 0 < self.effort <= MAX_EFFORT:
            raise InputError(
                f"the effort must be above 0 and at most {MAX_EFFORT}, not {self.effort}"
            )
        if self.output not in OUTPUTS:
            raise InputError(f"unknown output {self.output!r}: use {', '.join(OUTPUTS)}")
        check_architecture(self.arch, None, self.reloadable)
        check_method(self.activation_unit)

    @property
    def target(self) -> Target | None:
        """The default where nothing is stated, and None for a fixed number of bits."""
        if self._stated != Target():
            return self._stated
        return Target(DEFAULT_SQNR) if self.bits is None else None

    @property
    def _stated(self) -> Target:
        return Target(self.sqnr, self.max_error, self.max_accuracy_drop)


def check_architecture(
    arch: str, network: Network | FixedNetwork | None, reloadable: bool = False
) -> None:
    if arch not in ARCHITECTURES:
        raise InputError(f"unknown architecture {arch!r}: use {' or '.join(ARCHITECTURES)}")
    if arch == "unrolled" and reloadable:
        raise InputError("an unrolled core's weights are its wiring: reload a folded one")
    if arch != "unrolled" or network is None:
        return
    if network.wiring.loops:
        raise InputError(
            "the model is recurrent, and an unrolled core cannot feed results back: "
            "use --arch folded"
        )
    if network.wiring.steps > 1:
        raise InputError(
            f"the model takes sequences of {network.wiring.steps} steps, and an unrolled core "
            "takes one step each clock: use --arch folded, or --stream"
        )
    weights = sum(int(np.count_nonzero(layer.weights)) for layer in network.layers)
    if weights > MAX_UNROLLED_WEIGHTS:
        raise InputError(
            f"{weights:,} weights would unroll to about {weights * _LUTS_PER_WEIGHT:,} LUTs, "
            f"and the limit is {MAX_UNROLLED_WEIGHTS:,}: use --arch folded, with --interval"
        )

"""Everything that a user can choose about a build."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..hw.cost.devices import Device, device_named
from ..model.errors import InputError
from ..model.network import SCALING
from ..model.quantizer.promise.target import Target, target_for
from ..model.quantizer.quantize import Formats


@dataclass(frozen=True)
class BuildOptions:
    """Each field is the `neurofab build` option of the same name."""

    sqnr: float | None = None
    max_error: float | Sequence[float] | None = None
    max_accuracy_drop: float | None = None
    bits: int | None = None
    input_range: ArrayLike | None = None
    input_format: Formats | None = None
    output_format: Formats | None = None
    input_offset: ArrayLike = 0.0
    input_scale: ArrayLike = 1.0
    output_scale: ArrayLike = 1.0
    output_offset: ArrayLike = 0.0
    output: str = "values"
    activation_unit: str = "auto"
    arch: str = "folded"
    multipliers: int | None = None
    interval: int | None = None
    lanes: int = 1
    bus: str = "stream"
    reloadable: bool = False
    clock: float | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        folded_only = (self.multipliers, self.interval, self.lanes, self.bus)
        for wrong, message in (
            (
                self.arch == "unrolled" and folded_only != (None, None, 1, "stream"),
                "an unrolled core takes a whole vector each clock: "
                "drop --multipliers, --interval, --lanes and --bus",
            ),
            (
                self.arch == "folded" and self.clock is not None,
                "only the unrolled core places its registers for a clock: drop --clock",
            ),
            (
                self.bus not in ("stream", "axi-lite"),
                f"unknown bus {self.bus!r}: use stream or axi-lite",
            ),
            (
                self.multipliers is not None and self.interval is not None,
                "give --multipliers or --interval, not both",
            ),
            (self.bus == "axi-lite" and self.lanes != 1, "registers have no lanes: drop --lanes"),
            (
                self.bus == "axi-lite" and self.interval is not None,
                "a processor sets the rate of its registers: use --multipliers, not --interval",
            ),
        ):
            if wrong:
                raise InputError(message)

    @property
    def part(self) -> Device | None:
        return None if self.device is None else device_named(self.device)

    @property
    def target(self) -> Target | None:
        return target_for(self.sqnr, self.max_error, self.max_accuracy_drop, self.bits)

    @property
    def scaling(self) -> dict[str, list[float]]:
        """The arguments of `Network.scaled`."""
        return {name: np.ravel(getattr(self, name)).astype(float).tolist() for name in SCALING}

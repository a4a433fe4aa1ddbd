"""Choose the fewest bits that meet an accuracy target."""

from collections.abc import Sequence
from itertools import pairwise

from numpy.typing import ArrayLike

from ..activations import Floats
from ..errors import CheckFailed, InputError
from ..fixed import FixedNetwork
from ..formats import MAX_WIDTH, Format, parse_formats
from ..network import Network
from ..prequantized import QuantizedNetwork
from ..units.approximation import check_method
from .finishes import with_output_layer_for
from .lowering import Lowering
from .misfits import name_misfits
from .practice import Curriculum, layer_moments
from .promise.calibration import calibrate
from .promise.judge import Judge
from .promise.target import DEFAULT_SQNR, Target, target_for
from .sparse.search import cheapest_sparse
from .trained import check_options
from .uniform import lower, plainest
from .width_search import MAX_BITS, MIN_BITS, uniform

OUTPUTS = ("values", "logits", "argmax")
ARCHITECTURES = ("folded", "unrolled")
MAX_UNROLLED_WEIGHTS = 30_000
_LUTS_PER_WEIGHT = 6  # about, when unrolled at the default accuracy
_RELOAD_SPARE, _RELOAD_MARGIN_DB = 2.0, 4.0

Formats = str | Format | Sequence[str | Format]


def quantize(
    network: Network,
    x: ArrayLike | None = None,
    *,
    sqnr: float | None = None,
    max_error: float | Sequence[float] | None = None,
    max_accuracy_drop: float | None = None,
    bits: int | None = None,
    arch: str = "folded",
    input_range: ArrayLike | None = None,
    input_format: Formats | None = None,
    output_format: Formats | None = None,
    output: str = "values",
    activation_unit: str = "auto",
    reloadable: bool = False,
    operand_bits: int | None = None,
    input_names: Sequence[str] | None = None,
    reserved: Floats | None = None,
    extra_margin_db: float = 0.0,
) -> FixedNetwork:
    """The `FixedNetwork` that is cheapest as an `arch` core and meets the `Target` (default 40 dB),
    or one with `bits` bits. Either kind of core can compute it.

    `x` holds typical inputs, one row each; `input_range` is one (low, high) pair, or one for each
    input. At least one of the two is needed. Raises `CheckFailed` if the target is out of reach.

    `reloadable` leaves spare range and precision for retrained weights. `operand_bits` limits what
    enters a multiplier, sign included. `reserved` rows must not overflow, and choose nothing else.
    """
    target = target_for(sqnr, max_error, max_accuracy_drop, bits)
    check_architecture(arch, network.sizes, reloadable)
    if bits is not None and not MIN_BITS <= bits <= MAX_BITS:
        raise InputError(f"the bit count must be from {MIN_BITS} to {MAX_BITS}, not {bits}")
    check_method(activation_unit)
    reference = reference_network(network, output, output_format)
    output = "probabilities" if reference.softmax else output
    scores = network.sizes[-1] > 1 or network.gives_probabilities
    if max_accuracy_drop is not None and not scores:
        raise InputError("an accuracy drop needs a classifier: use --sqnr or --max-error")
    has_head = output in ("probabilities", "argmax")
    if has_head and output_format is not None:
        output_format = _shared(output_format)
    aim, pooled = target or Target(DEFAULT_SQNR), output != "values"
    aim.check_outputs(network.sizes[-1])
    calibration = calibrate(reference, x, input_range, aim, pooled, reserved)
    curriculum = Curriculum(reference, calibration.regions, pooled)
    keeps_trained = isinstance(reference, QuantizedNetwork)
    compensates = target is not None and x is not None and not (keeps_trained or reloadable)
    lowering = Lowering(
        reference,
        calibration,
        layer_moments(reference, curriculum.practice(), compensates),
        output=output,
        input_formats=_pinned(input_format, network.sizes[0], "input format"),
        output_formats=_pinned(
            output_format, 1 if has_head else network.sizes[-1], "output format"
        ),
        exact_widths=bits is not None,
        shares_formats=arch == "folded" and bits is None and not keeps_trained,
        unit_method=activation_unit,
        spare=_RELOAD_SPARE if reloadable else 1.0,
        operand_bits=operand_bits or MAX_WIDTH + 1,
    )
    if isinstance(reference, QuantizedNetwork):
        check_options(reference, x, lowering, bits, reloadable)
    asked = max([bits or 0, *(each.signed_width for each in lowering.input_formats or ())])
    if asked > lowering.operand_bits:
        raise CheckFailed(
            f"the device's multipliers take {operand_bits} signed bits, not {asked}: "
            "narrow --bits or --input-format"
        )
    misfits = name_misfits(lowering, input_names)
    if target is None:
        return lower(lowering, uniform(bits or 0), is_final=True)

    judge = Judge(reference, calibration, pooled, extra_margin_db + _RELOAD_MARGIN_DB * reloadable)
    fixed, is_met = plainest(lowering, judge)
    if is_met and arch == "unrolled" and not keeps_trained:
        return cheapest_sparse(lowering, curriculum, judge, fixed)
    if is_met:
        return fixed
    cure = "lower the target"
    if x is not None and input_range is not None:
        cure += ", or widen an input range that the rows exceed"
    if input_range is None and max_error is not None:
        cure += ", or narrow the envelope with --input-range"
    if input_format or output_format:
        cure += ", or pin port formats with more range or fraction bits"
    if operand_bits:
        cure += f", or choose a device whose multipliers take more than {operand_bits} bits"
    causes = "; ".join([f"the best is {judge.shortfall(fixed)}", *misfits])
    raise CheckFailed(f"{target} plus a safety margin is out of reach; {causes}: {cure}")


def check_architecture(arch: str, sizes: Sequence[int], reloadable: bool = False) -> None:
    if arch not in ARCHITECTURES:
        raise InputError(f"unknown architecture {arch!r}: use {' or '.join(ARCHITECTURES)}")
    if arch == "unrolled" and reloadable:
        raise InputError("an unrolled core's weights are its wiring: reload a folded one")
    weights = sum(n * k for n, k in pairwise(sizes))
    if arch == "unrolled" and weights > MAX_UNROLLED_WEIGHTS:
        raise InputError(
            f"{weights:,} weights would unroll to about {weights * _LUTS_PER_WEIGHT:,} LUTs, "
            f"and the limit is {MAX_UNROLLED_WEIGHTS:,}: use --arch folded, with --interval"
        )


def reference_network(
    network: Network, output: str = "values", output_format: Formats | None = None
) -> Network:
    """The float network that `quantize` mirrors layer for layer, given the same options."""
    if output not in OUTPUTS:
        raise InputError(f"unknown output {output!r}: use {', '.join(OUTPUTS)}")
    if output == "argmax" or (network.softmax and output == "values"):
        return network if output == "values" else network.without_softmax()
    pinned = _pinned(output_format, network.sizes[-1], "output format")
    return with_output_layer_for(network.without_softmax(), pinned)


def _shared(formats: Formats) -> Format:
    each = str(formats).split(",") if isinstance(formats, str | Format) else formats
    first, *others = set(map(Format.parse, each))
    if others:
        raise InputError("probabilities and argmax take one output format, not several")
    return first


def _pinned(formats: Formats | None, count: int, what: str) -> tuple[Format, ...] | None:
    return None if formats is None else parse_formats(formats, count, what)

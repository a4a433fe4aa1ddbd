"""Choose the fewest bits that meet an accuracy target."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..activations import Floats
from ..errors import CheckFailed, InputError
from ..fixed import FixedNetwork
from ..fixed_layer import SumTooWide
from ..formats import MAX_WIDTH, Codes, Format, code_limits, round_half_up, steps
from ..network import Network
from ..threads import one_thread
from ..traversal import answer_count
from ..wiring import Wiring
from .finishes import with_output_layer_for
from .lowering import Lowering
from .misfits import name_misfits
from .options import Formats, QuantizeOptions, check_architecture
from .practice import layer_moments, practice_in
from .promise.calibration import calibrate
from .promise.judge import Judge
from .promise.spans import input_counts
from .promise.target import DEFAULT_SQNR, Target
from .sparse.search import cheapest_sparse
from .trained.layers import TrainedLayers
from .trained.ports import check_options
from .uniform import lower, plainest
from .width_search import uniform

_RELOAD_SPARE, _RELOAD_MARGIN_DB = 2.0, 4.0
_UNIT_SLACK = 2
_ROOMY_BITS = 12  # for a trial that tells whether any width matters


def quantize(
    network: Network, x: ArrayLike | None = None, labels: ArrayLike | None = None, **choices: Any
) -> FixedNetwork:
    """The cheapest `FixedNetwork` that keeps its target. `choices` are `QuantizeOptions`.

    `x` holds typical inputs, one row each; `input_range` is one (low, high) pair, or one for each
    input. One of the two is needed, unless the model limits its inputs itself. With state, `x`
    holds consecutive steps, or has the shape (sequences, steps, inputs). With `labels`, one class
    for each row, an accuracy drop is counted net of the rows that are gained. Raises `CheckFailed`
    if the target is out of reach.
    """
    classes = None if labels is None else _checked_labels(labels, x, network)
    options = with_own_range(QuantizeOptions(**choices), network, x is not None)
    return quantize_as(network, options, x, labels=classes)


def with_own_range[Options: QuantizeOptions](
    options: Options, network: Network, has_rows: bool
) -> Options:
    """A model's limits serve as the range. Those of its quantiser do so only for want of rows."""
    if options.input_range is not None or (has_rows and network.input_limits is None):
        return options
    return replace(options, input_range=network.own_range)


@one_thread()
def quantize_as(
    network: Network,
    options: QuantizeOptions,
    x: ArrayLike | None,
    reserved: Floats | None = None,
    extra_margin_db: float = 0.0,
    labels: Codes | None = None,
    *,
    operand_bits: int | None = None,
    input_names: Sequence[str] | None = None,
) -> FixedNetwork:
    """`reserved` rows must not overflow, and choose nothing else.

    `operand_bits` limits what enters a multiplier, sign included.
    """
    target, bits, reloadable = options.target, options.bits, options.reloadable
    reference, output_format = reference_network(network, options), options.output_format
    check_architecture(options.arch, reference)
    output = output_kind(network, options)
    scores = network.ports[1] > 1 or network.gives_probabilities
    if target and target.classifies and not scores:
        raise InputError("an accuracy drop needs a classifier: use --sqnr or --max-error")
    has_head = output in ("probabilities", "argmax")
    if has_head and output_format is not None:
        output_format = _shared(output_format)
    aim, pooled = target or Target(DEFAULT_SQNR), output != "values"
    aim.check_outputs(network.ports[1])
    inputs = _pinned_inputs(options.input_format, network.wiring)
    outputs = _pinned_outputs(output_format, 1 if has_head else network.ports[1])
    if keeps_trained := reference.is_quantized:
        check_options(reference, bits, reloadable, inputs, None if has_head else outputs)
    calibration = calibrate(reference, x, options.input_range, aim, pooled, reserved, labels)
    compensates = target is not None and x is not None and not (keeps_trained or reloadable)
    moments = layer_moments(reference, practice_in(reference, calibration, pooled), compensates)
    lowering = Lowering(
        reference,
        calibration,
        moments,
        output=output,
        input_formats=None if reference.input_quantizer else inputs,
        output_formats=outputs,
        exact_widths=bits is not None,
        shares_formats=bits is None and not keeps_trained,
        unit_slack=_unit_slack(reference, options),
        unit_method=options.activation_unit,
        spare=_RELOAD_SPARE if reloadable else 1.0,
        operand_bits=operand_bits or MAX_WIDTH + 1,
        is_folded=options.arch == "folded",
        trained=TrainedLayers(reference, moments) if keeps_trained else None,
    )
    asked = max([bits or 0, *(each.signed_width for each in lowering.input_formats or ())])
    if asked > lowering.operand_bits:
        raise CheckFailed(
            f"the device's multipliers take {operand_bits} signed bits, not {asked}: "
            "narrow --bits or --input-format"
        )
    misfits = name_misfits(lowering, input_names)
    if target is None:
        return _clipping(lower(lowering, uniform(bits or 0), is_final=True), reference)
    if reference.input_quantizer and output != "probabilities":
        with suppress(SumTooWide):
            fixed = lower(lowering, uniform(_ROOMY_BITS), is_final=False)
            if all(layer.is_exact for layer in fixed.layers):
                return fixed

    judge = Judge(reference, calibration, pooled, extra_margin_db + _RELOAD_MARGIN_DB * reloadable)
    fixed, is_met = plainest(lowering, judge)
    if is_met and options.arch == "unrolled" and not keeps_trained:
        fixed = cheapest_sparse(lowering, judge, fixed, options.effort)
    if is_met:
        return _clipping(fixed, reference)
    cure = "lower the target"
    if x is not None and options.input_range is not None:
        cure += ", or widen an input range that the rows exceed"
    if options.input_range is None and options.max_error is not None:
        cure += ", or narrow the envelope with --input-range"
    if options.input_format or output_format:
        cure += ", or pin port formats with more range or fraction bits"
    if operand_bits:
        cure += f", or choose a device whose multipliers take more than {operand_bits} bits"
    causes = "; ".join([f"the best is {judge.shortfall(fixed)}", *misfits])
    raise CheckFailed(f"{target} plus a safety margin is out of reach; {causes}: {cure}")


def _clipping(fixed: FixedNetwork, network: Network) -> FixedNetwork:
    """With the model's own clip of its inputs, which changes nothing within its limits."""
    if network.input_limits is None:
        return fixed
    ports = fixed.input_formats[: fixed.sizes[0]]
    codes = round_half_up(network.input_limits, 1 / steps(ports)).clip(*code_limits(ports))
    kept = np.floor(codes * steps(ports) / steps(fixed.step_formats))
    return replace(fixed, clip_codes=kept.astype(np.int64))


def output_kind(network: Network, options: QuantizeOptions) -> str:
    """What the core gives: values, logits, argmax or probabilities. By default, as the model."""
    if options.output != "values":
        return options.output
    if network.softmax:
        return "probabilities"
    return "argmax" if network.ending == "argmax" else "values"


def reference_network(network: Network, options: QuantizeOptions) -> Network:
    """The float network that `quantize` mirrors layer for layer, given the same options."""
    output = output_kind(network, options)
    if output == "values":
        network = network.with_log_softmax_as_layers()
    network = network if output == "probabilities" else network.without_ending()
    pinned = options.output_format if output in ("values", "logits") else None
    formats = _pinned_outputs(pinned, network.ports[1])
    return with_output_layer_for(network, formats, are_scores=output != "values")


def _checked_labels(labels: ArrayLike, x: ArrayLike | None, network: Network) -> Codes:
    classes, count = np.ravel(labels), max(network.ports[1], 2)
    if x is None or len(classes) != answer_count(np.atleast_2d(x)):
        raise InputError("give one label for each row")
    if not np.isin(classes, range(count)).all():
        raise InputError(f"labels must be whole numbers from 0 to {count - 1}")
    return classes.astype(np.int64)


def _unit_slack(network: Network, options: QuantizeOptions) -> int | None:
    """A chain's layers may be spread over several arrays, so there sharing must cost no bit."""
    if options.arch != "folded":
        return None
    return 0 if network.wiring.is_chain or options.bits else _UNIT_SLACK


def _listed(formats: Formats) -> tuple[Format, ...]:
    each = str(formats).split(",") if isinstance(formats, str | Format) else formats
    return tuple(map(Format.parse, each))


def _shared(formats: Formats) -> Format:
    if len(listed := set(_listed(formats))) != 1:
        raise InputError(f"probabilities and argmax take one output format, not {len(listed)}")
    return listed.pop()


def _pinned_inputs(formats: Formats | None, wiring: Wiring) -> tuple[Format, ...] | None:
    """Of one step."""
    if formats is None:
        return None
    each, count = _listed(formats), wiring.sizes[0]
    if len(each) not in (1, count, wiring.ports[0]):
        raise InputError(f"input format: give {input_counts(wiring)} formats, not {len(each)}")
    if len(each) > count and each != each[:count] * wiring.steps:
        raise InputError(f"input format: all steps share one step's formats: give 1 or {count}")
    return (each * count)[:count] if len(each) == 1 else each[:count]


def _pinned_outputs(formats: Formats | None, count: int) -> tuple[Format, ...] | None:
    if formats is None:
        return None
    if len(each := _listed(formats)) not in (1, count):
        raise InputError(f"output format: give 1 or {count} formats, not {len(each)}")
    return each * (count // len(each))

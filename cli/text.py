"""Results as text for a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..flow.delivery import Build
from ..flow.evaluation import Summary
from ..flow.hardware import IMAGE
from ..flow.lone_unit import PLOT, UnitBuild
from ..flow.report.page import REPORT
from ..flow.synthesis.job import Synthesis
from ..model.accuracy import Comparison
from ..model.formats import Format, describe_formats
from ..model.quantizer.promise.target import Target
from ..sim.verify import Verification
from ..sim.verify_unit import UnitVerification

_MOST_MOVED = 12
_FORMATS_ROOM = 240


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The first column is set left, the others right."""

    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([line[0].ljust(first), *map(str.rjust, line[1:], widths)]) for line in lines
    )


def facts(*pairs: tuple[str, Any]) -> str:
    return "\n".join(f"{name:12} {value}" for name, value in pairs)


def summary(model: Summary) -> str:
    sizes = "-".join(map(str, [model.inputs, *(layer.neurons for layer in model.layers)]))
    rows = (
        (n, x.inputs, x.neurons, x.activation, x.largest_weight, x.largest_bias)
        for n, x in enumerate(model.layers, 1)
    )
    return (
        f"{sizes}{', then softmax' * model.softmax}: "
        f"{model.parameters:,} parameters, {model.macs:,} MACs per inference\n\n"
        + table(["layer", "inputs", "neurons", "activation", "max |weight|", "max |bias|"], rows)
    )


def comparison(result: Comparison) -> str:
    outputs = (
        (n, x.format, f"{x.sqnr_db:.1f}", x.mean_error, x.max_error)
        for n, x in enumerate(result.outputs)
    )
    layers = (
        (x.name, x.formats, x.weight_bits, f"{x.sqnr_db:.1f}", x.max_error, x.clipped)
        for x in result.layers
    )
    parts = [
        table(["layer", "formats", "weight bits", "SQNR dB", "max error", "clipped"], layers),
        table(["output", "format", "SQNR dB", "mean error", "max error"], outputs),
    ]
    if result.classes:
        classes = ((x.label, x.rows, _percent(x.agreement)) for x in result.classes)
        parts.append(table(["class", "rows", "top-1 agreement"], classes))
    totals = [
        ("SQNR", f"{result.sqnr_db:.1f} dB on {result.rows} rows"),
        ("Overflow", f"{result.overflowed_rows} rows"),
        *_task_facts(result),
    ]
    return "\n\n".join([*parts, facts(*totals)])


def _task_facts(result: Comparison) -> list[tuple[str, str]]:
    totals = []
    if result.top1_agreement is not None:
        totals.append(("Top-1", f"{_percent(result.top1_agreement)} agreement with float"))
    if task := result.task:
        show = _percent if task.metric == "accuracy" else "{:.4g}".format
        both = f"{show(task.float_network)} float, {show(task.fixed_network)} fixed"
        totals.append((f"Task {task.metric.replace('accuracy', 'score')}", both))
    return totals


def verification(result: Verification | UnitVerification | None) -> str:
    if result is None:
        return "Not simulated"
    if isinstance(result, UnitVerification):
        codes = f"{'all ' * result.exhaustive}{result.vectors} input codes"
        return facts(("Verified", f"0 mismatches in {codes} on {result.simulator}"))
    kinds = ", ".join(f"{count} {kind}" for kind, count in result.coverage.items())
    lines = [
        ("Verified", f"0 mismatches in {result.vectors} vectors on {result.simulator} ({kinds})"),
        ("Measured", f"latency {result.latency_cycles}, interval {result.interval_cycles} cycles"),
    ]
    if result.max_error is not None:
        lines.append(("RTL error", f"at most {result.max_error:.4g} from float on the data rows"))
    return facts(*lines)


def build(built: Build) -> str:
    manifest = built.manifest
    accuracy = manifest["accuracy"]
    target = Target(**accuracy["target"]) if accuracy["target"] else None
    reached = f"{accuracy['sqnr_db']:.1f} dB, error up to {accuracy['max_error']:.3g}"
    reached += f" (target: {target or 'none'}) on {accuracy['rows']}"
    core = (
        f"{manifest['arch']}, {manifest['multipliers']} multipliers, latency "
        f"{manifest['latency_cycles']} cycles, one vector each {manifest['interval_cycles']}"
    )
    verdict = facts(
        ("Accuracy", f"{reached} {accuracy['basis']}"),
        ("Worst input", _worst_input(accuracy["envelope"], target)),
        *_task_facts(built.comparison),
        ("Core", core),
        *((f"{side.title()}s", _port(manifest[side])) for side in ("input", "output")),
        ("Estimate", _estimate(manifest["estimate"])),
        ("Verilog", built.folder / manifest["sources"][0]),
        ("Report", built.folder / REPORT),
        *[("Weights", built.folder / IMAGE)] * (IMAGE in manifest["files"]),
    )
    return f"{verdict}\n{verification(built.verification)}"


def unit(built: UnitBuild) -> str:
    found, error = built.unit, built.error
    bound = built.manifest["error"]["bound_lsb"]
    spread = f"{error.max_lsb:.3f} LSB largest (bound {bound:.4g}), {error.mean_lsb:.3f} mean"
    summary = facts(
        ("Function", f"{found.function}, {found.input} to {found.output}"),
        ("Method", found.method),
        ("Error", f"{spread}, on every input code{'; monotone' * error.monotone}"),
        ("Table bits", found.table_bits),
        ("Latency", f"{built.latency} cycles"),
        ("Verilog", built.folder / built.manifest["sources"][0]),
        ("Plot", built.folder / PLOT),
    )
    return f"{summary}\n{verification(built.verification)}"


def moved_formats(moved: list[str]) -> str:
    more = [f"and {len(moved) - _MOST_MOVED} more"] * (len(moved) > _MOST_MOVED)
    lines = [
        "WARNING: PORT FORMATS CHANGED since the build that this one replaced.",
        *(f"  {line}" for line in [*moved[:_MOST_MOVED], *more]),
        "Update the logic around the core, or pin them with --input-format and --output-format.",
    ]
    return "\n".join(["!" * 90, *lines, "!" * 90])


def synthesis(result: Synthesis) -> str:
    totals = facts(
        ("Target", f"{result.target}, by {result.tool}"),
        ("LUTs", result.luts),
        ("Flip-flops", result.flip_flops),
        ("DSPs", result.dsps),
        ("Block RAMs", result.block_rams),
    )
    parts = [table(["cell", "count"], result.cells.items()), totals]
    if routing := result.routing:
        use = (
            (name, x.used, x.capacity, _percent(x.used / x.capacity))
            for name, x in routing.use.items()
        )
        parts.append(table([f"routed on {routing.device}", "used", "capacity", "share"], use))
        parts.append(facts(("Fmax", f"{routing.fmax_mhz:.1f} MHz" if routing.fmax_mhz else "-")))
    return "\n\n".join(parts)


def _worst_input(envelope: dict[str, Any], target: Target | None) -> str:
    errors = envelope["worst_errors"]
    shown = errors if target and isinstance(target.max_error, tuple) else [max(errors)]
    place = "the stated range" if envelope["input_range"] else "all that the ports take"
    return f"error of {', '.join(f'{x:.3g}' for x in shown)} with no flag, by a search of {place}"


def _estimate(cells: dict[str, Any]) -> str:
    return (
        f"about {cells['luts']:,} LUTs, {cells['dsps']} DSPs and {cells['block_rams']} block RAMs "
        f"on {cells['family']}; {cells['memory_bits']:,} bits of memory"
    )


def _port(port: dict[str, Any]) -> str:
    formats = describe_formats([Format.parse(each) for each in port["formats"]], _FORMATS_ROOM)
    formats += ", which the report lists" * formats.endswith("bits")
    return f"{len(port['formats'])} in {port['lanes']} x {port['lane_bits']}-bit lanes: {formats}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"

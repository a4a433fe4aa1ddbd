"""A build, its simulation and its synthesis as text."""

from typing import Any

import numpy as np

from ...flow.board.job import BoardBuild
from ...flow.delivery import Build
from ...flow.folder.shipped_image import IMAGE
from ...flow.lone_unit import PLOT, UnitBuild
from ...flow.report.cards import REPORT
from ...flow.synthesis.aim import TOLERANCE
from ...flow.synthesis.job import Synthesis
from ...flow.synthesis.routing import Routing
from ...model.coding import Coding
from ...model.exactness import Exactness
from ...model.formats import Format, describe_formats
from ...model.proof.prove import OVERFLOW_VERDICTS, rounded_up
from ...model.quantizer.promise.target import Target
from ...sim.verify import Verification
from ...sim.verify_unit import UnitVerification
from . import facts, percent, table
from .models import task_facts

_MOST_MOVED = 12
_FORMATS_ROOM = 240


def verification(result: Verification | UnitVerification | None) -> str:
    if result is None:
        return "Not simulated"
    if isinstance(result, UnitVerification):
        codes = f"{'all ' * result.exhaustive}{result.vectors} input codes"
        return facts(("Verified", f"0 mismatches in {codes} on {result.simulator}"))
    places = {f"on {result.simulator}": result.coverage, "as compiled code": result.compiled}
    lines = [
        (
            "Verified",
            f"0 mismatches in {sum(kinds.values())} vectors {place} "
            f"({', '.join(f'{count} {kind}' for kind, count in kinds.items())})",
        )
        for place, kinds in places.items()
        if kinds
    ]
    cycles = f"latency {result.latency_cycles}, interval {result.interval_cycles} cycles"
    lines.append(("Measured", cycles))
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
        f"{', with state' * manifest['stateful']}"
    )
    verdict = facts(
        ("Accuracy", f"{reached} {accuracy['basis']}"),
        ("Worst input", _worst_input(accuracy["envelope"], target)),
        *([("Proved", _proved(manifest["proof"]))] if manifest["proof"] else []),
        *([("Exact", Exactness(**accuracy["exact"]))] if accuracy["exact"] else []),
        *task_facts(built.comparison),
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
        *[("LUT places", result.lut_places)] * (result.lut_places > result.luts),
        ("Flip-flops", result.flip_flops),
        ("DSPs", result.dsps),
        ("Block RAMs", result.block_rams),
    )
    parts = [table(["cell", "count"], result.cells.items()), totals]
    if routing := result.routing:
        use = (
            (name, x.used, x.capacity, percent(x.used / x.capacity))
            for name, x in routing.use.items()
        )
        parts.append(table([f"routed on {routing.device}", "used", "capacity", "share"], use))
        parts.append(_timing(routing))
    return "\n\n".join(parts)


def board(built: BoardBuild) -> str:
    lines = [("Board", f"{built.board}, with its serial link at {built.baud} baud")]
    if built.synthesis and built.synthesis.routing:
        use = built.synthesis.routing.use.items()
        cells = (f"{x.used:,} of {x.capacity:,} {name.replace('_', ' ')}" for name, x in use)
        lines += [
            ("Cells", ", ".join(cells)),
            ("Clock", f"{built.clock_mhz:g} MHz, and it routes at {built.mhz:.1f}"),
            ("Bitstream", str(built.bitstream)),
        ]
    lines += [
        ("Latency", f"{built.latency_ns:,.0f} ns in the core, at {built.clock_mhz:g} MHz"),
        ("Files", str(built.folder)),
        *([("Build it", built.build_command)] if built.build_command else []),
        ("Load it", built.load_command),
        ("Run it", built.run_command),
    ]
    return facts(*lines)


def _timing(routing: Routing) -> str:
    lines = [
        ("Fmax", f"{routing.fmax_mhz:.1f} MHz" if routing.fmax_mhz else "-"),
        ("Aim", _aim(routing)),
    ]
    if routing.latency_ns:
        cycles = routing.latency_cycles
        lines.append(("Latency", f"{routing.latency_ns:.1f} ns at Fmax ({cycles} cycles)"))
    if path := routing.critical_path:
        delays = f"{path.logic_ns:.2f} ns of logic and {path.routing_ns:.2f} ns of routing"
        lines += [("Slowest path", delays), ("  from", path.start), ("  to", path.end)]
    return facts(*lines)


def _aim(routing: Routing) -> str:
    if routing.aim_mhz is None:
        return "none in this build; --clock states one"
    verdict = {
        True: "met"
        if (routing.fmax_mhz or 0) >= routing.aim_mhz
        else f"met within {TOLERANCE:.0%}",
        False: "MISSED",
        None: "not checked, as it is meant for ECP5; --clock states one for this FPGA",
    }
    return f"{routing.aim_mhz:g} MHz: {verdict[routing.meets_aim]}"


def _worst_input(envelope: dict[str, Any], target: Target | None) -> str:
    errors = envelope["worst_errors"]
    shown = errors if target and isinstance(target.max_error, tuple) else [max(errors)]
    place = "the stated range" if envelope["input_range"] else "all that the ports take"
    return f"error of {', '.join(f'{x:.3g}' for x in shown)} with no flag, by a search of {place}"


def _proved(proof: dict[str, Any]) -> str:
    bound, overflow = rounded_up(max(proof["proved"])), OVERFLOW_VERDICTS[proof["overflow"]]
    return f"an error of at most {bound} for every input; overflow is {overflow}"


def _estimate(cells: dict[str, Any]) -> str:
    places = cells.get("lut_places", cells["luts"])
    carries = f" ({places:,} with carry bits)" * (places != cells["luts"])
    return (
        f"about {cells['luts']:,} LUTs{carries}, {cells['dsps']} DSPs and "
        f"{cells['block_rams']} block RAMs on {cells['family']}; "
        f"{cells['memory_bits']:,} bits of memory"
    )


def _port(port: dict[str, Any]) -> str:
    parsed = [Format.parse(each) for each in port["formats"]]
    formats = describe_formats(parsed, _FORMATS_ROOM)
    formats += ", which the report lists" * formats.endswith("bits")
    coding = Coding(np.array(port["scales"]), np.array(port["zero_points"]))
    if not np.array_equal(coding, Coding.of(parsed)):
        formats += f", with {coding.describe(most=3)}"
    return f"{len(port['formats'])} in {port['lanes']} x {port['lane_bits']}-bit lanes: {formats}"

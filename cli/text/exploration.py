"""A sweep as text for a terminal."""

from ...flow.exploration.sweep import Exploration
from . import facts, table

_HEADER = ["#", "arch", "target", "SQNR dB", "multipliers", "latency", "interval"]
_HEADER += ["LUTs", "DSPs", "block RAMs", "cells are"]


def exploration(result: Exploration) -> str:
    front = result.front
    limits = [result.device] * bool(result.device)
    limits += [f"{result.max_latency} cycles"] * bool(result.max_latency)
    rows = (
        [
            *(n, x.arch, x.target, f"{x.sqnr_db:.1f}{'' if x.held_out else '*'}", x.multipliers),
            *(x.latency_cycles, x.interval_cycles, x.luts, x.dsps, x.block_rams, x.resources),
            *[f"no: {', '.join(x.exceeds)}" if x.exceeds else "yes"] * bool(limits),
        ]
        for n, x in enumerate(front, 1)
    )
    commands = (f"{n:<3} {x.command}" for n, x in enumerate(front, 1))
    rows_used = "held-out rows" + " (*: not held out)" * any(not x.held_out for x in front)
    summary = [
        ("Front", f"{len(front)} of {len(result.points)} points, by SQNR, latency, LUTs and DSPs"),
        ("Figures", f"SQNR measured on {rows_used}; cycles exact; cells of {result.family}"),
    ]
    if limits:
        fitting = sum(not x.exceeds for x in front)
        summary.append(("Fit", f"{fitting} of them within {' and '.join(map(str, limits))}"))
    if result.reused:
        summary.append(("Reused", f"{result.reused} results of an earlier sweep"))
    # The budgets of one quantisation fail alike.
    failed = (f"{x.step} of {x.arch} at {x.target}: {x.error}" for x in result.failures)
    summary += [("Failed", line) for line in dict.fromkeys(failed)]
    header = _HEADER + ["fits"] * bool(limits)
    parts = ["\n".join(commands), table(header, rows), facts(*summary, ("Plot", result.plot))]
    return "\n\n".join(parts)

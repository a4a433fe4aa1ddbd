"""A sweep as a picture: LUTs and DSPs against latency, coloured by accuracy."""

from collections.abc import Sequence
from typing import Any

from ...hw.cost.devices import Device
from ..report.plots import LIMIT_COLOUR, svg
from .points import Point

_MARKERS = {"folded": "o", "unrolled": "s"}
_GREY = "#8a8a8a"


def front_plot(
    points: Sequence[Point], family: str, device: Device | None, max_latency: int | None
) -> str:
    from matplotlib.ticker import LogLocator  # slow to import

    front = [point for point in points if point.on_front]
    beaten = [point for point in points if not point.on_front]
    reached = [point.sqnr_db for point in front]
    scale = {"vmin": min(reached) - 1, "vmax": max(reached) + 1, "cmap": "viridis"}
    basis = " and ".join(sorted({point.resources for point in front}))

    def panel(axes: Any, cells: str) -> None:
        def places(some: Sequence[Point]) -> tuple[list[int], list[int]]:
            return [x.latency_cycles for x in some], [getattr(x, cells) for x in some]

        if beaten:
            axes.scatter(*places(beaten), s=8, color=_GREY, label="off the front (estimated)")
        for arch, exceeds in sorted({(x.arch, bool(x.exceeds)) for x in front}):
            some = [x for x in front if x.arch == arch and bool(x.exceeds) == exceeds]
            label, rim = (f"{arch}, past a limit", LIMIT_COLOUR) if exceeds else (arch, "none")
            style = {"marker": _MARKERS[arch], "edgecolors": rim, "linewidths": 1.5, **scale}
            axes.scatter(*places(some), s=50, c=[x.sqnr_db for x in some], label=label, **style)
        limit = {"color": LIMIT_COLOUR, "linewidth": 1}
        if device:
            axes.axhline(getattr(device, cells), linestyle="--", label=device.name, **limit)
        if max_latency:
            axes.axvline(max_latency, linestyle=":", label="latency limit", **limit)

    def draw(luts: Any, dsps: Any) -> None:
        luts.set(xscale="log", yscale="log", ylabel=f"LUTs, {basis}")
        dsps.set_yscale("symlog", linthresh=1)  # an unrolled core has none
        dsps.set(xlabel="latency, cycles", ylabel=f"DSPs, {basis}")
        for axis in (dsps.xaxis, luts.yaxis, dsps.yaxis):
            axis.set_major_formatter("{x:,.0f}")  # the default needs mathematical text
            axis.set_minor_formatter("")
        for axis in (dsps.xaxis, luts.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel(luts, "luts")
        panel(dsps, "dsps")
        dsps.set_ylim(-0.5, 2 * max(1, device.dsps if device else 0, *(x.dsps for x in points)))
        luts.set_title(f"Pareto front on {family}")
        figure, colours = luts.figure, luts.collections[-1]
        figure.colorbar(colours, ax=[luts, dsps], label="SQNR, dB, measured", aspect=40)
        figure.legend(*luts.get_legend_handles_labels(), loc="outside lower center", ncols=3)

    return svg(draw, rows=2, height=6.4, width=7.2)

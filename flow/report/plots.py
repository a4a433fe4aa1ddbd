"""Figures as SVG text, the same bytes on every run."""

import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ...model.activations import Floats
from ...model.units.approximation import errors_in_lsb
from ...model.units.unit import Unit

FIXED_COLOUR, FLOAT_COLOUR, LIMIT_COLOUR = "#1f6fb2", "#e08a1e", "#b3362b"
_CURVE_POINTS = 512
_SCATTER_POINTS = 800
_HISTOGRAM_BINS = 61
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "neurofab",
    "path.simplify": False,  # it would drop dots
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # users' names are plain text
}


def svg(draw: Callable[..., None], rows: int = 1, height: float = 3.2, width: float = 5.2) -> str:
    """`draw` gets the axes, which stand one above the other."""
    from matplotlib import style  # slow to import
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):  # whatever the user's own settings are
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(*figure.subplots(rows, sharex=True, squeeze=False)[:, 0])
        text = io.StringIO()
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", metadata=no_metadata)
    drawing = text.getvalue()[text.getvalue().index("<svg") :]
    # Paths are most of the bytes, and a tenth of a point is as fine as a screen shows.
    return re.sub(r'<path [^>]*?\bd="[^"]*"', lambda x: re.sub(r"(\.\d)\d+", r"\1", x[0]), drawing)


def with_id_prefix(drawing: str, prefix: str) -> str:
    """Figures that share a page need ids of their own."""
    ids = re.compile(r'( id="|href="#|url\(#)')
    return re.sub(r"<[^>]*>", lambda tag: ids.sub(rf"\1{prefix}-", tag[0]), drawing)


def output_plot(reference: Floats, actual: Floats) -> str:
    """Fixed against float, and their difference. Thinning keeps the largest error."""
    reference, actual = reference.ravel(), actual.ravel()
    shown = np.random.default_rng(0).permutation(len(actual))[:_SCATTER_POINTS]
    shown = np.append(shown, np.abs(actual - reference).argmax())
    x, y = reference[shown], actual[shown]

    def dots(axes: Any, heights: Floats) -> None:
        # One path of round strokes takes a quarter of the bytes of markers.
        strokes = (np.outer(each, [1, 1, np.nan]).ravel() for each in (x, heights))
        axes.plot(*strokes, color=FIXED_COLOUR, linewidth=2.5, solid_capstyle="round", snap=False)

    def draw(values: Any, errors: Any) -> None:
        ends = [x.min(), x.max()]
        values.plot(ends, ends, color=FLOAT_COLOUR, linewidth=1)
        errors.plot(ends, [0, 0], color=FLOAT_COLOUR, linewidth=1)
        dots(values, y)
        dots(errors, y - x)
        values.set(ylabel="fixed")
        errors.set(xlabel="float", ylabel="fixed - float")

    return svg(draw, rows=2, height=3.8)


def error_histogram(errors_lsb: Floats) -> str:
    """On a logarithmic scale, where a few large errors still show."""
    reach = max(float(np.abs(errors_lsb).max()), 0.5)
    counts, edges = np.histogram(errors_lsb, _HISTOGRAM_BINS, (-reach, reach))

    def draw(axes: Any) -> None:
        axes.stairs(np.maximum(counts, 0.5), edges, baseline=0.5, fill=True, color=FIXED_COLOUR)
        axes.set(xlabel="fixed - float, LSB", ylabel="values", yscale="log")
        axes.set_ylim(0.5, max(1.5 * counts.max(), 10))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()

    return svg(draw, height=3.8)


def unit_plot(unit: Unit, function: Callable[[Floats], Floats]) -> str:
    """The unit beside its function, and the band that holds its error on every input code."""
    bins = (min(_CURVE_POINTS, 1 << unit.input.width), -1)
    x = unit.input.decode(unit.input.all_codes()).reshape(bins)[:, 0]
    y = unit.output.decode(unit.outputs).reshape(bins)[:, 0]
    error = errors_in_lsb(unit, function).reshape(bins)

    def draw(curve: Any, band: Any) -> None:
        true = y - error[:, 0] * unit.output.step
        curve.plot(x, true, color=FLOAT_COLOUR, linewidth=3, label="true, clipped")
        curve.step(x, y, where="mid", color=FIXED_COLOUR, linewidth=1, label=unit.method)
        curve.set(title=f"{unit.function}: {unit.input} to {unit.output}", ylabel="y")
        curve.legend()
        band.fill_between(x, error.min(axis=1), error.max(axis=1), color=FIXED_COLOUR, step="mid")
        reach = 1.1 * max(float(np.abs(error).max()), 1.0)
        band.set(xlabel="x", ylabel="error, LSB", ylim=(-reach, reach))

    return svg(draw, rows=2, height=4.2)

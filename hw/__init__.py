"""Amaranth components for cores and activation units, their schedules, and Verilog export.

The names are imported on first use, so that reading a build folder needs no Amaranth.
"""

from ..model.lazy import lazy_names

_PLACES = {
    "ActivationUnit": ".units",
    "AxiLiteTop": ".bus.axi_lite",
    "AxiStreamTop": ".bus.axi_stream",
    "Design": ".design",
    "FinishSet": ".folded.requantizer",
    "FoldedCore": ".folded.core",
    "Interface": ".interface",
    "Mac": ".folded.mac",
    "Plan": ".folded.plan",
    "Port": ".ports",
    "Requantizer": ".folded.requantizer",
    "UnrolledCore": ".unrolled.core",
    "UnrolledPlan": ".unrolled.plan",
    "plan_folded": ".folded.planner",
    "plan_for_interval": ".folded.planner",
    "plan_unrolled": ".unrolled.plan",
    "to_verilog": ".verilog",
}
__all__ = list(_PLACES)  # pyright: ignore[reportUnsupportedDunderAll]
__getattr__ = lazy_names(__name__, _PLACES)

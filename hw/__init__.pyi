# For type checkers, which cannot follow the lazy names of __init__.py.

from .bus.axi_lite import AxiLiteTop
from .bus.axi_stream import AxiStreamTop
from .design import Design
from .folded.core import FoldedCore
from .folded.mac import Mac
from .folded.plan import Plan
from .folded.planner import plan_folded, plan_for_interval
from .folded.requantizer import FinishSet, Requantizer
from .interface import Interface
from .ports import Port
from .units import ActivationUnit
from .unrolled.core import UnrolledCore
from .unrolled.plan import UnrolledPlan, plan_unrolled
from .verilog import to_verilog

__all__ = [
    "ActivationUnit",
    "AxiLiteTop",
    "AxiStreamTop",
    "Design",
    "FinishSet",
    "FoldedCore",
    "Interface",
    "Mac",
    "Plan",
    "Port",
    "Requantizer",
    "UnrolledCore",
    "UnrolledPlan",
    "plan_folded",
    "plan_for_interval",
    "plan_unrolled",
    "to_verilog",
]

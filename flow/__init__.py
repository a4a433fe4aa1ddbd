"""Whole jobs. Whatever the command line does is one call here."""

from typing import TYPE_CHECKING

from ..model.lazy import lazy_names
from .evaluation import compare, inspect, predict
from .folder.build_folder import BuildFolder
from .model_files import save_model
from .options import BuildOptions
from .training import train

if TYPE_CHECKING:
    from .building import build
    from .delivery import Build
    from .exploration.sweep import Exploration, explore
    from .lone_unit import activation
    from .reloading import reload
    from .simulation import simulate
    from .synthesis.job import synthesize

# These need Amaranth, which is slow to import.
__getattr__ = lazy_names(
    __name__,
    {
        "build": ".building",
        "Build": ".delivery",
        "Exploration": ".exploration.sweep",
        "explore": ".exploration.sweep",
        "activation": ".lone_unit",
        "reload": ".reloading",
        "simulate": ".simulation",
        "synthesize": ".synthesis.job",
    },
)

__all__ = [
    "Build",
    "BuildFolder",
    "BuildOptions",
    "Exploration",
    "activation",
    "build",
    "compare",
    "explore",
    "inspect",
    "predict",
    "reload",
    "save_model",
    "simulate",
    "synthesize",
    "train",
]

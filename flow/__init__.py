"""Whole jobs. Whatever the command line does is one call here."""

from .building import build
from .delivery import Build
from .evaluation import compare, inspect, predict
from .exploration.sweep import Exploration, explore
from .folder.build_folder import BuildFolder
from .lone_unit import activation
from .model_files import save_model
from .options import BuildOptions
from .reloading import reload
from .simulation import simulate
from .synthesis.job import synthesize
from .training import train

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

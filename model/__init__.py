"""Numbers only: float networks, file readers, the quantiser and bit-accurate inference."""

from .accuracy import Comparison, compare, sqnr_db
from .activations import Activation
from .data import Dataset, read_data
from .errors import CheckFailed, InputError
from .fixed import FixedNetwork
from .fixed_layer import Finish, FixedLayer
from .formats import Format
from .interchange.loading import load
from .network import Layer, Network
from .quantizer.quantize import quantize
from .units.approximation import approximate

__all__ = [
    "Activation",
    "CheckFailed",
    "Comparison",
    "Dataset",
    "Finish",
    "FixedLayer",
    "FixedNetwork",
    "Format",
    "InputError",
    "Layer",
    "Network",
    "approximate",
    "compare",
    "load",
    "quantize",
    "read_data",
    "sqnr_db",
]

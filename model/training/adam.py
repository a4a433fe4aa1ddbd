"""Kingma and Ba's optimiser, for the trainer and the quantiser."""

import math

import numpy as np

from ..activations import Floats

_FORGETTING = 0.001  # of the mean squares, in each step


class Adam:
    """Keeps moments like the parameters `like`."""

    def __init__(self, like: Floats) -> None:
        self._mean, self._square = np.zeros_like(like), np.zeros_like(like)
        self._steps = 0

    def direction(self, gradient: Floats, least: float = 1e-8) -> Floats:
        """To be scaled by the learning rate and subtracted. Gradients under `least` count less."""
        self._steps += 1
        # The 1e-30 keeps a dead neuron's moments from decaying into slow subnormal numbers.
        self._mean += 0.1 * (gradient + 1e-30 - self._mean)
        self._square += _FORGETTING * (gradient * gradient + 1e-30 - self._square)
        warm_up = math.sqrt(1 - (1 - _FORGETTING) ** self._steps) / (1 - 0.9**self._steps)
        return warm_up * self._mean / (np.sqrt(self._square) + least)

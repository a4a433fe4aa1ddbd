"""Seeded networks with He-initialised weights, for benchmarks in which only the shape matters."""

import runpy
from itertools import pairwise

import numpy as np
from common import ROOT

from neurofab.model import Layer, Network

recurrent = runpy.run_path(ROOT / "tests" / "graphs.py")["recurrent"]


def random_network(sizes, seed=0, activation="relu", softmax=False):
    """`activation` is in the hidden layers, and the last is linear."""
    rng = np.random.default_rng(seed)
    activations = [activation] * (len(sizes) - 2) + ["linear"]
    layers = [
        Layer(rng.normal(0, (2 / n) ** 0.5, (n, k)), rng.normal(0.1, 0.2, k), each)
        for (n, k), each in zip(pairwise(sizes), activations, strict=True)
    ]
    return Network(layers, softmax)

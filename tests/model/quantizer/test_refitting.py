"""New weights for a graph, in the formats of a reloadable core."""

from dataclasses import replace

import numpy as np
import pytest

from graphs import Builder, autoencoder_score, recurrent
from neurofab.model import CheckFailed, InputError, compare, quantize
from neurofab.model.quantizer.promise.target import Target
from neurofab.model.quantizer.refitting import refit
from support import random_rows

ROWS = random_rows(1000, 3)


def residual(seed, gain=1.0, delay=0):
    made = Builder(3, seed)
    inner = made.dense(6, "relu", made.x)
    made.dense(2, "linear", made.dense(5, "tanh", inner), inner, replace(made.x, delay=delay))
    first, second, last = made.layers
    made.layers = [
        replace(first, weights=first.weights * gain, bias=first.bias * gain),
        replace(second, weights=second.weights / gain),
        replace(last, weights=last.weights / np.repeat([1, gain, 1], [5, 6, 3])[:, None]),
    ]
    return made.network()


def gated(product=1.0, other=0.3, bias=0.0):
    made = Builder(3)
    made.elementwise([product, other], 1, made.dense(3, "linear", made.x), made.x, made.x)
    made.layers[-1] = replace(made.layers[-1], bias=np.full(3, bias))
    return made.network()


def refitted(old, new):
    built = quantize(old, ROWS, reloadable=True)
    fixed = refit(built, new, ROWS, Target(40))
    assert [x.finishes for x in fixed.layers] == [x.finishes for x in built.layers]
    return compare(new, fixed, random_rows(2000, 3, seed=5))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (residual(0), residual(1)),
        (residual(0), residual(0, gain=100)),
        (autoencoder_score(3, 4, seed=0), autoencoder_score(3, 4, seed=2)),
        (recurrent("lstm", 3, [6], 1, seed=0), recurrent("lstm", 3, [6], 1, seed=1)),
        (recurrent("gru", 3, [6], 1, seed=0), recurrent("gru", 3, [6], 1, seed=1)),
        (gated(), gated(bias=0.4)),
    ],
)
def test_a_retrained_graph_keeps_the_formats_and_its_accuracy(old, new):
    found = refitted(old, new)
    assert found.sqnr_db >= 38 and not found.overflowed_rows


@pytest.mark.parametrize("new", [gated(product=0.5), gated(product=-1), gated(other=0.35)])
def test_weights_beside_products_cannot_change(new):
    with pytest.raises(CheckFailed, match="layer 2 multiplies values"):
        refitted(gated(), new)


def test_other_wiring_and_other_kinds_of_layer_are_refused():
    with pytest.raises(InputError, match="layer 3 is wired in another way"):
        refitted(residual(0), residual(0, delay=1))
    made = Builder(3)
    made.dense(3, "linear", made.dense(3, "linear", made.x), made.x, made.x)
    with pytest.raises(InputError, match="layer 2 is of another kind"):
        refitted(gated(), made.network())

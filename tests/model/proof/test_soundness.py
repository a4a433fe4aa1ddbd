"""No input may pass a proved bound. Tiny networks have few enough codes to try them all."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from graphs import random_graph
from neurofab.model import Activation, Network, quantize
from neurofab.model.activations import DEFINITIONS
from neurofab.model.formats import code_limits, steps
from neurofab.model.proof import circuit, finishing, forms
from neurofab.model.proof.boxes import errors
from neurofab.model.proof.curves import Range, curve_of
from neurofab.model.proof.forward import Pass
from neurofab.model.proof.prove import prove
from support import random_network

EDGE = 0.5 - 1e-9


def tiny(seed):
    """A float network, a fixed one, and the range that was stated, if any."""
    rng = np.random.default_rng(seed)
    kind = ["chain", "chain", "chain", "softmax", "graph", "window"][seed % 6]
    inputs = int(rng.integers(1, 3))
    sizes = [inputs, *rng.integers(1, 6, rng.integers(0, 3)).tolist(), int(rng.integers(1, 3))]
    names = rng.choice([*DEFINITIONS, "relu", "relu", "tanh"], len(sizes) - 1).tolist()
    network, options = random_network(sizes, names, seed), {"bits": int(rng.integers(3, 7))}
    if kind == "softmax":
        network = random_network([*sizes[:-1], 3], [*names[:-1], "linear"], seed, softmax=True)
    elif kind == "graph":
        graphs = (random_graph(seed * 100 + k, "plain", most_size=3) for k in range(100))
        network = next(each for each in graphs if each.ports[0] <= 2)
    elif kind == "window":
        network = random_network([2, *sizes[1:]], names, seed).windowed(2)
    if kind == "chain" and seed % 4 == 0:
        network = replace(network, input_limits=np.array([[-0.3] * inputs, [0.8] * inputs]))
    low = rng.uniform(-2, 0.5, network.ports[0])
    stated = np.column_stack([low, low + rng.uniform(0.3, 3, len(low))])
    fixed = quantize(network, input_range=stated, reloadable=seed % 5 == 0, **options)
    return network, fixed, stated if seed % 7 else None


def enumerated(network, fixed, stated):
    """Each output's largest error with no flag, and whether any flag was raised.

    Every code of every input is tried, in its middle and at both its edges.
    """
    axes, formats = [], fixed.unflagged_formats
    for k, (low, high, step) in enumerate(zip(*code_limits(formats), steps(formats), strict=True)):
        values = np.add.outer(np.arange(low, high + 1), [-EDGE, 0, EDGE]).ravel() * step
        axes.append(values if stated is None else np.unique(values.clip(*stated[k])))
    rows = np.array([*product(*axes * (1 + fixed.wiring.stateful))])
    rows = rows[..., None] if fixed.wiring.stateful else rows
    outputs, flags = fixed.run(rows)
    return np.abs(outputs - network.predict(rows))[~flags].max(axis=0, initial=0), flags.any()


def violations(seeds):
    for seed in seeds:
        network, fixed, stated = tiny(seed)
        worst, overflows = enumerated(network, fixed, stated)
        proof = prove(network, fixed, stated, seconds=0.003, within=1e-9)
        if (worst > proof.proved).any() or (overflows and proof.overflow == "impossible"):
            yield seed


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_no_code_of_200_tiny_networks_passes_the_bound(first, monkeypatch):
    if first % 2:  # or overflow would always be decided by trying every code
        monkeypatch.setattr("neurofab.model.proof.prove._MOST_TO_TRY", 1)
    if first % 3:  # or no layer would be wide enough to be bounded as a whole
        monkeypatch.setattr("neurofab.model.proof.forward._MANY_NEURONS", 2)
    assert not [*violations(range(first, first + 25))]


def first_box_is_passed(seed):
    network, fixed, stated = tiny(seed)
    if stated is None or fixed.head or fixed.wiring.stateful:
        return False
    graph = circuit.circuit_of(network, fixed, np.zeros(len(stated), bool))
    bounds, _ = errors(Pass(graph, Range(*stated.T[:, None]), np.zeros(1, int)))
    return (enumerated(network, fixed, stated)[0] > bounds[0]).any()


@pytest.mark.parametrize("term", ["inputs", "sums", "units"])
def test_that_check_fails_without_a_rounding_term(monkeypatch, term):
    ports, of, exact = circuit._ports, finishing.Finishing.of, Range(0.0, 0.0)
    if term == "inputs":
        monkeypatch.setattr(circuit, "_ports", lambda *x: replace(ports(*x), rounding=exact))
    elif term == "sums":
        monkeypatch.setattr(finishing.Finishing, "of", lambda *x: replace(of(*x), rounding=exact))
    else:
        monkeypatch.setattr(finishing._UnitErrors, "within", lambda _, z: Range(*0 * np.array(z)))
    assert any(map(first_box_is_passed, range(200)))


@pytest.mark.parametrize("name", [*DEFINITIONS, "elu:2.5", "elu:-0.5", "leaky_relu:0.3"])
def test_a_curve_stays_within_its_strips(name):
    function, rng = Activation.parse(name), np.random.default_rng(0)
    centres, radii = rng.uniform(-7, 7, 3000), 10 ** rng.uniform(-4, 1, 3000)
    z, curve = Range(centres - radii, centres + radii), curve_of(function)
    points = centres + radii * np.linspace(-1, 1, 201)[:, None] * (1 - 1e-12)
    for strip, values in (
        (curve.strip(z), function(points)),
        (curve.slope_strip(z), function.derivative(points)),
    ):
        for limits, found in ((strip.values, values), (strip.rest, values - strip.slope * points)):
            assert (limits.low - 1e-11 <= found).all() and (found <= limits.high + 1e-11).all()


@pytest.mark.parametrize("seed", range(6))
def test_small_boxes_hold_their_own_points(seed):
    """On wider networks and on graphs, where the backward pass and float32 matter."""
    rng, kind = np.random.default_rng(seed), ["tanh", "relu", "silu"][seed % 3]
    network = (
        random_network([4, 24, 16, 2], kind, seed) if seed < 3 else random_graph(seed, "plain")
    )
    inputs = network.ports[0]
    fixed = quantize(network, input_range=(-1, 1), bits=9)
    if seed % 2:  # as after retraining
        moved = [replace(x, bias=x.bias + rng.normal(0, 0.2, x.bias.shape)) for x in network.layers]
        network = Network(moved, wiring=network.wiring)
    centres, radii = rng.uniform(-1, 1, (150, inputs)), 10 ** rng.uniform(-3, 0, (150, 1))
    boxes = Range((centres - radii).clip(-1, 1), (centres + radii).clip(-1, 1))
    graph = circuit.circuit_of(network, fixed, np.zeros(inputs, bool))
    bounds, _ = errors(Pass(graph, boxes, np.zeros(150, int)))
    places = rng.uniform(-2, 2, (300, 150, inputs)).clip(-1, 1)
    points = (boxes.centre + boxes.radius * places).reshape(-1, inputs)
    outputs, flags = fixed.run(points)
    found = (np.abs(outputs - network.predict(points)) * ~flags[:, None]).reshape(300, 150, -1)
    assert (found <= bounds).all()
    assert (found.max(axis=0) / bounds).max() > 0.4  # or a bound that is far too high would pass


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e15])
def test_the_ellipsoid_holds_every_corner_and_is_tighter_than_the_box(size):
    rng, (boxes, width) = np.random.default_rng(0), (40, 24)
    rows = size * rng.normal(size=(boxes, 11, width)) * 10 ** rng.uniform(-2, 0, (boxes, 1, width))
    rows[0] = np.abs(rows[0])  # here all can be at their largest at once
    rows = rows.astype(np.float32)
    exact, fresh = rows.astype(float), np.full((boxes, width), size * 1e-4)
    plain = forms.Affine(exact[:, 0], exact[:, 1:3], np.abs(exact[:, 3:]).sum(axis=1) + fresh)
    axes = forms.half_axes(forms.Form(plain, rows[:, 3:], fresh), np.ones((boxes, width)))
    corners = np.array([*product([1], *[[-1, 1]] * 10)]) @ exact
    lengths = np.linalg.norm((np.abs(corners) + fresh[:, None]) / axes[:, None], axis=2).max(axis=1)
    assert 0.999 < lengths[0] <= 1 and (lengths <= 1).all() and lengths.min() > 0.7
    assert (np.linalg.norm(plain.size / axes, axis=1)[1:] > 1.3).all()

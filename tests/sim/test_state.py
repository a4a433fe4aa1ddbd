"""Cores with state behind the registers, and across a reload."""

from dataclasses import replace
from enum import IntFlag

import pytest

from graphs import KINDS, autoencoder_score, random_fixed_graph, recurrent
from neurofab.flow.simulation import _with_other_weights
from neurofab.hw import Design, plan_folded
from neurofab.model import CheckFailed, quantize
from neurofab.model.fixed import Capacity
from neurofab.model.formats import signed_width
from neurofab.sim.verify import Reload
from support import random_rows, verify_plan

NETWORKS = {
    "gru": recurrent("gru", 2, [3], 2),
    "window": autoencoder_score(8, 2).windowed(4),
    "sequence": recurrent("lstm", 1, [2], 1, steps=2),
}


def quantized(name, reloadable=False):
    return quantize(NETWORKS[name], random_rows(300, 2), bits=10, reloadable=reloadable)


def verify(fixed, folder, bus, multipliers=4):
    """A reloadable core also gets other weights, and then its own again."""
    plan, reloads = plan_folded(fixed, multipliers, lane_bits=32 if bus else 8), []
    if fixed.capacity:
        design, other = Design("core", plan, bus), _with_other_weights(fixed)
        reloads = [Reload(a, b, design.image(b)) for a, b in ((fixed, other), (other, fixed))]
    return verify_plan(plan, folder, reloads=reloads, through_registers=bus)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("bus", "reloadable"), [(False, True), (True, False), (True, True)])
def test_registers_and_reloads_keep_the_state_right(tmp_path, name, bus, reloadable):
    verify(quantized(name, reloadable), tmp_path, bus)
    source, has_state = (tmp_path / "core.v").read_text(), name != "sequence"
    assert ("s_axis_tuser" in source) == (has_state and not bus)
    assert ("// State " in source, "// Steps " in source) == (has_state, not has_state)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_any_graph_takes_a_reload(tmp_path, kind, seed):
    fixed = random_fixed_graph(seed, kind, most_size=5)
    weight_bits = max(layer.weight_bits for layer in fixed.layers)
    bias_bits = max(signed_width(layer.rounding_bias) for layer in fixed.layers)
    fixed = replace(fixed, capacity=Capacity(weight_bits, bias_bits + 2))
    assert verify(fixed, tmp_path, seed % 2 == 1, [6, 2, 9, 1, 16][seed % 5]).vectors >= 40


def test_a_clear_bit_that_does_nothing_fails(tmp_path, monkeypatch):
    elsewhere = IntFlag("Control", {"START": 1, "CLEAR": 4})
    monkeypatch.setattr("neurofab.hw.bus.axi_lite.Control", elsewhere)
    with pytest.raises(CheckFailed, match="expected"):
        verify(quantized("gru"), tmp_path, bus=True)

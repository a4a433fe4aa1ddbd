import re

import pytest
from hypothesis import Phase, given, settings, strategies as st

from neurofab.hw import AxiStreamTop, FoldedCore, plan_folded, plan_for_interval, to_verilog
from neurofab.model import CheckFailed, InputError, quantize
from neurofab.sim.simulators import is_available
from support import ROOT, fixed_networks, random_network, random_rows, verify_plan


def quantized(sizes, activations="relu", **options):
    return quantize(random_network(sizes, activations), random_rows(300, sizes[0]), **options)


@settings(max_examples=25, phases=[Phase.generate])  # shrinking would take minutes
@given(fixed=fixed_networks(), multipliers=st.integers(1, 40), lanes=st.integers(1, 5))
def test_any_network_at_any_budget_gives_the_models_bits_on_time(
    tmp_path_factory, fixed, multipliers, lanes
):
    plan = plan_folded(fixed, multipliers, lanes)
    assert plan.multipliers <= multipliers
    assert verify_plan(plan, tmp_path_factory.mktemp("core")).vectors == 40


@pytest.mark.parametrize(
    ("sizes", "multipliers", "lanes"),
    [
        ([1, 1], 1, 1),
        ([1, 1, 1, 1], 8, 1),
        ([13, 17, 11, 7], 1, 1),
        ([13, 17, 11, 7], 7, 3),
        ([13, 17, 11, 7], 23, 13),
        ([13, 17, 11, 7], 400, 2),
        ([2, 31], 31, 4),
        ([29, 1], 29, 29),
    ],
)
def test_awkward_shapes(tmp_path, sizes, multipliers, lanes):
    plan = plan_folded(quantized(sizes, "leaky_relu"), multipliers, lanes)
    assert verify_plan(plan, tmp_path, 100).latency_cycles == plan.timing.latency


@pytest.mark.skipif(not is_available("verilator"), reason="Verilator is not installed")
def test_on_verilator(tmp_path, monkeypatch):
    monkeypatch.setattr("neurofab.hw.verilog.tables._LONG_TABLE", 8)  # some then come from files
    plan = plan_folded(quantized([5, 9, 3], "tanh"), 6, 2)
    assert verify_plan(plan, tmp_path, simulator="verilator").simulator == "verilator"


def test_verilog_is_reproducible_and_keeps_to_its_own_names():
    first, again, other = (
        to_verilog(AxiStreamTop(FoldedCore(plan_folded(quantized([4, 6, 2], "tanh")))), name)
        for name in ("left", "left", "right")
    )
    assert first == again
    assert str(ROOT) not in first and ".py" not in first
    modules = [set(re.findall(r"^module (\S+?) ?\(", text, re.M)) for text in (first, other)]
    assert "left" in modules[0] and not modules[0] & modules[1]


@settings(max_examples=15, phases=[Phase.generate])
@given(fixed=fixed_networks(most_bits=12), interval=st.integers(1, 40), lanes=st.integers(0, 3))
def test_any_interval_is_kept(tmp_path_factory, fixed, interval, lanes):
    plan = plan_for_interval(fixed, interval, lanes + -(-max(fixed.sizes) // interval))
    assert verify_plan(plan, tmp_path_factory.mktemp("core")).interval_cycles <= interval


def test_an_interval_gets_the_fewest_multipliers_and_chains_only_where_that_helps():
    fixed = quantized([8, 24, 24, 4])
    slow, fast = plan_for_interval(fixed, 150), plan_for_interval(fixed, 12)
    assert len(slow.arrays) == 1 and plan_folded(fixed, slow.multipliers - 1).timing.interval > 150
    assert len(fast.arrays) == 3 and fast.multipliers == (8 * 24 + 24 * 24 + 24 * 4) // 12
    with pytest.raises(CheckFailed, match="--lanes 2"):
        plan_for_interval(fixed, 7)


def test_a_lane_that_is_no_whole_number_of_bytes_is_refused():
    with pytest.raises(InputError, match="8, 16 or 32 bits, not 12"):
        plan_folded(quantized([2, 2], bits=8), lane_bits=12)

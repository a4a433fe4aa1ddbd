"""The folded core on graphs, state and sparse weights. `verify_plan` also checks plain integers."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from graphs import KINDS, Builder, autoencoder_score, random_fixed_graph, recurrent
from neurofab.flow.hardware import design_for
from neurofab.flow.options import BuildOptions
from neurofab.hw import Design, Plan, plan_folded, plan_for_interval, plan_for_latency
from neurofab.hw.cost.estimate import estimate
from neurofab.hw.folded.jobs import LayerRun
from neurofab.hw.folded.planner import stream_ports
from neurofab.hw.folded.program import Program
from neurofab.hw.folded.schedule import Schedule
from neurofab.model import CheckFailed, Network, load, quantize
from support import random_network, random_rows, verify_plan


def quantized(network):
    return quantize(network, random_rows(200, network.ports[0]), bits=10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("number", range(5))
def test_any_graph_at_any_budget_gives_the_models_bits_on_time(tmp_path, kind, number):
    graphs = (random_fixed_graph(seed, kind) for seed in range(100 * number, 1000))
    fixed = next(x for x in graphs if LayerRun(x).alignments or number < 2)  # most have products
    multipliers = [1, 12, 6, 9, 40][number]
    plan = plan_folded(fixed, multipliers, 1 + number % 4)
    assert plan.multipliers <= multipliers
    assert verify_plan(plan, tmp_path).latency_cycles == plan.timing.latency


@pytest.mark.parametrize(
    ("cell", "steps", "multipliers"), [("rnn", 6, 4), ("gru", 1, 9), ("lstm", 1, 8), ("lstm", 3, 6)]
)
def test_stacked_cells(tmp_path, cell, steps, multipliers):
    plan = plan_folded(quantized(recurrent(cell, 2, [5, 3], 2, steps)), multipliers, 2)
    assert verify_plan(plan, tmp_path).interval_cycles == plan.timing.interval


def test_results_that_need_no_unit_leave_early_and_each_term_takes_one_step(tmp_path):
    fixed = quantized(recurrent("lstm", 2, [7], 1))
    array = Schedule(LayerRun(fixed), 4, 4, 4, 1, 1)
    assert array.pace.early == [False, False, True, False, True, True]
    assert [job.lengths.tolist() for job in array.jobs[2:5]] == [[2, 2], [1, 1], [1, 1]]
    verify_plan(Plan(fixed, *stream_ports(fixed, 1, 8), [array]), tmp_path)


@pytest.mark.parametrize("grid", [(6, 4, 2, 2), (3, 5, 1, 3), (5, 4, 1, 4)])
def test_more_product_lanes_than_requantisers(tmp_path, grid):
    fixed, (*shape, lane_beats) = quantized(recurrent("gru", 2, [7], 2)), grid
    array = Schedule(LayerRun(fixed), *shape, 1, 1, lane_beats)
    assert array.product_lanes > array.drains
    verify_plan(Plan(fixed, *stream_ports(fixed, 1, 8), [array]), tmp_path)


def test_a_sequence_stores_its_weights_once():
    short, long = (plan_folded(quantized(recurrent("lstm", 2, [8], 1, n)), 4) for n in (2, 60))
    assert [x.depth for x in Design("a", long).tables] == [
        x.depth for x in Design("a", short).tables
    ]
    assert long.timing.latency > 25 * short.timing.latency


def test_a_window_on_one_input_uses_every_column(tmp_path):
    flat = autoencoder_score(24, 2)
    plan = plan_folded(quantized(flat.windowed(24)), 8)
    assert plan.timing.latency <= plan_folded(quantized(flat), 8).timing.latency
    assert plan.arrays[0].columns > 1
    verify_plan(plan, tmp_path)


def test_blocks_of_zeros_cost_neither_cycles_nor_memory(tmp_path):
    dense, rng = random_network([80, 80, 80]), np.random.default_rng(0)
    masks = (np.kron(rng.permutation(100).reshape(10, 10) < 10, np.ones((8, 8))) for _ in range(2))
    pruned = Network([replace(x, weights=x.weights * next(masks)) for x in dense.layers])
    before, after = (plan_folded(quantized(each), 8) for each in (dense, pruned))
    assert verify_plan(after, tmp_path, 12).latency_cycles < before.timing.latency / 4
    assert estimate(after).memory_bits < estimate(before).memory_bits / 4


def test_a_convolution_stores_its_weights_once_and_wastes_few_steps(tmp_path):
    graph = """<ir_version: 8, opset_import: ["" : 17]> net (float[1, 4, 48] x) => (float[1, 4] y) {
        a = Conv(x, first)  b = Relu(a)  c = Conv<pads = [1, 1]>(b, second)  d = Relu(c)
        y = ReduceMean<axes = [2], keepdims = 0>(d) }"""
    model, rng = onnx.parser.parse_model(graph), np.random.default_rng(0)
    for name, shape in (("first", (8, 4, 5)), ("second", (4, 8, 3))):
        kernel = rng.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, name))
    onnx.save(model, tmp_path / "net.onnx")
    network = load(tmp_path / "net.onnx")
    plan = plan_folded(quantize(network, random_rows(500, 192), sqnr=30), 4)
    assert plan.timing.interval < 1.2 * network.macs / 4
    assert plan.arrays[0].weight_depth < plan.timing.interval / 8
    verify_plan(plan, tmp_path, 12)


def test_a_chain_needs_a_few_instructions_for_each_layer():
    plan = plan_folded(quantized(random_network([30, 200, 200, 10])), 4)
    assert Program(plan.arrays[0]).instructions.depth <= 9


def test_a_graph_is_shared_among_arrays_only_where_one_value_passes(tmp_path):
    made = Builder(6)
    first = made.dense(12, "relu", made.x)
    block = made.dense(12, "tanh", made.dense(12, "relu", first), first)
    made.dense(4, "linear", block)
    plan = plan_for_interval(quantized(made.network()), 24)
    assert [len(array.run.layers) for array in plan.arrays] == [1, 2, 1]
    assert verify_plan(plan, tmp_path).interval_cycles <= 24


def test_a_latency_gets_the_fewest_multipliers():
    fixed = quantized(recurrent("gru", 2, [12], 1))
    plan = plan_for_latency(fixed, 200)
    assert plan.timing.latency <= 200 < plan_folded(fixed, plan.multipliers - 1).timing.latency
    with pytest.raises(CheckFailed, match="within 20 cycles"):
        plan_for_latency(fixed, 20)
    with pytest.raises(CheckFailed, match="within 200 cycles at an interval of 3"):
        plan_for_latency(fixed, 200, interval=3)


def test_the_lanes_that_are_advised_for_a_sequence_divide_its_steps():
    fixed = quantized(recurrent("rnn", 37, [2], 1, steps=2))
    with pytest.raises(CheckFailed, match=r"74 beats, over 60: use --lanes 37$"):
        plan_for_interval(fixed, 60)
    assert plan_for_interval(fixed, 60, 37).timing.interval <= 60
    with pytest.raises(CheckFailed, match="one cycle for each of its 2 steps"):
        plan_for_interval(fixed, 1, 37)


def test_the_lanes_that_are_advised_for_dma_are_ones_that_it_takes():
    def interval(fixed, most, lanes=1):
        options = BuildOptions(bus="dma", interval=most, lanes=lanes)
        return design_for(fixed, "top", options).interface.interval

    flat, sequence = map(
        quantized, (random_network([30, 2]), recurrent("rnn", 60, [2], 1, steps=2))
    )
    for fixed, most in ((flat, 10), (sequence, 50)):
        with pytest.raises(CheckFailed, match=r"use --lanes 4$"):
            interval(fixed, most)
        assert interval(fixed, most, 4) <= most
    with pytest.raises(CheckFailed, match="this bus takes no fewer than 30"):
        interval(sequence, 29, 64)

"""Which inputs are a model's state, and which only look like one."""

import numpy as np
import pytest
from fixtures.onnx.graphs import HERE, chain, close, numbers, reader, session
from onnx import TensorProto, helper

from neurofab.model import InputError


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader(tmp_path_factory)


def with_ports(model, name, shape, output_name, output):
    model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    model.graph.node.append(helper.make_node("Identity", [output], [output_name]))
    model.graph.output.add().name = output_name
    return model


def simple_cell(before, after, output="t3"):
    steps = [("Concat", HERE, before, {"axis": 1}), ("MatMul", numbers(5, 3)), ("Tanh",)]
    model = chain([1, 2], *steps, ("MatMul", numbers(3, 1)))
    return with_ports(model, before, [1, 3], after, output)


def stepped(model, steps):
    runtime, outputs = session(model), []
    state = np.zeros(runtime.get_inputs()[1].shape, np.float32)
    for x in steps:
        y, state = runtime.run(None, {"t0": x, runtime.get_inputs()[1].name: state})
        outputs.append(y.ravel())
    return np.array(outputs)


@pytest.mark.parametrize(
    "names", [("h_in", "h_out"), ("h0", "hn"), ("state_in", "state_out"), ("hidden", "new_hidden")]
)
def test_names_mark_a_state(read, names, caplog):
    model, x = simple_cell(*names), numbers(6, 1, 2)
    assert read(model).predict(x[:, 0]) == close(stepped(model, x))
    assert f"{names[1]!r} feeds {names[0]!r}" in caplog.text


@pytest.mark.parametrize("names", [("a", "b"), ("x_in", "x_out"), ("state", "next_state")])
def test_other_ports_stand_side_by_side(read, names):
    model, x = simple_cell(*names), numbers(1, 5)
    expected = session(model).run(None, {"t0": x[:, :2], names[0]: x[:, 2:]})
    assert read(model).predict(x) == close(np.hstack(expected))


def test_a_buffer_of_past_inputs_needs_no_layer(read):
    steps = [("Concat", "cache_in", HERE, {"axis": 2})]
    steps += [("Slice", np.array([1]), np.array([3]), np.array([2]))]
    model = chain([1, 2, 1], *steps, ("Conv", "t1", numbers(3, 2, 3)), ("Tanh",))
    model, x = with_ports(model, "cache_in", [1, 2, 2], "cache_out", "t2"), numbers(6, 1, 2, 1)
    network = read(model)
    assert network.wiring.depths == (2, 0)
    assert network.predict(x.reshape(6, 2)) == close(stepped(model, x))


def test_a_first_state_that_does_not_come_back_is_an_input(read):
    gru = ("GRU", HERE, numbers(1, 9, 2), numbers(1, 9, 3), "", "", "start", {"hidden_size": 3})
    model, x, start = chain([4, 1, 2], gru), numbers(4, 1, 2), numbers(1, 1, 3)
    model.graph.input.append(helper.make_tensor_value_info("start", TensorProto.FLOAT, [1, 1, 3]))
    (expected,) = session(model).run(None, {"t0": x, "start": start})
    assert read(model).predict(np.append(x, start)) == close(expected.ravel())


@pytest.mark.parametrize(("output", "cause"), [("t4", "leaves as"), ("h_in", "passes itself on")])
def test_states_that_cannot_be_kept(read, output, cause):
    with pytest.raises(InputError, match=cause):
        read(simple_cell("h_in", "h_out", output))

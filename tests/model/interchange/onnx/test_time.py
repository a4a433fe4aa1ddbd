"""Convolution, pooling and recurrence against onnxruntime: on a fixed length, and as streams."""

import re

import numpy as np
import pytest
from fixtures.onnx.graphs import HERE, chain, close, numbers, reader, refused_mutations, run
from hypothesis import given, settings, strategies as st

from neurofab.model import Elementwise, InputError

STEPS, CHANNELS = 9, 2


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader(tmp_path_factory)


def ints(*values):
    return np.array(values, dtype=np.int64)


def conv(size, groups=1, **attributes):
    return [("Conv", numbers(2, 2 // groups, size), numbers(2), {"group": groups, **attributes})]


def pool(operator, size, **attributes):
    return [(operator, {"kernel_shape": [size], **attributes})]


def cut(start, stop):
    return [("Slice", ints(start), ints(stop), ints(2))]


def cell(operator, *more, **attributes):
    """On [batch, channels, steps], as all the parts here."""
    rows = 2 * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    weights = numbers(1, rows, 2), -numbers(1, rows, 2)[:, ::-1], numbers(1, 2 * rows)
    return [
        ("Transpose", {"perm": [2, 0, 1]}),
        (operator, HERE, *weights, *more, {"hidden_size": 2, **attributes}),
        ("Squeeze", ints(1)),
        ("Transpose", {"perm": [1, 2, 0]}),
    ]


def model_of(*parts, batch=1, steps=STEPS):
    return chain([batch, CHANNELS, steps], *(step for part in parts for step in part))


def by_step(array):
    """[batch, channels, steps] as [batch, steps, channels]. A result without steps has one."""
    return array.swapaxes(1, 2) if array.ndim == 3 else array[:, None]


X = 2 * numbers(1, CHANNELS, STEPS)
LAST, MEAN = [("Gather", np.array(-1), {"axis": 2})], [("GlobalAveragePool",)]
CAUSAL = [
    *[conv(1), conv(3, pads=[2, 0]), conv(2, 2, pads=[3, 0], dilations=[3])],
    *[[*conv(3, pads=[2, 2]), ("Relu",), *cut(0, -2)], [("Pad", ints(0, 0, 1, 0, 0, 0)), *conv(2)]],
    *[cell("RNN"), cell("GRU"), cell("GRU", linear_before_reset=1), cell("LSTM")],
    cell(
        "LSTM",
        activations=["HardSigmoid", "Softsign", "Relu"],
        activation_alpha=[0.3],
        activation_beta=[0.4],
    ),
    pool("AveragePool", 2, pads=[1, 0], count_include_pad=1),
    [*cut(0, -2), ("Pad", ints(0, 0, 2, 0, 0, 0))],
    *[[("Add", numbers(2, 1))], [("Mul", numbers(2, 1))], [("Sigmoid",)], [("HardSigmoid",)]],
    *[[("Relu",)], [("Add", "t0", HERE)], [("Mul", "t0", HERE)]],
]
OTHERS = [
    *[conv(2), conv(3, pads=[1, 1]), conv(2, strides=[2], auto_pad="SAME_LOWER")],
    *[conv(2, pads=[3, 0]), cut(1, 99), cut(0, -1), [("Pad", ints(0, 0, 1, 0, 0, 1))]],
    *[pool("AveragePool", 3, pads=[1, 1]), pool("AveragePool", 2, strides=[2]), pool("MaxPool", 2)],
    *[pool("MaxPool", 3, pads=[1, 1]), [("Pad", ints(0, 0, 1, 0, 0, 0), {"mode": "reflect"})]],
    *[
        [("Slice", ints(-1), ints(-99), ints(2), ints(-1))],
        [("Pad", ints(0, 0, 0, 0, 0, 9)), *cut(0, STEPS), ("Mul", numbers(STEPS))],
    ],
    cell("GRU", "", numbers(1, 1, 2)),
]


@settings(max_examples=300, deadline=None)
@given(
    parts=st.lists(st.sampled_from(CAUSAL + OTHERS), max_size=4),
    end=st.sampled_from([[], LAST, MEAN]),
)
def test_a_vector_is_the_whole_sequence_and_a_stream_ends_in_its_answer(read, parts, end):
    model = model_of(conv(2, pads=[1, 0]), *parts, end)
    try:
        expected = by_step(run(model, X))[0]
    except Exception:  # the parts do not fit one another
        return
    try:
        assert read(model).predict(by_step(X).ravel()) == close(expected.ravel())
    except InputError as error:  # onnxruntime goes on with an empty tensor
        assert re.search("picks nothing|longer than its input", str(error))
        return
    try:
        stream = read(model, stream=True).predict(by_step(X)[0])
    except InputError as error:
        assert "stream" in str(error) and any(part is x for part in parts for x in OTHERS)
        return
    if stream.shape[1] == CHANNELS:
        assert stream[-len(expected) :] == close(expected[-STEPS:])
    else:
        assert stream[-1] == close(expected.ravel())


@settings(max_examples=150, deadline=None)
@given(parts=st.lists(st.sampled_from(CAUSAL), max_size=4), batch=st.sampled_from(["N", 1]))
def test_a_free_time_axis_gives_a_stream(read, parts, batch):
    model, x = model_of(conv(2, pads=[1, 0]), *parts, batch=batch, steps="T"), numbers(1, 2, 20)
    network = read(model)
    assert network.wiring.stateful
    assert network.predict(by_step(x)) == close(by_step(run(model, x)))


@pytest.mark.parametrize(
    ("part", "layers"),
    [
        (cell("RNN"), "D"),
        (cell("GRU", linear_before_reset=1), "DDDEE"),
        (cell("GRU"), "DEDE"),
        (cell("LSTM"), "DDEEE"),
    ],
)
@pytest.mark.parametrize("batch", ["N", 1, 3])
def test_a_cell_is_stored_once_and_its_head_runs_once(read, part, layers, batch):
    network = read(model_of(part, LAST, [("MatMul", numbers(2, 1))], batch=batch, steps=5000))
    kinds = "".join("E" if isinstance(each, Elementwise) else "D" for each in network.layers)
    assert (kinds, network.wiring.steps) == (layers + "D", 5000)
    assert network.wiring.stepped_layers == len(layers)


def test_a_flat_input_that_the_model_cuts_into_steps(read):
    steps = [("Reshape", ints(-1, STEPS, 2)), ("MatMul", numbers(2, 2)), ("Tanh",)]
    steps += [("Transpose", {"perm": [0, 2, 1]}), *cell("GRU"), *LAST]
    model, x = chain(["N", 2 * STEPS], *steps), numbers(3, 2 * STEPS)
    assert read(model).wiring.steps == STEPS
    assert read(model).predict(x) == close(run(model, x))


def test_one_step_keeps_no_state_unless_asked(read):
    model = model_of(cell("LSTM"), steps=1)
    assert not read(model).wiring.stateful
    whole = by_step(run(model_of(cell("LSTM")), X))
    assert read(model, stream=True).predict(by_step(X)) == close(whole)


@pytest.mark.parametrize("shape", [[1, 5, 4], ["N", 5, 4], ["N", "T", 4]])
def test_dense_layers_on_each_step_take_one_step(read, shape):
    steps = [("Reshape", ints(-1, 4)), ("Gemm", numbers(4, 3), numbers(3)), ("Relu",)]
    model, x = chain(shape, *steps, ("MatMul", numbers(3, 2))), numbers(1, 5, 4)
    assert read(model).wiring.is_chain
    assert read(model).predict(x[0]) == close(run(model, x))


def test_a_kernel_over_the_whole_input_keeps_the_order_of_the_file(read):
    model = model_of(conv(STEPS))
    assert read(model).predict(X.ravel()) == close(run(model, X).ravel())


def test_only_the_steps_that_an_output_needs_are_computed(read):
    network = read(model_of(conv(3), [("Relu",)], conv(2), LAST))
    assert network.sizes == (2 * STEPS, 4, 2)


def test_a_convolution_too_long_for_one_matrix_runs_step_by_step(read):
    model = model_of(conv(3, pads=[2, 0]), [("Tanh",)], MEAN, steps=6000)
    x = numbers(1, 2, 6000)
    assert read(model).wiring.steps == 6000
    assert read(model).predict(by_step(x).ravel()) == close(run(model, x).ravel())


def test_a_window_gives_a_flat_model_the_latest_steps(read):
    model, x = model_of(conv(3, strides=[2]), MEAN), numbers(1, 2, 20)
    last = read(model, window=STEPS).predict(by_step(x)[0])[-1]
    assert last == close(run(model, x[..., -STEPS:]).ravel())


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (model_of(conv(3, pads=[1, 1])), {"stream": True}, "looks ahead"),
        (model_of(conv(3, pads=[1, 1]), steps="T"), {}, "looks ahead"),
        (model_of(conv(2, strides=[2])), {"stream": True}, "has a stride.*--window"),
        (model_of(conv(2), cell("GRU")), {"stream": True}, "not those of the model's inputs"),
        (model_of(conv(2), cell("GRU"), steps=900), {}, "899 steps each need layers"),
        (model_of(cell("GRU", "", numbers(1, 1, 2)), steps="T"), {}, "first state is not zero"),
        (model_of(cell("GRU"), MEAN, steps="T"), {}, "their count is open"),
        (
            model_of(cell("GRU"), [("Gather", ints(0), {"axis": 2})], steps="T"),
            {},
            "other than the",
        ),
        (model_of(cell("GRU", direction="bidirectional")), {}, "bidirectional"),
        (model_of(cell("GRU", clip=1.0)), {}, "attribute 'clip'"),
        (model_of(cell("GRU", np.int32([3]))), {}, "differ in length"),
        (model_of(cell("LSTM", "", "", "", numbers(1, 6))), {}, "peepholes"),
        (
            model_of(cell("GRU"), [("Softmax", {"axis": 1})], steps=900),
            {},
            "for each step.*--stream",
        ),
        (model_of(cell("GRU"), [("Sqrt",)], steps=900), {}, "Sqrt node"),
        (model_of(pool("MaxPool", 2, strides=[2], ceil_mode=1)), {}, "ceil_mode"),
        (model_of(cell("GRU")), {"window": 3}, "steps of its own"),
        (model_of([("Flatten",), ("MatMul", numbers(18, 1))]), {"stream": True}, "--window N"),
    ],
)
def test_refusals(read, model, options, cause):
    with pytest.raises(InputError, match=cause):
        read(model, **options)


def test_mutated_files_give_no_traceback(read):
    parts = [
        conv(2, pads=[1, 0]),
        cell("LSTM"),
        [("Pad", ints(0, 0, 1, 0, 0, 0))],
        pool("MaxPool", 2),
    ]
    assert refused_mutations(read, model_of(*parts, MEAN)) > 0

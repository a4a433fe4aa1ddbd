import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest
from fixtures.onnx.graphs import HERE, chain, close, numbers, reader, refused_mutations, run
from hypothesis import given, settings, strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from neurofab.model.errors import InputError
from neurofab.model.interchange.loading import load


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader(tmp_path_factory)


def ints(*values):
    return np.array(values, dtype=np.int64)


def number(value):
    return np.array(value, dtype=np.float32)


DENSE = ("MatMul", numbers(4, 3))
NORM = ("BatchNormalization", numbers(3), numbers(3) / 2, -numbers(3), numbers(3) + 2)


@pytest.mark.parametrize(
    "name",
    [
        "hls4ml/two_layer_keras",
        "hls4ml/three_layer_keras",
        "hls4ml/three_layer_bn_keras",
        "juliareach/attitude_control_3_64_torch",
        "juliareach/spacecraft",
        "mujoco_playground/go1_policy",
    ],
)
def test_public_models_match_onnxruntime(shared_models, name):
    path = shared_models / f"{name}.onnx"
    network, model = load(path), onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "Transpose":  # around BatchNormalization, they make the file invalid
            node.op_type = "Identity"
    del model.graph.value_info[:]
    x = numbers(5, 1, network.sizes[0])
    assert network.predict(x[:, 0]) == close(np.vstack([run(model, row) for row in x]))


def test_opset_6_with_a_huge_fixed_batch(shared_models):
    path, x = shared_models / "hls4ml/three_layer_pytorch.onnx", numbers(5, 16)
    assert load(path).predict(x) == close(ReferenceEvaluator(str(path)).run(None, {"0": x})[0])


@pytest.mark.parametrize("name", ["test_Linear", "test_Linear_no_bias"])
def test_conformance_data(shared_models, name):
    folder = shared_models / "onnx" / name
    x, y = (
        numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{port}_0.pb"))
        for port in ("input", "output")
    )
    assert load(folder / "model.onnx").predict(x) == close(y)


@pytest.mark.parametrize("batch", ["N", 1, 4])
@pytest.mark.parametrize(
    "steps",
    [
        [("Gemm", numbers(3, 4), numbers(1, 3), {"transB": 1, "alpha": 0.5, "beta": -2.0})],
        [("Transpose",), ("Gemm", numbers(4, 3), {"transA": 1})],
        [("Gemm", numbers(4, 3), HERE, numbers(3, 1), {"transA": 1, "transB": 1}), ("Transpose",)],
        [("Transpose",), ("MatMul", numbers(3, 4), HERE), ("Softmax", {"axis": 0}), ("Transpose",)],
        [("MatMul", numbers(4)), ("Sigmoid",)],
        [("Sub", numbers(4)), ("Div", numbers(1, 4)), DENSE, ("Sub", numbers(), HERE), ("Elu",)],
        [DENSE, NORM, ("LeakyRelu", {"alpha": 0.2}), NORM, ("Identity",), ("Softmax",)],
        [DENSE, ("LeakyRelu", {"alpha": 0.0}), ("Softplus",), ("Mul", numbers(3))],
        [("Reshape", np.array([0, 2, -1])), ("Mul", numbers(2, 1)), ("Flatten",), DENSE, ("Tanh",)],
        [("Unsqueeze", ints(1, -1)), ("Dropout",), ("Squeeze", ints(3, 1)), DENSE, ("Neg",)],
        [("Cast", {"to": TensorProto.DOUBLE}), ("Cast", {"to": 1}), DENSE, ("HardSigmoid",)],
        [DENSE, ("PRelu", number([0.25])), ("Sum", numbers(3), numbers())],
        [DENSE, ("Tanh",), ("Split", ints(1, 2), {"axis": 1, "outputs": "ut"})],
        [DENSE, ("Slice", ints(-1), ints(-9), ints(1), ints(-2))],
        [("Gather", ints(3, 0, 0, -2), {"axis": 1}), DENSE, ("Gather", np.array(1), {"axis": 1})],
        [DENSE, ("Relu",), ("Mul", numbers(3)), ("Concat", "t2", HERE, {"axis": 1})],
        [DENSE, ("Max", -abs(numbers(3)) / 4), ("Min", number(0.1), HERE)],
        [DENSE, ("Relu",), ("Concat", "t0", HERE, {"axis": 1})],
        [DENSE, ("Relu",), ("Add", "t1", HERE), ("Mul", HERE, HERE), ("Mul", numbers(3))],
        [DENSE, ("Sigmoid",), ("Sub", number(1), HERE), ("Mul", "t1", HERE), ("Pow", number(3))],
        [DENSE, ("Abs",), ("ReduceSum", ints(1)), ("Sub", "t0", HERE), ("Softsign",)],
        [DENSE, ("Tanh",), ("Max", "t1", HERE), ("Min", "t2", HERE), ("Mean", "t1", HERE)],
        [DENSE, ("Selu",), ("Selu", {"alpha": 0.5}), ("HardSwish",), ("ReduceMax", {"axes": [1]})],
        [("Reshape", ints(0, 2, 2)), ("Transpose", {"perm": [0, 2, 1]}), ("Flatten",), DENSE],
        [DENSE, ("Pad", ints(0, 2, 0, -1), number(0.5)), ("Tile", ints(1, 2)), ("Tanh",)],
        [DENSE, ("Softmax",), ("ArgMax", {"axis": 1, "keepdims": 0}), ("Cast", {"to": 1})],
        [DENSE, ("LogSoftmax",)],
        [DENSE, ("Softmax",), ("Log",)],
        [  # x.view(x.size(0), -1)
            *[("Shape",), ("Gather", np.array(0)), ("Unsqueeze", ints(0))],
            *[("Concat", ints(-1), {"axis": 0}), ("Reshape", "t0", HERE), DENSE],
        ],
    ],
)
def test_operators_match_onnxruntime(read, batch, steps):
    model, x = chain([batch, 4], *steps), numbers(5 if batch == "N" else batch, 4)
    assert read(model).predict(x) == close(run(model, x).reshape(len(x), -1))


@pytest.mark.parametrize("shape", [[4], [4, 1], [4, 4], [4, "N"]])
def test_samples_as_columns(read, shape):
    model = chain(shape, ("MatMul", numbers(3, 4), HERE), ("Relu",))
    x = numbers(*(5 if size == "N" else size for size in shape))
    assert read(model).predict(x.T) == close(run(model, x).T)


@pytest.mark.parametrize("batch", ["N", 1])
@pytest.mark.parametrize(
    "steps",
    [
        [("Flatten",), ("MatMul", numbers(6, 4)), ("Add", numbers(4)), ("Relu",), DENSE],
        [
            *[("Conv", numbers(4, 1, 2, 3), numbers(4), {"kernel_shape": [2, 3]}), ("Relu",)],
            *[("Conv", numbers(3, 4, 1, 1), {"pads": [0] * 4}), ("Flatten",), ("Softmax",)],
        ],
    ],
)
def test_an_image_input_with_products_or_whole_kernels(read, batch, steps):
    model = chain([batch, 1, 2, 3], ("Sub", numbers(1, 1, 2, 3)), *steps, opset=8)
    x = numbers(5 if batch == "N" else 1, 1, 2, 3)
    assert read(model).predict(x.reshape(-1, 6)) == close(run(model, x))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64])
def test_other_input_types(read, dtype):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = chain(["N", 4], ("Cast", {"to": 1}), DENSE, input_type=code)
    x = np.arange(8, dtype=dtype).reshape(2, 4)
    assert read(model).predict(x) == close(run(model, x))


@pytest.mark.parametrize(
    ("steps", "activation"),
    [
        ([("Clip", number(-0.2), number(0.7))], "hardtanh"),
        ([("Clip", number(0.2))], "relu"),
        ([("Clip", HERE, "", number(0.2))], "relu"),
        ([("Relu",), ("Clip", number(0), number(0.5))], "hardtanh"),
        ([("Min", number(0.5)), ("Max", number(-0.1))], "hardtanh"),
        ([("Tanh",), ("Mul", number(-2)), ("Clip", number(-2), number(2))], "tanh"),
    ],
)
def test_clipping_adds_no_layer(read, steps, activation):
    model, x = chain(["N", 4], DENSE, *steps, ("MatMul", numbers(3, 2))), 3 * numbers(50, 4)
    assert [layer.activation.name for layer in read(model).layers] == [activation, "linear"]
    assert read(model).predict(x) == close(run(model, x))


def test_gelu_with_the_erfc_of_tf2onnx(read):
    steps = [("Mul", number(-(0.5**0.5))), ("Erfc",), ("Mul", "t1", HERE), ("Mul", number(0.5))]
    (layer,) = read(chain([1, 4], DENSE, *steps)).layers
    assert layer.activation.name == "gelu" and layer.weights == close(DENSE[1])


def test_old_opsets_give_lists_and_limits_as_attributes(read):
    steps = [("Unsqueeze", {"axes": [1]}), ("Squeeze", {"axes": [1]}), DENSE]
    steps += [("Clip", {"min": -0.3}), ("Slice", {"starts": [1], "ends": [9], "axes": [1]})]
    model, x = chain(["N", 4], *steps, opset=9), numbers(9, 4)
    assert read(model).predict(x) == close(run(model, x))


def test_constant_nodes_are_folded(read):
    model = chain([1, 4], ("MatMul", HERE, "w"))
    model.graph.node.insert(0, helper.make_node("Mul", ["a", "b"], ["w"]))
    value = numpy_helper.from_array(numbers(4, 3))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["a"], value=value))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["b"], value_float=2.0))
    assert read(model).layers[0].weights == close(2 * numbers(4, 3))


def test_opset_6_broadcasts_from_an_axis(read):
    add = ("Add", numbers(3), {"broadcast": 1, "axis": 0})
    network = read(chain([3, "N"], ("MatMul", numbers(3, 3), HERE), add, opset=6))
    assert network.layers[0].bias == close(numbers(3))


@pytest.mark.parametrize(("middle", "sizes"), [(8, (8, 8)), (2, (8, 2, 8))])
def test_products_merge_unless_that_is_larger(read, middle, sizes):
    first, second = ("MatMul", numbers(8, middle)), ("MatMul", numbers(middle, 8))
    model, x = chain([1, 8], first, ("Add", numbers(middle)), second), numbers(1, 8)
    assert read(model).sizes == sizes
    assert read(model).predict(x) == close(run(model, x))


def test_neither_an_identity_nor_the_batch_is_allocated(read):
    model = chain([10**9, 5000], ("Mul", numbers(5000)), ("MatMul", numbers(5000, 1)))
    read(chain([1, 4], DENSE))  # so that no import is counted
    tracemalloc.start()
    sizes = read(model).sizes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes == (5000, 1) and peak < 2_000_000


STEPS = [
    *[("MatMul", numbers(3, 3)), ("MatMul", numbers(3, 3), HERE), ("Gemm", *[numbers(3, 3)] * 2)],
    *[("Add", numbers(3)), ("Mul", numbers(3, 1)), ("Sub", numbers(1, 1, 3), HERE), NORM],
    *[("Relu",), ("Tanh",), ("Softmax", {"axis": 0}), ("Softmax", {"axis": 1}), ("Softmax",)],
    *[("Transpose",), ("Flatten",), ("Flatten", {"axis": 0}), ("Reshape", np.array([-1, 3]))],
    *[("Clip", number(-0.3), number(0.4)), ("Max", numbers(3)), ("Min", number(0.2)), ("Neg",)],
    *[("Sigmoid",), ("HardSigmoid",), ("Dropout",), ("Add", "t1", HERE), ("Mul", numbers(3))],
    *[("Gather", ints(2, 0, 1), {"axis": axis}) for axis in (0, -1)],
    *[("Slice", ints(2), ints(-9), ints(axis), ints(-1)) for axis in (0, 1)],
    *[("Mul", "t1", HERE), ("Mul", HERE, HERE), ("Sub", HERE, "t0"), ("Abs",)],
    *[("Concat", "t1", HERE, {"axis": 1}), ("Split", {"axis": -1, "outputs": "utv"})],
]


@settings(max_examples=400)
@given(
    steps=st.lists(st.sampled_from(STEPS), max_size=5),
    batch=st.sampled_from(["N", 1]),
    opset=st.sampled_from([11, 17]),
)
def test_generated_graphs_are_matched_or_refused(read, steps, batch, opset):
    model = chain([batch, 3], STEPS[0], *steps, opset=opset)
    x = numbers(3 if batch == "N" else 1, 3)
    try:
        y = read(model).predict(x)
    except InputError as error:
        assert " node '" in str(error)
        return
    try:
        expected = run(model, x)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument:
        assert batch == 1 and any(step is NORM for step in steps)  # on a column: we read that
        return
    columns = expected.squeeze().T
    assert y.ravel() == close(expected.ravel()) or y.ravel() == close(columns.ravel())


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (chain([1, 4], ("ConvTranspose",), ("Cos",)), "'ConvTranspose', 'Cos': a transposed"),
        (chain([1, 1, 4, 4], ("Conv", numbers(1, 1, 2, 2))), "Conv node.*Conv2D.*hls4ml"),
        (chain([1, 1, 4, 4], ("MaxPool", {"kernel_shape": [2, 2]})), "2-D pooling"),
        (chain([1, 4], ("LayerNormalization", numbers(4))), "'LayerNormalization'.*BatchNorm"),
        (chain([1, 2, 2], ("MatMul", HERE, HERE)), "attention"),
        (chain([1, 4], DENSE, ("LogSoftmax",), ("Neg",)), "follows a LogSoftmax"),
        (chain([1, 4], DENSE, ("ArgMax", {"axis": 1, "select_last_index": 1})), "last of equal"),
        (chain([1, 4], DENSE, ("Erf",)), "operator 'Erf'"),
        (  # nearly PyTorch's Softplus, but it jumps
            chain([1, 4], ("Softplus",), ("Greater", "t0", number(5)), ("Where", HERE, "t0", "t1")),
            "'Greater', 'Where'",
        ),
        (chain([1, 4], DENSE, ("Pow", number(0.5))), "power of 1 to 4"),
        (chain(["N", 4], DENSE, ("ReduceMean",)), "sums along axis 0"),
        (chain([1, 4], DENSE, ("Cast", {"to": TensorProto.INT32})), "down to INT32"),
        (chain([1, 4], DENSE, input_type=TensorProto.INT32), "computes in integers"),
        (chain([1, 4], DENSE, ("Dropout", number(0.5), np.array(True))), "training mode"),
        (chain([1, 4], DENSE, ("PRelu", abs(numbers(3)))), "one slope"),
        (chain([1, 4], DENSE, ("Sqrt",)), "only on constants"),
        (chain([1, 4], DENSE, ("Clip", number(1), number(0))), "lower limit"),
        (chain([1, 4], DENSE, ("Max", number([0, 0, -np.inf]))), "only some"),
        (chain([1, 4], DENSE, ("Softmax",), ("Gather", ints(1), {"axis": 1})), "follows a Softmax"),
        (chain(["N", 4], DENSE, ("Gather", ints(0))), "picks samples"),
        (chain(["N", 4], ("Shape",), ("Cast", {"to": 1}), ("Mul", "t0", HERE)), "batch size"),
        (chain([1, 4], ("Add", numbers(2000), "c0"), ("Add", numbers(2000, 1))), "constants grow"),
        (chain([1, 4], DENSE, ("Relu", {"domain": "mine"})), "operator 'mine.Relu'"),
        (chain([1, 4], DENSE, ("Relu", {"alpha": 1.0})), "Relu node 't2'.*alpha"),
        (chain([1, 4], DENSE, ("LeakyRelu", {"alpha": 2.0})), "alpha < 1"),
        (chain([1, 4], DENSE, ("Softmax", {"axis": 0})), "Softmax.*axis 0"),
        (chain([3, 4], DENSE, ("Softmax", {"axis": 0})), "Softmax.*axis 0"),
        (chain(["N", 4], DENSE, ("Softmax", {"axis": 0}), opset=11), "Softmax.*axis 0"),
        (chain([1, 4], DENSE, ("Softmax",), ("Mul", numbers())), "follows a Softmax"),
        (chain([1, 4], DENSE, ("Add", "t0", HERE)), r"cannot combine \[1, 4\] and \[1, 3\]"),
        (chain([1, 4], DENSE, ("Div", numbers(3), HERE)), "divisor must be constant"),
        (chain([1, 4], DENSE, ("Div", 0 * numbers(3))), "divides by zero"),
        (chain([2, 4], DENSE, ("Add", numbers(2, 3))), "one number for each value"),
        (chain(["N", 4], ("Flatten", {"axis": 0}), DENSE), "mixes the samples"),
        (chain([1, 4], DENSE, (*NORM, {"training_mode": 1})), "training mode"),
        (chain([1, 5], DENSE), "take 4 values, but get 5"),
        (chain(["N", "M"], DENSE), "fixed size"),
        (chain([1, 4], DENSE, opset=5), "opset 5"),
        (chain([1, 4], ("Identity",)), "no dense layer"),
        (chain([1, 4], ("MatMul", numbers(4, 3) * np.nan)), "NaN"),
        (chain([1, 4], ("MatMul", np.ones((4, 3), np.complex64))), "COMPLEX64"),
        (chain([1, 1], ("Expand", ints(1, 4 * 10**7)), ("Relu",)), "in one tensor are past"),
        (chain([1, 4], ("Tile", ints(1, 10**7)), ("Relu",)), "in one tensor are past"),
        (chain([1, 10**6], ("Relu",)), "past the limit"),
        (chain(["N", 40_000_000], ("Mul", numbers())), "past the limit"),
        (chain([1, 10**12], ("Mul", numbers())), "past the limit"),
    ],
)
def test_refusals(read, model, cause):
    with pytest.raises(InputError, match=cause):
        read(model)


def test_a_softmax_on_one_of_two_outputs_is_refused(read):
    model = chain([1, 4], DENSE, ("Softmax",))
    model.graph.output.add().name = "t1"
    with pytest.raises(InputError, match="one of several heads"):
        read(model)


def test_a_declared_size_is_refused_before_it_is_read(read):
    model = chain([1, 4], DENSE)
    model.graph.initializer[0].dims[:] = [10**6, 10**6]
    with pytest.raises(InputError, match="past the limit"):
        read(model)


def test_external_data_comes_from_the_models_folder(tmp_path):
    path, data = tmp_path / "a" / "model.onnx", tmp_path / "a" / "weights"
    path.parent.mkdir()
    model = chain([1, 4], DENSE)
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert np.array_equal(load(path).layers[0].weights, numbers(4, 3))
    (tmp_path / "weights").write_bytes(data.read_bytes())
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(InputError, match="cut off"):
        load(path)
    data.unlink()
    with pytest.raises(InputError, match="'weights' is missing"):
        load(path)
    model.graph.initializer[0].external_data[0].value = "../weights"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        load(path)


def test_cut_off_and_mutated_files(read):
    steps = [("Flatten",), ("Gemm", numbers(4, 3), {"alpha": 2.0}), NORM, ("Elu",), ("Softmax",)]
    model = chain(["N", 2, 2], *steps)
    whole = model.SerializeToString()
    for size in range(1, len(whole)):
        with pytest.raises(InputError, match=r"cut off|opset"):
            read(whole[:size])
    assert refused_mutations(read, model) > 0

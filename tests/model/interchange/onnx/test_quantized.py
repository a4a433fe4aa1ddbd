"""Already quantised models, against onnxruntime and against QONNX's Quant in exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from fixtures.onnx.graphs import HERE, chain, close, numbers, reader, refused_mutations, run
from hypothesis import given, strategies as st
from onnx import TensorProto

from neurofab import flow
from neurofab.flow.folder.build_folder import BuildFolder
from neurofab.model import InputError, Network, load, quantize, sqnr_db
from neurofab.model.quantizer.options import QuantizeOptions
from neurofab.model.quantizer.quantize import quantize_as
from neurofab.model.storage import restore, save

X = 2 * numbers(400, 4)
CODES = [(7.5 * numbers(*shape)).astype(np.int8) for shape in ((4, 5), (5, 3))]
MODES = {
    "ROUND": round,
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "DOWN": math.trunc,
    "UP": lambda x: math.ceil(x) if x > 0 else math.floor(x),
    "HALF_UP": lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2)),
    "HALF_DOWN": lambda x: (
        math.ceil(x - Fraction(1, 2)) if x > 0 else math.floor(x + Fraction(1, 2))
    ),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader(tmp_path_factory)


def number(value):
    return np.array(value, dtype=np.float32)


def pair(scale, zero=0, dtype=np.int8, between=()):
    operands = number(scale), np.array(zero, dtype)
    return [("QuantizeLinear", *operands), *between, ("DequantizeLinear", *operands)]


def dense(steps, codes, scale, bias):
    """The steps, then a product with stored codes."""
    source = f"t{len(steps)}"
    weights = ("DequantizeLinear", codes, number(scale), {"axis": 1, "constant": True})
    return [*steps, weights, ("MatMul", source, HERE), ("Add", number(bias))]


def two_layers(first=(), hidden=(("Relu",),), scale=1 / 8, bias=None, last=()):
    bias = (np.arange(5) + 0.25) / 512 if bias is None else bias  # between the products' steps
    steps = [*dense([*first], CODES[0], scale, bias), *hidden]
    return chain(["N", 4], *dense(steps, CODES[1], 1 / 4, [0.5, 0, -1]), *last)


def quant(scale, bits, signed=1, mode="ROUND", narrow=0, zero=0):
    attributes = {"signed": signed, "narrow": narrow, "rounding_mode": mode}
    domain = {"domain": "qonnx.custom_op.general"}
    return ("Quant", number(scale), number(zero), number(bits), attributes | domain)


FULL = two_layers(pair(1 / 32), [("Relu",), *pair(1 / 64, dtype=np.uint8)])


@pytest.mark.parametrize(
    "model",
    [
        FULL,
        two_layers(pair(1 / 32, 128, np.uint8), [("Relu",), *pair(1 / 64, -128)]),
        two_layers(pair(1 / 32), [*pair(1 / 16), ("Relu",), *pair(1 / 16)]),
        two_layers(pair(1 / 32), pair(1 / 4, between=[("Clip", *map(np.array, np.int8([-8, 7])))])),
        two_layers(pair(1 / 32), pair(1 / 16), scale=[1 / 8, 1 / 4, 1 / 8, 1 / 16, 1 / 2]),
        two_layers(pair(1 / 32), pair(1 / 16), last=pair(1 / 64, dtype=np.int8)),
    ],
)
def test_quantize_linear_pairs_are_kept_exactly(read, model):
    network, expected = read(model), run(model, X)
    fixed = quantize(network, X)
    assert np.array_equal(network.predict(3 * X), run(model, 3 * X))
    assert np.array_equal(fixed.predict(X), expected)
    assert np.array_equal(fixed.predict(3 * X), run(model, 3 * X))
    assert all(
        np.array_equal(x.weights, codes) for x, codes in zip(fixed.layers, CODES, strict=True)
    )


def test_an_input_of_codes(read):
    first = [("DequantizeLinear", number(1 / 32))]
    model = two_layers(first, pair(1 / 16))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT8
    x = (60 * X).astype(np.int8)
    assert np.array_equal(quantize(read(model), x).predict(x), run(model, x))


@pytest.mark.parametrize("first", [[], pair(1 / 32)])
@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_quantised_weights_reach_the_core_unchanged(read, first, activation):
    model, x = two_layers(first, [(activation,)]), X * np.float32([1, 0.1, 1, 0.5])
    network = read(model)
    fixed = quantize(network, x, sqnr=40)
    assert network.predict(x) == close(run(model, x))
    assert all(
        np.array_equal(x.weights, codes) for x, codes in zip(fixed.layers, CODES, strict=True)
    )
    assert sqnr_db(run(model, x), fixed.predict(x)) >= 40


def test_float_layers_after_quantised_ones_meet_the_target(read):
    model = two_layers(pair(1 / 32), pair(1 / 16), last=[("MatMul", numbers(3, 3)), ("Softmax",)])
    assert sqnr_db(run(model, X), quantize(read(model), X).predict(X), pooled=True) >= 40


@given(
    mode=st.sampled_from(list(MODES)),
    signed=st.sampled_from([0, 1]),
    bits=st.integers(2, 6),
    exponent=st.integers(-6, 1),
    bias=st.sampled_from([0, 1 / 64, -3 / 8, 0.3]),
)
def test_qonnx_is_kept_exactly_or_refused(read, mode, signed, bits, exponent, bias):
    step, weights = Fraction(2) ** exponent, numbers(4, 3)
    _, *operands, attributes = quant(1 / 4, 3, narrow=1)
    weight_quant = ("Quant", weights, *operands, attributes | {"constant": True})
    steps = [quant(1 / 4, 4), weight_quant, ("MatMul", "t1", HERE), ("Add", number(bias))]
    try:
        network = read(chain(["N", 4], *steps, quant(float(step), bits, signed, mode)))
    except InputError as error:
        assert "halfway" in str(error) or "both sides of 0" in str(error)
        assert mode == "ROUND" or (signed and mode not in ("FLOOR", "CEIL"))
        return
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    codes = np.random.default_rng(0).integers(-8, 8, (40, 4))
    sums = codes @ np.clip(np.rint(4 * weights), -3, 3).astype(int)
    exact = [
        (Fraction(n, 16) + Fraction(float(number(bias)))) / step for n in sums.ravel().tolist()
    ]
    expected = [float(min(max(MODES[mode](each), low), high) * step) for each in exact]
    assert network.predict(codes / 4).ravel().tolist() == expected
    outputs, overflow = quantize(network, input_range=(-2, 1.75)).run(codes / 4)
    assert outputs.ravel().tolist() == expected and not overflow.any()


NORM = ("BatchNormalization", *[numbers(5) + 2] * 4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (two_layers(scale=0.1), "scale 0.1 is not a power of two"),
        (two_layers(pair(0.3)), "not a power of two"),
        (two_layers(pair(1 / 32, 5)), "from -133 to 122"),
        (two_layers([quant(1, 4, narrow=1)]), "from -7 to 7"),
        (two_layers([quant(1, 4, zero=1)]), "zero point"),
        (two_layers([quant(1, 1)]), r"-1 and \+1"),
        (two_layers([quant(1, 4, mode="FLOOR")]), "input.*FLOOR"),
        (two_layers([quant([1, 1, 2, 1], 4)]), "scale differs"),
        (two_layers(pair(1 / 32), pair(1 / 16), bias=0), "layer 1.*halfway.*HALF_EVEN"),
        (two_layers(pair(1 / 32), [("Tanh",), *pair(1 / 16)]), "follows tanh"),
        (two_layers([], pair(1 / 16)), "computed from unquantised"),
        (two_layers(hidden=[NORM, ("Relu",)]), "layer 1.*BatchNorm"),
        (two_layers([("Mul", number(0.3))]), "layer 1.*scaling"),
        (chain([1, 4], *pair(1), ("MatMul", numbers(4, 3)), *pair(1)), "only the activations"),
        (chain([1, 4], ("DynamicQuantizeLinear",), ("MatMulInteger",)), "change with each input"),
    ],
)
def test_refusals(read, model, cause):
    with pytest.raises(InputError, match=cause):
        read(model)


def test_the_public_qonnx_model_is_refused_for_its_narrow_range(shared_models):
    with pytest.raises(InputError, match="from -1 to 1, but a core saturates at -2 and 1"):
        load(shared_models / "qonnx_zoo/TFC_2W2A.onnx")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bits": 8}, "--bits"),
        ({"reloadable": True}, "--reloadable"),
        ({"input_format": "Q4.4"}, "--input-format"),
        ({"output_format": "Q4.4"}, "--output-format"),
        ({"x": np.full((200, 4), 1 / 64)}, "halfway between two input codes"),
    ],
)
def test_conflicting_options_are_refused(read, options, cause):
    model = two_layers(pair(1 / 32), pair(1 / 16, dtype=np.uint8), last=pair(1 / 64))
    with pytest.raises(InputError, match=cause):
        quantize(read(model), **{"x": X, **options})


def test_multipliers_that_are_too_narrow_are_refused(read):
    model = two_layers(pair(1 / 32), pair(1 / 16, dtype=np.uint8), last=pair(1 / 64))
    with pytest.raises(InputError, match="multipliers of 9"):
        quantize_as(read(model), QuantizeOptions(), X / 4, operand_bits=8)


def test_scaling_is_refused_and_storage_keeps_the_rounding(read, tmp_path):
    with pytest.raises(InputError, match="--input-scale"):
        read(FULL).scaled(input_scale=2)
    save(tmp_path / "float.npz", read(FULL).scaled())
    assert np.array_equal(restore(tmp_path / "float.npz", Network).predict(X), run(FULL, X))


@pytest.mark.parametrize("name", ["a.onnx", "uz_nn"])
def test_saving_is_refused(read, tmp_path, name):
    with pytest.raises(InputError, match="saving would drop"):
        flow.save_model(read(FULL), tmp_path / name)


def test_reloading_is_refused(read, tmp_path):
    flow.build(Network(read(FULL).layers), X, tmp_path / "core", reloadable=True, simulate=False)
    with pytest.raises(InputError, match="already quantised"):
        flow.reload(tmp_path / "core", read(FULL), tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("arch", ["folded", "unrolled"])
def test_a_build_verifies_and_loses_nothing(read, tmp_path, arch):
    flow.build(read(FULL), X, tmp_path / "core", arch=arch, vectors=8)
    assert np.array_equal(BuildFolder(tmp_path / "core").fixed.predict(X), run(FULL, X))


@pytest.mark.parametrize("model", [FULL, two_layers([quant(1, 4)], [quant(1, 4, mode="FLOOR")])])
def test_mutated_files_give_no_traceback(read, model):
    assert refused_mutations(read, model) > 0

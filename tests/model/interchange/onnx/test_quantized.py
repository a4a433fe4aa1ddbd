"""Already quantised models, against onnxruntime and against QONNX's Quant in exact fractions."""

import re
from fractions import Fraction

import numpy as np
import pytest
from fixtures.onnx.graphs import HERE, chain, close, numbers, reader, refused_mutations, run
from hypothesis import given, strategies as st
from onnx import TensorProto

from neurofab import flow
from neurofab.cli import main
from neurofab.flow.folder.build_folder import BuildFolder
from neurofab.model import InputError, Layer, Network, quantize, sqnr_db
from neurofab.model.exactness import exactness
from neurofab.model.quantizer.options import QuantizeOptions
from neurofab.model.quantizer.quantize import quantize_as
from neurofab.model.storage import restore, save
from support import MODES

QONNX = {"domain": "qonnx.custom_op.general"}
X = 2 * numbers(400, 4)
CODES = [(7.5 * numbers(*shape)).astype(np.int8) for shape in ((4, 5), (5, 3))]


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
    return ("Quant", number(scale), number(zero), number(bits), attributes | QONNX)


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


NORM = ("BatchNormalization", *[numbers(5) * 2, numbers(5), numbers(5), numbers(5) + 2])
RELU6, ADD = ("Clip", number(0), number(6)), ("Add", numbers(5))
LAST = pair(LAST_STEP := 0.113717, 7)


@pytest.mark.parametrize(
    "model",
    [
        two_layers(pair(0.0173, 5), [("Relu",), *pair(0.0213, -128)], scale=0.107, last=LAST),
        two_layers(pair(0.0173, 99, np.uint8), pair(0.031, -9), numbers(5) + 1.1, last=LAST),
        two_layers(pair(1 / 32), pair(1 / 16, 3), bias=0, last=pair(1 / 8)),  # many ties
        two_layers(pair(1 / 32), pair(3 / 64), bias=0, last=LAST),
        two_layers(pair(0.0173), [NORM, ("Relu",), *pair(0.0213)], last=LAST),
        two_layers(pair(0.0173), [RELU6, *pair(0.031, 0, np.uint8)], scale=0.61, last=LAST),
        two_layers(pair(0.0173), [*pair(0.031), ("Tanh",), *pair(0.0081, 3)], last=LAST),
        two_layers(
            pair(0.0173), [*pair(0.031), ADD, *pair(0.037), ("Tanh",), *pair(0.00813)], last=LAST
        ),
        two_layers(pair(0.0173), [*pair(0.031), ("Relu",), *pair(0.0171, -128)], last=LAST),
        two_layers(
            [("Sub", numbers(4)), ("Mul", numbers(4)), *pair(0.0173)], pair(0.031), last=LAST
        ),
        two_layers(pair(0.0173), pair(0.031), last=LAST[:1]),  # it gives codes
        two_layers(
            pair(0.0173), pair(0.031), last=[*LAST, ("Mul", number(-3)), ("Add", number(1))]
        ),
    ],
)
def test_any_scale_gives_the_codes_of_onnxruntime(read, model):
    network, x = read(model), np.vstack([X, 3 * X])
    fixed = quantize(network)
    assert not exactness(network, fixed).other_layers and fixed.input_quantizer
    outputs, overflow = fixed.run(x)
    assert outputs == close(network.predict(x)) and not overflow.any()
    # In float32, a sum that is very near a tie can fall on the other side.
    assert np.isclose(outputs, run(model, x), atol=1e-4).all(axis=1).mean() >= 0.99
    assert max(layer.weight_bits for layer in fixed.layers) == 4


@pytest.mark.parametrize("rounding", [(), pair(0.0713), pair(0.0713, -128)])
def test_both_classes_of_a_sigmoid_keep_its_quantisation(read, rounding):
    steps = [*dense([], CODES[0][:, :1], 1 / 8, [0.25]), *rounding, ("Sigmoid",)]
    both = [("Sub", number(1), HERE), ("Concat", HERE, f"t{len(steps)}", {"axis": 1})]
    network = read(model := chain(["N", 4], *steps, *both))
    assert network.predict(X) == close(run(model, X)) and network.layers[0].whole_weights


@pytest.mark.parametrize(
    "steps",
    [[("Neg",), *pair(0.0713, 3)], [*pair(0.0713), ("Mul", numbers(4)), ("Add", number(1))]],
)
def test_an_output_that_is_a_rounded_input_keeps_its_scaling(read, steps):
    network = read(model := chain(["N", 4], *steps))
    assert network.predict(X) == close(run(model, X))
    assert sqnr_db(run(model, X), quantize(network, X).predict(X)) > 35


def test_ports_carry_the_models_own_integers(read):
    model = two_layers(pair(0.0173, 99, np.uint8), pair(0.031), last=LAST)
    fixed = quantize(read(model))
    first, last = (chain(["N", 4], pair(0.0173, 99, np.uint8)[0]), run(model, X))
    assert np.array_equal(fixed.encode(X), run(first, X))
    assert np.array_equal(fixed.run_codes(fixed.encode(X))[0], np.rint(last / LAST_STEP) + 7)


@pytest.mark.parametrize(
    ("model", "exact"),
    [
        (two_layers([], pair(0.031), last=LAST), "layers 1 to 2; .*: the float inputs$"),
        (two_layers(scale=0.1, hidden=[NORM, ("Relu",)]), "no layer"),
        (two_layers(pair(0.03), [("Tanh",), *pair(0.01)], last=LAST), "the inputs and layers? .*3"),
        (
            two_layers([("Mul", numbers(4))], pair(0.031), last=LAST),
            "layer 2; .*inputs and layer 1",
        ),
        (chain(["N", 4], *pair(0.03), ("MatMul", numbers(4, 3)), *pair(0.02)), "the inputs; "),
        (
            two_layers(pair(0.03), pair(0.031), last=[*LAST, ("Softmax",), *pair(1 / 256, -128)]),
            "softmax",
        ),
    ],
)
def test_what_is_float_meets_the_target_and_is_named(read, model, exact):
    network = read(model)
    fixed, fresh = quantize(network, X), X[::-1] * np.float32(0.93)
    assert re.search(exact, str(exactness(network, fixed)))
    assert sqnr_db(run(model, fresh), fixed.predict(fresh), pooled=True) >= 39


def test_a_quantised_skip_is_exact(read):
    first = dense(pair(0.02), CODES[0][:, :4], 0.1, np.zeros(4))
    model = chain(["N", 4], *first, *pair(0.04, 3), ("Add", HERE, "t2"), *pair(0.06, -5))
    fixed = quantize(read(model))
    assert all(layer.is_exact for layer in fixed.layers) and not fixed.wiring.is_chain
    assert fixed.predict(X) == close(read(model).predict(X))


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
    mode=st.sampled_from(sorted({*MODES} - {"HALF_CEIL"})),
    signed=st.sampled_from([0, 1]),
    narrow=st.sampled_from([0, 1]),
    zero=st.sampled_from([0, 0, 3]),
    bits=st.integers(2, 6),
    step=st.sampled_from([1 / 64, 1 / 8, 2, 3 / 16, 0.0371]),
    bias=st.sampled_from([0, 1 / 64, -3 / 8, 0.3]),
)
def test_qonnx_is_kept_exactly(read, mode, signed, narrow, zero, bits, step, bias):
    step, weights = Fraction(float(number(step))), numbers(4, 3)
    _, *operands, attributes = quant(1 / 4, 3, narrow=1)
    weight_quant = ("Quant", weights, *operands, attributes | {"constant": True})
    steps = [quant(1 / 4, 4), weight_quant, ("MatMul", "t1", HERE), ("Add", number(bias))]
    network = read(chain(["N", 4], *steps, quant(float(step), bits, signed, mode, narrow, zero)))
    low, high = (narrow - (1 << bits - 1), (1 << bits - 1) - 1)
    low, high = (low, high) if signed else (0, (1 << bits) - 1 - narrow)
    codes = np.random.default_rng(0).integers(-8, 8, (40, 4))
    sums = codes @ np.clip(np.rint(4 * weights), -3, 3).astype(int)
    exact = [Fraction(n, 16) + Fraction(float(number(bias))) for n in sums.ravel().tolist()]
    rounded = [min(max(MODES[mode](each / step + zero), low), high) for each in exact]
    expected = [float((each - zero) * step) for each in rounded]
    assert network.predict(codes / 4).ravel().tolist() == expected
    outputs, overflow = quantize(network, input_range=(-2, 1.75)).run(codes / 4)
    assert outputs.ravel().tolist() == expected and not overflow.any()


@pytest.mark.parametrize("step", [quant(0.5, 1), ("BipolarQuant", number(0.5), QONNX)])
def test_one_signed_bit_is_a_sign(read, step):
    x = np.vstack([X, np.zeros(4)])
    expected = np.where(np.where(x >= 0, 1, -1) @ CODES[0] >= 0, 0.5, -0.5)
    fixed = quantize(read(chain(["N", 4], *dense([step], CODES[0], 0.3, np.zeros(5)), step)))
    assert np.array_equal(fixed.predict(x), expected)
    assert {each.width for each in (*fixed.input_formats, *fixed.output_formats)} == {1}


def without_narrow(*operand):
    operands = [*operand, number(1), number(0), number(4)]
    return ("Quant", *operands, QONNX | {"signed": 1, "constant": bool(operand)})


def test_a_missing_narrow_is_taken_only_where_it_changes_nothing(read):
    def model(weight):
        return chain([1, 1], without_narrow(number([[weight]])), ("MatMul", "t0", HERE))

    assert read(model(-7)).predict([1]) == [-7]
    for each in (model(-8), two_layers([without_narrow()])):
        with pytest.raises(InputError, match="no attribute narrow"):
            read(each)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (two_layers(scale=0), "scale 0 is not a positive number"),
        (two_layers(pair(-0.3)), "not a positive number"),
        (two_layers([quant(1, [4, 4, 3, 4])]), "one whole number"),
        (two_layers([quant(1, 4, mode="HALF_CEIL")]), "rounding mode"),
        (chain([1, 4], ("DynamicQuantizeLinear",), ("MatMulInteger",)), "change with each input"),
    ],
)
def test_refusals(read, model, cause):
    with pytest.raises(InputError, match=cause):
        read(model)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bits": 8}, "--bits"),
        ({"reloadable": True}, "--reloadable"),
        ({"input_format": "Q4.4"}, "--input-format"),
        ({"output_format": "Q4.4"}, "--output-format"),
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


def test_scaling_changes_no_code(read):
    network = read(two_layers(pair(0.0173, 5), pair(0.031), last=LAST))
    scaled = network.scaled([1, 2, 3, 4], [0.5, -2, 1, 3], [2, -1, 3], 10)
    x = X / [0.5, -2, 1, 3] + [1, 2, 3, 4]
    fixed = quantize(scaled)
    assert fixed.predict(x) == close(network.predict(X) * [2, -1, 3] + 10)
    assert len(fixed.layers) == 2 and all(layer.is_exact for layer in fixed.layers)


def test_storage_keeps_the_rounding(read, tmp_path):
    save(tmp_path / "float.npz", read(FULL).scaled())
    assert np.array_equal(restore(tmp_path / "float.npz", Network).predict(X), run(FULL, X))


@pytest.mark.parametrize("name", ["a.onnx", "uz_nn"])
def test_saving_is_refused(read, tmp_path, name):
    with pytest.raises(InputError, match="saving would drop"):
        flow.save_model(read(FULL), tmp_path / name)


def test_reloading_is_refused(read, tmp_path):
    flow.build(
        Network([Layer(x.weights, x.bias) for x in read(FULL).layers]),
        X,
        tmp_path / "core",
        reloadable=True,
        simulate=False,
    )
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


def test_the_folder_states_the_ports_scales(read, tmp_path, capsys):
    model = two_layers(pair(0.375, 5), pair(0.031), last=pair(0.1875, -7))
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    assert (
        main(["build", str(tmp_path / "net.onnx"), "-o", str(tmp_path / "core"), "--no-sim"]) == 0
    )
    manifest, printed = BuildFolder(tmp_path / "core").manifest, capsys.readouterr().out
    assert manifest["input"]["scales"] == [0.375] * 4
    assert manifest["output"]["zero_points"] == [-7] * 3
    assert "every layer gives the model's own codes" in printed
    assert main(["inspect", str(tmp_path / "net.onnx")]) == 0
    assert "codes -128 to 127, with scale 0.375 and zero point 5" in capsys.readouterr().out
    header = re.sub(r"\s*//\s*", " ", (tmp_path / "core/rtl/net.v").read_text())
    for text in (printed, header):
        assert "scale 0.375 and zero point 5" in text and "scale 0.1875 and zero point -7" in text
    moved = flow.build(
        read(two_layers(pair(0.3, 5), last=LAST)), None, tmp_path / "core", simulate=False
    )
    assert "input 0: scale 0.375 -> 0.300000012" in moved.moved_formats

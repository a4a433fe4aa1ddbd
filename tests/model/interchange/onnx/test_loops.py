"""Loop nodes against onnxruntime: as tf2onnx writes them, and in other forms."""

import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
from fixtures.onnx.graphs import close, numbers, reader, refused_mutations, run, session
from onnx import helper, numpy_helper

from neurofab.model import InputError, load
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "onnx"
X = 2 * numbers(4, 5, 2)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader(tmp_path_factory)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("keras", [2, 3])
@pytest.mark.parametrize("name", ["stack", "free", "ports"])
def test_tf2onnx(name, keras, stream):
    path = FIXTURES / f"loop_{name}{keras}.onnx"
    model, network = onnx.load(path), load(path, stream=stream)
    assert any(node.op_type == "Loop" for node in model.graph.node)
    x, *states = (each.name for each in model.graph.input)
    y = session(model).run(None, {x: X, **dict.fromkeys(states, np.zeros((4, 3), "f"))})[0]
    if name == "stack" and not stream:
        assert network.wiring.steps == 5
        assert network.predict(X.reshape(4, -1)) == close(y)
    else:
        assert network.wiring.stateful
        assert network.predict(X)[:, -1 if name == "stack" else slice(None)] == close(y)
    direct = load(path.with_suffix(".keras"), stream=stream)
    assert len(network.layers) <= len(direct.layers)
    assert sum(x.weights.size for x in network.layers) <= sum(x.weights.size for x in direct.layers)


@pytest.mark.parametrize(
    ("name", "cause"), [("masked", "masking"), ("bidirectional", "bidirectional and reversed")]
)
def test_tf2onnx_layers_that_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        load(FIXTURES / f"loop_{name}3.onnx")


PICK = "now = Gather(s, i)"
CELL = "a = MatMul(now, w)  b = MatMul(h, r)  c = Add(a, b)  h2 = Tanh(c)  y = Identity(h2)"
CONSTANTS = {
    "w": numbers(2, 3),
    "r": numbers(3, 3),
    "zero": np.zeros((4, 3), "f"),
    "half": np.full((4, 3), 0.5, "f"),
    "table": numbers(5, 3),
    "yes": np.array(True),
    "no": np.array(False),
    **{f"n{n}": np.array(n) for n in (*range(7), 900)},
}


def loop(pick=PICK, cell=CELL, go="go2 = Identity(go)", **changes):
    """Beside the number of the round, `i`, it has a counter `k`. `s` has the steps first."""
    parts = {"steps": 5, "before": "", "most": "n5", "entry": "yes", "first": "n0", "stride": "n1"}
    parts |= {"start": "zero", "after": "out = Transpose<perm = [1, 0, 2]>(ys)"} | changes
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        model (float[4, {steps}, 2] x) => (out) {{
            s = Transpose<perm = [1, 0, 2]>(x)  {before}
            count, last, ys = Loop({most}, {entry}, {first}, {start}) <body = body
                (int64 i, bool go, int64 k, float[4, 3] h) => (go2, k2, h2, y)
                {{ k2 = Add(k, {stride})  {pick}  {cell}  {go} }}>
            {after}
        }}""".format(pick=pick, cell=cell, go=go, **parts)
    )
    for node in model.graph.node:  # the oldest parser takes no empty name
        node.input[:] = ["" if name == "absent" else name for name in node.input]
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in CONSTANTS.items())
    return model


def body_of(model):
    return next(node for node in model.graph.node if node.op_type == "Loop").attribute[0].g


FORMS = {
    "a count of rounds alone": loop(entry="absent"),
    "a condition alone": loop(most="absent", go="go2 = Less(k2, n5)"),
    "the batch first": loop("now = Gather<axis = 1>(x, k)"),
    "a counter from one": loop(
        "j = Add(k, minus)  now = Gather(s, j)", before="minus = Neg(n1)", first="n1"
    ),
    "two sequences": loop(
        "p = Gather(s, i)  q = Gather(t, k)  now = Mul(p, q)", before="t = Sigmoid(s)"
    ),
    "weights in the body": loop(
        "p = Gather(s, i)  g = Constant<value = float[2] {2, -1}>()  now = Mul(p, g)"
    ),
    "the state before the step": loop(cell=CELL.replace("Identity(h2)", "Identity(h)")),
    "an output of another size": loop(
        cell=CELL.replace("Identity(h2)", "Concat<axis = 1>(h2, now)")
    ),
    "a sum": loop(cell="a = MatMul(now, w)  h2 = Add(a, h)  y = Relu(h2)"),
    "a delay": loop(cell="h2 = MatMul(now, w)  y = Sub(h2, h)"),
    "a state that is not read": loop(cell="h2 = MatMul(now, w)  y = Tanh(h2)"),
}


@pytest.mark.parametrize("name", FORMS)
def test_other_forms(read, name):
    model = FORMS[name]
    y = run(model, X)
    assert read(model).predict(X.reshape(4, -1)) == close(y.reshape(4, -1))
    assert read(model).wiring.steps == 5
    assert read(model, stream=True).predict(X[0]) == close(y[0])


def test_a_condition_that_the_body_stores(read):
    model = loop(go="")
    body_of(model).initializer.append(numpy_helper.from_array(np.array(True), "go2"))
    assert read(model).predict(X.reshape(4, -1)) == close(run(model, X).reshape(4, -1))


def test_the_last_state_alone(read):
    model = loop(after="out = Identity(last)")
    assert read(model).predict(X.reshape(4, -1)) == close(run(model, X))
    assert len(read(model).layers) <= 2


def test_a_first_state_that_is_not_zero_is_unrolled(read):
    model = loop(start="half")
    assert read(model).predict(X.reshape(4, -1)) == close(run(model, X).reshape(4, -1))
    with pytest.raises(InputError, match="first state is not zero"):
        read(model, stream=True)


def test_it_is_read_exactly_if_it_takes_each_step(read):
    """The sequence that the runtime gives shows how many rounds there were."""
    accepted = 0
    for most, count, limit, first in itertools.product(
        ["absent", "n4", "n5", "n6"], ["i", "k", "k2"], ["n3", "n4", "n5", "n6"], ["n0", "n1"]
    ):
        counting = {"go": f"go2 = Less({count}, {limit})", "most": most, "first": first}
        if run(loop("now = Gather(s, n0)", **counting), X).shape[1] == 5:
            accepted += read(loop(**counting)).wiring.steps == 5
        else:
            with pytest.raises(InputError, match="does not run once for each step"):
                read(loop(**counting))
    assert accepted > 20


NESTED = """p = Gather(s, i)  now = Loop(n2, yes, p) <body = inner
    (int64 j, bool on, float[4, 2] u) => (on, v) { v = Tanh(u) }>"""
STOPS = "top = ReduceMax<keepdims = 0>(h2)  one = Cast<to = 1>(n1)  go2 = Less(top, one)"
REFUSED = {
    "depends on the data": loop(go=STOPS),
    "more than a count": loop(
        before="top = ReduceMax<axes = [1, 2]>(x)", go="f = Cast<to = 1>(i)  go2 = Less(f, top)"
    ),
    "as a reversed layer": loop("j = Sub(n4, i)  now = Gather(s, j)"),
    "each step in turn": loop("now = Gather(s, k)", before="m = Neg(n1)", first="n4", stride="m"),
    "more than to pick": loop("now = Gather(s, k2)"),
    "uses its counter": loop("p = Gather(s, i)  f = Cast<to = 1>(i)  now = Mul(p, f)"),
    "does not run once": loop(entry="no"),
    "once for each step": loop(steps="steps"),
    "none to start with": loop(entry="absent", go="go2 = Less(k2, n3)"),
    "nested loops": loop(NESTED),
    "not run over the steps": loop("now = Gather(s, n0)"),
    "neither the current step": loop(
        "p = Gather(s, i)  now = Add(p, mean)", before="mean = Gather(s, n0)"
    ),
    "a constant step by step": loop(cell=CELL.replace("MatMul(h, r)", "Gather(table, i)")),
    "reads its counter": loop(after="f = Cast<to = 1>(count)  out = Mul(last, f)"),
    "changes its size": loop(cell="h2 = Concat<axis = 1>(h, now)  y = Tanh(h2)"),
    r"not \[batch, values\]": loop(cell=CELL.replace("Identity(h2)", "Transpose(h2)")),
    "follows a Softmax": loop(cell=CELL.replace("Identity(h2)", "Softmax(h2)")),
    "Loop node .*operator 'Sin'": loop(cell=CELL.replace("Tanh", "Sin")),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_other_loops_are_refused(read, cause):
    with pytest.raises(InputError, match=cause):
        read(REFUSED[cause])


def copies(count):
    return "  ".join(f"p{n + 1} = Identity(p{n})" for n in range(count))


def test_the_limits_hold_for_a_body(read):
    with pytest.raises(InputError, match="nodes are past the limit of 10,000"):
        read(loop(f"{PICK}  {copies(10_000)}"))
    pick = f"p0 = Gather(s, i)  {copies(100)}  now = Identity(p100)"
    with pytest.raises(InputError, match="past the limit of 20,000 nodes"):
        read(loop(pick, steps=900, most="n900", start="half"))
    model = loop("p = Gather(s, i)  now = Mul(p, huge)")
    body_of(model).initializer.add(name="huge", data_type=1, dims=[1 << 20, 1 << 20])
    with pytest.raises(InputError, match="parameters are past the limit"):
        read(model)
    grown = "size = Constant<value = int64[1] {100000000}>()  big = Expand(n1, size)"
    with pytest.raises(InputError, match="constants grow past the limit"):
        read(loop(f"{grown}  j = Gather(big, n0)  p = Gather(s, i)  now = Pow(p, j)"))


def test_a_name_in_the_body_hides_the_same_name_outside(read):
    model = loop()
    expected = run(model, X).reshape(4, -1)
    body_of(model).initializer.append(helper.make_tensor("n5", onnx.TensorProto.INT64, [], [2]))
    body_of(model).node.append(helper.make_node("Less", ["n1", "n5"], ["unread"]))
    assert read(model).predict(X.reshape(4, -1)) == close(expected)


def test_mutated_files_give_no_traceback(read):
    assert refused_mutations(read, onnx.load(FIXTURES / "loop_ports3.onnx")) > 0

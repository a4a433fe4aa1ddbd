"""Files as real exporters write them, against the framework's own predictions."""

import numpy as np
import onnx
import pytest
from fixtures.onnx.graphs import close, numbers, reader, refused_mutations

from neurofab.model import InputError, load
from support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "onnx"
X = (3 * numbers(60, 4) + [0, 10, -5, 1]).astype(np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:Stochastic Optimizer")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return reader(tmp_path_factory)


@pytest.mark.parametrize("exporter", ["dynamo", "script"])
@pytest.mark.parametrize("name", ["policy", "regressor", "classifier"])
def test_pytorch(name, exporter):
    saved = np.load(FIXTURES / "pytorch_outputs.npz")
    network = load(FIXTURES / f"{name}_{exporter}.onnx")
    assert network.predict(saved["x"]) == close(saved[name].reshape(16, -1))


@pytest.mark.parametrize("exporter", ["dynamo", "script"])
@pytest.mark.parametrize(
    ("name", "steps", "layers"),
    [
        ("activations", 1, 9),
        ("branches", 1, 7),
        ("temporal", 1, 4),
        ("gru", 5, 11),
        ("rnn", 5, 4),
        ("lstm_cells", 1, 11),
        ("gru_cell", 1, 6),
        ("lstm_ports", 1, 11),
    ],
)
def test_pytorch_with_branches_and_time(name, steps, layers, exporter):
    saved = np.load(FIXTURES / "pytorch_graph_outputs.npz")
    path, x, y = FIXTURES / f"{name}_{exporter}.onnx", saved[f"{name}_x"], saved[f"{name}_y"]
    network = load(path)
    assert network.predict(x) == close(y)
    assert (network.wiring.steps, network.wiring.stateful) == (steps, x.ndim == 3)
    assert len(network.layers) <= layers
    if steps > 1:
        assert load(path, stream=True).predict(x.reshape(4, 5, 2))[:, -1] == close(y[:, -2:])


@pytest.mark.parametrize("exporter", ["dynamo", "script"])
def test_each_spelling_becomes_one_activation(exporter):
    network = load(FIXTURES / f"activations_{exporter}.onnx")
    names = "gelu gelu_tanh mish hardswish softsign selu softplus softplus linear".split()
    assert [layer.activation.name for layer in network.layers] == names
    assert network.wiring.is_chain and network.ending == "log_softmax"


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("name", ["branches", "temporal", "gru_cell", "lstm_cells", "lstm_ports"])
def test_the_wiring_does_not_depend_on_the_weights(read, name, value):
    model = onnx.load(FIXTURES / f"{name}_dynamo.onnx")
    trained = read(model)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:
            tensor.raw_data = np.full(tensor.dims, value, np.float32).tobytes()
    assert read(model).wiring == trained.wiring


def exported(kind, y, scaler=None, x=X, **options):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn import neural_network, pipeline, preprocessing

    mlp = getattr(neural_network, kind)(hidden_layer_sizes=(5, 4), max_iter=5, random_state=0)
    scalers = [getattr(preprocessing, scaler)()] if scaler else []
    fitted = pipeline.make_pipeline(*scalers, mlp).fit(x, y)
    return fitted, skl2onnx.to_onnx(fitted, x[:1], options={id(mlp): options} if options else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("scaler", [None, "StandardScaler", "MinMaxScaler", "RobustScaler"])
def test_scikit_learn_regressors(read, scaler, dtype):
    x = X.astype(dtype)
    fitted, model = exported("MLPRegressor", X[:, 0], scaler, x)
    assert read(model).sizes == (4, 5, 4, 1)
    assert read(model).predict(x)[:, 0] == close(fitted.predict(x))


def test_a_scikit_learn_regressor_with_several_targets(read):
    fitted, model = exported("MLPRegressor", X[:, :2])
    assert read(model).predict(X) == close(fitted.predict(X))


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2], ["ant", "bee", "cat"]])
def test_scikit_learn_classifiers(read, classes, zipmap):
    y = np.resize(classes, len(X))
    fitted, model = exported("MLPClassifier", y, "StandardScaler", zipmap=zipmap)
    assert read(model).sizes == (4, 5, 4, len(classes))
    assert read(model).predict(X) == close(fitted.predict_proba(X))
    assert load(fitted).sizes == read(model).sizes
    assert load(fitted).predict(X) == close(read(model).predict(X))


def test_several_labels_for_a_sample(read):
    fitted, model = exported("MLPClassifier", X > X.mean(axis=0))
    assert read(model).predict(X) == close(fitted.predict_proba(X))


def test_the_order_of_text_classes_is_announced(read, caplog):
    fitted, model = exported("MLPClassifier", np.resize(["yes", "no"], len(X)))
    read(model)
    load(fitted)
    assert caplog.text.count("0 is 'no', 1 is 'yes'") == 2


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [[1, 2, 3], [-1, 1]])
def test_numbers_that_are_not_their_places_are_refused(read, classes, zipmap):
    fitted, model = exported("MLPClassifier", np.resize(classes, len(X)), zipmap=zipmap)
    for way, source in ((read, model), (load, fitted)):
        with pytest.raises(InputError, match=f"its classes are '{classes[0]}, .*LabelEncoder"):
            way(source)


@pytest.mark.parametrize(
    "name", ["policy_script", "regressor_dynamo", "rnn_dynamo", "scikit-learn"]
)
def test_mutated_files_give_no_traceback(read, name):
    if name == "scikit-learn":
        model = exported("MLPClassifier", np.arange(len(X)) % 2, "StandardScaler")[1]
    else:
        model = onnx.load(FIXTURES / f"{name}.onnx")
    assert refused_mutations(read, model) > 0

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from neurofab import flow
from neurofab.model import InputError, load

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal([5, -1, 0, 2], [3, 0.5, 1, 0], (200, 4))
TARGETS = X[:, :2] * [100, 2] + X[:, 2:3]


def mlp(kind=MLPRegressor, **options):
    return kind(hidden_layer_sizes=(6, 5), max_iter=3, random_state=0, **options)


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_regressors(activation):
    model = mlp(activation=activation).fit(X, TARGETS)
    assert load(model).predict(X) == pytest.approx(model.predict(X))


@pytest.mark.parametrize(
    "labels", [np.arange(200) % 3, np.where(X[:, 0] > 5, "yes", "no"), X[:, 0] > 5, X[:, :3] > 0]
)
def test_classifiers(labels):
    model = mlp(MLPClassifier).fit(X, labels)
    assert load(model).predict(X) == pytest.approx(model.predict_proba(X))


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler()],
        [StandardScaler(with_mean=False)],
        [StandardScaler(with_std=False)],
        [MinMaxScaler((-2, 3))],
        [MaxAbsScaler(), "passthrough"],
        [RobustScaler()],
        [RobustScaler(with_centering=False), make_pipeline(MinMaxScaler(), StandardScaler())],
    ],
)
def test_scalers_fold_in(steps):
    model = make_pipeline(*steps, mlp()).fit(X, TARGETS)
    assert load(model).sizes == (4, 6, 5, 2)
    assert load(model).predict(X) == pytest.approx(model.predict(X))


def test_scaled_targets():
    regressor = make_pipeline(StandardScaler(), mlp())
    model = TransformedTargetRegressor(regressor, transformer=MinMaxScaler()).fit(X, TARGETS)
    assert load(model).predict(X) == pytest.approx(model.predict(X))


class Subclass(MLPRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Ridge(), "Ridge is no MLP"),
        (mlp(Subclass), "Subclass is no MLP"),
        (make_pipeline(PCA(2), mlp()), "PCA cannot be folded"),
        (make_pipeline(MinMaxScaler(clip=True), mlp()), "clip=False"),
        (TransformedTargetRegressor(mlp(), func=np.arcsinh, inverse_func=np.sinh), "Function"),
    ],
)
def test_refused_models(model, cause):
    with pytest.raises(InputError, match=cause):
        load(model.fit(X, TARGETS))


def test_an_unfitted_model_is_named():
    with pytest.raises(InputError, match="MLPRegressor is not fitted"):
        load(make_pipeline(StandardScaler(), mlp()))


def test_build_takes_estimators_and_arrays(tmp_path):
    model = mlp().fit(X, TARGETS)
    pairs = list(zip(model.coefs_, model.intercepts_, strict=True))
    flow.build(model, X, tmp_path / "a", vectors=8)
    flow.build(pairs, X, tmp_path / "b", activations="relu,relu,linear", simulate=False)
    assert (tmp_path / "a/rtl/mlp.v").read_text() == (tmp_path / "b/rtl/mlp.v").read_text()
    assert flow.predict(tmp_path / "a", X).outputs == pytest.approx(model.predict(X), abs=0.03)

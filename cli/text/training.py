"""A training run as text: the parameters, then weights and cases or the scores."""

from collections.abc import Iterable

import numpy as np

from ...flow.training import Score, Training
from ...model.interchange.exporting import activation_list
from ...model.network import Network

_TITLES = {
    "linear": "Identity function",
    "sigmoid": "Sigmoid function",
    "sigmoid2": "Sigmoid function",
    "tanh": "Hyperbolic tangent",
    "relu": "Rectified linear unit",
    "leaky_relu:0.01": "Leaky ReLU",
    "softplus": "SoftPlus",
}


def training(result: Training) -> str:
    network, recipe = result.network, result.recipe
    names = activation_list(network).split(",")
    function = _TITLES.get(names[0], names[0]) if len(set(names)) == 1 else ", ".join(names)
    parameters = {
        "ACT_FUNC": function,
        "N_TRAIN": recipe.passes,
        "N_LAYER": len(network.layers),
        "N_NODE": _vector(network.sizes, "d"),
        "N_INPUT": network.sizes[0],
        "N_OUTPUT": network.sizes[-1],
        "ETA": f"{recipe.eta:f}",
    }
    if recipe.optimizer == "momentum":
        parameters["ALPHA"] = f"{recipe.alpha:f}"
    if not result.cases:
        parameters |= {"OPTIMIZER": recipe.optimizer, "BATCH": recipe.batch, "LOSS": recipe.loss}
    lines = ["[PARAMETERS]", *(f"{name:>12}: {value}" for name, value in parameters.items()), ""]
    if cases := result.cases:
        assert cases.targets is not None
        lines += [_weights(network), ""]
        rows = zip(cases.x, cases.targets, network.predict(cases.x), strict=True)
        for number, row in enumerate(rows):
            x, t, y = (_vector(each, ".3f") for each in row)
            lines.append(f"[CASE {number}]   x: {x} / t: {t} / y: {y}")
    else:
        lines.append(_score("[TRAINING]  ", result.training))
    if result.validation:
        lines.append(_score("[VALIDATION]", result.validation))
    return "\n".join(lines)


def _vector(values: Iterable[float], spec: str) -> str:
    return f"[ {' '.join(format(value, spec) for value in values)} ]"


def _weights(network: Network) -> str:
    """A row for each neuron, its bias first."""
    layers = (
        (",\n" + " " * 18).join(
            _vector(row, "9.6f") for row in np.column_stack([x.bias, x.weights.T])
        )
        for x in network.layers
    )
    return f"{'w':>12}: [ " + (",\n" + " " * 16).join(f"[ {rows} ]" for rows in layers) + " ]"


def _score(title: str, score: Score) -> str:
    accuracy = "" if score.accuracy is None else f", accuracy {score.accuracy:.2%}"
    return f"{title} {score.rows} rows, RMS error {score.rmse:.4g}{accuracy}"

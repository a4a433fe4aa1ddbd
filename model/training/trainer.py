"""Train a network by backpropagation, with momentum or with Adam."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..activations import Activation, Floats, softplus
from ..errors import CheckFailed, InputError
from ..layers import Layer
from ..network import Network, check_size
from ..progress import progress_bar
from ..threads import one_thread
from .adam import Adam
from .gradients import Parameters, backpropagate, through_softmax

OPTIMIZERS = ("momentum", "adam")
LOSSES = ("squared", "cross-entropy")
_DIVERGED = 1e30  # past this, values no longer fit the float32 of a saved model


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are those of case-by-case training."""

    passes: int = 10_000
    eta: float = 0.1  # the learning rate; Adam's falls to 0 along a cosine
    alpha: float = 0.001  # the momentum; Adam keeps its own
    optimizer: str = "momentum"
    batch: int = 1
    loss: str = "squared"
    shuffle: bool = False
    decay: float = 0.0  # of all parameters in each step, times the learning rate

    def __post_init__(self) -> None:
        for valid, message in (
            (self.passes >= 0, "the number of passes (-t) cannot be negative"),
            (0 < self.eta < math.inf, "the learning rate (-e) must be a positive number"),
            (0 <= self.alpha < 1, "the momentum (-a) must be from 0 to below 1"),
            (self.batch >= 1, "a batch needs at least 1 row"),
            (self.optimizer in OPTIMIZERS, f"the optimizer must be {' or '.join(OPTIMIZERS)}"),
            (self.loss in LOSSES, f"the loss must be {' or '.join(LOSSES)}"),
        ):
            if not valid:
                raise InputError(message)


def initial_network(
    sizes: Sequence[int], activations: Sequence[Activation], has_softmax: bool, seed: int
) -> Network:
    """Uniform random weights that keep the values' variance from layer to layer."""
    check_size(sum((n + 1) * k for n, k in pairwise(sizes)), len(sizes) - 1)
    rng = np.random.default_rng(seed)
    layers = []
    for (inputs, neurons), activation in zip(pairwise(sizes), activations, strict=True):
        reach = math.sqrt(6 / (inputs + neurons))
        weights = rng.uniform(-reach, reach, (inputs, neurons))
        layers.append(Layer(weights, np.zeros(neurons), activation))
    return Network(layers, has_softmax)


def loss_and_gradient(parameters: Parameters, x: Floats, targets: Floats, loss: str) -> float:
    """The loss, summed over the rows. Its mean's gradient is left in `parameters.gradient`."""
    network = parameters.network
    run = network.forward(x)
    y = run.outputs
    delta: Floats = y - targets
    if loss == "squared":
        total = 0.5 * np.vdot(delta, delta)
        delta = through_softmax(y, delta) if network.softmax else delta
    elif network.softmax:
        total = -float(np.vdot(targets, np.log(np.maximum(y, 1e-300))))
    else:  # on sigmoid outputs, whose slope cancels
        total = (softplus(run.sums[-1]) - targets * run.sums[-1]).sum()
    found = backpropagate(network, run, delta / len(x), at_sums=loss != "squared", to_inputs=False)
    parameters.set_gradient(run.operands, found.by_sums)
    return float(total)


@one_thread()
def fit_network(
    network: Network,
    x: Floats,
    targets: Floats,
    recipe: Recipe,
    seed: int = 0,
    on_pass: Callable[[int, float], None] | None = None,
) -> Network:
    """A trained copy of `network`. `on_pass` gets each pass's number and its mean loss.

    Raises `CheckFailed` if training diverges.
    """
    if recipe.loss == "cross-entropy":
        if not network.gives_probabilities:
            raise InputError("cross-entropy needs softmax or sigmoid as the last activation")
        sums_to_one = not network.softmax or np.allclose(targets.sum(axis=1), 1, atol=1e-2)
        if targets.min() < 0 or targets.max() > 1 or not sums_to_one:
            raise InputError("cross-entropy needs labels or probabilities: use --loss squared")
    parameters = Parameters(network)
    steps = (adam if recipe.optimizer == "adam" else momentum)(parameters, recipe, len(x))
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        for number in progress_bar(range(1, recipe.passes + 1), "training"):
            order = rng.permutation(len(x)) if recipe.shuffle else slice(None)
            rows, wanted, total = x[order], targets[order], 0.0
            for start in range(0, len(x), recipe.batch):
                batch = slice(start, start + recipe.batch)
                total += loss_and_gradient(parameters, rows[batch], wanted[batch], recipe.loss)
                next(steps)
            if not (total < _DIVERGED and np.abs(parameters.values).max() < _DIVERGED):
                raise CheckFailed(
                    f"training diverged in pass {number}, as its steps are too large: "
                    f"lower the learning rate (-e {recipe.eta / 10:g}) or scale the data"
                )
            if on_pass:
                on_pass(number, total / len(x))
    return parameters.network


def momentum(parameters: Parameters, recipe: Recipe, rows: int) -> Iterator[None]:
    """Takes a step each time it is advanced: alpha * the change before - eta * gradient."""
    change = np.zeros_like(parameters.values)
    while True:
        change *= recipe.alpha
        change -= recipe.eta * (parameters.gradient + recipe.decay * parameters.values)
        parameters.values += change
        yield


def adam(parameters: Parameters, recipe: Recipe, rows: int) -> Iterator[None]:
    """Adam with its usual constants, and decoupled weight decay."""
    moments = Adam(parameters.values)
    for passes in range(recipe.passes):
        for start in range(0, rows, recipe.batch):
            progress = (passes + start / rows) / recipe.passes
            rate = recipe.eta * (1 + math.cos(math.pi * progress)) / 2
            parameters.values *= 1 - rate * recipe.decay
            parameters.values -= rate * moments.direction(parameters.gradient)
            yield

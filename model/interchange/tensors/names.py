"""Which named arrays form which layer, in what order and which way round."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise, permutations, product
from math import prod

import numpy as np

from ...activations import Floats
from ...errors import InputError
from ...files.reading import shortened, shown
from ...layers import Layer
from ...network import check_size

Shapes = Mapping[str, tuple[int, ...]]
Pair = tuple[str, str | None]  # the names of a layer's weights and bias

_ROLE = re.compile(
    r"(?<![a-z])(?:(weights?|kernel|coefs?|w)|bias(?:es)?|intercepts?|b)(?=[._/]?\d*$)"
)
_POSITIONAL = re.compile(r"arr_(\d+)")  # numpy.savez(path, *arrays)
_MOST_FAMILIES = 6  # every order of them is tried
_USE_ONNX = "export the model to ONNX"
_RENAME = "name them 0.weight, 0.bias, 1.weight and so on, with weights as (neurons, inputs)"


def arrange(shapes: Shapes, load: Callable[[str], Floats]) -> list[Layer]:
    """The one chain of layers that fits both the names and the shapes.

    Names that differ only in numbers are a family, in the order of those numbers. Shapes alone
    decide the order of families, as for fc1, fc2 and out. Only then does `load` get a name.
    """
    check_size(sum(abs(prod(shape)) for shape in shapes.values()))
    families = _families(shapes)
    names = [weights for family in families for weights, _ in family]
    listed = shortened([f"{shown(name)} {shapes[name]}" for name in names], 6)
    unclear_order = InputError(f"the order of {listed} is unclear: {_USE_ONNX}, or {_RENAME}")
    if len(families) > _MOST_FAMILIES:
        raise unclear_order
    orders = [[pair for family in order for pair in family] for order in permutations(families)]
    chains = [each for each in product(orders, _orientations(names)) if _fits(*each, shapes)]
    if not chains:
        raise InputError(
            f"{listed} and their biases do not form one chain of layers: "
            f"save one network without branches, and {_RENAME}"
        )
    if len({transposed for _, transposed in chains}) > 1:
        raise InputError(f"{listed} fit as (inputs, neurons) and as its transpose: {_RENAME}")
    if len(chains) > 1:
        raise unclear_order
    chain, transposed = chains[0]
    return [_layer(load(w).T if transposed else load(w), load(b) if b else None) for w, b in chain]


def _layer(weights: Floats, bias: Floats | None) -> Layer:
    with np.errstate(invalid="ignore"):  # widening a NaN; the network refuses it
        return Layer(weights, np.zeros(weights.shape[1]) if bias is None else bias.ravel())


def _orientations(names: list[str]) -> list[bool]:
    """PyTorch's `weight` is transposed; the `kernel` of Keras and Flax is not. Others may be."""
    if all(name.rpartition(".")[2] == "weight" for name in names):
        return [True]
    return [False] if all(name.endswith("kernel") for name in names) else [False, True]


def _fits(chain: list[Pair], transposed: bool, shapes: Shapes) -> bool:
    sizes = [shapes[weights][:: -1 if transposed else 1] for weights, _ in chain]
    return all(before[1] == after[0] for before, after in pairwise(sizes)) and all(
        bias is None or shapes[bias] in ((neurons,), (1, neurons), (neurons, 1))
        for (_, bias), (_, neurons) in zip(chain, sizes, strict=True)
    )


def _families(shapes: Shapes) -> list[list[Pair]]:
    weights: dict[tuple[str, tuple[int, ...]], str] = {}
    biases: dict[tuple[str, tuple[int, ...]], str] = {}
    for name in sorted(shapes):
        layer, is_weights = _role(name, shapes)
        key = re.sub(r"\d+", "#", layer), tuple(map(int, re.findall(r"\d+", layer)))
        twin = (weights if is_weights else biases).setdefault(key, name)
        if twin != name:
            raise InputError(f"{shown(twin)} and {shown(name)} name the same thing: {_RENAME}")
    check_size(0, len(weights))
    families = defaultdict(list)
    for key, name in sorted(weights.items()):
        families[key[0]].append((name, biases.pop(key, None)))
    for name in biases.values():
        raise _leftover(name, shapes)
    if not families:
        raise InputError("the file holds no arrays: save the model again")
    return list(families.values())


def _role(name: str, shapes: Shapes) -> tuple[str, bool]:
    """The layer's name, and whether these are its weights rather than its bias."""
    if positional := _POSITIONAL.fullmatch(name):
        number, is_bias = divmod(int(positional[1]), 2)
        layer, is_weights = str(number), not is_bias
    elif role := _ROLE.search(name.lower()):
        layer, is_weights = _ROLE.sub("", name.lower()), bool(role[1])
    else:
        raise _leftover(name, shapes)
    if is_weights and len(shapes[name]) != 2:
        raise _leftover(name, shapes)
    return layer, is_weights


def _leftover(name: str, shapes: Shapes) -> InputError:
    if len(shapes[name]) > 2:
        cause = f"is of a convolution, whose stride and padding are not in the file: {_USE_ONNX}"
    elif re.search(r"(weight|bias)_(ih|hh)", name):
        cause = f"is of a recurrent layer, whose wiring is not in the file: {_USE_ONNX}"
    elif re.search(r"running_(mean|var)|num_batches_tracked", name):
        cause = f"is of a BatchNorm, whose epsilon and place are not in the file: {_USE_ONNX}"
    else:
        cause = f"is no dense layer's weights or bias: leave it out if it is unused, or {_USE_ONNX}"
    return InputError(f"{shown(name)} of shape {shapes[name]} {cause}")

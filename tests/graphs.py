"""Networks that are no chains: usual ones in float, and random ones in float and in integers."""

import numpy as np

from neurofab.model import (
    Activation,
    Elementwise,
    Finish,
    FixedElementwise,
    FixedLayer,
    FixedNetwork,
    Format,
    Layer,
    Network,
    Tap,
    Wiring,
    approximate,
)
from neurofab.model.wiring import picked, width_of

# Without delays; with delays and no loop; with loops; and with loops over a fixed length.
KINDS = ("plain", "delayed", "recurrent", "sequence")


class Builder:
    """Makes a float network layer by layer, with random weights."""

    def __init__(self, inputs, seed=0):
        self.rng, self.x = np.random.default_rng(seed), Tap(0, 0, inputs)
        self.layers, self.reads, self.sizes = [], [], [inputs]

    def add(self, layer, *operand):
        self.layers.append(layer)
        self.reads.append(operand)
        self.sizes.append(len(layer.bias))
        return Tap(len(self.layers), 0, len(layer.bias))

    def dense(self, size, activation, *operand):
        weights = self.rng.normal(0, width_of(operand) ** -0.5, (width_of(operand), size))
        return self.add(Layer(weights, self.rng.normal(0, 0.2, size), activation), *operand)

    def elementwise(self, gains, products, *operand, activation="linear"):
        size = operand[0].width
        weights = np.outer(gains, np.ones(size))
        return self.add(Elementwise(weights, np.zeros(size), activation, products), *operand)

    def earlier(self, ahead, size):
        """The step before's outputs of the layer that is `ahead` layers from here."""
        return Tap(len(self.layers) + ahead, 0, size, 1)

    def rnn(self, size, x):
        return self.dense(size, "tanh", x, self.earlier(1, size))

    def gru(self, size, x):
        """With the reset gate after the recurrent weights, as in PyTorch."""
        h = self.earlier(5, size)
        reset, update = parts(self.dense(2 * size, "sigmoid", x, h), 2)
        given, kept = self.dense(size, "linear", x), self.dense(size, "linear", h)
        new = self.elementwise([1, 1], 1, reset, given, kept, activation="tanh")
        return self.elementwise([1, -1, 1], 2, update, update, new, h, new)

    def lstm(self, size, x):
        c, h = self.earlier(3, size), self.earlier(5, size)
        new = self.dense(size, "tanh", x, h)
        take, keep, show = parts(self.dense(3 * size, "sigmoid", x, h), 3)
        cell = self.elementwise([1, 1], 2, keep, take, c, new)
        return self.elementwise([1], 1, show, self.elementwise([1], 0, cell, activation="tanh"))

    def network(self, output_layers=1, steps=1):
        return Network(self.layers, wiring=Wiring(self.sizes, self.reads, output_layers, steps))


def parts(tap, count):
    size = tap.width // count
    return [Tap(tap.value, k * size, (k + 1) * size) for k in range(count)]


def recurrent(cell, inputs, sizes, outputs, steps=1, seed=0):
    """Stacked layers of "rnn", "gru" or "lstm" cells, and a dense head."""
    made = Builder(inputs, seed)
    value = made.x
    for size in sizes:
        value = getattr(made, cell)(size, value)
    made.dense(outputs, "linear", value)
    return made.network(steps=steps)


def autoencoder_score(inputs, hidden, seed=0):
    """The mean squared error of a reconstruction."""
    made = Builder(inputs, seed)
    again = made.dense(inputs, "linear", made.dense(hidden, "relu", made.x))
    error = made.elementwise([1, -1], 0, again, made.x)
    squares = made.elementwise([1], 1, error, error)
    made.add(Layer(np.full((inputs, 1), 1 / inputs), [0]), squares)
    return made.network()


def random_wiring(rng, kind, most_size):
    """A wiring, and for each layer None if it is dense, or else its terms and products."""
    count = int(rng.integers(2, 6))
    sizes = rng.integers(1, most_size + 1, count + 1).tolist()
    hidden = count - int(rng.integers(1, min(count, 3)))

    def tap(index, most_width):
        delay = int(rng.integers(1, 4)) if kind != "plain" and rng.random() < 0.4 else 0
        last = hidden if delay and kind != "delayed" else min(index, hidden)
        value = int(rng.choice([last, rng.integers(last + 1)]))
        width = min(sizes[value], most_width)
        width = int(rng.choice([width, rng.integers(1, width + 1)]))
        start = int(rng.integers(sizes[value] - width + 1))
        return Tap(value, start, start + width, delay)

    reads, shapes = [], []
    for index in range(count):
        terms = int(rng.integers(1, 4))
        shapes.append((terms, int(rng.integers(terms + 1))) if rng.random() < 0.5 else None)
        operand = [] if shapes[-1] else [tap(index, most_size) for _ in range(terms)]
        for factor in range(1, sum(shapes[-1] or ()) + 1):
            while missing := factor * sizes[index + 1] - width_of(operand):
                operand.append(tap(index, missing))
        reads.append(operand)
    steps = int(rng.integers(2, 5)) if kind == "sequence" else 1
    return Wiring(sizes, reads, count - hidden, steps), shapes


def random_graph(seed, kind, most_size=6):
    """Only layers with bounded activations are in loops, so that nothing grows without end."""
    rng = np.random.default_rng(seed)
    wiring, shapes = random_wiring(rng, kind, most_size)
    layers = []
    for index, (operand, shape) in enumerate(zip(wiring.reads, shapes, strict=True)):
        in_loop = any(index in loop for loop in wiring.loops)
        activation = str(rng.choice(["tanh", "sigmoid", *["linear", "relu"] * (not in_loop)]))
        terms, size = shape[0] if shape else width_of(operand), wiring.sizes[index + 1]
        weights, bias = rng.normal(0, 0.8 * terms**-0.5, (terms, size)), rng.normal(0.2, 0.2, size)
        if shape:
            weights[: shape[1]] = rng.choice([-0.5, 0.5, 1], (shape[1], 1))
        layer = Elementwise(weights, bias, activation, shape[1]) if shape else None
        layers.append(layer or Layer(weights, bias, activation))
    return Network(layers, wiring=wiring)


def random_fixed_graph(seed, kind, most_size=7, most_bits=16):
    """One that no quantiser would make: mixed formats, and weights that are often 0."""
    rng = np.random.default_rng(seed)
    wiring, shapes = random_wiring(rng, kind, most_size)
    bits, flags = int(rng.integers(3, most_bits + 1)), rng.choice([0, 0.1, 1])

    def format():
        width, fraction = int(rng.integers(bits - 2, bits + 1)), int(rng.integers(-2, 6))
        return Format(bool(rng.random() < 0.7), width - fraction, fraction)

    def finishes(size, shape):
        name = rng.choice(["", "", "tanh", "sigmoid"])
        unit = name and approximate(Activation(name), Format(True, 3, 4), Format(True, 2, 5))
        for _ in range(size):
            shift = bits + int(rng.integers(-2, 3)) + 2 * bool(shape and shape[1])
            low, high = (bool(each < flags) for each in rng.random(2))
            if unit and rng.random() < 0.8:
                yield Finish(shift + bits - 7, unit.input, low, high, unit=unit)
            else:
                yield Finish(shift, format(), low, high, rectifies=bool(rng.random() < 0.3))

    inputs = [format() for _ in range(wiring.sizes[0])]
    ends = [list(finishes(*each)) for each in zip(wiring.sizes[1:], shapes, strict=True)]
    formats = [inputs, *([finish.output for finish in each] for each in ends)]
    layers, top = [], 1 << bits - 1
    for operand, shape, each in zip(wiring.reads, shapes, ends, strict=True):
        weights = rng.integers(-top, top, (shape[0] if shape else width_of(operand), len(each)))
        if shape and shape[1]:
            weights <<= rng.integers(0, 3, (len(weights), 1))
            weights[: shape[1]] = rng.choice([-4, -1, 1, 2, 8], weights[: shape[1]].shape)
        weights *= rng.random(weights.shape) < rng.choice([0.3, 1, 1])
        bias = rng.integers(-top * top // 2, top * top // 2, len(each))
        common = (picked(operand, formats), weights, bias, each, Activation("linear"))
        layers.append(FixedElementwise(*common, None, shape[1]) if shape else FixedLayer(*common))
    return FixedNetwork(layers, wiring=wiring, step_formats=inputs)


def random_codes(fixed, count, seed=0):
    """Rows of input codes. One near the end lies outside its format."""
    rng = np.random.default_rng(seed)
    low, high = np.array([(each.min_code, each.max_code) for each in fixed.input_formats]).T
    codes = rng.integers(low, high + 1, (count, len(low)))
    codes[count * 3 // 4, 0] = high[0] + 1
    return codes

"""A second bound on the gap, from the outputs back to the inputs, after a forward pass.

Forwards, each neuron's slope may be anything in its range, on its own. In truth all the slopes move
together with a few inputs. So here the *influence* of each node's gap on each output is itself
affine in the inputs' places, and only what is of second order in the box's width is given up.

An influence has the axes (box, 1 + places, output, neuron): its centre, and then its weights.
"""

import numpy as np

from ..activations import Floats
from .forms import SLACK, Affine
from .forward import Pass, Summed


class Backward:
    """Each output's gap lies within `spread` of `signed`, which are both affine in the places."""

    def __init__(self, forward: Pass) -> None:
        count, inputs, outputs = forward.output.gap.plain.places.shape
        self._signed, self._spread = np.zeros((2, count, 1 + inputs, outputs))
        self.gains = np.zeros((count, inputs, outputs))  # as in `Pass`
        self._nodes, self._influences = forward.nodes, dict[int, Floats]()
        influence = np.zeros((count, 1 + inputs, outputs, outputs))
        influence[:, 0] = np.eye(outputs)
        self._hand_on(forward.output, influence)
        for number in reversed(range(1, len(forward.nodes))):
            if number in self._influences:
                self._cross(number, self._influences.pop(number))

    @property
    def errors(self) -> Floats:
        sides = (self._spread + sign * self._signed for sign in (1, -1))
        return np.maximum(*(x[:, 0] + np.abs(x[:, 1:]).sum(axis=1) for x in sides)) * (1 + SLACK)

    def _cross(self, number: int, influence: Floats) -> None:
        node = self._nodes[number]
        centre, reach = np.abs(influence[:, 0]), self._add(influence, node.own)
        for summed, gain in node.links:
            lost = reach * gain.reach[:, None] + (centre + reach) * gain.rest[:, None]
            lost *= summed.gaps.magnitude[:, None]
            total = lost.sum(axis=2)
            if node.unsure:
                stretched = lost * node.unsure.stretches[:, None]
                total = np.minimum(total, np.linalg.norm(stretched, axis=2))
            self._spread[:, 0] += total
            lost += centre * (node.own.rest - node.rounding).clip(0)[:, None]
            self.gains += summed.shares @ lost.swapaxes(1, 2)
            onward = influence * gain.centre[:, None, None]
            onward[:, 1:] += influence[:, :1] * gain.places[:, :, None]
            self._hand_on(summed, onward)

    def _hand_on(self, summed: Summed, influence: Floats) -> None:
        self._add(influence, summed.drift)
        flat = influence.reshape(-1, influence.shape[3])
        for source, elements, _, fixed_weights in summed.of.reads:
            if source:
                shape = (*influence.shape[:3], self._nodes[source].rounding.shape[1])
                target = self._influences.setdefault(source, np.zeros(shape))
                target[..., elements] += (flat @ fixed_weights.T).reshape(*shape[:3], -1)

    def _add(self, influence: Floats, term: Affine) -> Floats:
        """Adds a term's effect on the outputs. Returns how far the influence moves in the box."""
        count, rows, outputs, width = influence.shape
        columns = np.concatenate([term.centre[:, None], term.places], axis=1).swapaxes(1, 2)
        products = (influence.reshape(count, -1, width) @ columns).reshape(
            count, rows, outputs, rows
        )
        self._signed += products[..., 0]
        self._signed[:, 1:] += products[:, 0, :, 1:].swapaxes(1, 2)
        second_order = np.abs(products[:, 1:, :, 1:]).sum(axis=3)
        self._spread[:, 0] += second_order.sum(axis=1)
        self.gains += 2 * second_order
        # The influence's size is convex, and so lies under its chord.
        reach = np.abs(influence[:, 1:]).sum(axis=1)
        middle = np.maximum(np.abs(influence[:, 0]), reach) + 1e-300
        rest = (term.rest + SLACK * term.size)[:, None]
        self._spread[:, 0] += (middle * rest).sum(axis=2)
        tilt = influence[:, 0] / middle * rest
        self._spread[:, 1:] += np.einsum("bpon,bon->bpo", influence[:, 1:], tilt)
        return reach

from dataclasses import replace

import numpy as np
import pytest

from neurofab.model import InputError, compare, quantize, sqnr_db
from support import random_network, random_rows

X = random_rows(200, 3)


@pytest.mark.parametrize(
    ("network", "options"),
    [
        (replace(random_network([3, 5, 3]), ending="log_softmax"), {}),
        (random_network([3, 2], ["tanh"]), {"output_format": "Q1.7,Q2.10"}),
    ],
)
def test_a_network_is_compared_although_the_quantiser_added_layers(network, options):
    fixed = quantize(network, X, bits=12, **options)
    assert len(fixed.layers) > len(network.layers)
    wanted = sqnr_db(network.predict(X), fixed.predict(X))
    assert compare(network, fixed, X).sqnr_db == pytest.approx(wanted)


def test_labels_may_be_a_list_or_a_column():
    network = random_network([3, 5, 3], softmax=True)
    fixed, labels = quantize(network, X, bits=12), network.predict(X).argmax(axis=1)
    labels[:50] = (labels[:50] + 1) % 3
    for given in (labels, labels.tolist(), labels[:, None]):
        assert compare(network, fixed, X, given).task.float_network == 0.75


def test_the_targets_of_one_output_may_be_flat():
    network = random_network([3, 5, 1])
    found = compare(network, quantize(network, X, bits=12), X, targets=network.predict(X)[:, 0] + 2)
    assert found.task.float_network == pytest.approx(2)


def test_what_does_not_belong_together_is_refused():
    network = random_network([3, 5, 2])
    fixed = quantize(network, X, bits=12)
    with pytest.raises(InputError, match="layers differ"):
        compare(random_network([3, 4, 2]), fixed, X)
    with pytest.raises(InputError, match="no rows"):
        compare(network, fixed, X[:0])
    with pytest.raises(InputError, match="labels: give 1 for each of 200 rows"):
        compare(network, fixed, X, [0, 1])
    with pytest.raises(InputError, match="targets: give 2 for each of 200 rows"):
        compare(network, fixed, X, targets=np.zeros((2, 200)))

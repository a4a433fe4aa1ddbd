"""The image layout of format 1 is frozen. Never change the digests: commit 2a60ab1 gave them."""

import hashlib
import shutil
import subprocess
import sys
from itertools import pairwise, product

import numpy as np
import pytest

from neurofab.flow.folder.format1_image import format1_image
from neurofab.model import Activation, Finish, FixedLayer, FixedNetwork, Format
from neurofab.model.fixed import Capacity
from neurofab.model.units.heads import argmax_head, softmax_head
from support import ROOT

CODE = Format(True, 3, 5)
SIZES = [(1, 1), (13, 10), (7, 19, 5), (23, 9, 14, 11)]
# Rows, columns and drains. An array of several layers needs drains that divide its columns.
GRIDS = [(1, 1, 1), (4, 2, 2), (3, 5, 1), (6, 9, 3), (8, 4, 4), (2, 14, 2), (10, 5, 5)]
LANES = [(1, 1), (2, 3), (5, 2), (7, 7)]
DIGESTS = {
    "values": "b476acc15916fa25",
    "argmax": "d1c170b9a511f387",
    "softmax": "b476acc15916fa25",
}


def network(sizes, head):
    """From arithmetic, as a random generator's stream may change between versions of numpy."""
    capacity = Capacity(3 + sum(sizes) % 17, 21 + sizes[0])

    def codes(count, bits):
        return (np.arange(1, count + 1) ** 2 * 2654435761 >> 7) % (1 << bits) - (1 << bits - 1)

    layers = [
        FixedLayer(
            [CODE] * n,
            codes(n * k, capacity.weight_bits).reshape(n, k),
            codes(k, capacity.bias_bits - 1),
            [Finish(neuron % 5, CODE) for neuron in range(k)],
            Activation("linear"),
        )
        for n, k in pairwise(sizes)
    ]
    if head == "argmax" and sizes[-1] > 1:
        return FixedNetwork(layers, True, argmax_head(CODE, sizes[-1]), capacity)
    if head == "softmax" and sizes[-1] > 1:
        return FixedNetwork(
            layers, True, softmax_head(CODE, sizes[-1], Format(False, 0, 4)), capacity
        )
    return FixedNetwork(layers, capacity=capacity)


def cases(head):
    """Every way to cut each network into a chain of arrays, on each grid and with each lanes."""
    for sizes in SIZES:
        fixed, count = network(sizes, head), len(sizes) - 1
        cuts = product([False, True], repeat=count - 1)
        for cut, first, (inputs, outputs) in product(cuts, range(len(GRIDS)), LANES):
            ends = [0, *(k + 1 for k in range(count - 1) if cut[k]), count]
            keys = ("layers", "rows", "columns", "drains")
            arrays = [
                dict(zip(keys, (stop - start, *GRIDS[(first + 3 * k) % len(GRIDS)]), strict=True))
                for k, (start, stop) in enumerate(pairwise(ends))
            ]
            yield fixed, arrays, min(inputs, sizes[0]), min(outputs, len(fixed.output_formats))


@pytest.mark.parametrize("head", DIGESTS)
def test_the_layout_is_that_of_the_release(head):
    images = [format1_image(*case) for case in cases(head)]
    assert hashlib.sha256(repr(images).encode()).hexdigest()[:16] == DIGESTS[head]


def test_a_stored_core_gets_its_image_with_no_folded_core_and_no_amaranth(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format1.tar.xz", tmp_path, filter="data")
    script = """
import sys
sys.modules["neurofab.hw.folded"] = sys.modules["amaranth"] = None  # importing either now fails
from neurofab.flow.folder import build_folder, shipped_image, staging
from neurofab.hw.cost import devices
print(shipped_image.shipped_image(build_folder.BuildFolder("reloadable")))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(np.fromfile(tmp_path / "reloadable/weights.bin", "<u4").tolist())

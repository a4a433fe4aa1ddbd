"""Folders that a release wrote must keep opening. Never regenerate these fixtures."""

import shutil

import numpy as np
import pytest

from neurofab import flow
from neurofab.model import CheckFailed
from support import ROOT


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format1.tar.xz", tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["reloadable", "unrolled"])
def test_a_network_of_format_1_predicts_and_simulates(stored, name):
    expected = np.loadtxt(stored / f"{name}.csv", delimiter=",", ndmin=2)
    assert (flow.predict(stored / name, stored / "rows.csv").outputs == expected).all()
    assert flow.simulate(stored / name, vectors=20).vectors == 20


def test_a_core_of_format_1_takes_a_new_image(stored):
    network = flow.BuildFolder(stored / "reloadable").network.scaled(0, -1)
    new = flow.reload(stored / "reloadable", network, stored / "new", stored / "rows.csv")
    assert flow.simulate(new.folder, vectors=20).vectors == 20


def test_a_unit_of_format_1_simulates(stored):
    assert flow.simulate(stored / "unit").exhaustive


@pytest.mark.parametrize("by_reload", [False, True])
def test_a_rebuild_over_format_1_keeps_what_may_be_an_edit(stored, by_reload):
    folder = stored / "reloadable"
    network = flow.BuildFolder(folder).network
    edited = (folder / "rtl/mlp.v").read_bytes() + b"// mine\n"
    (folder / "rtl/mlp.v").write_bytes(edited)
    if by_reload:
        folder = flow.reload(folder, network, stored / "new", stored / "rows.csv").folder
    for sqnr in (20, 25):
        flow.build(network, stored / "rows.csv", folder, sqnr=sqnr, simulate=False)
    assert [path.name for path in folder.glob("kept-*")] == ["kept-1"]
    assert (folder / "kept-1/rtl/mlp.v").read_bytes() == edited


def test_the_image_of_format_1_is_checked(stored):
    image = stored / "reloadable/weights.bin"
    image.write_bytes(image.read_bytes()[:4].ljust(image.stat().st_size, b"\0"))
    with pytest.raises(CheckFailed, match="does not hold the folder's network"):
        flow.simulate(stored / "reloadable")

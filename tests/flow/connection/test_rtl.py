"""A folder's compiled Verilog, under Python and under its own C header."""

import ctypes
import os
import re
import shutil
import subprocess
import time

import numpy as np
import pytest

from graphs import recurrent
from neurofab import flow
from neurofab.cli import main
from neurofab.flow.connection import compiled
from neurofab.hw.bus.registers import Register, Status
from neurofab.model import CheckFailed, InputError
from support import needs_tool, random_network, random_rows

pytestmark = [
    pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler on PATH"),
    *[needs_tool("yosys")] * isinstance(needs_tool("yosys"), pytest.MarkDecorator),
]
ROWS = random_rows(300, 3)
WILD = np.vstack([ROWS[:20], [[1e30, 0, 0]], ROWS[20:30], ROWS[30:40] * 6, ROWS[40:50]])
KINDS = {
    "registers": (recurrent("rnn", 3, [4], 2), {"bus": "axi-lite", "reloadable": True}),
    # Its inputs fill their lanes, so that only the host sees one clip.
    "dma": (
        random_network([9, 4, 2]),
        {"bus": "dma", "lanes": 2, "window": 3, "input_format": "Q3.13"},
    ),
    "unrolled": (random_network([3, 4, 3], softmax=True), {"arch": "unrolled", "bits": 8}),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    def folder(kind):
        network, options = KINDS[kind]
        place = tmp_path_factory.getbasetemp() / f"rtl-{kind}"
        if not place.exists():
            flow.build(network, ROWS, place, name="net", simulate=False, **options)
        return place

    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_every_connection_gives_the_models_bits_and_flags(folders, kind):
    fixed = flow.BuildFolder(folders(kind)).fixed
    outputs, flags = fixed.run(WILD)
    assert flags.any() and not flags.all()
    for on in ("model", "rtl"):
        with flow.connect(folders(kind), on) as core:
            core.step(WILD[20])  # a run begins anew, whatever came before
            assert all(map(np.array_equal, core.run(WILD), (outputs, flags), strict=True))
            assert np.array_equal(core.predict(WILD[0]), outputs[0])
            assert core.predict(WILD[:0]).shape == (0, outputs.shape[1])
            for _ in range(2):
                steps = [(core.step(row).tolist(), core.overflow) for row in WILD]
                assert steps == [*zip(outputs.tolist(), flags, strict=True)]
                core.clear()
            if fixed.wiring.stateful:
                stack = WILD[:48].reshape(4, 12, 3)
                assert all(map(np.array_equal, core.run(stack), fixed.run(stack), strict=True))
            with pytest.raises(InputError, match="one vector"):
                core.step(WILD[:2])
    with pytest.raises(InputError, match="closed"):
        core.step(WILD[0])


def test_it_runs_the_folders_own_verilog_and_predict_holds_that_to_the_model(folders, tmp_path):
    folder = shutil.copytree(folders("dma"), tmp_path / "edited")
    source = folder / "rtl/net.v"
    source.write_text(re.sub(r"(biases\[0\] = \d+'h)\w+", r"\g<1>7ff", source.read_text()))
    with pytest.raises(CheckFailed, match=r"row \d+, output \d: the model gives .*, and rtl"):
        flow.predict(folder, ROWS, tmp_path / "y.csv", on="rtl")
    assert not (tmp_path / "y.csv").exists()


def test_only_the_first_use_needs_a_compiler(folders, tmp_path, monkeypatch, capsys):
    folder = folders("unrolled")
    flow.connect(folder, "rtl").close()
    np.savetxt(tmp_path / "x.csv", ROWS, delimiter=",")
    words = ["predict", folder, "--data", tmp_path / "x.csv", "-o", tmp_path / "y.csv", "--on=rtl"]
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert main([*map(str, words)]) == 0
    monkeypatch.setattr(compiled, "cache_folder", lambda: tmp_path)
    assert main([*map(str, words)]) == 2
    assert "apt install g++" in capsys.readouterr().err


HOST = """
#include <stdint.h>
uint32_t (*bus_read)(uint32_t);
void (*bus_write)(uint32_t, uint32_t);
#define NET_READ(base, offset) bus_read((uint32_t)(base) + (offset))
#define NET_WRITE(base, offset, word) bus_write((uint32_t)(base) + (offset), word)
#define NET_POLLS 100
#include "net.h"
#define EXPORT(name, parameters, ...) int name parameters { return net_##name(0, ##__VA_ARGS__); }
EXPORT(clear, (void))
#ifdef NET_REG_INPUTS
EXPORT(run, (const float *x, float *y), x, y)
EXPORT(load, (const uint32_t *image, int words), image, words)
#else
EXPORT(check, (uint32_t *unflagged), unflagged)
#endif
"""
OK, CLIPPED, OVERFLOW, WRONG_CORE, WRONG_IMAGE = 0, 1, 4, 8, 16
TIMEOUT, CORRUPT, REFUSED = 32, 64, 128


def c_driver(folder, work, core):
    """The header's functions, whose every access goes to the core's AXI4-Lite pins."""
    (work / "host.c").write_text(HOST)
    command = [
        "cc",
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-I",
        folder,
        "host.c",
        "-o",
        "host.so",
    ]
    subprocess.run(command, cwd=work, check=True)
    driver, word = ctypes.CDLL(str(work / "host.so")), ctypes.c_uint32
    driver.bus = {
        "bus_read": ctypes.CFUNCTYPE(word, word)(core.read),
        "bus_write": ctypes.CFUNCTYPE(None, word, word)(core.write),
    }
    for name, function in driver.bus.items():
        ctypes.c_void_p.in_dll(driver, name).value = ctypes.cast(function, ctypes.c_void_p).value
    return driver


def test_the_c_header_runs_clears_and_reloads_the_real_core(folders, tmp_path):
    old = folders("registers")
    new = flow.reload(old, recurrent("rnn", 3, [4], 2).scaled(0, -1), tmp_path / "new").folder
    core, rows = flow.connect(old, "rtl"), ROWS[:6].astype(np.float32)
    driver, image = c_driver(old, tmp_path, core), np.fromfile(new / "weights.bin", "<u4")

    def run(row):
        outputs = np.full(2, 99, np.float32)
        return driver.run(np.float32(row).ctypes, outputs.ctypes), outputs.tolist()

    def assert_runs_as(folder):
        assert driver.clear() == OK
        expected = flow.predict(folder, rows).outputs.tolist()
        assert list(map(run, rows)) == [(OK, each) for each in expected]

    def load(words):
        return driver.load(np.uint32(words).ctypes, len(words))

    assert_runs_as(old)
    assert run([1e9, 0, 0])[0] & CLIPPED
    assert_runs_as(old)
    core.write(Register.ID, 0)
    assert [run(rows[0])[0] for _ in range(2)] == [REFUSED, OK]

    assert load(image[:-1]) == load([image[0] ^ 1, *image[1:]]) == WRONG_IMAGE
    assert_runs_as(old)
    rng = np.random.default_rng(0)
    for places in [[1], [len(image) - 1], *rng.integers(1, len(image), (10, 3))]:
        corrupt = image.copy()
        corrupt[places] ^= np.uint32(1 << rng.integers(32))
        assert load(corrupt) == CORRUPT
    assert run(rows[0]) == (TIMEOUT, [99, 99])
    assert load(image) == OK
    assert_runs_as(new)
    assert not core.read(Register.STATUS) & Status.REFUSED


def test_the_c_header_finds_a_flag_that_a_dma_engine_would_lose(folders, tmp_path):
    core, unflagged = flow.connect(folders("dma"), "rtl"), ctypes.c_uint32()
    driver = c_driver(folders("dma"), tmp_path, core)
    corners = np.random.default_rng(0).choice([-3.99, 3.99], (200, 3))
    for rows in (ROWS[:9], np.vstack([ROWS[:9], corners]), ROWS[:4]):
        flags = core.run(rows)[1].tolist()
        assert any(flags) == (len(rows) > 9)
        assert driver.check(ctypes.byref(unflagged)) == OVERFLOW * any(flags)
        assert unflagged.value == [*flags, True].index(True)
    core.step(ROWS[0])
    assert driver.clear() == OK
    assert np.array_equal(core.step(ROWS[1]), core.fixed.predict(ROWS[1]))


def test_the_c_header_refuses_another_core(folders, tmp_path):
    with flow.connect(folders("dma"), "rtl") as other:
        driver = c_driver(folders("registers"), tmp_path, other)
        image = np.fromfile(folders("registers") / "weights.bin", "<u4")
        assert driver.clear() == driver.load(image.ctypes, len(image)) == WRONG_CORE
        assert not other.read(Register.STATUS) & Status.REFUSED  # it wrote nothing


def test_compiling_removes_the_libraries_that_are_over_a_month_old(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROFAB_CACHE", str(tmp_path))
    (tmp_path / "rtl").mkdir()
    libraries = {days: tmp_path / f"rtl/{days}.so" for days in (29, 31)}
    for days, library in libraries.items():
        library.touch()
        os.utime(library, (time.time() - days * 24 * 3600,) * 2)
    flow.connect(folders("dma"), on="rtl").close()
    assert [each.exists() for each in libraries.values()] == [True, False]

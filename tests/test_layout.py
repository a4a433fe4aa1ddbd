"""The shape of the source tree: small folders, and imports that run one way."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from neurofab.cli import main
from support import ROOT

PACKAGES = ["model", "hw", "sim", "flow", "cli"]
FILES = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["neurofab", *parts]).removesuffix(".__init__")


MODULES = {module_name(path): path for path in FILES}


def imported(path):
    """Every module that a file names, also inside functions and for type checking."""
    package, found = module_name(path.with_name("__init__.py")), set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not (node.module or "").startswith("neurofab"), f"{path}: import relatively"
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{each.name}" for each in node.names]
            found |= {name if name in MODULES else base for name in names}
    return found


IMPORTS = {name: imported(path) for name, path in MODULES.items()}


def test_nested_files_are_seen():
    assert "neurofab.model.fixed" in IMPORTS["neurofab.model.quantizer.sparse.search"]


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_run_one_way(package):
    forbidden = [f"neurofab.{each}" for each in PACKAGES[PACKAGES.index(package) + 1 :]]
    forbidden += ["amaranth", "cocotb"] * (package == "model")
    own = [name for name in MODULES if name.split(".")[1] == package]
    prefixes = tuple(f"{each}." for each in forbidden)
    assert own and not [(a, b) for a in own for b in IMPORTS[a] if f"{b}.".startswith(prefixes)]


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(MODULES)  # or it raises


def test_no_folder_has_over_20_files():
    assert max(Counter(path.parent for path in FILES).values()) <= 20


def test_every_folder_below_the_top_is_a_package():
    assert all(path.with_name("__init__.py").exists() for path in FILES)


def test_commands_that_need_no_hardware_import_no_amaranth(tmp_path):
    model, data = (str(ROOT / "examples/digits" / name) for name in ("digits.onnx", "digits.csv"))
    folder, out = str(tmp_path / "core"), str(tmp_path / "y.csv")
    commands = [
        ["inspect", folder],
        ["predict", folder, "--data", data, "-o", out],
        ["compare", folder, "--data", data],
        ["train", "-d", data, "--layers", "64,10", "-t", "1"],
    ]
    script = (
        "import sys; from neurofab.cli import main\n"
        f"assert not any(map(main, {commands!r}))\n"
        "assert not {'amaranth', 'cocotb'} & set(sys.modules)\n"
    )
    assert main(["build", model, "--data", data, "--bits", "8", "--no-sim", "-o", folder]) == 0
    subprocess.run([sys.executable, "-c", script], check=True)

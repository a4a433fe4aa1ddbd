import ast

import pytest

from neurofab import hw
from support import ROOT


def test_type_checkers_are_told_the_names_that_the_package_offers():
    stub = ast.parse((ROOT / "hw/__init__.pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    declared = {each.name: f"neurofab.hw.{node.module}" for node in imports for each in node.names}
    assert {name: getattr(hw, name).__module__ for name in hw.__all__} == declared


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="Nothing"):
        from neurofab.hw import Nothing  # noqa: F401

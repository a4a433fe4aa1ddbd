"""The three tests that every formal proof gets."""

import inspect
import sys
import textwrap

import pytest

from monitors import Harness
from neurofab.sim.simulators import cache_folder


def suite(faults):
    """`faults` has each proof, with what it must find: a function, and a change to its source."""
    each_proof = pytest.mark.parametrize("proof", faults, ids=name_of)
    planted = [(proof, *fault) for proof, its_faults in faults.items() for fault in its_faults]

    @pytest.mark.skipif(
        not (cache_folder() / "prover/complete").exists(), reason="the prover is not fetched"
    )
    class Suite:
        @pytest.fixture
        def make(self, monkeypatch):
            return lambda dut, **options: Harness(dut, monkeypatch, **options)

        @each_proof
        def test_it_is_proved(self, proof, make, tmp_path):
            assert proof(make).holds(tmp_path)

        @each_proof
        def test_its_covers_are_met(self, proof, make, tmp_path):
            assert not proof(make).holds(tmp_path, covers=True)

        @pytest.mark.parametrize(("proof", "function", "right", "wrong"), planted, ids=name_of)
        def test_it_fails_on_a_planted_fault(
            self, proof, function, right, wrong, make, tmp_path, monkeypatch
        ):
            monkeypatch.setattr(function, "__code__", changed_code(function, right, wrong))
            assert not proof(make).holds(tmp_path)

    return Suite


def changed_code(function, right, wrong):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1
    # Within a class, so that `super()` still works.
    source = "class Faulty:\n" + textwrap.indent(source.replace(right, wrong), "    ")
    exec(source, dict(vars(sys.modules[function.__module__])), made := {})
    return vars(made["Faulty"])[function.__name__].__code__


def name_of(case):
    return getattr(case, "__qualname__", "")

import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from neurofab.model import CheckFailed, Format, InputError, approximate
from neurofab.model.activations import softmax
from neurofab.model.units.approximation import resolve
from neurofab.model.units.heads import softmax_head
from support import FUNCTIONS, formats


def errors(unit, function):
    x = np.arange(unit.input.min_code, unit.input.max_code + 1)
    true = np.clip(function(x * unit.input.step), unit.output.min_value, unit.output.max_value)
    return np.abs(unit(x) - true / unit.output.step), unit(x), true


@settings(max_examples=300)
@given(
    st.sampled_from(FUNCTIONS),
    formats(),
    formats(),
    st.sampled_from(["auto", "lut", "piecewise"]),
    st.sampled_from([None, None, 0.5, 2.5, 40]),
)
def test_bound_monotony_and_oddness_hold_in_odd_formats(name, input, output, method, bound):
    unit = approximate(name, input, output, method, bound)
    error, y, true = errors(unit, resolve(name)[1])
    is_odd = name in ("tanh", "linear") and input.signed and output.signed
    # An odd unit never gives the lowest code, as its negative has no code.
    judged = true > output.min_value + output.step if is_odd else slice(None)
    limit = 0.5 if method == "lut" else bound or 1
    assert (error[judged] <= limit + 1e-9).all() and (limit == 0.5 or (error[judged] < limit).all())
    assert error.max() <= max(limit, 1)
    if (np.diff(true) >= 0).all():
        assert (np.diff(y) >= 0).all()
    if is_odd:
        unclipped = np.maximum(y[1:], -output.max_code)
        assert (unclipped == -unclipped[::-1]).all()


def test_tanh_is_odd_even_where_it_reaches_the_formats_end():
    y = approximate("tanh", "Q4.8", "Q1.7").outputs
    assert (y[1:] == -y[:0:-1]).all() and y[0] == -127


def test_a_steep_unit_is_still_a_small_part_of_its_table():
    lines, table = (approximate("tanh", "Q4.12", "Q1.15", method) for method in ("auto", "lut"))
    assert lines.table_bits < table.table_bits / 20


def test_a_looser_bound_needs_a_smaller_table():
    tight, loose = (approximate("sigmoid", "Q4.8", "UQ0.12", max_error=e) for e in (None, 8))
    assert (
        loose.table_bits < tight.table_bits
        and 1 < errors(loose, resolve("sigmoid")[1])[0].max() < 8
    )


@pytest.mark.parametrize("function", [np.sin, math.atan, np.abs, np.sign, lambda x: -(x**3)])
def test_a_users_own_function(function):
    unit = approximate(function, "Q3.9", "Q3.9")
    error, _, _ = errors(unit, np.vectorize(function))
    assert error.max() < 1


def test_plan_has_its_published_values_and_error():
    unit = approximate("sigmoid", "Q4.8", "UQ1.12", "plan")
    x = np.array([0, 0.5, 1, 2, 3, 5, -1])
    published = [0.5, 0.625, 0.75, 0.875, 0.9375, 1, 0.25]
    assert (unit(x * 256) / 4096).tolist() == published
    for name, low, high in (("sigmoid", 0.0189, 0.019), ("tanh", 0.0378, 0.038)):
        error, y, _ = errors(approximate(name, "Q4.8", "Q2.16", "plan"), resolve(name)[1])
        assert low < error.max() / 2**16 < high and (np.diff(y) >= 0).all()
    with pytest.raises(CheckFailed):
        approximate("sigmoid", "Q4.8", "UQ0.12", "plan", max_error=1)


@pytest.mark.parametrize(
    "arguments",
    [
        ("relu", "Q4.4", "Q4.4", "plan"),
        ("tanh", "Q5.20", "Q1.7"),
        ("tanh", "Q4.4", "Q1.7", "cordic"),
        ("tanh", "Q4.4", "Q1.7", "auto", 0.3),
        (np.sqrt, "Q4.4", "Q4.4"),
    ],
)
def test_what_cannot_be_done_is_refused(arguments):
    with pytest.raises(InputError):
        approximate(*arguments)


@given(st.integers(1, 40), st.integers(-1, 12), st.integers(2, 11), st.sampled_from([1, 30]))
def test_softmax_keeps_its_bound_and_the_ranking(classes, fraction, bits, spread):
    logit = Format(True, 6, fraction)
    head = softmax_head(logit, classes, Format(False, 0, bits))
    codes = logit.encode(np.random.default_rng(0).uniform(-spread, spread, (300, classes)))
    y = head(codes.T).T
    true = np.minimum(softmax(logit.decode(codes)) * 2**bits, 2**bits - 1)
    assert np.abs(y - true).max() <= head.error_bound <= 1
    assert (np.diff(np.take_along_axis(y, codes.argsort(axis=1), axis=1)) >= 0).all()

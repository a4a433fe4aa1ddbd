import math
from fractions import Fraction

import pytest
from hypothesis import given, strategies as st

from neurofab.model import Format, InputError


@pytest.mark.parametrize(
    ("text", "width", "low", "high"),
    [
        ("Q6.10", 16, -32, 32 - 2**-10),  # ap_fixed<16,6>
        ("UQ1.4", 5, 0, 1.9375),
        ("Q-2.10", 8, -0.125, 0.125 - 2**-10),
        ("uq12.-4", 8, 0, 4080),
    ],
)
def test_formats_have_their_published_ranges(text, width, low, high):
    format = Format.parse(text)
    assert (format.width, format.min_value, format.max_value) == (width, low, high)
    assert str(format) == text.upper()


@pytest.mark.parametrize("text", ["Q6", "6.10", "Q0.0", "Q-3.2", "Q30.30", "Q1.1x", ""])
def test_bad_formats_are_refused(text):
    with pytest.raises(InputError):
        Format.parse(text)


def test_rounding_is_half_up_and_saturates():
    values = [0.5, -0.5, -1.5, 0.49999999999999994, 1e308, -1e308]
    assert Format.parse("Q4.0").encode(values).tolist() == [1, 0, -1, 0, 7, -8]


@given(st.floats(-300, 300), st.integers(-3, 20))
def test_encoding_matches_exact_fractions(value, fraction):
    code = math.floor(Fraction(value) * Fraction(2) ** fraction + Fraction(1, 2))
    assert Format(True, 10, fraction).encode(value) == code


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.integers(2, 24))
def test_a_covering_format_is_the_finest_that_holds(low, span, width):
    format = Format.covering(low, low + span, width)
    finer = Format(format.signed, format.integer - 1, format.fraction + 1)
    assert format.holds(low, low + span) and not finer.holds(low, low + span)

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planner.report.numbers import count, interval, money, number, p_value, percent


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (number(0.012345), "0.0123"),
        (number(0.99996), "1.00"),
        (number(1234567.8), "1,234,568"),
        (number(-0.0), "0"),
        (number(2.5e-9), "2.50e-09"),
        (money(1_250_000), "1,250,000"),
        (money(12.5), "12.50"),
        (money(0.1 + 0.2), "0.3"),
        (percent(0.95), "95%"),
        (percent(0.9996), "99.96%"),
        (percent(0.999999), ">99.99%"),
        (percent(1e-7), "<0.01%"),
        (percent(-1e-15), "0%"),
        (percent(0.5, 1), "50.0%"),
        (p_value(1e-30), "<0.0001"),
        (p_value(0.0496), "0.0496"),
        (interval(1.0001, 1.0002), "1.0001 to 1.0002"),
        (interval(-math.inf, math.inf), "-∞ to ∞"),
        (count(1, "study", "studies"), "1 study"),
        (count(1200, "plan"), "1,200 plans"),
    ],
)
def test_examples(shown, expected):
    assert shown == expected


@given(st.none() | st.floats())
def test_any_value_gives_one_short_word(x):
    for shown in (number(x), money(x), percent(x), p_value(x)):
        assert "nan" not in shown and " " not in shown and len(shown) < 24


@given(st.floats(-1e300, 1e300))
def test_three_digits_are_kept(x):
    assert float(number(x).replace(",", "")) == pytest.approx(x, rel=0.0051, abs=1e-320)

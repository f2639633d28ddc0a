import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators import InputError
from scenarios.kinds import parse_kind
from scenarios.tables import read_table


def column(*cells):
    return read_table({"x": cells}, {"x": []})


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("−0.3", -0.3),
        ("–0,3", -0.3),
        ("(0.3)", -0.3),
        ("0.3-", -0.3),
        ("-$1,200.50", -1200.5),
        ("$-5", -5),
        ("1.234.567", 1234567),
        ("1.234,5 €", 1234.5),
        ("CHF 1’234.5", 1234.5),
        ("12,34,567", 1234567),
        ("1,5E-03", 0.0015),
        ("1.250e3", 1250),
        ("12.5%", 0.125),
        ("０．２５", 0.25),
        (".5", 0.5),
        ("Inf", math.inf),
        ("-Inf", -math.inf),
        ("∞", math.inf),
        ("TRUE", 1),
    ],
)
def test_spellings(cell, value):
    assert column(cell, "n/a").numbers("x")[0] == value


@pytest.mark.parametrize(
    "cell",
    ["1,2,3", "1.2.3", "31.01.2024", "2024-01-05", "1-2", "<0.001", "5k", "10²", "1_0", "-(1)"],
)
def test_what_is_no_number(cell):
    with pytest.raises(InputError, match=r"row 2: x is .* not a number"):
        column("1", cell).numbers("x")


def test_only_an_empty_cell_is_blank():
    table = column("1", "", " ", "NA", "#DIV/0!", "#N/A", "-")
    assert np.isnan(table.numbers("x")[1:]).all()
    assert table.blank("x").tolist() == [False, True, True, False, False, False, False]


def test_another_column_settles_the_decimal_mark():
    for other, expected in (("0,5", 250_000), ("0.5", 250), ("1.000.000", 250_000)):
        table = read_table({"cost": ["250.000"], "se": [other]}, {"cost": [], "se": []})
        assert table.numbers("cost") == [expected]


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]),
    st.sampled_from(["{}", "€{}", "{} EUR"]),
)
def test_money_in_any_convention(cents, marks, pattern):
    marks = str.maketrans(dict(zip(",.", marks, strict=True)))
    cells = [pattern.format(f"{amount / 100:,.2f}".translate(marks)) for amount in cents]
    assert column(*cells).numbers("x").tolist() == [amount / 100 for amount in cents]


def test_categories():
    codes, levels = column("b", "NA", "none", "b ", "", "#REF!").categories("x")
    assert (codes.tolist(), levels) == ([0, -1, 1, 0, -1, -1], ["b", "none"])
    codes, levels = column(2.0, math.nan, 1.5).categories("x")
    assert (codes.tolist(), levels) == ([1, -1, 0], ["1.5", "2"])


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("experiment", ["RCT", "RCTs", "trial", "Randomised controlled trial", "A/B test"]),
        ("observational", ["Observational study", "obs.", "non-randomised trial", "Case-control"]),
        ("calibration", ["Negative control", "negative_controls", "NCO", "calibration study"]),
        (None, ["", "study", "positive control", "meta-analysis", "placebo"]),
    ],
)
def test_kinds_in_users_words(kind, words):
    assert {parse_kind(word) for word in words} == {kind}


def test_a_family_is_one_however_it_is_typed():
    labels = ["CLAIMS", "claims", "claims.", "claims", "A+", "A-"]
    assert read_table({"family": labels}, {}).text("family") == [*["claims"] * 4, "A+", "A-"]

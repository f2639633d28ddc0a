"""Distribution functions against SciPy's, and the searches for a crossing."""

import numpy as np
import pytest
from scipy import stats

from estimators.crossing import bisect, first_crossing
from estimators.distributions import (
    chi_square_above,
    chi_square_critical,
    student_below,
    student_quantile,
)


def test_chi_square_tails_match_scipy():
    q, freedom = (part.ravel() for part in np.meshgrid([0.0, 0.3, 7.0, 90.0], [1, 2, 3, 8, 61]))
    assert chi_square_above(q, freedom) == pytest.approx(stats.chi2.sf(q, freedom), rel=1e-10)
    for freedom in (1, 40, 199):
        expected = stats.chi2.isf(0.01, freedom)
        assert chi_square_critical(0.01, freedom) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("freedom", [0.7, 5, 29.5, 30, 400, np.inf])
@pytest.mark.parametrize("probability", [0.025, 0.8, 0.9999995])
def test_students_distribution_matches_scipy(freedom, probability):
    t = student_quantile(probability, freedom)
    assert t == pytest.approx(stats.t.ppf(probability, freedom), rel=1e-6)
    assert student_below(t, freedom) == pytest.approx(probability, rel=1e-5)


def test_bisection_works_in_either_direction():
    assert bisect(lambda x: x * x > 2, 0, 5) == pytest.approx((2**0.5, 2**0.5))
    assert bisect(lambda x: x * x < 2, 5, 0) == pytest.approx((2**0.5, 2**0.5))
    assert bisect(lambda x: x > 41.5, 0, 1000, snap=round) == (41, 42)


def test_the_first_of_several_crossings_is_found():
    grid = np.linspace(0.1, 20, 30)
    assert first_crossing(lambda x: np.sin(x) < 0, grid) == pytest.approx(np.pi, abs=1e-3)
    assert first_crossing(lambda x: x > 0, grid) == 0.1
    assert first_crossing(lambda x: x < 0, grid) == np.inf

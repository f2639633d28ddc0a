import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators.value import SampleValue, WeightedVariance, sample_value


@pytest.mark.parametrize(("mean", "se"), [(1.0, 0.5), (1.3, 0.2), (0.6, 0.8), (1.5, 0.3)])
def test_the_value_is_what_acting_on_the_study_gains_in_a_simulation(mean, se):
    threshold, sd, stake = 1.0, 0.55, 2e6
    rng = np.random.default_rng(0)
    effect = rng.normal(mean, sd, 2_000_000)
    estimate = rng.normal(effect, se)
    believed = (mean / sd**2 + estimate / se**2) / (sd**-2 + se**-2)
    changed = (believed > threshold).astype(float) - (mean > threshold)
    gained = np.mean(stake * changed * (effect - threshold))
    sd_after = (sd**-2 + se**-2) ** -0.5
    assert sample_value(stake, mean - threshold, sd, sd_after) == pytest.approx(gained, rel=0.01)
    payoff = SampleValue(stake, abs(mean - threshold), sd, known=3.0)
    assert payoff.value(3.0 + se**-2) == pytest.approx(gained, rel=0.01)


def test_no_new_evidence_is_worth_nothing_and_perfect_evidence_the_expected_loss():
    assert sample_value(5.0, [0.0, 1.0], 2.0, [2.0, 3.0]).tolist() == [0, 0]
    assert sample_value(5.0, 0.0, 2.0) == pytest.approx(5 * 2 / np.sqrt(2 * np.pi))
    assert sample_value(5.0, 1e9, 1e-9) == 0


@given(st.floats(0.1, 3), st.floats(0.1, 5))
def test_the_slope_is_the_derivative_and_peaks_at_the_inflection(distance, sd):
    payoff = SampleValue(7.0, distance * sd, sd, known=1.0)
    points = 1.0 + (payoff.inflection() - 1.0) * np.array([0.5, 0.99, 1.0, 1.01, 9.0])
    step = 1e-5 * (points - 1.0)
    rise = payoff.value(points + step) - payoff.value(points - step)
    assert payoff.slope(points) == pytest.approx(rise / (2 * step), rel=1e-4)
    assert payoff.slope(points).argmax() == 2


def test_a_weighted_variance_counts_the_belief_and_stays_finite_without_one():
    payoff = WeightedVariance(np.array([2.0, 3.0]), np.array([4.0, 0.0]), np.full(2, 1e-3))
    assert payoff.value(np.array([6.0, 5.0])) == pytest.approx([-0.2, -0.6])
    assert payoff.value(np.zeros(2)) == pytest.approx([-0.5, -6000])

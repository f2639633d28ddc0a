import numpy as np
import pytest
from scipy.special import expit

from estimators import InputError, Kind, estimate_effect
from estimators.units import split_experiment

rng = np.random.default_rng(0)
EARLIER = rng.normal(size=100_000)
TREATED = rng.random(100_000) < 0.2
OUTCOME = EARLIER + 0.3 * TREATED + rng.normal(size=100_000)


def test_studies_and_controls_share_the_bias_that_the_propensity_implies():
    split = split_experiment(OUTCOME, TREATED, 7 * EARLIER + 50, rng=1)
    chance = expit(0.5 * EARLIER)
    bias = np.average(EARLIER, weights=chance) - np.average(EARLIER, weights=1 - chance)
    assert np.bincount(split.design.kind).tolist() == [1, 99, 99]
    assert split.effect == pytest.approx(OUTCOME[TREATED].mean() - OUTCOME[~TREATED].mean())
    for kind, mean in ((Kind.OBSERVATIONAL, 0.3 + bias), (Kind.CALIBRATION, bias)):
        z = ((split.y - mean) / split.design.se)[split.design.kind == kind]
        assert abs(z.mean()) < 0.3
        assert 0.8 < z.std() < 1.2


def test_calibration_recovers_the_whole_experiment():
    split = split_experiment(OUTCOME, TREATED, EARLIER)
    result = estimate_effect(split.design, split.y)
    assert result.lower < split.effect < result.upper
    assert result.se < split.design.se[0] / 4


def test_too_many_parts():
    with pytest.raises(InputError, match="parts must be from 2 to"):
        split_experiment(OUTCOME[:100], TREATED[:100], EARLIER[:100])

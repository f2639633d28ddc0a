"""The stated power of designs, against trials that are drawn unit by unit."""

import numpy as np
import pandas as pd
import pytest

import planner
from benchmarks.designs import detectable_effect, scenario_of, settings, simulated_power
from benchmarks.trials import TwoArms

TRIALS = 1500
SMALL = [
    pytest.param(trial, id=f"{trial.measure} {'ratio' if trial.ratio else 'difference'}, {label}")
    for label, trial in settings()
    if label in ("30 events", "5 clusters") and trial.ratio == (trial.measure in ("rate", "hazard"))
]


@pytest.mark.parametrize("trial", SMALL)
def test_small_trials_have_their_stated_power(trial):
    effect = detectable_effect(trial, "above")
    power = simulated_power(trial, effect, TRIALS, np.random.default_rng(0))
    assert power == pytest.approx(0.8, abs=0.02 + 2 * np.sqrt(0.16 / TRIALS))


@pytest.mark.parametrize(("steps", "size"), [(40, 1), (7, 30)])
def test_the_trials_are_analysed_as_effect_analyses_them(steps, size):
    trial = TwoArms("risk", False, steps, {"baseline": 0.3, "icc": 0.05, "cluster_size": size})
    treated, untreated = trial.draw(0.1, 1, np.random.default_rng(0))
    outcome = np.append(treated.outcome, untreated.outcome)
    unit = np.arange(len(outcome))
    table = pd.DataFrame({"y": outcome, "arm": unit < treated.outcome.size, "site": unit // size})
    cluster = "site" if size > 1 else None
    found = planner.effect(table, outcome="y", treatment="arm", cluster=cluster).to_dict()
    expected = np.ravel(trial.analyse(treated, untreated))
    assert [found["estimate"], found["se"], found["df"]] == pytest.approx(expected)


def test_simulate_gives_a_design_the_se_of_the_tested_effect():
    scenario = scenario_of(TwoArms("risk", False, 200, {"baseline": 0.15}))
    run = planner.simulate(scenario, reps=4000)
    assert run.effect > 1.15 * 2.8 * run.predicted_se
    assert run.methods["calibrated"].power == pytest.approx(0.8, abs=0.02)

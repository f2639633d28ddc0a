"""`planner.simulate`, against what can be worked out by hand."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import planner
import scenarios
from estimators import InputError, NoAnswerError
from scenarios import Family, Scenario, Study
from scenarios.examples import EXAMPLES


def forced(*rows, **family):
    """A scenario whose plan is these rows of (kind, se, copies)."""
    studies = [
        Study(name=kind, kind=kind, se=se, cost=1, min_count=copies, max_count=copies)
        for kind, se, copies in rows
    ]
    families = {"claims": Family(**family)} if family else {}
    budget = sum(row[2] for row in rows)
    return Scenario(budget=budget, studies=studies, families=families, bias_correlation=0.0)


TRIAL = forced(("experiment", 2.0, 1))
FAMILY = forced(("observational", 1.0, 20), ("calibration", 1.0, 20), bias_sd=1.0)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_delivers_what_it_predicts(name):
    run = planner.simulate(scenarios.example(name), reps=3000)
    default = run.methods["calibrated"]
    assert default.coverage >= 0.935
    assert default.median_width == pytest.approx(run.plan.width, rel=0.12)
    assert default.power == pytest.approx(0.8, abs=0.03)
    assert run.methods["calibrated-unguarded"].rmse == pytest.approx(run.predicted_se, rel=0.1)


def test_the_published_procedure_has_three_times_the_error():
    run = planner.simulate(scenarios.example("paper"), reps=2000)
    theirs = run.others["published"].methods["plug-in"]
    assert theirs.rmse > 3 * run.methods["calibrated"].rmse
    assert theirs.coverage < 0.3


def test_one_experiment_has_its_textbook_figures():
    figures = planner.simulate(TRIAL, reps=40_000, effect=-4.0).methods["experiments"]
    power = stats.norm.cdf(2 - 1.96)
    for key, exact, error in [
        ("rmse", 2, 2 / np.sqrt(80_000)),
        ("bias", 0, 2 / 200),
        ("coverage", 0.95, np.sqrt(0.95 * 0.05) / 200),
        ("power", power, np.sqrt(power * (1 - power)) / 200),
    ]:
        assert getattr(figures, key) == pytest.approx(exact, abs=4 * error)
        assert getattr(figures, f"{key}_mc_se") == pytest.approx(error, rel=0.05)
    assert figures.median_width == pytest.approx(4 * 1.959964)


def test_the_median_widths_error_is_its_scatter_over_seeds():
    plan = planner.plan(FAMILY)
    runs = [planner.simulate(plan, reps=100, rng=seed).methods["calibrated"] for seed in range(30)]
    scatter = np.std([run.median_width for run in runs], ddof=1)
    assert np.mean([run.median_width_mc_se for run in runs]) == pytest.approx(scatter, rel=0.35)


@pytest.mark.parametrize(
    ("scenario", "truth", "variance", "bias"),
    [
        (FAMILY, {"true_bias_sd": 3.0}, 1.0, 0),
        (FAMILY, {"true_bias_sd": {"claims": 0.0}}, 0.1, 0),
        (FAMILY, {"true_mismatch_sd": 1.0}, 1.2, 0),
        (FAMILY, {"missed_bias": -2.0}, 4.2, -2),
        (FAMILY, {"bias_shape": "skewed", "true_bias_sd": 2.0}, 0.5, 0),
        (TRIAL, {"true_experiment_sd": 3.0}, 13.0, 0),
    ],
)
def test_the_truth_may_differ_from_the_assumptions(scenario, truth, variance, bias):
    run = planner.simulate(scenario, reps=3000, **truth)
    figures = run.methods["calibrated"]
    assert run.predicted_se == planner.plan(scenario).se
    assert figures.rmse == pytest.approx(np.sqrt(variance), abs=4 * figures.rmse_mc_se)
    assert figures.bias == pytest.approx(bias, abs=4 * figures.bias_mc_se)


def test_heavy_tails_narrow_the_usual_interval():
    normal, heavy = (
        planner.simulate(FAMILY, reps=500, true_bias_sd=5.0, bias_shape=shape).methods["calibrated"]
        for shape in ("normal", "heavy-tailed")
    )
    assert heavy.median_width < 0.92 * normal.median_width


def test_figures_depend_on_the_seed_and_not_on_the_workers():
    plan = planner.plan(FAMILY)
    alone = planner.simulate(plan, reps=2500, rng=3)
    with ThreadPoolExecutor(3) as executor:
        assert planner.simulate(plan, reps=2500, rng=3, executor=executor).methods == alone.methods
    assert planner.simulate(plan, reps=2500, rng=4).methods != alone.methods


def test_an_interruption_keeps_the_finished_runs():
    def stop(done, _total):
        if done == 1:
            raise KeyboardInterrupt

    run = planner.simulate(FAMILY, reps=5000, progress=stop)
    assert (run.interrupted, run.reps, run.others) == (True, 1000, {})


def test_a_rival_too_large_to_simulate_is_named():
    studies = [
        Study(name="trial", kind="experiment", se=0.001, cost=1e7),
        Study(name="cohort", kind="observational", se=1, cost=1, max_count=float("inf")),
        Study(name="control", kind="calibration", se=1, cost=1, max_count=float("inf")),
    ]
    scenario = Scenario(budget=1e7, studies=studies, families={"claims": Family(bias_sd=2.0)})
    run = planner.simulate(scenario, reps=50)
    assert run.too_large == ("published",)
    assert "published" not in run.others


def test_every_fault_is_listed_at_once():
    with pytest.raises(InputError) as caught:
        planner.simulate(
            FAMILY, reps=0, rng=-1, effect=np.nan, true_bias_sd={"claim": -1}, bias_shape="skew"
        )
    assert len(caught.value.faults) == 6
    assert "Did you mean 'claims'?" in str(caught.value)


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (TRIAL, {"true_bias_sd": 1.0}, "only experiments"),
        (forced(("experiment", 1.0, 10**7)), {}, "at most 1,000,000 can be simulated"),
        (forced(("experiment", 1.0, 10**5)), {"reps": 10**5}, "at most 20,000"),
    ],
)
def test_what_cannot_be_done_is_refused(scenario, options, message):
    with pytest.raises(InputError, match=message):
        planner.simulate(scenario, **options)


def test_a_finished_plan_takes_no_planning_options():
    with pytest.raises(InputError, match="already made"):
        planner.simulate(planner.plan(TRIAL), budget=5)


def test_a_plan_that_cannot_be_analysed_has_no_answer():
    scenario = forced(("observational", 1.0, 1), ("calibration", 1.0, 1), bias_sd=1.0)
    with pytest.raises(NoAnswerError):
        planner.simulate(scenario, objective="variance")


def test_a_generator_gives_a_seed_that_repeats_the_run():
    plan = planner.plan(FAMILY)
    run = planner.simulate(plan, reps=50, rng=np.random.default_rng(5))
    assert planner.simulate(plan, reps=50, rng=run.seed).rows() == run.rows()
    assert run.rows()[0]["rmse"] == run.methods["calibrated"].rmse

"""`planner.simulate`, against what can be worked out by hand."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import planner
import scenarios
from estimators import InputError, NoAnswerError
from scenarios import Family, Question, Result, Scenario, Study
from scenarios.examples import EXAMPLES

CASES = Path(__file__).parents[2] / "cases"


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


def check_promises(run):
    """Width within 5%, power within 2 points and value within 5%, beyond Monte Carlo error."""
    for question in run.questions.values():
        if found := question.methods.get("calibrated"):
            stated = question.predicted
            slack = 0.05 * stated.width + 2 * found.median_width_mc_se
            assert found.median_width == pytest.approx(stated.width, abs=slack)
            assert found.power == pytest.approx(stated.power, abs=0.02 + 2.5 * found.power_mc_se)
    if run.value is not None:
        assert run.value == pytest.approx(run.plan.value, abs=0.05 * run.value + run.value_mc_se)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_delivers_what_it_predicts(name):
    run = planner.simulate(scenarios.example(name), reps=1500)
    check_promises(run)
    answered = [question for question in run.questions.values() if question.methods]
    assert answered
    for question in answered:
        found = question.methods["calibrated"]
        assert question.effect == 0 or question.predicted.power == pytest.approx(0.8, abs=1e-3)
        assert found.coverage + 2 * found.coverage_mc_se >= 0.935
        assert found.rmse == pytest.approx(question.predicted.se, rel=0.15)


def test_a_second_round_after_a_conflict_delivers_what_it_predicts():
    run = planner.simulate(CASES / "model" / "conflict.toml", reps=1000, budget=15_400_000)
    check_promises(run)
    assert run.methods["calibrated"].coverage > 0.9


@pytest.mark.parametrize(("so_far", "conclusive"), [(0.0, False), (6.0, True)])
def test_completed_results_stay_as_they_are(so_far, conclusive):
    result = Result(name="first", kind="experiment", estimate=so_far, se=1.0)
    scenario = forced(("experiment", 30.0, 1)).replace(results=[result])
    figures = planner.simulate(scenario, reps=2000, effect=3.0).methods["calibrated"]
    # The new trial is too weak to move the answer, unless it disagrees by chance.
    assert (figures.power > 0.6) if conclusive else (figures.power < 0.02)
    assert figures.coverage > 0.93


def test_seven_markets_are_not_promised_the_power_of_a_known_se():
    scenario = CASES / "designs" / "few_clusters.toml"
    seven = planner.simulate(scenario, budget=230_000, effect=4.3, reps=4000)
    assert seven.plan.selected[0].units == 7
    assert seven.plan.power(4.3) == pytest.approx(0.628, abs=0.005)
    assert seven.methods["calibrated"].power == pytest.approx(0.628, abs=0.025)
    assert seven.methods["calibrated"].coverage == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(("correlation", "variance"), [(0.9, 1.055), (0.5, 0.675)])
def test_biases_may_be_more_alike_than_assumed(correlation, variance):
    figures = planner.simulate(FAMILY, reps=1500, true_bias_correlation=correlation).methods
    default = figures["calibrated"]
    assert default.rmse == pytest.approx(variance**0.5, abs=4 * default.rmse_mc_se)
    assert default.coverage < 0.75


def test_false_positives_and_power_are_tabled_against_missed_bias():
    studies = [
        Study(name="trial", kind="experiment", se=2.0, cost=40),
        Study(name="cohort", kind="observational", se=1.0, cost=1),
        Study(name="control", kind="calibration", se=1.0, cost=1, max_count=1),
    ]
    family = Family(bias_sd=0.0, bias_sd_known=True)
    scenario = Scenario(budget=40, studies=studies, families={"claims": family})
    run = planner.simulate(scenario, reps=2000, effect=4.0, bias_table=[0, -9, 2])
    assert [(row.missed_bias, row.plan) for row in run.bias_table] == [
        (bias, plan) for bias in (-9, 0, 2) for plan in ("plan", "experiments_only")
    ]
    for row in run.bias_table:
        bias, se = (row.missed_bias, 2**0.5) if row.plan == "plan" else (0.0, 2.0)
        false_positives = stats.norm.sf(1.96 - np.array([bias, -bias]) / se).sum()
        assert row.false_positives == pytest.approx(false_positives, abs=0.035)
        assert row.power == pytest.approx(stats.norm.sf(1.96 - (4 + bias) / se), abs=0.035)
    assert run.rows()[0]["false_positives"] == run.bias_table[0].false_positives


def test_a_margin_is_tested_at_no_effect_and_on_one_side():
    scenario = TRIAL.replace(questions={"harm": Question(threshold=5.0)})
    run = planner.simulate(scenario, reps=8000, bias_table=[0])
    assert run.effect == 0
    assert run.methods["calibrated"].power == pytest.approx(stats.norm.cdf(2.5 - 1.96), abs=0.02)
    assert run.bias_table[0].false_positives == pytest.approx(0.025, abs=0.007)


def staked(**changes):
    """Two questions with stakes, each of which one trial can answer."""
    questions = {
        "near": Question(threshold=1.0, belief=(-0.96, 2.96), stake=1000),
        "far": Question(threshold=0.0, belief=(-0.92, 6.92), stake=500),
    }
    studies = [
        Study(name=name, kind="experiment", question=name, se=1, cost=1) for name in questions
    ]
    return Scenario(budget=2, questions=questions, studies=studies).replace(**changes)


def test_the_money_gained_is_the_value_of_sample_information():
    run = planner.simulate(staked(), reps=6000)
    for name, stake, distance, sd in (("near", 1000, 0, 1), ("far", 500, 3, 2)):
        movement = sd**2 / np.hypot(sd, 1)
        exact = stake * stats.norm(-distance, movement).expect(lb=0)
        gain = run.questions[name].gain
        assert gain.value == pytest.approx(exact, abs=3.5 * gain.mc_se)
    assert run.value == pytest.approx(sum(each.gain.value for each in run.questions.values()))
    assert (run.methods, run.effect, run.to_dict()["value"]) == ({}, None, run.value)


def test_the_values_error_is_its_scatter_over_seeds():
    plan = planner.plan(staked())
    runs = [planner.simulate(plan, reps=300, rng=seed) for seed in range(30)]
    scatter = np.std([run.value for run in runs], ddof=1)
    assert np.mean([run.value_mc_se for run in runs]) == pytest.approx(scatter, rel=0.35)


def test_results_so_far_are_not_counted_as_gained():
    result = Result(name="pilot", kind="experiment", question="near", estimate=2.0, se=1.0)
    run = planner.simulate(staked(results=[result]), reps=4000)
    gain, stated = run.questions["near"].gain, run.questions["near"].predicted.value
    assert stated < 30
    # Two trials that disagree by chance count for less than the plan's normal model says.
    assert 0.5 * stated < gain.value < stated + 3 * gain.mc_se


def test_a_plan_that_buys_nothing_gains_nothing():
    run = planner.simulate(staked(budget=0), reps=100)
    assert (run.value, run.value_mc_se) == (0, 0)
    assert "no new study" in run.report().blocks[1].text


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
    run = planner.simulate(scenario, reps=1500, **truth)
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
            FAMILY,
            true_bias_correlation=2,
            bias_table=[np.inf],
            reps=0,
            rng=-1,
            effect=np.nan,
            true_bias_sd={"claim": -1},
            bias_shape="skew",
        )
    assert len(caught.value.faults) == 8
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

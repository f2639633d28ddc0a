"""Controls that repeat across families, and benchmarks."""

import numpy as np
import pytest

from benchmarks import networks
from estimators import BiasModel, Design, Kind, estimate_effect
from estimators.calibrated import (
    CorrelationSource,
    Guards,
    benchmark_differences,
    calibrate,
    calibrated_interval,
    diagnostics,
    fit_network,
)
from estimators.forecast.sampling import draw_errors
from tests.support.oracle import random_design

TRIAL, STUDY, CONTROL = Kind


def network(families, controls, correlation, seed=0, shape="normal"):
    """One study and the same controls in each family. The design leaves ρ to be learnt."""
    rng = np.random.default_rng(seed)
    design = Design(
        kind=np.tile([STUDY] + [CONTROL] * controls, families),
        se=rng.uniform(0.03, 0.1, families * (controls + 1)),
        family=np.arange(families).repeat(controls + 1),
        question=np.tile(np.arange(controls + 1), families),
        families=[BiasModel(0.3)] * families,
        bias_correlation=correlation,
    )
    return design.replace(bias_correlation=None), draw_errors(design, 1, rng, shape)[0]


@pytest.mark.parametrize("correlation", [0.0, 0.3, 0.6, 0.9, 1.0])
def test_the_correlation_is_learnt_from_repeats(correlation):
    design, y = network(5, 100, correlation)
    fit = fit_network(design, y)
    median, lower, upper = fit.correlation
    assert lower < median < upper < lower + 0.25
    assert median == pytest.approx(correlation, abs=0.1)
    assert (fit.repeats, fit.correlation_source) == (100, CorrelationSource.LEARNT)
    assert fit.bias_sd[:, 0] == pytest.approx(
        np.sqrt(y.reshape(5, -1).var(axis=1) - 0.07**2), rel=0.05
    )


@pytest.mark.parametrize(
    ("stated", "use", "source"),
    [
        (0.9, "stated", CorrelationSource.GIVEN),
        (0.0, "stated", CorrelationSource.REJECTED),
        (0.0, "fixed", CorrelationSource.GIVEN),
    ],
)
def test_a_stated_correlation_stands_unless_the_controls_reject_it(stated, use, source):
    design, y = network(4, 15, 0.9)
    fit = calibrate(design.replace(bias_correlation=stated, correlation_use=use), y)
    assert fit.correlation_source == source
    if source == CorrelationSource.GIVEN:
        assert fit.bias_correlation == stated
    else:
        assert fit.se == pytest.approx(calibrate(design, y).se, rel=1e-3)


@pytest.mark.parametrize("controls", [3, 10])
def test_a_true_correlation_is_seldom_rejected(controls):
    design = network(4, controls, 0.9)[0].replace(bias_correlation=0.9)
    fit = calibrate(design, draw_errors(design, 400, np.random.default_rng(0)))
    assert np.mean(fit.correlation_source == CorrelationSource.REJECTED) < 0.025
    assert np.mean(fit.conflict_p < 0.01) < 0.03
    assert np.mean(fit.lower * fit.upper < 0) > 0.935


def test_a_padded_batch_of_networks_equals_separate_fits():
    design, first = network(3, 24, 0.9)
    second = network(3, 24, 0.0, seed=1)[1]
    design = design.replace(bias_correlation=0.9)
    se = np.tile(design.se, (3, 1))
    se[2, (design.question > 12) | (design.family == 2)] = np.inf
    y = np.array([first, second, first])
    batch = calibrate(design, y, se=se)
    for row in range(3):
        kept = np.flatnonzero(np.isfinite(se[row]))
        alone = calibrate(design.take(kept), y[row, kept])
        assert alone.correlation_source == batch.correlation_source[row]
        limits = batch.lower[row], batch.upper[row]
        assert (alone.lower, alone.upper) == pytest.approx(limits, abs=0.01 * alone.se)


def test_heavy_tails_widen_the_interval_until_the_controls_are_covered():
    design, y = network(4, 60, 0.9)
    wild = np.isin(design.question, [1, 2, 3, 4, 5])
    y[wild] += 1.5 * (-1.0) ** design.question[wild]
    fit = calibrate(design, y)
    labels, p_values = diagnostics.held_out_questions(design, y)
    assert labels.tolist() == list(range(1, 61))
    assert fit.widening > 1.2
    assert 57 <= np.count_nonzero(p_values > 0.049) < 60

    few = np.flatnonzero(design.question < 20)
    assert calibrate(design.take(few), y[few]).widening == 1
    assert calibrate(design.replace(bias_correlation=0.0, correlation_use="fixed"), y).widening == 1


def test_a_held_out_control_is_answered_as_an_effect_would_be():
    design, y = network(3, 15, 0.9)
    design = design.replace(bias_correlation=0.9, correlation_use="fixed")
    p_values = diagnostics.held_out_questions(design, y)[1]
    controls = design.take(np.flatnonzero(design.question > 0))
    for label in (1, 2, 3):
        asked = controls.question == label
        as_effect = controls.replace(
            kind=np.where(asked, STUDY, CONTROL), question=controls.question * ~asked
        )
        refitted = calibrate(as_effect, y[design.question > 0]).p_value
        assert p_values[label - 1] == pytest.approx(refitted, abs=0.03)


def test_one_wild_database_does_not_carry_the_answer_away():
    design, y = network(6, 40, 0.95)
    y[0] += 1.0
    design.se[0] = 0.01
    fit = calibrate(design, y)
    assert fit.conflict_p < 0.01
    assert fit.lower < 0 < fit.upper
    independent = design.replace(bias_correlation=0.0, correlation_use="fixed")
    assert calibrate(independent, y).conflict_p > 0.01

    # A mismatch that was raised passes the test, so that the next round starts from it.
    raised = tuple(BiasModel(mismatch_sd=family.mismatch_sd) for family in fit.families)
    assert calibrate(design.replace(families=raised), y).se == pytest.approx(fit.se, rel=1e-3)


def test_real_controls_held_out_are_covered(data):
    [grid] = networks.read_grids(data)["SCCS benchmark"]
    case = networks.HeldOut.of(grid, None, np.random.default_rng(0))
    limits = case.default()
    assert networks.covered(limits) >= 0.925
    assert networks.score(limits) <= 0.95 * networks.score(case.pool_first())


def test_emulations_predict_their_trials(data):
    assert networks.emulations(data)


def benchmarks(differences, controls=(), trial_se=0.1):
    """A study of the effect at 2, a trial and a study for each difference, and some controls."""
    size = len(differences)
    design = Design(
        kind=[STUDY] + [TRIAL, STUDY] * size + [CONTROL] * len(controls),
        se=[0.05] + [trial_se, 0.05] * size + [0.05] * len(controls),
        question=np.r_[0, np.arange(1, size + 1).repeat(2), np.full(len(controls), -1)],
        families=[BiasModel()],
        experiment_sd=0.03,
    )
    effects = np.arange(size)
    return design, np.r_[2.0, np.column_stack([effects, effects + differences]).ravel(), controls]


@pytest.mark.parametrize("method", ["calibrated", "plug-in", "nonparametric"])
def test_a_benchmark_is_a_control_that_carries_its_experiments_noise(method):
    differences = np.random.default_rng(0).normal(1.5, 0.2, 12)
    design, y = benchmarks(differences)
    se = np.sqrt(0.05**2 + 0.1**2 + 0.03**2)
    plain = Design([STUDY] + [CONTROL] * 12, [0.05] + [se] * 12, families=[BiasModel()])
    fit = estimate_effect(design, y, method=method)
    expected = estimate_effect(plain, np.r_[2.0, differences], method=method)
    assert (fit.lower, fit.upper) == pytest.approx((expected.lower, expected.upper), abs=1e-5)
    assert fit.families[0].mismatch_sd == 0
    rows, found, found_se = benchmark_differences(design, y)
    assert rows.tolist() == list(range(2, 25, 2))
    assert (found, found_se) == (pytest.approx(differences), pytest.approx(se))


def test_what_benchmarks_show_beyond_the_controls_raises_the_mismatch():
    rng = np.random.default_rng(0)
    controls = rng.normal(0, np.hypot(0.1, 0.05), 60)
    design, y = benchmarks(rng.normal(0, np.sqrt(0.5**2 + 0.1**2 + 0.0134), 60), controls)
    fit = calibrate(design, y)
    assert fit.families[0].mismatch_sd == pytest.approx(0.5, rel=0.2)
    assert fit.families[0].bias_sd == pytest.approx(0.1, rel=0.3)
    assert fit_network(design, y).mismatch_sd == pytest.approx(fit.families[0].mismatch_sd)
    assert calibrate(design, y, guard_conflict=False).families[0].mismatch_sd == 0

    replications = np.array([y, benchmarks(np.zeros(60), controls)[1]])
    batch = calibrate(design, replications)
    assert batch.families[0].mismatch_sd == pytest.approx([fit.families[0].mismatch_sd, 0])
    assert batch.se[0] == pytest.approx(fit.se, rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_order_of_repeated_rows_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    design = random_design(rng, questions=4, repeats=5, size=60).replace(bias_correlation=None)
    y = rng.normal(0, 0.5, len(design.se))
    order = rng.permutation(len(y))
    fit, shuffled = calibrate(design, y), calibrate(design.take(order), y[order])
    for name in ("lower", "upper", "bias_correlation"):
        assert getattr(shuffled, name) == pytest.approx(getattr(fit, name), abs=1e-6, nan_ok=True)


def test_several_rows_in_a_cell_do_not_raise_the_correlation():
    design = network(4, 80, 0.4)[0]
    design = design.take(np.arange(len(design.se)).repeat(4)).replace(bias_correlation=0.4)
    y = draw_errors(design, 1, np.random.default_rng(0))[0]
    assert fit_network(design, y).correlation_source == CorrelationSource.GIVEN
    median = fit_network(design.replace(bias_correlation=None), y).correlation[0]
    assert median == pytest.approx(0.4, abs=0.1)


def test_a_question_without_an_experiment_says_nothing():
    design, y = benchmarks([1.4, 1.5, 1.7, 9.0])
    se = np.where((design.question == 4) & (design.kind == TRIAL), np.inf, design.se)
    kept = np.flatnonzero(design.question < 4)
    expected = calibrated_interval(design.take(kept), y[kept])
    assert calibrated_interval(design, y, se=se) == pytest.approx(expected)


def test_each_study_is_diagnosed_with_benchmarks_and_repeats():
    design, y = benchmarks([1.4, 1.5, 1.7, 1.6])
    figures = diagnostics.study_figures(design, y, calibrate(design, y), 0.95, Guards(True, True))
    assert figures.weight.sum() == pytest.approx(1)
    assert not figures.weight[design.kind == TRIAL].any()
    kept = np.flatnonzero(design.question != 1)
    assert figures.without[2] == pytest.approx(calibrate(design.take(kept), y[kept]).estimate)

    design, y = network(3, 10, 0.9)
    fit = calibrate(design, y)
    figures = diagnostics.study_figures(design, y, fit, 0.95, Guards(True, True))
    assert np.bincount(design.family, figures.weight) == pytest.approx(
        [f.weight for f in fit.families]
    )
    first = np.flatnonzero(design.family == 0)
    assert figures.lower[0] == pytest.approx(
        calibrate(design.take(first), y[first]).lower, abs=1e-3
    )

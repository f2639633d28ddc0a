"""The default estimator: published values, its special cases, its guards and its invariances."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from estimators import BiasModel, Design, InputError, Kind, kernel
from estimators.calibrated import (
    ControlsPosterior,
    Status,
    calibrate,
    calibrated_interval,
    held_out_p_values,
    leave_one_out,
)
from estimators.calibrated.fit import with_and_without_guard

TRIAL, STUDY, CONTROL = Kind
ONE_FAMILY = (BiasModel(),)
Z = stats.norm.ppf(0.975)


def studies(*rows, families=ONE_FAMILY, **options):
    """A design and its results, from rows of (kind, estimate, se[, family[, partner]])."""
    kind, y, se, family, partner = map(
        np.array,
        zip(*((*row, 0, -1) if len(row) == 3 else (*row, -1)[:5] for row in rows), strict=True),
    )
    family = np.where(kind == TRIAL, -1, family)
    return Design(kind, se * 1.0, family, partner, np.ones(len(y)), families, **options), y * 1.0


def family_rows(estimate, se=0.1, family=0):
    controls = [(CONTROL, bias, se, family) for bias in np.linspace(-se, se, 30)]
    return [(STUDY, estimate, se, family), *controls]


def ohdsi(data, name):
    """The negative controls of a file, and its one row of interest."""
    with (data / f"ohdsi_{name}.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if "NA" not in (row["logRr"], row["seLogRr"])]
    truth, interest = ("groundTruth", "1") if "groundTruth" in rows[0] else ("trueLogRr", "NA")
    kinds = {"0": CONTROL, interest: STUDY}
    return [
        (kinds[row[truth]], float(row["logRr"]), float(row["seLogRr"]))
        for row in rows
        if row[truth] in kinds
    ]


RELY = (TRIAL, np.log(1.5), np.log(1.9 / 1.2) / (2 * Z))


@pytest.mark.parametrize(
    ("name", "extra", "expected"),
    [
        ("sccs", [], (-0.059, -0.682, 0.570)),
        ("graham", [], (0.274, 0.015, 0.535)),
        ("graham", [RELY], (0.346, 0.176, 0.519)),
    ],
)
def test_real_analyses(data, name, extra, expected):
    fit = calibrate(*studies(*ohdsi(data, name), *extra))
    assert (fit.estimate, fit.lower, fit.upper) == pytest.approx(expected, abs=1e-3)


def test_southworth_conflicts_with_the_trial(data):
    fit = calibrate(*studies(*ohdsi(data, "southworth"), RELY))
    assert fit.conflict_p < 0.01
    assert fit.families[0].mismatch_sd > 0


@pytest.mark.parametrize("name", ["sccs", "case_control", "cohort_method", "southworth", "graham"])
@pytest.mark.parametrize(("key", "size"), [("bayesmeta", None), ("bayesmeta_first5", 5)])
def test_controls_alone_agree_with_bayesmeta(data, name, key, size):
    sets = json.loads((data / "reference.json").read_text())["negative_control_sets"]
    expected = sets[f"ohdsi_{name}.csv"][key]
    _, y, se = np.array([row for row in ohdsi(data, name) if row[0] == CONTROL][:size]).T
    posterior, levels = ControlsPosterior(y, se), (0.025, 0.5, 0.975)
    assert posterior.sd_quantiles(levels) == pytest.approx(expected["tau"], rel=0.005)
    for ours, theirs in (
        (posterior.mean_quantiles(levels), expected["mu"]),
        (posterior.prediction_quantiles(levels), expected["prediction"]),
    ):
        assert ours == pytest.approx(theirs, abs=0.005 * np.ptp(theirs))


@pytest.mark.parametrize("controls", [2, 3, 8, 300, 20_000])
@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
def test_noiseless_studies_give_students_interval(controls, level):
    biases = np.random.default_rng(controls).normal(size=controls)
    fit = calibrate(*studies((STUDY, 3, 1e-6), *((CONTROL, b, 1e-6) for b in biases)), level=level)
    exact = stats.t(controls - 1, 3 - biases.mean(), biases.std(ddof=1) * np.sqrt(1 + 1 / controls))
    assert (fit.lower, fit.upper) == pytest.approx(exact.interval(level), rel=5e-4, abs=5e-4)
    assert fit.p_value == pytest.approx(2 * exact.cdf(0), rel=2e-3)


def test_a_small_p_value_keeps_its_digits():
    fit = calibrate(*studies(*family_rows(0.7, 1.0), (TRIAL, 0.7, 0.1)))
    assert fit.p_value == pytest.approx(2 * stats.norm.sf(fit.estimate / fit.se), rel=0.02)
    assert fit.p_value < 1e-11


def test_an_se_below_the_estimates_resolution_is_never_zero():
    rows = (STUDY, 1e9, 1e-12), *[(CONTROL, 0, 1e-12)] * 5, (TRIAL, 1e9, 1e-12)
    fit = calibrate(*studies(*rows))
    assert fit.estimate == pytest.approx(1e9, rel=1e-15)
    assert 0 < fit.se < 1e-6
    assert 0 < fit.families[0].se < 1e-6


def test_one_experiment_is_its_own_answer():
    fit = calibrate(*studies((TRIAL, 0.3, 0.2), families=()))
    expected = 0.3, 0.2, 0.3 - Z * 0.2, 2 * stats.norm.sf(1.5)
    assert (fit.estimate, fit.se, fit.lower, fit.p_value) == pytest.approx(expected, rel=1e-12)
    assert np.isnan(fit.conflict_p)


def test_known_spreads_give_the_kernels_precision():
    model = BiasModel(0.3, True, mismatch_sd=0.1, bias_mean_se=0.5)
    rows = (STUDY, 1, 0.2), (CONTROL, 0, 0.1, 0, 0), (STUDY, 1, 0.4), (TRIAL, 1, 0.5)
    design, y = studies(*rows, families=(model,), experiment_sd=0.2, bias_correlation=0.6)
    assert calibrate(design, y).se == pytest.approx(kernel.precision(design) ** -0.5, rel=1e-12)


@pytest.mark.parametrize(
    ("rows", "status"),
    [
        ([(STUDY, 5, 0.1)] * 3, Status.NO_CONTROL),
        ([(CONTROL, 5, 0.1)] * 3, Status.NO_STUDY),
        ([(STUDY, 5, 0.1), (CONTROL, 0, 0.1)], Status.TOO_FEW),
    ],
)
def test_a_family_that_cannot_help_is_left_out(rows, status):
    fit = calibrate(*studies(*rows, (TRIAL, 1, 0.5)))
    assert (fit.estimate, fit.se, fit.families[0].status) == pytest.approx((1, 0.5, status))
    alone = calibrate(*studies(*rows))
    assert np.isnan(alone.estimate) and alone.se == np.inf


def test_one_pair_gives_the_plain_difference():
    fit = calibrate(*studies((STUDY, 5, 0.3), (CONTROL, 2, 0.4, 0, 0)))
    assert (fit.estimate, fit.se) == pytest.approx((3, 0.5), rel=1e-9)
    assert fit.families[0].status == Status.PAIRS_ONLY
    assert np.isnan(fit.families[0].bias_sd)


def test_experiments_that_agree_get_the_fixed_effect_interval():
    fit = calibrate(*studies((TRIAL, 0, 1), (TRIAL, 1.4, 1), families=()))
    assert (fit.experiment_sd, fit.se) == pytest.approx((0, np.sqrt(0.5)))


def test_experiments_that_disagree_get_a_spread_unless_it_is_fixed():
    design, y = studies((TRIAL, 0, 1), (TRIAL, 3, 1), (TRIAL, 6, 1), families=(), experiment_sd=1)
    fit = calibrate(design, y)
    assert fit.experiment_sd == pytest.approx(np.sqrt(np.var(y, ddof=1) - 1))
    assert np.sqrt(3) < fit.se < np.sqrt(3) * stats.t.ppf(0.975, 2) / Z
    assert calibrate(design, y, guard_spread=False).se == pytest.approx(np.sqrt(2 / 3))


def test_conflict_raises_the_mismatch_until_the_test_just_passes():
    design, y = studies(
        *family_rows(12), *family_rows(0.5, family=1), (TRIAL, 0, 1), families=(BiasModel(),) * 2
    )
    fit = calibrate(design, y)
    wrong, right = fit.families
    z = wrong.estimate / np.sqrt(1 + wrong.se**2 + wrong.mismatch_sd**2)
    assert (z, right.mismatch_sd) == pytest.approx((stats.norm.ppf(0.995), 0))
    assert fit.conflict_p == pytest.approx(
        2 * stats.norm.sf(wrong.estimate / np.hypot(1, wrong.se))
    )
    assert fit.estimate == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("trials", [[], [(TRIAL, 1, 50)]])
def test_families_that_disagree_share_a_mismatch_even_beside_a_weak_experiment(trials):
    rows = [row for index in range(3) for row in family_rows(index, family=index)]
    fit = calibrate(*studies(*rows, *trials, families=(BiasModel(),) * 3))
    own = fit.families[0]
    assert [family.mismatch_sd for family in fit.families] == pytest.approx([own.mismatch_sd] * 3)
    assert 2 / (own.se**2 + own.mismatch_sd**2) == pytest.approx(stats.chi2.isf(0.01, 2), rel=1e-4)


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = [(TRIAL, rng.normal(), np.exp(rng.normal())) for _ in range(draw(st.integers(0, 3)))]
    families = draw(st.integers(1, 3))
    for family in range(families):
        shift = draw(st.sampled_from([0, 0, 8]))
        for _ in range(draw(st.integers(1, 4))):
            rows.append((STUDY, rng.normal(shift), np.exp(rng.normal()), family))
            if rng.random() < 0.3:
                rows.append((CONTROL, rng.normal(), np.exp(rng.normal()), family, len(rows) - 1))
        for _ in range(draw(st.integers(2, 8))):
            rows.append((CONTROL, rng.normal(), np.exp(rng.normal()), family))
    return studies(*rows, families=(BiasModel(),) * families)


def assert_same(first, second):
    """Two intervals, to the accuracy of the quadrature."""
    assert np.array(first) == pytest.approx(np.array(second), abs=2e-3 * (first[3] - first[2]))


@given(cases(), st.sampled_from([1e-30, 1e-4, 1e3, 1e30]), st.floats(-1e4, 1e4))
def test_units_origin_and_row_order_do_not_matter(case, unit, shift):
    design, y = case
    order = np.random.default_rng(0).permutation(len(y))
    moved = unit * (y + shift * (design.kind != CONTROL))
    other = calibrated_interval(replace(design, se=unit * design.se).take(order), moved[order])
    restored = np.array(other) / unit - shift * np.array([1, 0, 1, 1])
    fit = calibrate(design, y)
    assert_same((fit.estimate, fit.se, fit.lower, fit.upper), restored)


@given(cases(), st.integers(0, 100))
def test_a_padded_batch_equals_separate_fits(case, position):
    design, y = case
    # Without its study's result, a paired control still has that study's shared bias.
    dropped = position % len(y)
    if dropped in design.partner:
        design = design.replace(bias_correlation=0.0)
    batch = leave_one_out(design, y, np.arange(len(y)))
    rest = np.delete(np.arange(len(y)), dropped)
    alone = calibrated_interval(design.take(rest), y[rest])
    if alone.se == np.inf:
        assert batch.se[dropped] == np.inf
    else:
        assert_same(alone, np.array(batch)[:, dropped])


def test_replications_equal_separate_fits_across_blocks():
    design, y = studies(*family_rows(0.3), (TRIAL, 0, 0.2))
    ys = np.random.default_rng(0).normal(y, 0.3, (3, 500, len(y)))
    batch = np.array(calibrated_interval(design, ys))
    for index in [(0, 0), (2, 23), (2, 24), (2, 499)]:
        assert_same(calibrated_interval(design, ys[index]), batch[:, *index])


def test_refitting_only_the_conflicts_equals_switching_the_guard_off():
    design, y = studies(*family_rows(0.5), (TRIAL, 0, 0.2))
    ys = np.random.default_rng(0).normal(y, design.se, (200, len(y)))
    guarded, unguarded = with_and_without_guard(design, ys)
    assert 20 < (guarded.estimate != unguarded.estimate).sum() < 180
    for ours, guard in ((guarded, True), (unguarded, False)):
        expected = calibrated_interval(design, ys, guard_conflict=guard)
        assert np.array(ours) == pytest.approx(np.array(expected), abs=1e-4)


def test_a_count_stands_for_identical_results():
    design, y = studies(
        (STUDY, 1, 0.2), (CONTROL, 0, 0.1), (CONTROL, 1, 0.3), (TRIAL, 0, 0.3), (TRIAL, 2, 0.3)
    )
    count = np.array([2, 3, 4, 2, 1])
    copies = np.repeat(np.arange(5), count)
    counted = calibrated_interval(replace(design, count=count * 1.0), y)
    assert_same(counted, calibrated_interval(design.take(copies), y[copies]))


@pytest.mark.parametrize("size", [3, 6, 40])
def test_held_out_p_values_equal_refitting(size):
    rng = np.random.default_rng(size)
    se = np.exp(rng.normal(size=size))
    y = rng.normal(0, np.hypot(se, 0.5)) + 4 * (np.arange(size) == 1)
    expected = [
        calibrate(
            *studies(*((STUDY if i == held else CONTROL, y[i], se[i]) for i in range(size)))
        ).p_value
        for held in range(size)
    ]
    padded = held_out_p_values(np.append(y, np.nan), np.append(se, np.inf))
    assert padded == pytest.approx([*expected, np.nan], rel=2e-3, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("y", "se", "message"),
    [
        ([1], [-1], "An SE is -1"),
        ([1], [np.nan], "An SE is nan"),
        ([np.nan], [1], "An estimate is nan"),
        ([1e308], [1], "change the unit"),
    ],
)
def test_bad_numbers_are_refused(y, se, message):
    with pytest.raises(InputError, match=message):
        calibrate(studies((TRIAL, 0, 1))[0], y, se=se)

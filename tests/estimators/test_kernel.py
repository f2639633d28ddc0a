import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators import BiasModel, Design, Kind, kernel, precision
from estimators.kernel.benchmarks import MeanInformation
from estimators.kernel.questions import reduced_by_question
from tests.support.oracle import dense_precision, dense_weights, random_design, single_copies

generators = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.mark.parametrize(("questions", "repeats"), [(1, 0), (1, 2), (3, 0), (3, 2)])
def test_precision_equals_dense_generalised_least_squares(questions, repeats):
    rng = np.random.default_rng([questions, repeats])
    for _ in range(100):
        design = random_design(rng, questions, repeats)
        assert precision(design) == pytest.approx(dense_precision(design), rel=1e-8, abs=0)


@given(generators)
def test_a_tangent_touches_at_its_own_sums_and_bounds_all_others(rng):
    effect, sums = kernel.reduced(random_design(rng, rng.choice([1, 3]), rng.choice([0, 2])))
    tangent = effect.tangent(sums)
    assert tangent.value == pytest.approx(effect.precision(sums), rel=1e-9, abs=1e-9)
    others = np.exp(rng.normal(2, 3, (4, 50, sums.shape[1]))) * (rng.random((4, 50, 1)) < 0.8)
    others[[kernel.OBSERVED, kernel.CONTROL, kernel.PAIRED], :, -1] = 0.0
    bounds = tangent.constant + np.einsum("kg,kng->n", tangent.slopes, others)
    known = np.isinf(sums)[:, None]
    assert (effect.precision(np.where(known, np.inf, others)) <= bounds * (1 + 1e-9) + 1e-9).all()


@given(generators)
def test_any_factors_bound_the_precision_family_by_family(rng):
    effect, sums = kernel.reduced(random_design(rng))
    s, t = rng.normal(0, 3, 2)
    bound = effect.group_bounds(sums, s, t).sum() + s**2 + t**2
    assert bound >= effect.precision(sums) * (1 - 1e-12)
    assert effect.tangent(sums, (s, t)).value == pytest.approx(bound)


@given(generators)
def test_a_benchmarks_tangent_touches_and_bounds_its_information(rng):
    design = random_design(rng)
    effect, sums = kernel.reduced(design)
    linked = int(rng.integers(1, len(design.families) + 1))
    sums[kernel.CONTROL] = rng.exponential(50, sums.shape[1])
    means = rng.normal(size=linked)
    tangent = MeanInformation(effect, sums, linked).tangent(means)

    def excess(point):
        information = means @ MeanInformation(effect, point, linked).matrices() @ means
        return tangent.constant + (tangent.slopes * point).sum() - information

    assert excess(sums) == pytest.approx(0, abs=1e-7)
    for _ in range(5):
        assert excess(sums * np.exp(rng.normal(0, 2, sums.shape))) >= -1e-7


def test_nine_cohorts_cut_only_the_bias_that_they_do_not_share():
    def se(correlation):
        families = [BiasModel(0.3, bias_mean_se=0)]
        design = Design([1], 1e-6, count=9, families=families, bias_correlation=correlation)
        return precision(design) ** -0.5

    assert se(0) == pytest.approx(0.1)
    assert se(None) == se(0.9) == pytest.approx(0.3 * (0.9 + 0.1 / 9) ** 0.5)
    assert se(1) == pytest.approx(0.3)


def test_a_more_biased_family_is_not_subtracted_from_a_less_biased_one():
    families = [BiasModel(0.1, bias_mean_se=0), BiasModel(0.5, bias_mean_se=0)]
    design = Design([1, 1], 0.01, family=[0, 1], families=families)
    assert precision(design) == pytest.approx(1 / (0.01**2 + 0.1**2))
    assert dense_weights(single_copies(design))[0] == pytest.approx([1, 0])


def test_a_benchmark_is_a_control_with_the_noise_of_both_its_studies():
    kinds = [Kind.OBSERVATIONAL, Kind.OBSERVATIONAL, Kind.EXPERIMENT]
    design = Design(kinds, [0.1, 0.2, 0.3], None, -1, 1, [BiasModel(0.15)], 0.05, [0, 1, 1])
    variance = 0.1**2 + 0.2**2 + 0.3**2 + 0.05**2 + 2 * 0.15**2
    assert precision(design) == pytest.approx(1 / variance)
    assert kernel.reduced(design)[0].coupling is None


def test_a_control_whose_partner_is_left_out_is_an_ordinary_control():
    design = Design([1, 1, 2], [0.1, np.inf, 0.2], partner=[-1, -1, 1], families=[BiasModel(0.3)])
    assert precision(design) == pytest.approx(1 / (0.1**2 + 0.2**2 + 2 * 0.3**2))


@pytest.mark.parametrize("kind", ["observational", "calibration"])
def test_one_side_of_a_family_alone_is_worth_exactly_nothing(kind):
    design = Design([kind] * 9, 0.1 + np.arange(9) / 7, families=[BiasModel(0.3)])
    assert precision(design) == 0


def test_families_that_are_only_compared_with_each_other_are_worth_exactly_nothing():
    families = [BiasModel(0.3), BiasModel(0.1)]
    design = Design([1] * 4, 0.1, [0, 1, 0, 1], families=families, question=[0, 0, 1, 1])
    assert precision(design) == 0


def test_a_very_lopsided_family_keeps_its_digits():
    design = Design([1, 2], [1e-9, 1e3], families=[BiasModel()])
    assert precision(design) == pytest.approx(1e-6, rel=1e-12)


def test_each_of_several_questions_has_the_precision_of_the_dense_oracle():
    rng = np.random.default_rng(16)
    for _ in range(100):
        design = random_design(rng, questions=4, repeats=rng.choice([0, 2]), size=16)
        asked = int(rng.integers(1, 5))
        several, _, sums = reduced_by_question(design, asked, np.full(len(design.se), -1))
        expected = [dense_precision(design, question) for question in range(asked)]
        assert several.precisions(sums) == pytest.approx(expected, rel=1e-8, abs=0)


@given(generators)
def test_the_tangents_of_several_questions_touch_and_bound(rng):
    design = random_design(rng, questions=4, repeats=rng.choice([0, 2]), size=20)
    several, _, sums = reduced_by_question(design, 3, np.full(len(design.se), -1))
    constants, slopes = several.tangents(sums, np.arange(3))
    points = sums[:, None] * np.exp(rng.normal(0, 2, (4, 20, several.cells)))
    points[:, 0] = sums
    bounds = constants + np.einsum("qkc,knc->nq", slopes, np.nan_to_num(points, posinf=0))
    excess = bounds - several.precisions(points)
    assert excess[0] == pytest.approx(0, abs=1e-7)
    assert excess.min() >= -1e-7

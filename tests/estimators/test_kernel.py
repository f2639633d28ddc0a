import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators import BiasModel, Design, Kind, kernel
from scenarios import Family
from tests.support.enumeration import dense_precision

sizes = st.floats(0.02, 3.0)
spreads = st.just(0.0) | sizes
families = st.builds(Family, bias_sd=spreads, mismatch_sd=spreads, bias_mean_se=st.none() | spreads)
entries = st.tuples(st.sampled_from([*Kind, "pair"]), sizes, sizes, st.integers(0, 2))


def design_of(rows, models, experiment_sd=0.0):
    names = [row[0] for row in rows]
    return Design(
        np.array([Kind[row[1].upper()] for row in rows]),
        np.array([row[2] for row in rows]),
        np.array([-1 if row[1] == "experiment" else row[3] for row in rows]),
        np.array([names.index(row[4]) if row[4] else -1 for row in rows]),
        np.ones(len(rows)),
        tuple(models),
        experiment_sd,
    )


@given(st.lists(entries, min_size=1, max_size=14), st.tuples(*[families] * 3), spreads)
def test_precision_equals_dense_generalised_least_squares(drawn, models, experiment_sd):
    rows = []
    for index, (kind, se, control_se, family) in enumerate(drawn):
        if kind == "pair":
            rows.append((f"s{index}", "observational", se, family, None))
            rows.append((f"c{index}", "calibration", control_se, family, f"s{index}"))
        else:
            rows.append((f"s{index}", kind.name.lower(), se, family, None))
    design = design_of(rows, [model.bias_model() for model in models], experiment_sd)
    expected = dense_precision(rows, dict(enumerate(models)), experiment_sd)
    assert kernel.precision(design) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("kind", ["observational", "calibration"])
def test_one_side_of_a_family_alone_is_worth_exactly_nothing(kind):
    rows = [(f"s{i}", kind, 0.1 + i / 7, 0, None) for i in range(9)]
    assert kernel.precision(design_of(rows, [BiasModel(0.3)])) == 0


def test_a_very_lopsided_family_keeps_its_digits():
    rows = [("a", "observational", 1e-9, 0, None), ("b", "calibration", 1e3, 0, None)]
    assert kernel.precision(design_of(rows, [BiasModel()])) == pytest.approx(1e-6, rel=1e-12)


@given(st.tuples(spreads, spreads, spreads), sizes, st.floats(0, 1), st.floats(0, 1))
def test_every_tangent_is_a_bound_and_the_multipliers_touch(sums, mismatch, balance, trust):
    information = kernel.Information(*np.array(sums)[:, None])
    precision = kernel.family_precision(information, mismatch)[0]

    def bound(balance, trust):
        slopes, constant = kernel.tangent(balance, trust, mismatch)
        return np.ravel(slopes) @ sums + constant[0]

    assert bound(np.array([balance]), np.array([trust])) >= precision - 1e-12
    assert math.isclose(bound(*kernel.multipliers(information, mismatch)), precision, abs_tol=1e-12)

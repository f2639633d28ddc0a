import numpy as np
import pytest

from estimators import precision
from planner.solvers.decisions.objective import question_precisions
from planner.solvers.model.build import build_problem
from scenarios import Scenario
from scenarios.evidence.pool import study_pool
from tests.support.oracle import dense_precision

KNOWN = {"bias_sd_known": True}


def row(name, kind, se, **more):
    return {"name": name, "kind": kind, "se": se, **more}


def offered(*arguments, **more):
    return row(*arguments, cost=1, **more)


def done(*arguments, **more):
    return row(*arguments, estimate=0.0, **more)


SCENARIO = Scenario(
    budget=99,
    bias_correlation=0.6,
    families={
        "claims": {"bias_sd": 0.2, "bias_correlation": 0.8, **KNOWN},
        "records": {"bias_sd": 0.1, "mismatch_sd": 0.05, **KNOWN},
    },
    questions={"stroke": {}, "bleeding": {}},
    studies=[
        offered("trial", "experiment", {"stroke": 0.2, "bleeding": 0.3}),
        offered("cohort", "observational", {"stroke": 0.1, "bleeding": 0.15}, family="claims"),
        offered(
            "pair", "calibration", 0.1, family="claims", pairs_with="cohort", question="bleeding"
        ),
        offered("chart study", "observational", 0.1, family="records", question="stroke"),
        offered("any control", "calibration", 0.2, family="claims", max_count=3),
        offered("stroke control", "calibration", 0.1, family="claims", question="stroke"),
    ],
    results=[
        done("early", "calibration", 0.1, family="records", pairs_with="chart study"),
        done("old trial", "experiment", 0.1, question="old"),
        done("old cohort", "observational", 0.1, family="claims", question="old"),
        done("old charts", "observational", 0.1, family="records", question="old"),
        done("pilot", "experiment", 0.5, question="bleeding"),
    ],
)


def test_a_study_has_a_row_for_each_question_and_its_control_pairs_with_the_right_one():
    pool = study_pool(SCENARIO, SCENARIO.studies)
    design = pool.design
    assert design.se[pool.candidate == 0].tolist() == [0.2, 0.3]
    assert design.question[pool.candidate == 1].tolist() == [0, 1]
    assert (pool.candidate[design.partner[2]], design.se[design.partner[2]]) == (1, 0.15)
    assert pool.serves[[4, 5]].tolist() == [-1, 0]
    assert (design.correlation, *design.family_correlations) == (0.6, 0.8, 0.6)


def test_every_plan_has_the_dense_precision_on_top_of_its_results():
    problem = build_problem(SCENARIO)
    objective = question_precisions(problem)
    rng = np.random.default_rng(0)
    plans = rng.integers(0, problem.upper + 1, (40, len(problem.upper))).astype(float)
    for counts in filter(problem.fits, plans):
        programme = problem.pool.programme(problem.design(counts))
        expected = [dense_precision(programme.asking(question).design) for question in (0, 1)]
        assert objective.precisions(counts) == pytest.approx(expected, rel=1e-9)


def test_a_plan_starts_from_the_se_that_experiments_in_disagreement_leave():
    results = [row(f"lift {y}", "experiment", 0.08, estimate=y) for y in (1.45, 0.70, 1.05)]
    scenario = Scenario(budget=1, studies=[offered("lift", "experiment", 0.08)], results=results)
    pool = study_pool(scenario, scenario.studies)
    assert precision(pool.design) ** -0.5 == pytest.approx(pool.so_far.answers[""].se, rel=1e-6)
    analysis = pool.programme(pool.design).analysis
    assert (analysis.se.tolist(), analysis.experiment_sd) == ([0.08] * 4, 0.0)

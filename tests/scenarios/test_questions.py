import math

import pytest

from estimators import InputError
from scenarios import Scenario, Variant
from scenarios.variation.changes import apply_variant

TRIAL = {"name": "trial", "kind": "experiment", "cost": 1, "se": 1}
STAKED = {"belief": [0.5, 2.0], "stake": 10}
TWO = {"a": {}, "b": {}}


def test_a_belief_in_ratios_becomes_one_in_logs():
    scenario = Scenario(scale="ratio", questions={"a": STAKED | {"threshold": 1.3}})
    decision = scenario.decision("a")
    assert decision.threshold == math.log(1.3)
    assert (decision.mean, decision.sd) == pytest.approx((0, math.log(2) / 1.959964))


def test_which_questions_a_study_serves():
    studies = [
        TRIAL | {"se": {"a": 1, "b": 2}},
        TRIAL | {"name": "cohort", "kind": "observational", "question": "b"},
        TRIAL | {"name": "placebo", "kind": "calibration", "pairs_with": "cohort"},
        TRIAL | {"name": "control", "kind": "calibration"},
    ]
    scenario = Scenario(questions=TWO, studies=studies)
    served = [scenario.questions_of(study) for study in scenario.studies]
    assert served == [("a", "b"), ("b",), ("b",), ("a", "b")]


def test_a_range_of_spreads_is_planned_at_its_geometric_middle():
    family = Scenario(families={"claims": {"bias_sd": [0.02, 0.32]}}).families["claims"]
    assert family.planned_bias_sd == pytest.approx(0.08)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"questions": {"a": {"stake": 1}}}, "a stake needs a belief"),
        ({"questions": {"a": {"belief": [2, 1]}}}, "out of order"),
        ({"questions": {"a": {"belief": 2}}}, "two numbers"),
        ({"questions": {"a": STAKED, "b": {}}}, "question 'b': stake is missing"),
        ({"questions": {"a": {"belief": [-1, 1]}}, "scale": "ratio"}, "range of ratios"),
        ({"questions": TWO, "studies": [TRIAL]}, "question is missing"),
        ({"questions": TWO, "studies": [TRIAL | {"question": "c"}]}, "no question 'c'"),
        ({"questions": TWO, "studies": [TRIAL | {"se": {"c": 1}}]}, "no question 'c'"),
        ({"studies": [TRIAL | {"question": "c"}]}, r"Add \[question.c\]"),
        ({"questions": {str(i): {} for i in range(501)}}, "more than 500"),
        ({"bias_correlation": 90}, "Write 0.9"),
        ({"bias_correlation": 0.5, "families": {"f": {"bias_correlation": 0.2}}}, "below the"),
        ({"families": {"f": {"bias_sd": [0, 1]}}}, "above 0"),
        ({"families": {"f": {"bias_sd": [1, 2], "bias_sd_known": True}}}, "one number"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        Scenario(**values)


def test_stakes_and_the_se_of_one_question_can_vary():
    base = Scenario(
        questions={"a": STAKED, "b": STAKED}, studies=[TRIAL | {"se": {"a": 1, "b": 2}}]
    )
    changes = {"question.a.stake": 5, "threshold": 1, "study.trial.se.b": 3, "bias_correlation": 0}
    varied = apply_variant(base, Variant(name="what if", set=changes))
    assert [(q.stake, q.threshold) for q in varied.questions.values()] == [(5, 1), (10, 1)]
    assert (varied.studies[0].se, varied.bias_correlation) == ({"a": 1, "b": 3}, 0)

"""Sentences of a plan that were once false, or gave a reader nothing to act on."""

import math

import pytest

import planner
from estimators import InputError, NoAnswerError
from scenarios import Family, Question, Result, Scenario, Study


@pytest.fixture
def screen(capsys):
    def words(plan, **options):
        plan.show(**options)
        return " ".join(capsys.readouterr().out.split())

    return words


def trial(name="trial", **keys):
    return Study(name=name, kind="experiment", **{"se": 0.3, "cost": 10} | keys)


def after_a_trial(**keys):
    return Scenario(
        scale="ratio",
        questions={"bleeding": Question(unit="hazard ratio", threshold=1.4)},
        studies=[trial(se=0.14)],
        results=[Result(name="trial", kind="experiment", estimate=0.25, se=0.14)],
        **keys,
    )


class TestTheNextRound:
    def test_a_target_out_of_reach_names_the_margin_and_what_is_done(self):
        with pytest.raises(NoAnswerError) as refusal:
            planner.plan(after_a_trial(), power=0.9)
        words = str(refusal.value)
        assert "90% power to show that the hazard ratio is below 1.4" in words
        assert "given the results so far" in words
        assert "offer any repeat as a new study: 'trial'" in words

    @pytest.mark.parametrize("others", [[], ["stroke"]])
    def test_nothing_is_bought_for_a_margin_that_is_cleared_already(self, screen, others):
        names = ["bleeding", *others]
        done = {"name": "done", "kind": "experiment", "question": "bleeding", "se": 0.14}

        def planned(estimate):
            scenario = Scenario(
                scale="ratio",
                questions={name: Question(threshold=1.4) for name in names},
                studies=[trial(name, question=name, se=0.09) for name in names],
                results=[Result(estimate=estimate, **done)],
            )
            return planner.plan(scenario, power=0.9)

        # The upper limits are 1.32 and 1.45. An SE of 0.14 is too large for the textbook formula.
        cleared, still_open = planned(0.0), planned(0.1)
        assert [purchase.name for purchase in cleared.selected] == others
        assert [purchase.name for purchase in still_open.selected] == names
        assert ("already show that the ratio is below 1.4" in screen(cleared)) == (not others)

    def test_the_first_screen_says_why_money_is_left(self, screen):
        words = screen(planner.plan(after_a_trial(budget=500)))
        assert "500 of 500. Nothing that is left on offer" in words

    def test_power_is_said_to_be_conditional_only_after_results(self, screen):
        scenario = after_a_trial(budget=500).replace(studies=[trial("second", se=0.1)])
        assert "given the results so far" in screen(planner.plan(scenario))
        assert "given the results" not in screen(planner.plan(scenario.replace(results=[])))

    def test_a_refusal_says_which_spread_the_results_raised(self):
        results = [Result(name=str(x), kind="experiment", estimate=x, se=0.1) for x in (-1, 0, 1)]
        with pytest.raises(NoAnswerError, match="experiments disagree"):
            planner.plan(Scenario(studies=[trial()], results=results), target_se=0.01)


def test_the_margin_given_as_the_effect_gets_a_remedy():
    with pytest.raises(InputError, match="leave it out"):
        planner.plan(after_a_trial(), power=0.9, ratio=1.4)


def test_a_refusal_gives_the_rules_first_and_few_families():
    studies = [trial(max_count=9, uses={"sites": 1})]
    for name in "abcdefgh":
        studies.append(Study(name=name, kind="observational", family=name, se=0.01, cost=1))
    family = Family(bias_sd=0.2, bias_sd_known=True, mismatch_sd=0.2, bias_mean_se=0.01)
    scenario = Scenario(
        studies=studies, families=dict.fromkeys("abcdefgh", family), limits={"sites": 1}
    )
    with pytest.raises(NoAnswerError) as refusal:
        planner.plan(scenario, target_se=0.01)
    caps = str(refusal.value).splitlines()[1:]
    assert "limits.sites" in caps[0]
    assert sum("no number of studies" in cap for cap in caps) == 3


def test_more_budget_is_valued_although_one_question_has_no_study(screen):
    studies = [trial(name, question=name, max_count=9) for name in "ab"]
    questions = {name: Question() for name in "abc"}
    plan = planner.plan(Scenario(budget=100, studies=studies, questions=questions))
    words = screen(plan, details=True)
    # Five and five copies become five and six.
    narrower = 100 * (1 - math.sqrt((1 / 5 + 1 / 6) / (2 / 5)))
    assert f"buys intervals that are {narrower:.1f}% narrower" in words
    assert "(1 unanswered)" in words and "∞" not in words and "Now" not in words


def test_a_budget_too_small_to_pay_is_not_called_a_reason_to_decide_now(screen):
    questions = {"a": Question(threshold=1, belief=[0.4, 2.6], stake=2000)}
    words = screen(planner.plan(Scenario(budget=8, studies=[trial()], questions=questions)))
    assert "a larger budget would pay" in words and "decide on what you know" not in words


def test_the_best_plan_with_a_family_is_no_worse_than_that_with_any_of_its_studies(screen):
    past = [(0.039, 0.27), (0.113, 0.255), (0.02, 0.223), (0.086, 0.191)]
    results = [
        Result(name=f"{kind} {i}", kind=kind, question=f"past {i}", estimate=estimate, se=0.015)
        for i, pair in enumerate(past)
        for kind, estimate in zip(("experiment", "observational"), pair, strict=True)
    ]
    scenario = Scenario(
        budget=200,
        results=results,
        questions={
            "social": Question(threshold=0.049, belief=[-0.01, 0.14], stake=22_000),
            "video": Question(threshold=0.095, belief=[-0.02, 0.18], stake=14_000),
        },
        studies=[
            trial("social test", question="social", se=0.02, cost=70),
            trial("video test", question="video", se=0.0215, cost=95),
            Study(name="social report", kind="observational", question="social", se=0.01, cost=8),
            Study(name="video report", kind="observational", question="video", se=0.015, cost=8),
        ],
    )
    plan = planner.plan(scenario, why="social report").explain(details=True)
    [family] = plan.reasons.unused_families
    assert family.other.net_value >= plan.answers[0].other.net_value - 1e-6
    assert "default" not in screen(plan, details=True)


def test_a_resized_cluster_trial_is_given_in_clusters(screen):
    design = {"measure": "mean", "sd": 1, "icc": 0.2, "cluster_size": 10, "cluster_cost": 90}
    study = trial(se=None, cost=0, unit_cost=1, cluster_name="villages", **design)
    words = screen(planner.plan(Scenario(budget=4000, studies=[study])), details=True)
    assert "runs 'trial' with 44 villages of 10 units" in words

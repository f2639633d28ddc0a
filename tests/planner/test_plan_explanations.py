"""What a plan says beside its purchases: its safety, its waste, and what the clock cut short."""

import math
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import planner
import scenarios
from estimators import NoAnswerError
from planner.analysis.plan import view
from planner.analysis.plan.explain import limits, variations
from planner.analysis.planning import optimum
from planner.report.document import Figure
from scenarios import Family, Scenario, Study

CASES = Path(__file__).parents[1] / "cases"


def screen(plan, capsys, **options):
    plan.show(**options)
    return " ".join(capsys.readouterr().out.split())


def cohorts(**keys):
    return Scenario(
        budget=100,
        families={"claims": Family(bias_sd=0.1, bias_sd_known=True)},
        studies=[
            Study(name="trial", kind="experiment", se=0.2, cost=50, max_count=2),
            Study(name="cohort", kind="observational", se=0.1, cost=10, max_count=4),
            Study(name="control", kind="calibration", se=0.1, cost=1, max_count=10),
        ],
        **keys,
    )


def limited():
    quick = Study(name="quick", kind="experiment", se=1, cost=10, max_count=9, uses={"staff": 1})
    slow = Study(name="slow", kind="experiment", se=0.5, cost=10, months=9)
    return Scenario(budget=50, studies=[quick, slow], limits={"staff": 3}, deadline_months=6)


class TestSharedBias:
    def test_the_plan_says_which_correlation_it_used_and_what_independence_changes(self, capsys):
        plan = planner.plan(cohorts())
        fields = plan.to_dict()
        assert (fields["bias_correlation"], fields["bias_correlation_source"]) == (0.9, "assumed")
        # Four cohorts and ten controls, beside one trial.
        shared, independent = 0.011 / 4 + 0.009 + 0.002, 0.02 / 4 + 0.002
        assert fields["precision"] == pytest.approx(25 + 1 / shared)
        assert fields["if_independent"]["precision"] == pytest.approx(25 + 1 / independent)
        words = screen(plan, capsys)
        assert "correlation 0.9, as in real data" in words and "With independent biases" in words

    def test_a_stated_correlation_is_said_to_be_the_users(self, capsys):
        plan = planner.plan(cohorts(bias_correlation=0.5))
        assert "correlation 0.5, as you state" in screen(plan, capsys)
        assert planner.plan(cohorts(bias_correlation=0)).to_dict()["if_independent"] is None

    def test_a_plan_is_never_called_safe_from_every_missed_bias(self, capsys):
        plan = planner.plan(CASES / "model/no_worse.toml")
        fields = plan.to_dict()
        rival, tipping = fields["experiments_only"]["se"], fields["tipping_missed_bias"]
        run = planner.simulate(plan, missed_bias=tipping, reps=1500, effect=0).to_dict()
        assert run["methods"]["calibrated"]["rmse"] == pytest.approx(rival, rel=0.1)
        words = screen(plan, capsys, details=True)
        assert f"A bias of {tipping:.3g} that the controls miss would undo" in words[:400]
        assert "whatever bias" not in words

    def test_a_plan_that_rests_on_completed_cohorts_says_so(self, capsys):
        done = [
            {"name": "cohort", "kind": "observational", "estimate": 0, "se": 0.1},
            {"name": "control", "kind": "calibration", "estimate": 0, "se": 0.1},
        ]
        plan = planner.plan(cohorts(results=done).replace(budget=50, studies=cohorts().studies[:1]))
        # The trial and the calibrated cohort both have a variance of 0.04, and half the weight.
        tipping = math.sqrt(0.04 - 0.02) / 0.5
        assert plan.to_dict()["reliance"]["tipping_point"] == pytest.approx(tipping, rel=0.1)
        assert "The experiments alone give ±0.392. A missed bias of" in screen(plan, capsys)

    def test_experiments_have_no_tipping_point(self):
        assert planner.plan(limited()).to_dict()["tipping_missed_bias"] is None

    def test_the_round_after_a_conflict_starts_from_the_estimate(self, capsys):
        path = CASES / "model/conflict.toml"
        idle = planner.plan(path, budget=0)
        assert idle.se >= 0.1025
        assert "trusts it less" in screen(idle, capsys)
        with pytest.raises(NoAnswerError, match=r"no budget reaches an SE of 0\.05"):
            planner.plan(path, target_se=0.05)
        assert "second trial" in [p.name for p in planner.plan(path, target_se=0.09).selected]

    def test_the_round_after_experiments_disagree_starts_from_the_estimate(self):
        path = CASES / "model/disagree.toml"
        assert planner.plan(path, budget=0).se == pytest.approx(0.336, abs=0.002)
        assert planner.plan(path, target_se=0.1).selected[0].copies > 5


class TestWaste:
    def test_the_first_lines_say_that_much_less_buys_nearly_as_much(self, capsys):
        plan = planner.plan(CASES / "designs/waste.toml")
        assert plan.to_dict()["cheaper"]["cost"] == 250_000
        assert "250,000 buys nearly as much" in screen(plan, capsys)[:250]

    def test_money_that_is_well_spent_draws_no_remark(self):
        assert planner.plan(scenarios.example("paper")).to_dict()["cheaper"] is None


class TestDesigns:
    def test_few_markets_have_the_power_of_a_t_test(self):
        plan = planner.plan(CASES / "designs/few_clusters.toml", power=0.8, effect=4.3)

        def power(markets):
            critical = stats.t.ppf(0.975, markets - 2)
            return stats.nct.sf(critical, markets - 2, 4.3 / (4 / markets**0.5))

        [(_, _, markets, *_)] = plan.selected
        assert power(markets - 1) < 0.8 <= power(markets)
        assert plan.power(4.3) == pytest.approx(power(markets), abs=0.01)

    def test_one_market_is_no_experiment(self):
        with pytest.raises(NoAnswerError, match="buys no information"):
            planner.plan(CASES / "designs/few_clusters.toml", budget=60_000)

    def test_clusters_are_reported_saved_and_read_back(self, capsys, tmp_path):
        trial = Study(
            name="trial",
            kind="experiment",
            cost=0,
            measure="mean",
            sd=1,
            icc=0.1,
            unit_cost=10,
            cluster_cost=250,
            cluster_size=[5, 30],
            unit_name="households",
            cluster_name="villages",
        )
        scenario = Scenario(budget=93_600, studies=[trial])
        plan = planner.plan(scenario, objective="variance", gap=0)
        se = math.sqrt((1 + 14 * 0.1) / (234 * 15 / 4))
        [entry] = plan.to_dict()["selected"]
        assert entry == {"name": "trial", "count": 1, "se": pytest.approx(se)} | {
            "units": 3510,
            "clusters": 234,
            "cluster_size": 15,
        }
        assert f"234 villages of 15 households {se:.4f}" in screen(plan, capsys)
        for name in ("saved.csv", "saved.xlsx", "saved.json"):
            plan.save(tmp_path / name)
            assert planner.plan(scenario, against=tmp_path / name).own.selected == plan.selected

    def test_a_trial_of_hazards_gives_its_expected_events(self, capsys):
        trial = Study(
            name="trial",
            kind="experiment",
            cost=0,
            unit_cost=1,
            measure="hazard",
            baseline=0.03,
            follow_up=2,
            unit_name="patients",
        )
        plan = planner.plan(Scenario(budget=9200, scale="ratio", studies=[trial]))
        events = 9200 * -math.expm1(-0.06)
        assert f"9,200 patients, {events:.0f} events expected" in screen(plan, capsys)
        assert plan.se == pytest.approx(2 / events**0.5)


class TestTheClock:
    def test_a_limit_that_was_not_checked_is_not_said_to_be_slack(self, capsys):
        plan = planner.plan(limited(), time_limit=0).explain(details=True)
        assert [use.binds for use in plan.reasons.limits] == [None, None]
        assert plan.to_dict()["reasons"]["finished"] is False
        assert screen(plan, capsys, details=True).count("not checked") == 2

    def test_a_deadline_that_binds_is_never_said_not_to(self):
        scenario = scenarios.load(CASES / "solvers/programme100.toml").replace(bias_correlation=0)
        uses = planner.plan(scenario, time_limit=0.7).explain(details=True).reasons.limits
        assert {use.name: use.binds for use in uses}["deadline_months"] in (True, None)

    def test_a_large_programme_gets_its_power_within_a_limit(self):
        scenario = scenarios.load(CASES / "solvers/programme100.toml").replace(bias_correlation=0)
        plan = planner.plan(scenario, power=0.8, effect=0.09, time_limit=10)
        assert plan.power(0.09) >= 0.8
        assert plan.stopped or plan.cost < 2_550_000

    def test_with_time_each_limit_is_settled(self):
        fields = planner.plan(limited()).explain(details=True).to_dict()["reasons"]
        found = [(use["binds"], use["lifted"]["precision"]) for use in fields["limits"]]
        assert found == [(True, 5), (True, 7)]

    def test_why_is_not_answered_without_time(self, capsys):
        plan = planner.plan(limited(), time_limit=0, why="slow")
        assert "Why not 'slow'? Not checked" in screen(plan, capsys)

    def test_a_target_has_a_plan_even_without_time(self):
        path = CASES / "solvers/programme40.toml"
        scenario = scenarios.load(path).replace(bias_correlation=0)
        se = 1.1 * planner.plan(scenario, solver="greedy", objective="variance").se
        assert planner.plan(scenario, target_se=se, objective="variance", time_limit=0).se <= se

    def test_ctrl_c_among_the_reasons_keeps_those_that_are_done(self, monkeypatch):
        lifted = limits._lifted

        def interrupted_after(*arguments):
            use = lifted(*arguments)
            if use.binds:
                os.kill(os.getpid(), signal.SIGINT)
            return use

        monkeypatch.setattr(limits, "_lifted", interrupted_after)
        reasons = planner.plan(limited()).explain(details=True).reasons
        assert [use.binds for use in reasons.limits] == [True, None]
        assert not reasons.finished

    def test_the_plan_is_handed_over_before_why_is_answered(self):
        early = []
        plan = planner.plan(limited(), why="slow", found=early.append)
        assert (early[0].selected, early[0].answers) == (plan.selected, ())
        assert "deadline" in plan.answers[0].obstacle


class TestViews:
    def test_an_explained_plan_is_shown_without_any_solver(self, monkeypatch):
        plan = planner.plan(cohorts()).explain(details=True, frontier=True)
        for module in (optimum, variations):
            monkeypatch.delattr(module, "optimise")
        object.__setattr__(plan, "problem", None)
        assert view.report(plan).page and view.payload(plan)["reasons"] and view.rows(plan)

    def test_the_page_is_in_a_committees_order(self):
        plan = planner.plan(scenarios.example("drug-safety"))
        page = plan.report().page
        assert page[0].tone == "lead" and isinstance(page[1], Figure)
        wanted = ["What to fund", "What each budget buys", "What would change the recommendation"]
        wanted.append("Schedule, in months")
        assert [title for b in page if (title := getattr(b, "title", "")) in wanted] == wanted

    def test_a_frontier_that_is_flat_is_not_drawn(self):
        free = Study(name="free", kind="experiment", se=1, cost=0)
        page = planner.plan(Scenario(budget=9, studies=[free])).report().page
        assert "What each budget buys" not in [getattr(block, "title", "") for block in page]


def channels(**keys):
    """Three channels with a test each. Email is surely above its threshold."""
    beliefs = {"search": [0.0, 2.0], "video": [0.2, 2.4], "email": [3.0, 4.0]}
    return Scenario(
        questions={
            name: {"threshold": 1, "belief": b, "stake": 1000} for name, b in beliefs.items()
        },
        studies=[
            Study(name=f"{name} test", kind="experiment", question=name, se=0.3, cost=cost)
            for name, cost in {"search": 50, "video": 40, "email": 5}.items()
        ],
        **{"budget": 200} | keys,
    )


def value_of(low, high, se):
    mean, sd = (low + high) / 2, (high - low) / (2 * stats.norm.ppf(0.975))
    moved = stats.norm(mean, sd**2 / math.hypot(sd, se))
    return 1000 * (moved.expect(lambda x: x - 1, lb=1) - max(mean - 1, 0))


class TestValue:
    def test_stakes_make_value_the_objective_and_the_budget_a_cap(self, capsys):
        plan = planner.plan(channels())
        fields = plan.to_dict()
        values = [value_of(0, 2, 0.3), value_of(0.2, 2.4, 0.3), 0]
        assert [entry["value"] for entry in fields["questions"].values()] == pytest.approx(values)
        assert (fields["objective"], fields["status"], fields["cost"]) == ("value", "optimal", 90)
        assert fields["net_value"] == pytest.approx(sum(values) - 90) == fields["bound"]
        assert fields["perfect_value"] == pytest.approx(value_of(0, 2, 0) + value_of(0.2, 2.4, 0))
        assert (fields["se"], fields["precision"], fields["width"]) == (None, None, None)
        assert fields["questions"]["search"]["se"] == pytest.approx(0.3)
        assert fields["marginal_return"] == 0
        words = screen(plan, capsys)
        assert "leaves 110 of 200 unspent" in words and "even certainty" in words

    def test_more_budget_returns_the_next_test_even_if_a_tenth_does_not_buy_it(self):
        fields = planner.plan(channels(budget=60)).to_dict()
        assert fields["questions"]["video"]["unanswered"] == "the money does more elsewhere"
        assert fields["marginal_return"] == pytest.approx((value_of(0.2, 2.4, 0.3) - 40) / 30)

    def test_the_best_plan_may_be_nothing(self, capsys):
        dear = [study.replace(cost=500) for study in channels().studies]
        plan = planner.plan(channels(budget=2000).replace(studies=dear))
        assert (plan.selected, plan.net_value) == ([], 0)
        assert "Fund nothing. No study that fits is worth its cost" in screen(plan, capsys)

    def test_why_and_against_answer_in_money(self, capsys):
        plan = planner.plan(channels(), why="email test", against=[{"name": "search test"}])
        assert plan.answers[0].other.net_value == pytest.approx(plan.net_value - 5)
        assert plan.to_dict()["against"]["net_value"] == pytest.approx(value_of(0, 2, 0.3) - 50)
        words = screen(plan, capsys)
        assert "(5 less)" in words and "Your plan costs 50 and has a net value of" in words

    def test_at_its_tipping_point_a_cohort_earns_what_the_trial_does(self):
        scenario = Scenario(
            budget=60,
            questions={"lift": {"threshold": 1, "belief": [0.2, 2.4], "stake": 1000}},
            families={"claims": Family(bias_sd=0, bias_sd_known=True, bias_mean_se=0)},
            studies=[
                Study(name="trial", kind="experiment", se=0.3, cost=60),
                Study(name="cohort", kind="observational", se=0.2, cost=10),
            ],
        )
        fields = planner.plan(scenario).to_dict()
        rng, sd = np.random.default_rng(0), 2.2 / 3.92
        effect, noise = rng.normal(1.3, sd, 400_000), rng.normal(0, 0.2, 400_000)

        def lead(bias):
            seen = effect + noise + np.array([[bias], [-bias]])
            acts = 1.3 + (seen - 1.3) * sd**2 / (sd**2 + 0.04) > 1
            gain = 1000 * ((effect - 1) * (acts - 1.0)).mean(axis=1).min()
            return gain - 10 - fields["experiments_only"]["net_value"]

        simulated = optimize.brentq(lead, 0, 2, xtol=1e-3)
        assert fields["value_tipping_missed_bias"] == pytest.approx(simulated, rel=0.03)


class TestMargins:
    def trials(self, *names, **question):
        sized = {"kind": "experiment", "cost": 0, "unit_cost": 1, "unit_sd": 10}
        return Scenario(
            scale="ratio",
            questions={
                name: {"unit": "hazard ratio", "threshold": 1.3} | question for name in names
            },
            studies=[Study(name=f"{name} trial", question=name, **sized) for name in names],
        )

    def test_power_rules_out_the_margin_if_there_is_no_effect(self, capsys):
        plan = planner.plan(self.trials("stroke", belief=[0.8, 1.25]), power=0.9)
        z = stats.norm.ppf([0.975, 0.9]).sum()
        assert plan.cost == pytest.approx((10 * z / math.log(1.3)) ** 2, abs=3)
        spread = math.hypot(plan.se, math.log(1.25) / 1.96)
        averaged = stats.norm.cdf((math.log(1.3) - 1.96 * plan.se) / spread)
        assert plan.to_dict()["average_power"] == pytest.approx(averaged, abs=0.002)
        words = screen(plan, capsys)
        assert "To show with 90% power that the hazard ratio is below 1.3" in words
        assert "averaged over your belief" in words

    def test_every_question_gets_the_power(self):
        one = planner.plan(self.trials("stroke"), power=0.8)
        both = planner.plan(self.trials("stroke", "bleeding"), power=0.8)
        assert both.cost == pytest.approx(2 * one.cost, rel=0.002)
        assert all(entry["power"] >= 0.8 for entry in both.to_dict()["questions"].values())

    def test_a_study_of_several_questions_is_saved_once_for_each(self, tmp_path):
        trial = Study(name="trial", kind="experiment", cost=9, se={"stroke": 0.1, "bleeding": 0.2})
        scenario = self.trials("stroke", "bleeding").replace(budget=9, studies=[trial])
        planner.plan(scenario).save(tmp_path / "plan.csv")
        header, *rows = (tmp_path / "plan.csv").read_text("utf-8-sig").splitlines()
        filled = [header, *(f"{row.rstrip(',')},,,,0.1,0.3" for row in rows)]
        (tmp_path / "done.csv").write_text("\n".join(filled))
        results = planner.estimate(tmp_path / "done.csv").to_dict()["results"]
        assert {result["group"]["question"] for result in results} == {"stroke", "bleeding"}
        assert planner.plan(scenario, against=tmp_path / "plan.csv").own.cost == 9

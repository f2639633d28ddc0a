import math
import pickle

import pytest

import planner
import scenarios
from benchmarks.catalogues import catalogue
from estimators import InputError, NoAnswerError
from planner.analysis.plan.explain.breakdown import breakdown
from scenarios import Family, Result, Scenario, Setup, Study
from tests.support.enumeration import Judge, as_plan, random_scenario

CLAIMS = {"claims": Family(bias_sd=0.1, bias_sd_known=True)}


def trial(name="trial", **keys):
    return Study(**{"name": name, "kind": "experiment", "se": 1, "cost": 10} | keys)


def cohort(name="cohort", **keys):
    return Study(**{"name": name, "kind": "observational", "se": 0.1, "cost": 5} | keys)


def control(name="control", **keys):
    return Study(**{"name": name, "kind": "calibration", "se": 0.1, "cost": 1} | keys)


def result(name, kind, se=0.1, **keys):
    return Result(name=name, kind=kind, estimate=0.0, se=se, **keys)


def test_the_papers_setting():
    plan = planner.plan(scenarios.example("paper"))
    assert as_plan(plan.selected) == {"observational": 50, "calibration": 50}
    assert plan.se == pytest.approx(math.sqrt(2 / 50 + 2 / 50))
    assert plan.experiments_only.se == pytest.approx(10**-0.5)
    match = plan.explain(details=True).reasons.by_experiments
    assert (match.portfolio.cost, match.reached) == (130, True)
    # All the weight is observational, so the mean squared error is 0.08 + bias², against 0.1.
    assert plan.to_dict()["tipping_missed_bias"] == pytest.approx(0.02**0.5, rel=0.1)


def test_the_published_procedure_claims_seven_times_too_much():
    plan = planner.plan(scenarios.example("paper"), solver="plug-in")
    assert as_plan(plan.selected) == {"observational": 98, "calibration": 2}
    assert plan.claimed_se == pytest.approx(1 / 7)
    assert plan.se == pytest.approx(math.sqrt(2 / 98 + 1))
    assert (plan.status, plan.bound) == ("feasible", pytest.approx(12.5))


def test_the_published_procedure_gives_what_is_left_to_experiments():
    studies = [trial(max_count=9), cohort(max_count=3), control(max_count=9)]
    plan = planner.plan(Scenario(budget=40, families=CLAIMS, studies=studies), solver="plug-in")
    assert as_plan(plan.selected) == {"cohort": 3, "control": 2, "trial": 2}


def test_identical_studies_mix_by_the_square_root_rule():
    studies = [cohort(se=0.2, cost=9, max_count=math.inf), control(max_count=math.inf)]
    plan = planner.plan(Scenario(budget=1e6, bias_correlation=0, families=CLAIMS, studies=studies))
    bought = as_plan(plan.selected)
    assert bought["control"] / bought["cohort"] == pytest.approx(
        math.sqrt(0.02 * 9 / 0.05), rel=1e-2
    )
    assert 1e6 / plan.precision == pytest.approx((0.45**0.5 + 0.02**0.5) ** 2, rel=1e-4)


@pytest.mark.parametrize("solver", ["exact", "greedy", "local", "milp"])
def test_nothing_useless_is_funded_however_much_money_there_is(solver):
    studies = [trial(), cohort(requires="licence"), cohort("free", cost=0)]
    setups = [Setup(name="licence", cost=0)]
    scenario = Scenario(budget=1000, families=CLAIMS, studies=studies, setups=setups)
    plan = planner.plan(scenario, solver=solver)
    assert (as_plan(plan.selected), plan.setups) == ({"trial": 1}, [])


@pytest.mark.parametrize("rules", [False, True])
def test_each_solver_improves_on_the_last_and_bounds_the_best(rules):
    scenario = catalogue(60, 3, 7, rules=rules)
    plans = [planner.plan(scenario, solver=s, objective="variance") for s in ("greedy", "local")]
    best = planner.plan(scenario, objective="variance", gap=0)
    assert plans[0].precision <= plans[1].precision <= best.precision <= plans[0].bound


def test_a_sized_trial_stops_where_a_second_site_is_the_better_buy():
    sites = [trial(name, se=None, unit_sd=1, unit_cost=1, cost=100) for name in "ab"]
    plan = planner.plan(Scenario(budget=1000, experiment_sd=0.1, studies=sites), gap=0)
    assert as_plan(plan.selected) == {"a": 400, "b": 400}


class TestReplanning:
    def test_a_returned_copy_is_not_bought_again_and_its_licence_is_paid(self):
        scenario = Scenario(
            budget=100,
            families=CLAIMS,
            setups=[Setup(name="licence", cost=90, months=12)],
            studies=[
                cohort(requires="licence"),
                control(max_count=5, requires="licence", months=3),
            ],
            results=[result("cohort", "observational"), result("control#1", "calibration")],
            deadline_months=6,
        )
        plan = planner.plan(scenario)
        assert (as_plan(plan.selected), plan.setups, plan.cost) == ({"control": 4}, [], 4)
        assert plan.se == pytest.approx(math.sqrt(0.02 + 0.02 / 5))

    def test_results_alone_can_be_the_plan(self):
        scenario = Scenario(budget=1, studies=[trial()], results=[result("pilot", "experiment")])
        plan = planner.plan(scenario)
        assert (plan.selected, plan.se) == ([], pytest.approx(0.1))

    def test_controls_of_one_study_are_pooled_and_bar_another(self):
        done = [result(name, "calibration", pairs_with="cohort") for name in "ab"]
        studies = [cohort(), control(pairs_with="cohort")]
        plan = planner.plan(Scenario(budget=50, families=CLAIMS, studies=studies, results=done))
        assert as_plan(plan.selected) == {"cohort": 1}
        assert plan.se == pytest.approx(math.sqrt(0.01 + 0.005))

    def test_the_spread_is_learnt_from_grahams_controls(self, data, tmp_path):
        (tmp_path / "next.toml").write_text(
            f"budget = 10\nresults = '{data / 'ohdsi_graham.csv'}'\n"
            "[[study]]\nname = 'cohort'\nkind = 'observational'\nse = 0.1\ncost = 4\nmax_count = 5"
        )
        plan = planner.plan(tmp_path / "next.toml")
        # bayesmeta 3.4 gives this posterior median for the 49 controls.
        assert plan.bias_sds["default"] == pytest.approx(0.06554, rel=0.01)
        assert as_plan(plan.selected) == {"cohort": 2}


class TestTargets:
    def test_the_budget_plays_no_part(self):
        scenario = scenarios.example("paper")
        plans = [planner.plan(scenario.replace(budget=b), target_se=0.1) for b in (None, 1, 1e9)]
        assert {plan.cost for plan in plans} == {800}

    def test_millions_of_copies(self):
        plan = planner.plan(scenarios.example("paper"), target_se=0.001)
        assert (plan.cost, plan.status) == (pytest.approx(8e6, rel=1e-4), "optimal")

    def test_power_of_one_trial_is_the_textbook_sample_size(self):
        scenario = Scenario(studies=[trial(se=None, unit_sd=2, unit_cost=1)])
        # The normal formula gives 785. A t test needs about two units more.
        assert planner.plan(scenario, power=0.8, effect=0.2).selected[0].units == 787

    def test_power_is_the_real_estimators(self):
        studies = [cohort(se=0.08), control(max_count=200)]
        scenario = Scenario(families={"claims": Family(bias_sd=0.15)}, studies=studies)
        plan = planner.plan(scenario, power=0.8, effect=0.56)
        nominal = planner.plan(scenario, target_se=0.56 / 2.8016, objective="variance")
        assert nominal.power(0.56) < 0.6 < 0.8 <= plan.power(0.56) < 0.83
        simulated = planner.simulate(plan, effect=0.56, reps=4000).to_dict()
        assert simulated["methods"]["calibrated"]["power"] == pytest.approx(0.81, abs=0.03)

    def test_a_shared_bias_caps_what_any_number_of_cohorts_reach(self):
        studies = [cohort(max_count=math.inf), control(max_count=math.inf)]
        with pytest.raises(NoAnswerError, match=r"(?s)SE of 0\.094.*below 0\.0949, the part of"):
            planner.plan(Scenario(families=CLAIMS, studies=studies), target_se=0.09)

    def test_out_of_reach_gives_the_best_and_its_cap(self):
        families = {"claims": Family(bias_sd=0.1, mismatch_sd=0.05)}
        studies = [cohort(max_count=math.inf), control(max_count=math.inf)]
        with pytest.raises(NoAnswerError, match=r"(?s)SE of 0\.05\b.*mismatch_sd of 0\.05"):
            planner.plan(
                Scenario(families=families, studies=studies, bias_correlation=0), target_se=0.04
            )

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"power": 0.8}, "needs the effect"),
            ({"power": 80, "effect": 0.1}, "as 0.8 is"),
            ({"power": 0.8, "effect": 1.3}, "ratio=1.3"),
            ({"power": 0.8, "ratio": 1}, "not 1"),
            ({"target_se": 0.1, "budget": 5}, "not both"),
            ({"target_se": 0.1, "solver": "plug-in"}, "budget only"),
            ({"solver": "exakt"}, "Did you mean 'exact'"),
            ({"budget": math.nan}, "budget is nan"),
            ({"why": "claim cohort"}, "Did you mean 'claims cohort'"),
        ],
    )
    def test_wrong_options(self, options, message):
        with pytest.raises(InputError, match=message):
            planner.plan(scenarios.example("drug-safety"), **options)


class TestReasons:
    @pytest.mark.parametrize("seed", range(25))
    def test_shares_losses_and_why_equal_enumeration(self, seed):
        scenario = random_scenario(seed, rules=True).replace(results=(), budget=70)
        judge = Judge(scenario)
        scored = [(plan, judge.precision(plan)) for plan, _ in judge.plans()]
        if not any(precision for _, precision in scored):
            with pytest.raises(NoAnswerError):
                planner.plan(scenario)
            return
        plan = planner.plan(scenario, objective="variance", gap=0, why=list(judge.studies))
        chosen = as_plan(plan.selected)
        parts = {item.name: item for item in breakdown(plan.problem, plan).items}
        if all(family.bias_mean_se is None for family in scenario.families.values()):
            assert sum(item.share for item in parts.values()) == pytest.approx(1)
        for name in chosen:
            rest = {n: k for n, k in chosen.items() if name not in (n, judge.studies[n].pairs_with)}
            loss = parts[name].loss
            assert loss == pytest.approx(1 - judge.precision(rest) / plan.precision, abs=1e-9)
        for answer in plan.answers:
            best = max(
                (p for other, p in scored if bool(other[answer.name]) != answer.funded), default=0
            )
            assert (answer.other.precision if answer.other else 0) == pytest.approx(best)
            assert answer.other or len(answer.obstacle) > 10

    def test_only_a_limit_that_costs_precision_binds(self):
        studies = [trial(max_count=9, uses={"staff": 1, "rooms": 1, "vans": 2})]
        scenario = Scenario(budget=50, studies=studies, limits={"staff": 3, "rooms": 4})
        uses = {
            use.name: use for use in planner.plan(scenario).explain(details=True).reasons.limits
        }
        assert uses["staff"].lifted.precision == 4
        assert uses["rooms"].lifted is None
        assert (uses["vans"].used, uses["vans"].most) == (6, math.inf)

    def test_an_unused_family_has_its_reason(self):
        families = dict.fromkeys(["bare", "dear"], CLAIMS["claims"])
        studies = [trial(se=0.1), cohort(family="bare")]
        studies += [cohort("other", family="dear", cost=9), control(family="dear")]
        plan = planner.plan(Scenario(budget=10, families=families, studies=studies))
        bare, dear = plan.explain(details=True).reasons.unused_families
        assert "no control" in bare.obstacle
        assert dear.other.se == pytest.approx(0.2)


def test_a_plan_can_cross_to_another_process():
    plan = planner.plan(scenarios.example("starter"))
    assert pickle.loads(pickle.dumps(plan)).selected == plan.selected


def test_a_candidate_named_like_a_total_counts_in_an_own_plan():
    studies = [{"name": name, "kind": "rct", "cost": 1, "se": 1} for name in ("north", "Total")]
    own = [{"name": "north", "count": 1}, {"name": "Total", "count": 1}]
    assert planner.plan(Scenario(budget=1, studies=studies), against=own).own.cost == 2

"""`estimate` with several questions, networks of databases, benchmarks and decisions."""

from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import planner
from estimators import InputError
from scenarios import Question, Scenario, Study

CASES = Path(__file__).parents[1] / "cases" / "model"


def limits(answer):
    return answer.estimate, answer.lower, answer.upper


def words(run, *arguments):
    done = run("estimate", *arguments)
    assert done.exit_code == 0, done.stderr
    return " ".join(done.stdout.split())


def network(seed=0, databases="ABC", controls=25, effects=(("bleeding", 0.9), ("stroke", 0.0))):
    """OHDSI's layout, with biases of spread 0.2 that correlate at 0.9."""
    rng = np.random.default_rng(seed)
    outcomes = [*effects, *((f"control {index}", None) for index in range(controls))]
    return pd.DataFrame(
        {"databaseId": database, "outcomeName": name, "trueLogRr": 0 if effect is None else None}
        | {"logRr": (effect or 0) + 0.19 * shared + rng.normal(0, 0.1), "seLogRr": 0.08}
        for (name, effect), shared in zip(outcomes, rng.normal(size=len(outcomes)), strict=True)
        for database in databases
    )


def test_a_refuted_cohort_does_not_decide(run):
    assert np.exp(planner.estimate(CASES / "refuted_cohort.csv").upper) >= 1.469
    shown = words(run, CASES / "refuted_cohort.csv")
    assert shown.startswith("Conflict")
    assert "experiment alone gives 1.16 (0.918 to 1.47)" in shown


def test_one_control_in_two_families_is_the_normal_case(run):
    table = CASES / "same_control_two_dbs.csv"
    found = planner.estimate(table, scenario=table.with_suffix(".toml"))
    assert [family.controls for family in found.families.values()] == [2, 2]
    assert "say so in a column 'question'" in words(run, table)


def test_different_outcomes_are_never_pooled():
    found = planner.estimate(experiments=CASES / "two_outcomes.csv")
    assert [answer.group for answer in found] == [{"question": "Stroke"}, {"question": "Bleeding"}]
    assert np.exp([answer.estimate for answer in found]) == pytest.approx([0.723, 1.53], abs=3e-3)


def test_outcomes_in_separate_tables_are_never_pooled():
    tables = [{"outcome": [name], "estimate": [0.1], "se": [0.1]} for name in ("a", "b")]
    assert len(planner.estimate(experiments=tables)) == 2


def test_an_unread_column_that_tells_a_study_s_rows_apart_is_asked_about():
    table = pd.read_csv(CASES / "two_outcomes.csv").rename(columns={"outcome": "what"})
    with pytest.raises(InputError, match="repeats its studies for each 'what'"):
        planner.estimate(experiments=table)
    assert len(planner.estimate(experiments=table, columns={"question": "what"})) == 2


@pytest.mark.parametrize("header", ["name", "study"])
def test_several_rows_of_one_study_are_no_more_precise_than_one(header):
    table = {header: ["a", "a", "a", "b"], "estimate": [0.1, 0.2, 0.3, 0.2], "se": [0.1] * 4}
    found = planner.estimate(experiments=table)
    assert (found.experiments, found.estimate) == pytest.approx((2, 0.2), abs=1e-4)
    assert found.se == pytest.approx(0.1 / 2**0.5, 1e-3)
    assert "several rows" in found.to_dict()["notes"][0]


def test_benchmarks_calibrate_a_question_that_has_no_experiment():
    found = {a.group["question"]: a for a in planner.estimate(CASES / "benchmarks.csv")}
    assert list(found) == ["Meta", "YouTube", "CTV", "Display"]
    assert found["Display"].estimate == pytest.approx(0.3, abs=0.05)
    assert [answer.families["default"].benchmarks for answer in found.values()] == [2, 2, 2, 3]


def test_a_benchmark_is_a_control_with_both_errors():
    table = pd.read_csv(CASES / "benchmarks.csv")
    table.loc[table.question == "Display", "question"] = ""
    differences = [(1.6, 0.1), (1.5, 0.1), (1.7, 0.2)]
    rows = [{"kind": "control", "estimate": y, "se": np.hypot(se, 0.05)} for y, se in differences]
    expected = planner.estimate([*rows, {"kind": "observational", "estimate": 1.9, "se": 0.05}])
    assert limits(planner.estimate(table)) == pytest.approx(limits(expected), abs=0.01)
    past, new = table[:-1], table[-1:].drop(columns="question")
    assert limits(planner.estimate(past, new)) == pytest.approx(limits(expected), abs=0.01)


def test_a_table_without_questions_cannot_join_several():
    trial = {"name": ["new"], "estimate": [0.1], "se": [0.1]}
    with pytest.raises(InputError, match="adding to its table: outcome"):
        planner.estimate(experiments=[CASES / "two_outcomes.csv", trial])


def test_a_control_that_names_a_question_serves_only_that_one():
    rows = [
        {"question": question, "kind": kind, "estimate": bias + noise, "se": 0.1}
        for question, bias in (("x", 0.0), ("y", 1.0))
        for kind, noise in (("cohort", 0.5), ("control", 0.1), ("control", -0.1), ("control", 0))
    ]
    for found in (planner.estimate(rows), planner.estimate(rows, by="question")):
        assert [answer.estimate for answer in found] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_a_network_gives_each_database_s_answer_and_the_pooled_one():
    table = network()
    pooled = planner.estimate(table, pool="databaseId")
    assert [answer.group for answer in pooled] == [{"question": "bleeding"}, {"question": "stroke"}]
    for alone in planner.estimate(table):
        [answer] = [a for a in pooled if a.group["question"] == alone.group["outcomeName"]]
        own = answer.families[alone.group["databaseId"]]
        assert (own.estimate, own.se) == pytest.approx(
            (alone.estimate, alone.se * answer.widening), abs=0.01
        )
        # Three databases that share their bias are worth little more than one.
        assert 0.75 < answer.se / own.se < 1.15
    assert pooled[0].correlation_source == "learnt"
    assert pooled[0].bias_correlation == pytest.approx(0.9, abs=0.08)
    assert [row["databaseId"] for row in pooled.rows()] == [None, *"ABC"] * 2

    independent = planner.estimate(table, pool="databaseId", bias_correlation=0)
    assert independent[0].bias_correlation == 0
    assert independent[0].se < 0.75 * pooled[0].se


def test_ragged_networks_in_one_call_equal_separate_calls():
    parts = [network(seed, controls=8).sample(frac=0.8, random_state=seed) for seed in range(3)]
    parts = [part.sort_index().assign(analysisId=index) for index, part in enumerate(parts)]
    together = planner.estimate(pd.concat(parts), pool="databaseId")
    apart = [answer for part in parts for answer in planner.estimate(part, pool="databaseId")]
    assert [limits(a) for a in together] == [pytest.approx(limits(a), abs=0.01) for a in apart]


def test_the_screen_of_a_network_names_its_databases_and_checks_the_pooled_answer(run, tmp_path):
    path, plot = tmp_path / "network.csv", tmp_path / "forest.svg"
    network(databases=["CCAE", "MDCR"], effects=[("bleeding", 0.9)]).to_csv(path, index=False)
    assert "add --pool databaseId" in words(run, path)
    shown = words(run, path, "--pool", "databaseId", "--plot", plot)
    assert "of 25" in shown and "pooled and calibrated as the effect is" in shown
    for name in ("CCAE", "MDCR", "Pooled"):
        assert name in shown and f">{name}<" in plot.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "site"}, "no column 'site'"),
        ({"pool": "databaseId", "by": "databaseId"}, "Choose one"),
        ({"bias_correlation": 90}, "between 0 and 1"),
        ({"bias_correlation": 0.5, "method": "plug-in"}, "no use for"),
        ({"threshold": -0.2}, "not its log"),
    ],
)
def test_an_option_of_a_network_is_used_or_refused(options, message):
    with pytest.raises(InputError, match=message):
        planner.estimate(network(controls=3), **options)


def test_blinded_results_stay_hidden_unless_asked_for(run, tmp_path):
    table = network(effects=[("bleeding", 0.9)], controls=6)
    table["unblind"] = ((table.databaseId != "B") | table.trueLogRr.notna()).astype(int)
    found = planner.estimate(table, pool="databaseId")
    assert list(found.used_families) == ["A", "C"]
    assert str(table.logRr[1]) not in str(found.to_dict())
    assert list(planner.estimate(table, pool="databaseId", unblind=True).used_families) == [*"ABC"]


@pytest.mark.parametrize("trial_se", [None, 0.4])
def test_the_stated_missed_bias_just_undoes_the_conclusion(trial_se):
    def fitted(missed):
        rows = [{"kind": "control", "estimate": y, "se": 0.05} for y in np.linspace(-0.1, 0.1, 12)]
        rows.append({"kind": "observational", "estimate": -0.6 + missed, "se": 0.05})
        rows.append({"kind": "experiment", "estimate": -0.4, "se": trial_se})
        return planner.estimate(rows, threshold=-0.1)

    missed = fitted(0).evidence().tipping_missed_bias
    assert fitted(0.99 * missed).upper < -0.1 < fitted(1.01 * missed).upper


def test_the_first_lines_say_what_a_conclusion_rests_on(run, tmp_path):
    table, trial = tmp_path / "network.csv", tmp_path / "trial.csv"
    network(databases="A", effects=[("bleeding", 0.9)]).to_csv(table, index=False)
    trial.write_text("study,hr,lower,upper\nsmall,2,0.8,5\n")
    screen = run("estimate", table, "--experiments", trial).stdout.splitlines()
    opening = " ".join(screen[:8])
    assert "that they miss would undo it" in opening
    assert "experiment alone gives 2.00 (0.800 to 5.00), which holds 1" in opening
    trial.write_text("study,hr,lower,upper\nlarge,2,1.5,2.67\n")
    agreed = words(run, table, "--experiments", trial)
    assert "so it is above 1 whatever bias" in agreed and "rests on" not in agreed
    assert len(screen) <= 35 and "mismatch_sd" not in " ".join(screen)


def test_p_above_is_the_tail_beyond_the_threshold():
    plain = planner.estimate(experiments={"estimate": [0.3], "se": [0.1]}, threshold=0.2)
    assert plain.p_above == pytest.approx(NormalDist().cdf(1), abs=1e-4)
    table = network(databases="A", effects=[("bleeding", 0.9)], controls=4)
    at_limit = planner.estimate(table, threshold=np.exp(planner.estimate(table).lower))
    assert at_limit.p_above == pytest.approx(0.975, abs=1e-3)


def test_few_degrees_of_freedom_give_student_s_interval():
    found = planner.estimate(experiments={"estimate": [4.0], "se": [1.0], "dof": [5]})
    assert (found.lower, found.upper) == pytest.approx((4 - 2.5706, 4 + 2.5706), abs=0.01)


def test_counts_give_the_measure_asked_for(run, tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("kind,treated_events,treated_n,control_events,control_n\ntrial,30,100,20,100\n")
    for measure, expected in (
        ("difference", 0.1),
        ("ratio", np.log(1.5)),
        ("odds", np.log(12 / 7)),
    ):
        found = run("estimate", path, "--measure", measure, "--json").json["results"][0]
        assert found["estimate"] == pytest.approx(expected, abs=1e-5)


def deciding(cost):
    return Scenario(
        questions={"search": Question(threshold=1.0, belief=(0.4, 2.6), stake=2e6)},
        studies=[Study(name="geo test", kind="experiment", se=0.1, cost=cost)],
        budget=1e6,
    )


PILOT = {"name": ["pilot"], "estimate": [0.8], "se": [0.3]}


def test_the_decision_agrees_with_draws_from_the_belief():
    verdict = planner.estimate(experiments=PILOT, scenario=deciding(1)).decision
    effects = np.random.default_rng(0).normal(1.5, 1.1 / 1.96, 400_000)
    weight = np.exp(-(((effects - 0.8) / 0.3) ** 2) / 2)
    assert verdict.act == "below" and np.average(effects, weights=weight) < 1
    assert verdict.p_wrong == pytest.approx(np.average(effects > 1, weights=weight), abs=0.005)
    loss = 2e6 * np.average(np.maximum(effects - 1, 0), weights=weight)
    assert verdict.expected_loss == pytest.approx(loss, 0.01)


@pytest.mark.parametrize(("cost", "pays"), [(50_000, True), (165_000, False)])
def test_more_evidence_pays_only_if_it_is_worth_its_cost(cost, pays):
    found = planner.estimate(experiments=PILOT, scenario=deciding(cost))
    assert found.next_round.most_value > cost
    assert found.next_round.pays is pays
    assert found.to_dict()["next_round"]["selected"] == (["geo test"] if pays else [])
    assert ("would pay" if pays else "would not pay") in found._repr_html_()


def test_a_scenario_s_questions_come_first_and_one_without_results_rests_on_its_belief():
    asked = Question(threshold=0.8, belief=(0.0, 2.0))
    scenario = Scenario(questions={"Display": asked, "Radio": asked})
    found = planner.estimate(CASES / "benchmarks.csv", scenario=scenario)
    assert [answer.decision and answer.decision.act for answer in found] == [None] * 3 + ["below"]
    assert found.on_belief["Radio"].p_wrong == pytest.approx(NormalDist().cdf(-0.392), abs=1e-3)
    assert "Act as if Display is below 0.8." in found._repr_html_()

    misspelt = scenario.replace(questions={"Dislpay": asked})
    notes = planner.estimate(CASES / "benchmarks.csv", scenario=misspelt).to_dict()["notes"]
    assert "no question 'Display'" in notes[0]


def test_a_folder_of_ohdsi_s_tables_gives_a_pooled_answer(run, tmp_path):
    table = network(effects=[("bleeding", 0.9)], controls=8)
    ids = {"analysis_id": 1, "target_id": 1, "comparator_id": 2}
    table = table.assign(outcome_id=pd.factorize(table.outcomeName)[0], **ids)
    estimates = table[[*ids, "outcome_id", "databaseId", "logRr", "seLogRr"]]
    estimates.to_csv(tmp_path / "cm_result.csv", index=False)
    truth = table.assign(true_effect_size=np.exp(table.trueLogRr)).drop_duplicates("outcome_id")
    columns = ["target_id", "comparator_id", "outcome_id", "true_effect_size"]
    truth[columns].to_csv(tmp_path / "cm_target_comparator_outcome.csv", index=False)
    [found] = run("estimate", tmp_path, "--pool", "databaseId", "--json").json["results"]
    assert found["lower"] == pytest.approx(planner.estimate(table, pool="databaseId").lower)
    kept = tmp_path / "cm_result.csv"
    assert run("estimate", tmp_path, "--pool", "databaseId", "--output", kept).exit_code == 2


def test_long_names_leave_room_for_the_forest_on_a_phone():
    from matplotlib.figure import Figure as Canvas

    names = [f"1.{i} Pain on movement at two to three days, by the parents" for i in (1, 2)]
    rows = {"question": names, "estimate": [0.00123, -0.00234], "se": [0.001, 0.001]}
    blocks = planner.estimate(experiments=rows).report().blocks
    [forest] = [block for block in blocks if hasattr(block, "draw")]
    canvas = Canvas((4.4, forest.height), layout="constrained")
    forest.draw(ax := canvas.subplots())
    canvas.draw_without_rendering()
    assert ax.get_position().width > 0.3 and ax.get_tightbbox().x0 >= 0

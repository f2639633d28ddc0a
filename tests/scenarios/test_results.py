import math

import numpy as np
import pytest

from estimators import InputError, Kind
from scenarios import Family, Result, Scenario, Study
from scenarios.evidence.completed import completed_studies
from scenarios.evidence.questions import ask


@pytest.fixture
def table(tmp_path):
    """Write a table whose rows are separated by ' / '."""

    def write(text, name="t.csv"):
        path = tmp_path / name
        path.write_text(text.replace(" / ", "\n") + "\n")
        return path

    return write


def members(questions):
    """Each question's labels, with the names of its studies."""
    names = questions.studies.name[questions.row]
    return {
        tuple(group.values()): sorted(names[questions.question == index])
        for index, group in enumerate(questions.groups)
    }


def results(*paths, **options):
    return ask([(path, "results") for path in paths], **options)


@pytest.mark.parametrize(
    ("columns", "cells", "ratio"),
    [
        ("estimate,se", "0.4055,0.1172", False),
        ("estimate,variance", "0.4055,0.01374", False),
        ("estimate,lower,upper", "0.4055,0.1758,0.6352", False),
        ("Estimate,Lower 95% CI,Upper 95% CI", "0.4055,0.1758,0.6352", False),
        ("yi,vi", "0.4055,0.01374", False),
        ("yi,sei,vi,ci.lb,ci.ub", "0.4055,0.1172,0.01,0.2,0.6", False),
        ("hr,lower,upper", "1.5,1.2,1.9", True),
        ("RR,lower,upper", "1.5,1.2,1.9", True),
        ("or,lower,upper", "1.5,1.2,1.9", True),
        ("ratio,lower,upper", "1.5,1.2,1.9", True),
        ("hr,se", "1.5,0.1172", True),
        ("logRr,seLogRr", "0.4055,0.1172", True),
        ("rr,ci95Lb,ci95Ub,logRr,seLogRr", "1.5,1.2,1.9,0.4055,0.1172", True),
        ("logRr,lower,upper", "0.4055,1.2,1.9", True),
        ("logRr,lower,upper", "0.4055,0.1758,0.6352", True),
        ("estimate,se,variance,lower,upper", "0.4055,,,0.1758,0.6352", False),
        ("planned_se,estimate,se", "0.5,0.4055,0.1172", False),
    ],
)
def test_every_form_gives_the_same_study(table, columns, cells, ratio):
    read = completed_studies(table(f"name,kind,{columns} / a,RCT,{cells}"))
    [study] = read.studies
    assert (study["estimate"], study["se"]) == pytest.approx((0.4055, 0.1172), abs=1e-4)
    assert (study["name"], study["kind"], read.ratio) == ("a", "experiment", ratio)


@pytest.mark.parametrize(
    ("columns", "cells", "reason"),
    [
        ("estimate,se", ",0.1", "no estimate"),
        ("estimate,se", "NA,NA", "no estimate"),
        ("estimate,se", "0.2,", "no SE"),
        ("estimate,se", "0.2,Inf", "an infinite SE"),
        ("estimate,se", "-Inf,1", "an infinite estimate"),
        ("estimate,variance", "0.2,inf", "an infinite SE"),
        ("estimate,lower,upper", "0.2,0.1,", "no SE"),
        ("estimate,lower,upper", "0.2,-inf,inf", "an infinite SE"),
        ("hr,lower,upper", "1.2,0,3", "an infinite SE"),
        ("hr,lower,upper", "0,0,3", "an infinite estimate"),
    ],
)
def test_a_row_without_a_result_is_dropped(table, columns, cells, reason):
    read = completed_studies(table(f"name,kind,{columns} / a,trial,{cells}"))
    assert not read.studies
    assert [(row.row, row.reason) for row in read.dropped] == [(2, reason)]


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("estimate,se", "0.2,0", "above 0"),
        ("estimate,se", "0.2,-0.1", "above 0"),
        ("yi,vi", "0.2,-0.1", "vi -0.1 must be above 0"),
        ("estimate,lower,upper", "0.2,0.3,0.1", "must be below"),
        ("estimate,lower,upper", "0.2,0.2,0.2", "must be below"),
        ("estimate,lower,upper", "0.9,0.1,0.3", "not between"),
        ("estimate,se,variance", "0.2,0.1,0.1", "disagrees"),
        ("estimate,se,variance", "0.2,0.100,0.012", "disagrees"),
        ("estimate,se,lower,upper", "0.2,0.1,-0.2,0.6", "disagrees"),
        ("estimate,variance,lower,upper", "0.2,0.01,-0.20,0.60", "disagrees"),
        ("hr,se,lower,upper", "3.00,0.30,2.47,3.65", "disagrees"),
        ("estimate,hr,se", "1.5,1.5,0.1", "disagrees"),
        ("estimate,lower,upper", "1.5,1.2,1.9", "hr, rr or or"),
        ("estimate,lower,upper", "0.70,0.45,1.09", "hr, rr or or"),
        ("estimate,se,lower,upper", "2.00,0.35,1.00,4.00", "hr, rr or or"),
        ("hr,lower,upper", "-0.2,-0.4,0.1", "no ratio"),
        ("estimate,se", "1e308,1", "unit"),
        ("estimate,se", "1,1e-200", "unit"),
        ("estimate,se", "high,1", "high"),
    ],
)
def test_a_wrong_row_is_refused_by_its_number(table, columns, cells, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        completed_studies(table(f"name,kind,{columns} / a,trial,{cells}"))


def test_rounded_differences_are_not_taken_for_ratios(table):
    path = table("kind,estimate,lower,upper / trial,1.5,1.2,1.9 / control,0.1,-0.2,0.4")
    assert completed_studies(path).studies[0]["estimate"] == 1.5


def test_all_faults_come_at_once(table):
    path = table("kind,estimate,se,pairs_with / trail,1,1, / ,1,1, / obs,1,0, / obs,1,1,a")
    with pytest.raises(InputError) as caught:
        completed_studies(path)
    assert len(caught.value.faults) == 4


@pytest.mark.parametrize(
    ("truth", "values", "kinds", "dropped"),
    [
        ("trueLogRr", ["0", "NA", "0.69"], ["calibration", "observational"], "a positive control"),
        ("trueLogRr", ["0.0", "", "-0.4"], ["calibration", "observational"], "a positive control"),
        ("trueEffectSize", ["1", "", "2"], ["calibration", "observational"], "a positive control"),
        (
            "groundTruth",
            ["0", "1", ""],
            ["calibration", "observational"],
            "its true effect is unknown",
        ),
    ],
)
def test_only_a_known_null_is_a_control(table, truth, values, kinds, dropped):
    rows = " / ".join(f"o{i},{value},0.1,0.2" for i, value in enumerate(values))
    read = completed_studies(table(f"outcomeName,{truth},logRr,seLogRr / {rows}"))
    assert [study["kind"] for study in read.studies] == kinds
    assert [row.reason for row in read.dropped] == [dropped]


def test_a_row_called_a_control_must_not_have_an_unknown_truth(table):
    read = completed_studies(table("kind,trueLogRr,yi,sei / control,0,1,1 / control,NA,1,1"))
    assert (len(read.studies), len(read.dropped)) == (1, 1)


OHDSI = (
    "databaseId,analysisId,outcomeName,trueLogRr,logRr,seLogRr / "
    "A,1,a1,0,0.1,0.2 / A,1,a2,0,0.1,0.3 / A,1,bleed,NA,0.5,0.1 / A,1,stroke,NA,0.2,0.1 / "
    "B,1,b1,0,0.1,0.2 / B,1,bleed,NA,0.4,0.1"
)


def test_settings_and_rows_of_interest_are_never_mixed(table):
    assert members(results(table(OHDSI))) == {
        ("A", "bleed"): ["a1", "a2", "bleed"],
        ("A", "stroke"): ["a1", "a2", "stroke"],
        ("B", "bleed"): ["b1", "bleed"],
    }
    assert list(members(ask([(table(OHDSI), "controls")], by=["analysisId"]))) == [
        ("1", "A"),
        ("1", "B"),
    ]


def test_grouping_by_outcome_keeps_the_controls_with_each_row_of_interest(table):
    found = members(results(table(OHDSI), by=["outcomeName"]))
    assert list(found) == [("bleed", "A"), ("stroke", "A"), ("bleed", "B")]
    assert found["stroke", "A"] == ["a1", "a2", "stroke"]


def test_rows_of_interest_with_one_name_stay_apart(table):
    path = table("outcomeName,trueLogRr,logRr,seLogRr / x,NA,1,1 / x,NA,2,1 / c,0,0,1")
    assert list(members(results(path)).values()) == [["c", "x"], ["c", "x"]]


def test_controls_that_vary_the_exposure_are_split_by_outcome(table):
    rows = " / ".join(
        f"{drug},{outcome},{int(drug == 'z')},0.1,0.2" for outcome in "PQ" for drug in "abcz"
    )
    found = members(results(table(f"drugName,outcomeName,groundTruth,logRr,seLogRr / {rows}")))
    assert found == {("P",): [*"abcz"], ("Q",): [*"abcz"]}


def test_two_whole_analyses_in_two_files_are_not_mixed(table):
    text = "outcomeName,trueLogRr,logRr,seLogRr / x,NA,1,1 / {},0,0,1"
    found = members(results(table(text.format("c"), "a.csv"), table(text.format("d"), "b.csv")))
    assert found == {("a.csv",): ["c", "x"], ("b.csv",): ["d", "x"]}


def test_an_experiment_joins_only_a_single_row_of_interest(table):
    vague = table("name,hr,lower,upper / trial,1.5,1.2,1.9", "e.csv")
    with pytest.raises(InputError, match=r"single row of interest.*databaseId, outcomeName"):
        ask([(table(OHDSI), "results"), (vague, "experiments")])
    exact = table("name,outcomeName,hr,lower,upper / trial,stroke,1.5,1.2,1.9", "e.csv")
    found = members(ask([(table(OHDSI), "results"), (exact, "experiments")]))
    assert [group for group, names in found.items() if "trial" in names] == [("A", "stroke")]


def test_a_scenario_takes_only_one_question(table):
    with pytest.raises(InputError) as caught:
        completed_studies(table(OHDSI))
    assert "databaseId" in str(caught.value)
    assert "3 rows of interest" in str(caught.value)


def test_each_study_gets_the_controls_of_its_family(table):
    path = table(
        "name,kind,family,estimate,se / t,trial,,1,1 / a,obs,f,1,1 / b,obs,g,1,1 / "
        "c,control,f,0,1 / d,control,g,0,1"
    )
    questions = results(path, each=True)
    assert members(questions) == {("a",): ["a", "c"], ("b",): ["b", "d"]}
    assert [row.name for row in questions.dropped] == ["t"]


def test_controls_of_one_study_are_pooled(table):
    path = table(
        "name,kind,pairs_with,estimate,se / s#1,obs,,1,1 / c,nc,s,0.1,0.1 / d,nc,s,0.6,0.2"
    )
    questions = results(path)
    assert questions.partner[questions.row].tolist() == [-1, 0]
    pooled = questions.studies.estimate[1], questions.studies.se[1]
    assert pooled == pytest.approx((0.2, 125**-0.5))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cohort,obs,f,,1,1 / c,control,f,cohrt,0,1", "Did you mean 'cohort'"),
        ("cohort,obs,f,,1,1 / c,control,g,cohort,0,1", "one family"),
        ("a,obs,f,,1,1 / b,obs,g,,1,1 / c,control,,,0,1", "row 4: the family is missing"),
        ("a,obs,,,1,1 / a,obs,,,1,1", "row 2 and .*row 3 are both named 'a'"),
    ],
)
def test_rows_that_do_not_fit_together_are_refused(table, rows, message):
    with pytest.raises(InputError, match=message):
        results(table(f"name,kind,family,pairs_with,estimate,se / {rows}"))


def test_a_study_in_two_tables_counts_once(table):
    first = table("name,kind,estimate,se / a,trial,0.5,0.1", "a.csv")
    second = table("name,kind,estimate,se / a,trial,0.5,0.1 / b,trial,0.5,0.1", "b.csv")
    assert members(results(first, second)) == {(): ["a", "b"]}


SCENARIO = Scenario(
    families={"claims": Family(bias_sd=0.1), "panel": Family(bias_sd=0.1)},
    studies=[
        Study(name="cohort", kind="observational", family="panel", se=1, cost=1),
        Study(name="own", kind="calibration", family="panel", se=1, cost=1, pairs_with="cohort"),
        Study(name="nc", kind="calibration", family="claims", se=1, cost=1, max_count=9),
    ],
    results=[Result(name="pilot", kind="experiment", estimate=0.3, se=0.2)],
)


def test_rows_named_after_candidates_take_their_description(table):
    path = table("name,estimate,se / cohort#1,1,1 / own,0,1 / nc#1,0,1 / nc#2,0,1")
    questions = results(path, scenario=SCENARIO)
    assert questions.studies.kind.tolist() == [1, 2, 2, 2, Kind.EXPERIMENT]
    assert questions.studies.family.tolist() == ["panel", "panel", "claims", "claims", ""]
    assert questions.partner.tolist() == [-1, 0, -1, -1, -1]


def test_a_study_in_a_table_and_the_scenario_counts_once(table):
    same = table("name,kind,estimate,se / pilot,trial,0.3,0.2")
    assert len(results(same, scenario=SCENARIO).row) == 1
    with pytest.raises(InputError, match="both named 'pilot'"):
        results(table("name,kind,estimate,se / pilot,trial,0.9,0.2"), scenario=SCENARIO)


def test_a_family_that_the_scenario_lacks_is_refused(table):
    with pytest.raises(InputError, match="Did you mean 'claims'"):
        results(table("name,kind,family,estimate,se / x,obs,claim,0,1"), scenario=SCENARIO)


def test_a_saved_plan_is_read_as_it_is_filled_in(table):
    read = completed_studies(
        table(
            "name,kind,family,pairs_with,count,units,cost,planned_se,ratio,lower,upper / "
            "licence,setup,,,1,,80000,,,, / trial#1,experiment,,,1,500,9000,0.1,1.5,1.2,1.9 / "
            "nc#1,calibration,claims,,1,,100,0.1,,,"
        )
    )
    assert [study["name"] for study in read.studies] == ["trial#1"]
    assert read.studies[0]["estimate"] == pytest.approx(math.log(1.5))
    assert [row.name for row in read.dropped] == ["nc#1"]


def test_too_many_groups_are_refused(monkeypatch):
    monkeypatch.setattr("scenarios.evidence.groups.MAX_GROUPS", 10)
    columns = {"kind": ["trial"] * 11, "estimate": np.ones(11), "se": np.ones(11), "g": range(11)}
    with pytest.raises(InputError, match="more than 10 groups"):
        results(columns, by=["g"])


@pytest.mark.parametrize(
    "label",
    [
        "RE Model",
        "Pooled estimate",
        "Random effects model",
        "Overall",
        "EE Model for All Studies",
        "All trials",
    ],
)
def test_a_pooled_row_is_no_study(table, label):
    rows = "name,kind,estimate,se / a,trial,1,0.5 / b,trial,2,0.5 / {},trial,{},0.35"
    pooled = results(table(rows.format(label, 1.5)))
    assert members(pooled) == {(): ["a", "b"]}
    assert [(row.row, "pools" in row.reason) for row in pooled.dropped] == [(4, True)]
    assert len(results(table(rows.format(label, 2.5))).row) == 3


def test_controls_that_repeat_under_an_unknown_column_are_not_pooled(table):
    rows = [f"{site},o{i},0,0.{i},0.2" for site in ("north", "south") for i in range(4)]
    path = table(" / ".join(["site,outcomeName,trueLogRr,logRr,seLogRr", *rows]))
    with pytest.raises(InputError, match="repeats its controls for each 'site'"):
        ask([(path, "controls")])
    with pytest.raises(InputError, match="more than one site"):
        completed_studies(path)
    assert list(members(ask([(path, "controls")], by=["site"]))) == [("north",), ("south",)]

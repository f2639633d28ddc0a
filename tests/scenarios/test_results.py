import math

import numpy as np
import pytest

from estimators import InputError, Kind
from scenarios import Family, Result, Scenario, Study
from scenarios.evidence.completed import completed_studies
from scenarios.evidence.gathering.reading import Reading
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
        tuple(dict.fromkeys(group.values())): sorted(names[questions.question == index])
        for index, group in enumerate(questions.groups)
    }


def results(*paths, by=(), pool=None, **options):
    return ask([(path, "results") for path in paths], Reading(by, pool), **options)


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
    assert members(results(table(OHDSI), pool="databaseId")) == {
        ("bleed",): ["a1", "a2", "b1", "bleed", "bleed"],
        ("stroke",): ["a1", "a2", "b1", "stroke"],
    }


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
    questions = ask([(table(OHDSI), "results"), (exact, "experiments")])
    found = members(questions.members(questions.asks == 0))
    assert [group for group, names in found.items() if "trial" in names] == [("A", "stroke")]


def test_a_scenario_takes_only_one_question(table):
    with pytest.raises(InputError) as caught:
        completed_studies(table(OHDSI), families=["claims"])
    assert "databaseId" in str(caught.value)
    assert "3 rows of interest" in str(caught.value)


def test_each_study_gets_the_controls_of_its_family(table):
    path = table(
        "name,kind,family,estimate,se / t,trial,,1,1 / a,obs,f,1,1 / b,obs,g,1,1 / "
        "c,control,f,0,1 / d,control,g,0,1"
    )
    questions = results(path, each=True)
    assert members(questions) == {("a",): ["a", "c"], ("b",): ["b", "d"]}
    assert [row.name for row in questions.account.dropped] == ["t"]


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
    monkeypatch.setattr("scenarios.evidence.gathering.settings.MAX_GROUPS", 10)
    columns = {"kind": ["trial"] * 11, "estimate": np.ones(11), "se": np.ones(11), "g": range(11)}
    with pytest.raises(InputError, match="more than 10 groups"):
        results(columns, by=["g"])


def test_controls_that_repeat_under_an_unknown_column_are_not_pooled(table):
    rows = [f"{wave},o{i},0,0.{i},0.2" for wave in ("early", "late") for i in range(4)]
    path = table(" / ".join(["wave,outcomeName,trueLogRr,logRr,seLogRr", *rows]))
    for read in (results, completed_studies):
        with pytest.raises(InputError, match="repeats its controls for each 'wave'"):
            read(path)
    assert list(members(results(path, by=["wave"]))) == [("early",), ("late",)]

"""Tables of candidates with designs, questions and columns of the user's own naming."""

import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from estimators import InputError
from scenarios import Scenario, load

NEWCOMER = """
budget = 400_000
studies = "newcomer.csv"
scale = "ratio"

[columns]
question = "Channel"
cost = "Cost (USD)"
units = "Audience"
baseline = "Baseline conversion rate"
treated_share = "Holdout share"
kind.experiment = ["geo test", "conversion lift", "ghost ads"]
kind.observational = ["attribution", "matching"]
kind.calibration = "placebo"
kind.ignore = "MMM"

[family.default]
bias_sd = 0.03
"""


@pytest.fixture
def written(tmp_path):
    def write(table, head=""):
        (tmp_path / "list.csv").write_text(table)
        (tmp_path / "s.toml").write_text(f'studies = "list.csv"\n{head}')
        return tmp_path / "s.toml"

    return write


@pytest.fixture
def newcomer(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "cases/designs/newcomer.csv", tmp_path)
    (tmp_path / "s.toml").write_text(NEWCOMER)
    return tmp_path / "s.toml"


def test_a_marketers_own_sheet(newcomer):
    scenario = load(newcomer)
    assert list(scenario.questions) == [
        "Meta",
        "Brand search",
        "YouTube",
        "CTV",
        "Display",
        "Email",
    ]
    assert len(scenario.studies) == 10
    lift_test = scenario.copy_of(scenario.studies[0])
    assert lift_test.se**2 == pytest.approx(0.991 / 0.009 / (8e6 * 0.1 * 0.9))
    assert "Annual spend, Weeks" in scenario.notes[0]


def test_all_unknown_kinds_are_named_at_once_and_none_is_guessed(newcomer):
    newcomer.write_text("".join(line for line in NEWCOMER.splitlines(True) if "kind." not in line))
    with pytest.raises(InputError) as refusal:
        load(newcomer)
    [fault] = refusal.value.faults
    assert all(word in fault for word in ("'attribution'", "'MMM'", "[columns]", "ignore"))
    assert "Did you mean" not in fault


def test_columns_of_the_call_win_over_those_of_the_file(written):
    path = written("name,kind,cost,a,b\ntrial,rct,1,2,3", '[columns]\nse = "a"')
    assert load(path).studies[0].se == 2
    assert load(path, columns={"se": "b"}).studies[0].se == 3
    with pytest.raises(InputError, match="has no column 'c'"):
        load(path, columns={"se": "c"})


def test_a_missing_se_shows_the_option(run, written):
    done = run("plan", written("name,kind,cost,noise\ntrial,rct,1,2", "budget = 1"))
    assert done.exit_code == 2 and "--column se=noise" in done.stderr


def test_columns_that_only_describe_a_study_with_an_se_are_not_a_design(written):
    table = "name,kind,cost,se,units,measure,question\na,rct,1,2,about 500,HR,Why?\nb,rct,1,2,,,"
    scenario = load(written(table))
    assert (scenario.studies[0].units, scenario.questions) == (None, {})
    assert all(header in scenario.notes[0] for header in ("units", "measure", "question"))


@pytest.mark.parametrize(("cell", "size"), [("5 to 60", (5, 60)), ("5-60", (5, 60)), ("12", 12)])
def test_cluster_sizes(written, cell, size):
    table = f"name,kind,cost,measure,sd,icc,unit_cost,cluster_size\na,rct,1,Mean,1,10%,4,{cell}"
    [study] = load(written(table)).studies
    assert (study.cluster_size, study.icc) == (size, 0.1)


def test_an_se_for_each_question_and_loose_spellings(written):
    table = "name,kind,cost,se,question,SE Stroke,se.bleeding\na,rct,1,,,1,2\nb,rct,1,3,STROKE.,,"
    first, second = load(written(table, "[question.stroke]\n[question.bleeding]")).studies
    assert (first.se, second.question) == ({"stroke": 1, "bleeding": 2}, "stroke")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_candidates_and_results_may_be_frames(frame):
    studies = {"name": ["a", "b"], "kind": ["rct", "rct"], "cost": [1, 2], "noise": [0.5, 0.25]}
    results = {"name": ["a"], "estimate": [0.3], "se": [0.4]}
    scenario = Scenario(studies=frame(studies | {"se": studies["noise"]}), results=frame(results))
    assert [study.se for study in scenario.studies] == [0.5, 0.25]
    assert (scenario.results[0].kind, scenario.progress.returned) == ("experiment", {"a": 1})
    named = Scenario(studies=frame(studies), columns={"se": "noise"})
    assert named.studies == scenario.studies == named.replace(budget=3).studies
    with pytest.raises(InputError, match="no column 'se'"):
        Scenario(studies=frame(studies))

"""Each file of tests/cases/tables was once misread or refused. These are the right answers."""

from math import exp
from pathlib import Path

import pytest

import planner

CASES = Path(__file__).parents[2] / "cases" / "tables"


@pytest.fixture
def answers(run, monkeypatch):
    monkeypatch.chdir(CASES)
    return lambda command: run(*command.split(), "--json").json


def near(value):
    return pytest.approx(value, rel=4e-3)


def test_revman_odds_ratios(answers):
    found = answers("estimate --experiments revman5_or.csv")
    [result] = found["results"]
    assert [exp(result[key]) for key in ("estimate", "lower", "upper")] == near(
        [0.739, 0.636, 0.859]
    )
    assert (result["experiments"], found["measure"]) == (4, "odds ratio")
    assert found["unread_columns"] == {"revman5_or.csv": ["Weight"]}


@pytest.mark.parametrize(
    ("file", "ratios"), [("cm6_two_comparisons", [1.61, 0.977]), ("failed_diagnostics", [1.64])]
)
def test_only_the_right_controls_calibrate(answers, file, ratios):
    assert [exp(r["estimate"]) for r in answers(f"estimate {file}.csv")["results"]] == near(ratios)


@pytest.mark.parametrize(
    ("file", "estimate", "se"),
    [
        ("limits_90.csv", 1.2657, 0.203),
        ("pooled_row_stata.csv", 0.3274, 0.0901),
        ("header_stolen.csv", -0.3066, 0.0849),
        ("results.dta", 0.2038, 0.0961),
        ("../designs/counts.csv", 68 / 7200 - 72 / 8000, 0.0001116),
    ],
)
def test_experiments(answers, file, estimate, se):
    [result] = answers(f"estimate --experiments {file}")["results"]
    assert [result["estimate"], result["se"]] == near([estimate, se])


def test_the_names_of_the_package_meta(answers):
    plain = planner.estimate(experiments={"estimate": [0.71, 0.35], "se": [0.26, 0.20]})
    [result] = answers("estimate --experiments meta_te.csv")["results"]
    assert [result["estimate"], result["se"]] == pytest.approx([plain.estimate, plain.se])


@pytest.mark.parametrize(
    ("file", "controls"), [("es_cm_result_3db", 20), ("zero_se", 12), ("exposure_controls", 19)]
)
def test_ohdsi_tables_have_one_answer_from_all_their_controls(answers, file, controls):
    assert len(answers(f"estimate {file}.csv")["results"]) == 1
    assert [r["controls"] for r in answers(f"bias {file}.csv")["results"]] == [controls]


def test_controls_that_vary_the_exposure_form_one_set(answers):
    [result] = answers("bias ohdsi_benchmark_layout.csv")["results"]
    assert [result["bias_mean"], result["bias_sd"]] == near([0.0733, 0.251])


def test_formulas_that_were_never_calculated(run):
    refused = run("plan", CASES / "formula_costs.toml")
    assert refused.exit_code == 2 and "row 2: cost is '=D2*1000', a formula" in refused.stderr


def test_a_row_for_each_call(answers):
    found = answers("nonresponse call_log.csv")
    [yes] = [result for result in found["results"] if result["answer"] == "yes"]
    assert found["units"] == 60
    assert [yes[key] for key in ("estimate", "lower", "upper")] == near([0.490, 0.345, 0.628])


def test_a_region_called_na(answers):
    found = answers("effect region_na.csv --outcome spend --treatment arm --covariates region")
    assert (found["estimate"], found["n"]) == (near(1.839), 60)

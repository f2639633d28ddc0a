"""One table means the same to `estimate` and as a scenario's results."""

import numpy as np
import pytest

import planner
import scenarios
from estimators import InputError, precision
from scenarios import Family, Question, Result, Scenario, Study
from scenarios.evidence.so_far import results_so_far

HEADER = "name,kind,family,pairs_with,question,estimate,se"
CONTROLS = " / ".join(
    f"{family}{index},control,{family},,,{bias},0.1"
    for family in "AB"
    for index, bias in enumerate((0.3, -0.1, 0.2))
)
TRIAL = "[[study]]\nname = 'next trial'\nkind = 'experiment'\nse = 0.1\ncost = 1\n"
TWO_FAMILIES = "[family.A]\nbias_sd = 0.1\n[family.B]\nbias_sd = 0.1\n" + TRIAL


@pytest.fixture
def files(tmp_path):
    """Write a table whose rows are separated by ' / ', and a scenario with it as results."""

    def write(rows, scenario=TWO_FAMILIES):
        table, path = tmp_path / "r.csv", tmp_path / "s.toml"
        table.write_text(rows.replace(" / ", "\n") + "\n")
        path.write_text(f"results = 'r.csv'\n{scenario}")
        return table, path

    return write


def limits(answer):
    return answer.estimate, answer.lower, answer.upper


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param("a,obs,A,,,0.5,0.1 / own,control,,a,,0.2,0.1", id="a pair's blank family"),
        pytest.param("a,obs,A,NA,NA,0.5,0.1 / t,trial,NA,NA,NA,0.3,0.2", id="NA is missing"),
        pytest.param("a,obs,a,,,0.5,0.1 / b,obs,B.,,,0.4,0.1", id="families spelt otherwise"),
        pytest.param("a#1,obs,A,,,0.5,0.1 / own,control,,a,,0.2,0.1", id="a saved plan's name"),
        pytest.param(
            "a,obs,A,,,0.5,0.1 / a,obs,B,,,0.4,0.1 / own,control,B,a,,0.2,0.1",
            id="one name in two families",
        ),
        pytest.param(
            "a,obs,A,,,0.5,0.1 / x,control,,a,,0.2,0.1 / y,control,,a,,0.3,0.2",
            id="two controls of one study",
        ),
        pytest.param("a,obs,A,,,0.5,0.1 / a,obs,A,,,0.7,0.2", id="two rows of one study"),
        pytest.param(
            "a,obs,A,,,0.5,0.1 / gout,control,A,,gout,0.1,0.1 / gout,control,B,,Gout,0.2,0.1",
            id="a control that repeats",
        ),
        pytest.param(
            "a,obs,A,,,0.5,0.1 / t,trial,,,past,0.1,0.1 / o,obs,A,,past,0.9,0.1", id="a benchmark"
        ),
    ],
)
def test_a_table_and_a_scenario_give_one_answer(files, rows):
    table, path = files(f"{HEADER} / {rows} / {CONTROLS}")
    expected = pytest.approx(limits(planner.estimate(table)), abs=2e-3)
    assert limits(planner.estimate(scenario=path)) == expected
    assert limits(planner.estimate(table, scenario=path)) == expected
    assert limits(results_so_far(scenarios.load(path)).answers[""]) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cohort,obs,A,,,1,1 / c,control,A,cohrt,,0,1", "row 3.*Did you mean 'cohort'"),
        ("cohort,obs,A,,,1,1 / c,control,B,cohort,,0,1", "row 3.*A pair belongs to one family"),
        ("cohort,obs,,,,1,1", "row 2.*the family is missing"),
        ("t,trial,,,,1,1 / c,control,A,t,,0,1", "row 3.*no observational study"),
    ],
)
def test_a_table_and_a_scenario_refuse_alike(files, rows, message):
    table, path = files(f"{HEADER} / {rows} / {CONTROLS}")
    with pytest.raises(InputError, match=message):
        planner.estimate(table)
    with pytest.raises(InputError, match=message):
        scenarios.load(path)


def test_sites_are_families_only_if_the_scenario_can_have_them(files):
    rows = "name,kind,site,estimate,se / " + CONTROLS.replace(",,,", ",")
    assert {r.family for r in scenarios.load(files(rows)[1]).progress.results} == {"A", "B"}
    old = scenarios.load(files(rows, "[family.claims]\nbias_sd = 0.1\n" + TRIAL)[1])
    assert {result.family for result in old.progress.results} == {"claims"}
    assert "form one family" in " ".join(old.notes)


def test_a_lone_outcome_is_the_effect_of_a_scenario_without_questions(files):
    _, path = files("study,outcome,kind,estimate,se / a,Stroke,trial,0.2,0.1", TRIAL)
    assert results_so_far(scenarios.load(path)).answers[""].estimate == pytest.approx(0.2)
    _, path = files("study,question,kind,estimate,se / a,Stroke,trial,0.2,0.1", TRIAL)
    so_far = results_so_far(scenarios.load(path))
    assert not so_far.answers
    assert "'Stroke' do not count" in so_far.changes[0]


def result(name, kind, estimate, se=0.1, **fields):
    return Result(name=name, kind=kind, estimate=estimate, se=se, **fields)


def controls(spread, size, se=0.05):
    draws = np.random.default_rng(0).normal(0, np.hypot(spread, se), size)
    return [result(f"c{index}", "calibration", y, se) for index, y in enumerate(draws.tolist())]


def test_results_belong_to_several_questions():
    both = Study(name="trial", kind="experiment", cost=1, se={"x": 0.1, "y": 0.2}, max_count=3)
    scenario = Scenario(
        questions={"x": Question(belief=(-1.96, 1.96)), "y": Question(), "z": Question()},
        studies=[both],
        results=[
            result("trial", "experiment", 1.0, 1.0, question="X"),
            result("trial", "experiment", -0.4, question="y"),
        ],
    )
    so_far = results_so_far(scenario)
    assert scenario.progress.returned == {"trial": 1}
    assert so_far.design.question.tolist() == [0, 1]
    assert so_far.belief("x") == pytest.approx((0.5, 0.5**0.5), abs=1e-3)
    assert so_far.belief("y") == pytest.approx((-0.4, 0.1), abs=1e-3)
    assert so_far.belief("z").sd == np.inf
    with pytest.raises(InputError, match="the question is missing"):
        scenario.replace(results=[result("pilot", "experiment", 1.0)])


def test_rows_named_after_a_candidate_with_copies_are_independent():
    lift = Study(name="lift", kind="experiment", cost=1, se=0.1, max_count=5)
    rows = [result("lift", "experiment", 0.2), result("lift", "experiment", 0.25)]
    copies = Scenario(studies=[lift], results=rows)
    assert copies.progress.returned == {"lift": 2}
    assert results_so_far(copies).answers[""].se == pytest.approx(0.1 / 2**0.5, 1e-3)
    single = copies.replace(studies=[lift.replace(max_count=1)])
    assert results_so_far(single).answers[""].se == pytest.approx(0.1, 1e-3)


@pytest.mark.parametrize(
    "results",
    [
        [result(f"q{i}", "experiment", y, 0.08) for i, y in enumerate((1.45, 0.7, 1.05))],
        [
            result("trial", "experiment", 0.4, 0.12),
            result("cohort", "observational", -0.2, 0.03),
            *controls(0.02, 10),
        ],
    ],
    ids=["experiments disagree", "a refuted cohort"],
)
def test_a_plan_starts_from_the_se_of_estimate(results):
    scenario = Scenario(results=results)
    so_far = results_so_far(scenario)
    planned = precision(so_far.design.replace(count=so_far.credit)) ** -0.5
    assert planned == pytest.approx(planner.estimate(scenario=scenario).se, 0.02)
    assert len(so_far.changes) == 1
    assert so_far.analysis.experiment_sd == 0
    assert all(family.mismatch_sd == 0 for family in so_far.analysis.families)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (Family(bias_sd=0.28), 0.28),
        (Family(bias_sd=0.05, bias_sd_known=True), 0.05),
        (Family(bias_sd=0.05), None),
        (Family(), None),
    ],
)
def test_a_stated_spread_stands_until_the_controls_refute_it(family, expected):
    rows = controls(0.3, 60)
    so_far = results_so_far(Scenario(families={"claims": family}, results=rows))
    learnt = planner.bias([row.model_dump(include={"estimate", "se"}) for row in rows]).posterior_sd
    assert so_far.design.families[0].bias_sd == pytest.approx(expected or learnt, 0.01)


def test_a_range_of_spreads_is_updated_as_importance_sampling_has_it():
    rng = np.random.default_rng(1)
    y = rng.normal(0.1, 0.2, 8)
    spreads = np.sort(np.exp(rng.normal(np.log(0.06), np.log(3) / 1.96, 200_000)))
    variance = spreads**2 + 0.05**2
    weight = np.cumsum(variance**-3.5 * np.exp(-((y - y.mean()) ** 2).sum() / (2 * variance)))
    family = Family(bias_sd=(0.02, 0.18))
    median = spreads[np.searchsorted(weight, weight[-1] / 2)]
    rows = [result(f"c{i}", "calibration", value, 0.05) for i, value in enumerate(y.tolist())]
    for given, expected in ((rows, median), (rows[:1], 0.06)):
        so_far = results_so_far(Scenario(families={"claims": family}, results=given))
        assert so_far.design.families[0].bias_sd == pytest.approx(expected, 0.01)


@pytest.mark.parametrize(("stated", "source"), [(None, "learnt"), (0.0, "learnt"), (0.9, "stated")])
def test_controls_that_repeat_set_the_correlation_unless_a_stated_one_stands(stated, source):
    rng = np.random.default_rng(2)
    biases = 0.3 * (0.95 * rng.normal(size=(30, 1)) + 0.31 * rng.normal(size=(30, 3)))
    rows = [
        result(
            f"c{q}", "calibration", rng.normal(bias, 0.03), 0.03, family="ABC"[f], question=f"q{q}"
        )
        for (q, f), bias in np.ndenumerate(biases)
    ]
    so_far = results_so_far(Scenario(results=rows, bias_correlation=stated))
    assert so_far.correlation_source == source
    assert so_far.design.correlation == pytest.approx(0.9, abs=0.07)
    assert any("reject" in change for change in so_far.changes) == (stated == 0)


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("treated_events,treated_n,control_events,control_n", "30,100,20,100", 1.5),
        ("or,lower,upper", "1.7,0.9,3.2", 1.7),
        ("estimate,se", "0.5,0.1", np.exp(0.5)),
    ],
)
def test_a_scenario_of_ratios_takes_counts_as_ratios(files, columns, cells, expected):
    table, path = files(f"name,kind,{columns} / a,trial,{cells}", "scale = 'ratio'\n" + TRIAL)
    found = planner.estimate(table, scenario=path)
    assert (found.experiments, np.exp(found.estimate)) == pytest.approx((1, expected), 1e-4)


def test_a_scenario_s_columns_and_dof_reach_its_results(files):
    columns = "[columns]\nestimate = 'Lift'\nse = 'Noise'\n"
    table, path = files("name,kind,Lift,Noise,dof / a,trial,4,1,5", columns + TRIAL)
    assert planner.estimate(table, scenario=path).upper == pytest.approx(6.571, abs=0.01)
    assert results_so_far(scenarios.load(path)).design.dof.tolist() == [5]

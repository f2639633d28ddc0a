import numpy as np
import pytest

import planner
from benchmarks.survey import simulate
from planner.analysis.survey import call as surveys

MONEY = "--budget", 6000, "--first-cost", 10, "--further-cost", 25
GROUPS = [(6, 0.8, 0.3), (3, 0.5, 0.5), (1, 0.02, 0.6)]


def test_costs_follow_the_calls_that_are_made():
    options = planner.survey(1000, 10, 4, groups=[(1, 0.5, 0.3)], up_to=3).options
    assert [(o.units, o.cost, o.responded) for o in options] == [
        (100, 1000, 0.5),
        (83, 996, 0.75),
        (76, 988, 0.875),
    ]
    strata = planner.survey(0.3, 0.1, 0.2, groups=[(1, 0.5, 0.3)], model="strata").options
    assert [(o.tries, o.units) for o in strata] == [(1, 3), (2, 1)]


def test_the_search_finds_what_trying_everything_finds(monkeypatch):
    found = planner.survey(60_000, 10, 25, groups=[(1, 0.25, 0.3), (0.1, 0, 0.3)])
    monkeypatch.setattr(surveys, "FIRST_TRIES", range(1, 21))
    monkeypatch.setattr(surveys, "TURNED", np.inf)
    every = planner.survey(60_000, 10, 25, groups=[(1, 0.25, 0.3), (0.1, 0, 0.3)])
    assert len(found.options) < len(every.options) == 20
    assert found.best == every.best


def test_simulated_surveys_have_the_forecast_width():
    result = planner.survey(6000, 10, 25, groups=GROUPS)
    rng = np.random.default_rng(0)
    widths, covered = simulate(result, result.best, 40, rng)
    assert widths.mean() == pytest.approx(result.best.width, rel=0.08)
    assert covered.mean() >= 0.95
    assert widths.mean() < simulate(result, result.options[0], 20, rng)[0].mean()


def test_a_pilot_forecasts_its_own_repeat_with_some_caution():
    pilot = {
        "attempts": [1, 1, 2, 2, 2],
        "answer": [*"abab", ""],
        "count": [300, 200, 100, 120, 280],
    }
    repeat = planner.survey(1000, 1, 0, pilot=pilot, up_to=2).best
    assert (repeat.tries, repeat.units) == (2, 1000)
    assert 1 <= repeat.width / planner.nonresponse(pilot)["a"].width < 1.15


def test_the_command_matches_python_and_shows_the_trade_off(run, tmp_path):
    population = "--response", 0.6, "--share", 0.005, "--up-to", 4
    found = run("survey", *MONEY, *population, "--json").json
    assert found == planner.survey(6000, 10, 25, response=0.6, share=0.005, up_to=4).to_dict()
    assert [found["response"], found["shares"]["yes"]] == pytest.approx([0.6, 0.005])
    shown = run("survey", *MONEY, *population, "--plot", tmp_path / "a.svg", columns=60).stdout
    assert f"Sample {found['best']['units']} people" in shown
    assert max(map(len, shown.splitlines())) <= 60
    assert "With no limit on the budget" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([], 2, "in one way"),
        (["--response", 0.5], 2, "in one way"),
        (["--response", 35, "--share", 0.2], 2, "--response is 35"),
        (["--group", 1, 0.1, 0.2, "--min-response", 0.3], 2, "from --min-response"),
        (["--group", 0, 0.5, 0.2], 2, "size above 0"),
        (["--group", 1, 0.5, 0.2, "--first-cost", 0], 2, "limit"),
        (["--group", 1, 0.5, 0.2, "--further-cost", -1], 2, "--further-cost"),
        (["--group", 1, 0.5, 0.2, "--up-to", 0], 2, "--up-to"),
        (["--group", 1, 0.5, 0.2, "--max-attempts", 3], 2, "--up-to"),
        (["--group", 1, 0.5, 0.2, "--model", "poisson"], 2, "attempts, strata"),
        (["--group", 1, 0.5, 0.2, "--budget", 5], 3, "less than the first cost"),
        (["--response", 0, "--share", 0.2], 3, "So few would respond"),
    ],
)
def test_refusals(run, options, code, message):
    result = run("survey", *MONEY, *options)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr

"""`studyfolio simulate`."""

import pytest

from scenarios.examples import write_example


@pytest.fixture
def paper(tmp_path):
    return write_example(tmp_path / "paper.toml", "paper")[0]


@pytest.fixture
def own(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("name,count\nexperiment,6\nobservational,25\ncalibration,25\n")
    return path


def test_json_scores_every_plan(run, paper, own):
    fields = run("simulate", paper, "--reps", 300, "--effect", 0, "--against", own, "--json").json
    assert (fields["reps"], fields["effect"]) == (300, 0)
    assert fields["predicted_se"] == pytest.approx(0.08**0.5)
    default = fields["methods"]["calibrated"]
    assert default["power"] == pytest.approx(1 - default["coverage"])
    assert {"rmse", "bias", "median_width", "rmse_mc_se"} < set(default)
    assert list(fields["plans"]) == ["experiments_only", "published", "against"]
    theirs = fields["plans"]["against"]
    assert theirs["predicted_se"] == pytest.approx((6 + 25 / 4) ** -0.5)
    assert list(theirs["methods"]) == [
        "calibrated",
        "calibrated-unguarded",
        "plug-in",
        "experiments",
    ]


def test_processes_give_the_same_figures(run, paper):
    arguments = "simulate", paper, "--reps", 1200, "--seed", 7, "--json"
    assert run(*arguments, "--jobs", 2).json == run(*arguments).json


@pytest.mark.parametrize("columns", [60, 160])
def test_the_report_shows_the_figures_and_warns(run, paper, own, columns):
    arguments = "simulate", paper, "--reps", 200, "--true-mismatch-sd", "observational=0.5"
    shown = run(*arguments, "--against", own, "--details", columns=columns).stdout
    rmse = run(*arguments, "--json").json["methods"]["calibrated"]["rmse"]
    assert max(map(len, shown.splitlines())) <= columns
    words = " ".join(shown.split())
    for expected in (f"Default {rmse:.3f}", "misses the truth too often", "over the budget"):
        assert expected in words


def test_plots_and_pages_are_written(run, paper, tmp_path):
    page, plot = tmp_path / "page.md", tmp_path / "plot.svg"
    assert (
        run(
            "simulate", paper, "--reps", 20, "--bias-table", "--report", page, "--plot", plot
        ).exit_code
        == 0
    )
    assert "The published procedure" in page.read_text()
    assert "If the controls miss a bias" in page.read_text()
    assert "<svg" in plot.read_text()


@pytest.mark.parametrize(
    "options",
    [
        ("--reps", "1"),
        ("--reps", "1000001"),
        ("--seed", "-1"),
        ("--effect", "nan"),
        ("--effect", "1e99"),
        ("--ratio", "1.3"),
        ("--true-bias-sd", "-1"),
        ("--true-bias-sd", "other=1"),
        ("--true-bias-sd", "1", "--true-bias-sd", "observational=2"),
        ("--missed-bias", "1e99"),
        ("--bias-shape", "odd"),
        ("--true-bias-correlation", "90"),
        ("--table-bias", "1e99"),
    ],
)
def test_bad_options_exit_with_2(run, paper, options):
    result = run("simulate", paper, *options, "--json")
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize("flag", ["--true-bias-sd", "--true-experiment-sd", "--missed-bias"])
def test_extreme_truths_give_finite_figures(run, paper, own, flag):
    fields = run("simulate", paper, "--reps", 20, flag, "1e30", "--against", own, "--json").json
    for figures in fields["plans"]["against"]["methods"].values():
        assert None not in figures.values()


@pytest.mark.parametrize("name", ["drug-safety", "channels"])
def test_the_first_screen_is_short_and_plain(run, tmp_path, name):
    scenario = write_example(tmp_path / f"{name}.toml", name)[0]
    shown = run(
        "simulate", scenario, "--reps", 100, "--ratio", 1, "--output", tmp_path / "runs.csv"
    ).stdout
    assert len(shown.splitlines()) <= 35
    assert "held the truth" in shown.lower()
    assert not any(word in shown for word in ("RMSE", "Plug-in", "mismatch", "_"))
    assert "calibrated" in (tmp_path / "runs.csv").read_text()


def test_a_plan_for_a_power_is_simulated_at_its_effect(run, paper):
    fields = run("simulate", paper, "--power", 0.9, "--effect", 2, "--reps", 1000, "--json").json
    assert fields["effect"] == 2
    assert fields["cost"] < 100
    assert fields["methods"]["calibrated"]["power"] == pytest.approx(0.9, abs=0.035)


def test_two_stages_take_no_table_of_missed_biases(run, paper):
    result = run("simulate", paper, "--stages", 2, "--bias-table")
    assert (result.exit_code, "one stage" in result.stderr) == (2, True)

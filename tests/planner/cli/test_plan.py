import csv
import json
import re
import shlex

import pytest

import planner
from scenarios.examples import EXAMPLES

TRIAL = '[[study]]\nname = "{}"\nkind = "experiment"\nse = 1\ncost = {}\n{}\n'


def trial(name, cost=10, more=""):
    return TRIAL.format(name, cost, more)


def flat(text):
    return " ".join(text.split())


@pytest.fixture
def plan(run, tmp_path):
    def planned(text, *options, **keywords):
        (tmp_path / "s.toml").write_text(text, encoding="utf-8")
        return run("plan", tmp_path / "s.toml", *options, **keywords)

    return planned


@pytest.fixture
def example(run, tmp_path):
    def written(name):
        assert run("init", tmp_path / "mine.toml", "--example", name).exit_code == 0
        return tmp_path / "mine.toml"

    return written


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_plans_as_it_is_at_any_width(example, name, capsys, monkeypatch):
    path = example(name)
    assert "illustrative" in path.read_text()
    plan = planner.plan(path).explain(details=True)
    assert plan.gap < 0.05 and not plan.stopped and plan.cost <= plan.budget
    assert plan.merit(plan.settings.objective) > plan.experiments_only.merit(
        plan.settings.objective
    )
    numbers = []
    for columns in (60, 80, 160):
        monkeypatch.setenv("COLUMNS", str(columns))
        plan.show(details=True)
        screen = capsys.readouterr().out
        assert max(map(len, screen.splitlines())) <= columns
        assert "…" not in screen
        numbers.append(set(re.findall(r"\d[\d,.]*\d", screen)))
    assert numbers[0] == numbers[1] == numbers[2]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_first_screen_fits_and_names_no_key_that_is_not_set(run, example, name):
    path = example(name)
    screen = run("plan", path, columns=80).stdout
    assert len(screen.splitlines()) <= 35
    assert max(map(len, screen.splitlines())) <= 80
    settings = re.sub(r"#.*", "", path.read_text())
    assert all(key in settings for key in re.findall(r"\b[a-z]+_[a-z_]+\b", screen))
    assert not re.search(r"Loss|Published|gap|mismatch", screen)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_commands_that_an_example_suggests_answer_on_screen(run, example, name):
    path = example(name)
    for options in re.findall(r"studyfolio plan THIS_FILE (--(?:why|power).*)", path.read_text()):
        screen = flat(run("plan", path, *shlex.split(options, comments=True)).stdout)
        if "--why" in options:
            assert re.search(r"Why (not )?'.*'\? The best plan with(out)? it has an? ", screen)
        else:
            assert re.search(r"To .*80% power.*: fund .* for [\d,]+ USD", screen)


def test_init_never_overwrites(run, tmp_path):
    (tmp_path / "a-results.csv").write_text("mine")
    refused = run("init", tmp_path / "a.toml", "--example", "drug-safety")
    assert refused.exit_code == 2 and "a-results.csv: it exists already" in refused.stderr
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a-results.csv", "mine")]


def test_names_stay_text_and_large_numbers_stay_whole(plan):
    screen = plan("budget = 2e6\n" + trial("pilot [arm a]", 1_250_000), columns=40).stdout
    assert "[arm a]" in screen and "1,250,000" in screen


def test_forced_studies_over_the_budget(plan):
    done = plan("budget = 25\n" + trial("a", 20, "min_count = 1") + trial("b", 12, "min_count = 1"))
    assert (done.exit_code, done.stdout) == (3, "")
    assert "7 over the budget of 25: 'a' (20), 'b' (12)" in done.stderr


def test_rules_that_conflict_are_named_and_no_others(plan):
    text = "budget = 99\n" + trial("a", more='min_count = 1\nrequires = ["b"]') + trial("b")
    text += trial("c", more='min_count = 1\nexcludes = ["b"]') + trial("d", more="min_count = 1")
    done = plan(text + trial("e", more='requires = ["d"]'))
    assert done.exit_code == 3
    assert sorted(re.findall(r"- (.*)", done.stderr)) == [
        "'a' must be funded (min_count = 1)",
        "'a' requires 'b'",
        "'b' and 'c' exclude each other",
        "'c' must be funded (min_count = 1)",
    ]


def test_a_conflict_that_only_whole_numbers_show(plan):
    text = "budget = 99\n[limits]\nstaff = { min = 3, max = 3 }\n"
    done = plan(text + "".join(trial(name, more="uses = { staff = 2 }") for name in "abc"))
    assert done.exit_code == 3 and "at least 3" in done.stderr and "at most 3" in done.stderr


def test_a_cycle_is_named(plan):
    done = plan(
        "budget = 9\n" + trial("a", more='requires = "b"') + trial("b", more='requires = "a"')
    )
    assert done.exit_code == 2 and "'a' needs 'b' needs 'a'" in done.stderr


def test_a_budget_that_buys_no_information(plan):
    done = plan("budget = 9\n" + trial("a"))
    assert done.exit_code == 3 and "The cheapest plan that does costs 10: 'a'" in done.stderr


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (trial("a"), "Nothing that is left on offer"),
        (trial("a", 30, "max_count = 5"), "The cheapest useful addition, 'a', costs 30"),
        ("[limits]\nexperiment = 2\n" + trial("a", 10, "max_count = 5"), "(limits.experiment)"),
        (
            "deadline_months = 3\n" + trial("a") + trial("b", more="months = 4"),
            "deadline_months = 3",
        ),
    ],
)
def test_money_left_has_its_reason(plan, text, reason):
    assert (
        reason in flat(plan("budget = 50\n" + text, "--details").stdout).partition("Money left")[2]
    )


def test_the_schedule_follows_the_prerequisites(plan):
    text = 'budget = 50\n[[setup]]\nname = "ethics"\ncost = 1\nmonths = 2\n'
    text += trial("baseline", more='months = 3\nrequires = "ethics"') + trial(
        "other", more="months = 8"
    )
    screen = flat(
        plan(
            text + trial("follow-up", more='months = 4\nrequires = "baseline"'), "--details"
        ).stdout
    )
    assert "5 to 9" in screen
    assert "Critical path: ethics, then baseline, then follow-up. It ends in month 9." in screen


def test_the_users_own_plan_is_scored_with_the_rules_it_breaks(plan, tmp_path):
    (tmp_path / "own.csv").write_text("Name;Count\na;3\nb;\n")
    text = "budget = 35\n" + trial("a", more='max_count = 2\nexcludes = "b"') + trial("b")
    own = plan(text, "--against", tmp_path / "own.csv", "--json").json["against"]
    assert (own["cost"], own["se"]) == (40, 0.5)
    assert own["broken"] == [
        "it is 5 over the budget",
        "'a' allows at most 2 new copies (max_count)",
        "'a' and 'b' exclude each other",
    ]


@pytest.mark.parametrize("name", ["drug-safety", "field-programme"])
@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_saved_plan_opens_whole(run, example, tmp_path, name, suffix):
    path, saved = example(name), tmp_path / f"saved.{suffix}"
    first = run("plan", path, "--output", saved, "--json").json
    again = run("plan", path, "--against", saved, "--json").json["against"]
    assert (again["selected"], again["cost"], again["broken"]) == (
        first["selected"],
        first["cost"],
        [],
    )


def test_a_saved_csv_is_filled_in_estimated_replanned_and_never_lost(run, example, tmp_path):
    path, saved = example("field-programme"), tmp_path / "saved.csv"
    planned = run("plan", path, "--output", saved, "--json").json
    rows = list(csv.DictReader(saved.read_text("utf-8-sig").splitlines()))
    for row in rows:
        if row["kind"] != "setup":
            row |= {"estimate": 0.2 * (row["kind"] != "calibration"), "se": row["planned_se"]}
    with saved.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    [answer] = run("estimate", saved, "--scenario", path, "--json").json["results"]
    assert answer["estimate"] == pytest.approx(0.2, abs=1e-6)

    refused = run("plan", path, "--output", saved)
    assert refused.exit_code == 2 and "would be lost" in refused.stderr
    path.write_text('results = "saved.csv"\n' + path.read_text().replace("min = 1", "min = 0"))
    replanned = run("plan", path, "--budget", 0, "--json").json
    assert (replanned["selected"], replanned["setups"]) == ([], [])
    assert replanned["se"] == pytest.approx(planned["se"], rel=0.02)


def test_users_text_stays_text_in_every_file(plan, tmp_path):
    text = "budget = 50\n" + trial("=SUM(A1)") + trial("<script>")
    files = [tmp_path / name for name in ("p.csv", "p.html", "p.md", "p.json")]
    assert plan(text, "--output", files[0], "--report", files[1]).exit_code == 0
    assert plan(text, "--output", files[3], "--report", files[2]).exit_code == 0
    assert "'=SUM(A1)" in files[0].read_text()
    assert "<script>" not in files[1].read_text()
    assert not re.search(r"(?<!\\)<script>", files[2].read_text())
    assert len(json.loads(files[3].read_text())["selected"]) == 2
    assert plan(text, "--against", files[0], "--json").json["against"]["cost"] == 20


def test_an_input_is_never_an_output(plan, tmp_path):
    table = tmp_path / "c.csv"
    table.write_text("name,kind,se,cost\na,trial,1,1\n")
    done = plan('budget = 5\nstudies = "c.csv"', "--output", table)
    assert done.exit_code == 2 and "one of the inputs" in done.stderr
    assert table.read_text().endswith("a,trial,1,1\n")


def test_why_under_a_target_gives_the_extra_cost(plan):
    text = trial("cheap", 10, "max_count = 9") + trial("dear", 25)
    options = ("--target-se", 0.5, "--objective", "variance", "--why", "dear")
    fields = plan(text, *options, "--json").json
    assert (fields["cost"], fields["why"][0]["other"]["cost"]) == (40, 55)
    assert "To reach the target with it costs 55" in flat(plan(text, *options).stdout)


def test_why_says_when_a_study_would_add_nothing(plan):
    others = "".join(
        f'[[study]]\nname = "{kind}"\nkind = "{kind}"\nse = 1\ncost = {cost}\n'
        for kind, cost in (("observational", 10), ("calibration", 30))
    )
    text = "budget = 50\n[family.f]\nbias_sd = 0.1\nbias_sd_known = true\n"
    screen = flat(
        plan(
            text + trial("a", more="max_count = 9") + others,
            "--why",
            "observational",
            "--objective",
            "variance",
        ).stdout
    )
    assert "There it adds nothing" in screen
    # One trial, and a study less its control: 1 + 1/(2 × 1.01).
    assert f"uses it has an SE of {(1 + 1 / 2.02) ** -0.5:.3f}" in screen


def test_a_saved_plan_of_ratios_has_no_column_called_estimate(plan, run, tmp_path):
    saved = tmp_path / "plan.csv"
    plan('budget = 10\nscale = "ratio"\n' + trial("a"), "--output", saved)
    [row] = csv.DictReader(saved.read_text("utf-8-sig").splitlines())
    assert "estimate" not in row
    row |= {"log_ratio": "0.2", "se": "0.1"}
    saved.write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
    fields = run("estimate", saved, "--json").json
    assert (fields["scale"], fields["results"][0]["estimate"]) == ("ratio", pytest.approx(0.2))


def test_under_a_target_a_limit_binds_if_it_costs_money(plan):
    slow, quick = trial("slow", 10, "months = 30"), trial("quick", 25)
    screen = plan("deadline_months = 24\n" + slow + quick, "--target-se", 1, "--details").stdout
    assert "yes: cost 10 without it" in flat(screen)


def test_only_a_rule_that_bars_the_addition_itself_is_blamed(plan):
    text = "budget = 20\n[limits]\nstaff = 4\n"
    text += trial("a", 20, "uses = { staff = 3 }").replace("se = 1", "se = 0.5")
    text += trial("b", 10, "max_count = 2\nuses = { staff = 1 }")
    text += trial("c", 10, "uses = { staff = 2 }")
    assert "cannot simply be added" not in flat(plan(text, "--why", "b").stdout)
    assert "cannot simply be added, as the use of staff" in flat(plan(text, "--why", "c").stdout)


def test_counts_under_an_unknown_header_are_not_taken_as_1(plan, tmp_path):
    (tmp_path / "mine.csv").write_text("name,runs\na,3\n")
    refused = plan(
        "budget = 50\n" + trial("a", more="max_count = 5"), "--against", tmp_path / "mine.csv"
    )
    assert refused.exit_code == 2 and "If 'runs' holds the number of copies" in refused.stderr


def test_a_column_can_be_named_and_those_not_read_stand_beside_the_plan(plan, tmp_path):
    (tmp_path / "c.csv").write_text("name,kind,se,Spend,Owner\na,trial,1,4,me\n")
    text = 'budget = 5\nstudies = "c.csv"'
    assert plan(text).exit_code == 2
    screen = flat(plan(text, "--column", "cost=Spend").stdout)
    assert "Fund 1 experiment for 4." in screen and "Owner" in screen


def test_the_plan_is_printed_before_its_reasons_are_sought(plan, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("planner.analysis.plan.explain.gather.reasons", interrupted)
    done = plan("budget = 50\n" + trial("a"), "--details")
    assert done.exit_code == 130 and "Fund 1 experiment for 10." in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--stages", 3), "Give 1 or 2"),
        (("--stages", 2, "--why", "a"), "for a single stage"),
        (("--jobs", 2), "serve --stages 2"),
        (("--objective", "value"), "needs a question with a stake"),
    ],
)
def test_options_that_do_not_go_together(plan, options, message):
    done = plan("budget = 50\n" + trial("a"), *options)
    assert done.exit_code == 2 and message in done.stderr

import csv
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planner
from estimators import InputError, NoAnswerError
from estimators.calibrated import ControlsPosterior
from estimators.methods import METHODS
from scenarios import Family, Result, Scenario, Study


def studies(seed=0, experiments=1, observed=3, controls=12, pairs=0, family="claims", **labels):
    """Rows about an effect of 0.3, with biases from N(0.2, 0.15²)."""
    rng = np.random.default_rng(seed)
    bias = rng.normal(0.2, 0.15, observed + controls)
    plan = [("trial", "experiment", 0.3, "")] * experiments
    plan += [("cohort", "observational", 0.3 + b, "") for b in bias[:observed]]
    plan += [
        ("own", "calibration", bias[j], f"{family} cohort {experiments + j}") for j in range(pairs)
    ]
    plan += [("control", "calibration", b, "") for b in bias[observed:]]
    return [
        {"name": f"{family} {name} {index}", "kind": kind, "family": family, "pairs_with": partner}
        | {"estimate": rng.normal(truth, se), "se": se, **labels}
        for index, (name, kind, truth, partner) in enumerate(plan)
        for se in [rng.uniform(0.05, 0.2)]
    ]


def limits(answer):
    return answer.estimate, answer.lower, answer.upper


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="results.csv"):
        pd.DataFrame(rows).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "trial", "expected"),
    [
        ("sccs", False, (-0.059, -0.682, 0.570)),
        ("graham", False, (0.274, 0.015, 0.535)),
        ("graham", True, (0.346, 0.176, 0.519)),
    ],
)
def test_real_files_are_read_as_they_are(run, data, name, trial, expected):
    extra = ["--experiments", data / "rely_gi_bleed.csv"] * trial
    [answer] = run("estimate", data / f"ohdsi_{name}.csv", *extra, "--json").json["results"]
    assert [answer[key] for key in ("estimate", "lower", "upper")] == pytest.approx(
        expected, abs=6e-4
    )


def test_plug_in_agrees_with_empirical_calibration(data):
    for name, values in json.loads((data / "reference.json").read_text())[
        "negative_control_sets"
    ].items():
        found = planner.estimate(data / name, method="plug-in", fit="ml")
        assert found.p_value == pytest.approx(
            values["EmpiricalCalibration"]["calibrateP"], abs=1e-3
        )


def test_a_conflict_is_the_first_thing_on_the_screen(run, data):
    trial = "--experiments", data / "rely_gi_bleed.csv"
    assert run("estimate", data / "ohdsi_southworth.csv", *trial).stdout.startswith("Conflict")
    assert run("estimate", data / "ohdsi_graham.csv", *trial).stdout.startswith("Estimate")


def test_a_scenario_can_hold_an_ohdsi_file_as_its_results(data, tmp_path):
    graham, path = data / "ohdsi_graham.csv", tmp_path / "scenario.toml"
    path.write_text(f"budget = 1\nscale = 'ratio'\nresults = '{graham}'\n[family.claims]\n")
    expected = limits(planner.estimate(graham))
    assert limits(planner.estimate(scenario=path)) == pytest.approx(expected)
    assert limits(planner.estimate(graham, scenario=path)) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["calibrated", "plug-in", "paired-sure", "zero-mean"])
def test_unlike_groups_in_one_call_equal_separate_calls(method):
    rng, groups = np.random.default_rng(1), {}
    for seed in range(25):
        sizes = rng.integers([0, 2, 4, 1], [3, 8, 14, 3]).tolist()
        rows = studies(seed, *sizes, family="ab"[seed % 2], site=f"s{seed}")
        groups[f"s{seed}"] = rows + studies(seed, 0, 2, 5, family="c", site=f"s{seed}") * (
            seed % 3 == 0
        )
    everything = [row for rows in groups.values() for row in rows]
    together = planner.estimate(rng.permutation(everything).tolist(), by="site", method=method)
    assert len(together) == 25
    for answer in together:
        alone = planner.estimate(groups[answer.group["site"]], method=method)
        # A batch shares its nodes of the correlation, so the quadrature differs a little.
        tolerance = 0.05 * alone.se if method == "calibrated" else 1e-4
        assert limits(answer) == pytest.approx(limits(alone), abs=tolerance)
        for name, family in alone.families.items():
            assert answer.families[name][6:10] == family[6:10]
            assert answer.families[name].bias_sd == pytest.approx(
                family.bias_sd, rel=0.05, nan_ok=True
            )


def test_a_group_without_an_answer_does_not_stop_the_rest(run, saved):
    rows = studies(site="good") + studies(1, 0, 2, 0, site="uncontrolled")
    path = saved([*rows, rows[0] | {"site": "empty", "se": None}])
    found = run("estimate", path, "--by", "site", "--json").json["results"]
    assert [(r["group"]["site"], r["estimate"] is None, bool(r["error"])) for r in found] == [
        ("good", False, False),
        ("uncontrolled", True, True),
        ("empty", True, True),
    ]
    assert "No answer for 2 groups" in run("estimate", path, "--by", "site").stdout


def test_each_equals_each_study_with_the_controls_and_the_diagnostics():
    rows = studies(experiments=0, pairs=2)
    evidence = planner.estimate(rows, bias_correlation=0).evidence()
    figures = evidence.by_study
    for index, answer in enumerate(planner.estimate(rows, each=True, bias_correlation=0)):
        name = rows[index]["name"]
        controls = [r | {"pairs_with": name * (r["pairs_with"] == name)} for r in rows[3:]]
        alone = planner.estimate([rows[index], *controls], bias_correlation=0)
        assert answer.group == {"name": name}
        assert limits(answer) == pytest.approx(limits(alone), abs=1e-4)
        at = evidence.studies.name.tolist().index(name)
        found = figures.calibrated[at], figures.p_value[at]
        assert found == pytest.approx((alone.estimate, alone.p_value), abs=1e-4)


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_every_method_follows_the_unit(unit):
    rows = studies(pairs=2)
    scaled = [row | {"estimate": row["estimate"] * unit, "se": row["se"] * unit} for row in rows]
    pairs = zip(*(planner.estimate(r, method="all") for r in (rows, scaled)), strict=True)
    for answer, other in pairs:
        assert np.divide(limits(other), unit) == pytest.approx(limits(answer), abs=1e-3)


def test_without_controls_the_experiments_answer_and_it_says_why(run, saved):
    rows = [row | {"se": None} if row["kind"] == "calibration" else row for row in studies()]
    shown = run("estimate", saved(rows), columns=200).stdout
    assert "no control with a result" in " ".join(shown.split())
    found = planner.estimate(rows)
    assert (found.estimate, found.se) == pytest.approx((rows[0]["estimate"], rows[0]["se"]), 1e-4)
    assert len(found.dropped) == 12
    assert run("estimate", saved(rows[1:])).exit_code == 3


def test_identical_controls_give_a_finite_interval():
    rows = [
        r | {"estimate": 0.1, "se": 0.1} for r in studies(experiments=0, observed=1, controls=5)
    ]
    found = planner.estimate(rows)
    assert -1 < found.lower < -0.2 and 0.2 < found.upper < 1


def test_a_wild_control_with_a_huge_se_changes_nothing():
    rows = studies()
    wild = [*rows, rows[-1] | {"name": "wild", "estimate": -18, "se": 20}]
    assert limits(planner.estimate(wild)) == pytest.approx(limits(planner.estimate(rows)), abs=1e-3)


def test_scenario_values_are_floors_and_options_are_fixed():
    rows = studies(experiments=2)
    rows[0]["estimate"], rows[1]["estimate"] = 3.0, 3.6
    scenario = Scenario(
        families={"claims": Family(bias_sd=5.0, mismatch_sd=0.05)},
        experiment_sd=0.01,
        studies=[Study(name="next", kind="experiment", se=1, cost=1)],
    )
    guarded = planner.estimate(rows, scenario=scenario)
    assert guarded.in_conflict and guarded.experiment_sd > 0.3
    assert guarded.families["claims"].mismatch_sd > 0.3 and guarded.families["claims"].bias_sd < 1
    fixed = planner.estimate(
        rows, scenario=scenario, mismatch_sd=0, experiment_sd=0.02, bias_sd=0.4
    )
    assert (fixed.experiment_sd, *fixed.families["claims"][1:3]) == pytest.approx((0.02, 0.4, 0))
    calm = planner.estimate(studies(), scenario=scenario)
    assert (calm.experiment_sd, calm.families["claims"].mismatch_sd) == pytest.approx((0.01, 0.05))


def test_a_prior_stands_in_for_controls():
    prior = Family(bias_sd=0.3, bias_sd_known=True, bias_mean=0.2, bias_mean_se=0.4)
    study = Result(name="cohort", kind="observational", estimate=1.0, se=1.2)
    found = planner.estimate(scenario=Scenario(families={"claims": prior}, results=[study]))
    assert (found.estimate, found.se) == pytest.approx((0.8, 1.3), 1e-4)


def test_weights_and_biases_equal_dense_least_squares():
    rows = studies(experiments=2, observed=4, pairs=2)
    evidence = planner.estimate(
        rows, bias_sd=0.15, mismatch_sd=0.1, experiment_sd=0, bias_correlation=0
    ).evidence()
    design, y = evidence.design, evidence.studies.estimate
    biased, observed = design.kind > 0, design.kind == 1
    owner = np.where(design.partner >= 0, design.partner, np.arange(len(y)))
    shared = 0.15**2 * (owner[:, None] == owner) * biased + 0.1**2 * np.outer(observed, observed)
    inverse = np.linalg.inv(shared + np.diag(design.se**2))
    x = np.column_stack([design.kind < 2, biased]).astype(float)
    coefficients = np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)
    fitted = coefficients @ y
    bias = fitted[1] + shared @ inverse @ (y - x @ fitted)
    assert evidence.by_study.bias[biased] == pytest.approx(bias[biased], abs=1e-4)
    assert evidence.by_study.weight[~biased] == pytest.approx(coefficients[0, ~biased], abs=1e-4)
    assert evidence.by_study.weight.sum() == pytest.approx(1)


def test_a_lone_pair_is_the_study_minus_its_control():
    study, control = rows = studies(0, 0, 1, 0, pairs=1)
    found = planner.estimate(rows)
    assert found.estimate == pytest.approx(study["estimate"] - control["estimate"], abs=1e-5)
    assert found.evidence().by_study.weight == pytest.approx([0.5, 0.5], abs=1e-3)
    assert "only pairs count" in found.families["claims"].caveat


def test_a_saved_plan_is_filled_in_and_estimated(run, tmp_path):
    scenario, table = tmp_path / "s.toml", tmp_path / "plan.csv"
    run("init", scenario, "--example", "drug-safety")
    planned = run("plan", scenario, "--output", table, "--json").json
    rows = pd.read_csv(table)
    due = (rows.kind != "setup") & rows.log_ratio.isna()
    rows.loc[due, "ratio"] = np.where(rows.kind[due] == "calibration", 1.0, 1.2)
    for limit, z in (("lower", -1.96), ("upper", 1.96)):
        rows.loc[due, limit] = rows.ratio * np.exp(z * rows.planned_se)
    found = planner.estimate(rows, scenario=scenario)
    assert found.ratio and not found.dropped
    assert len(found.evidence().studies) == (rows.kind != "setup").sum()
    assert np.exp(found.estimate) == pytest.approx(1.2, 0.01) and found.se < planned["se"]


def test_influence_is_the_answer_without_the_study():
    rows = studies()
    evidence = planner.estimate(rows).evidence()
    for name, without in zip(evidence.studies.name[:6], evidence.by_study.without, strict=False):
        rest = [row for row in rows if row["name"] != name]
        assert without == pytest.approx(planner.estimate(rest).estimate, abs=1e-4)


@pytest.mark.parametrize("method", ["calibrated", "plug-in"])
def test_the_interval_reaches_zero_at_the_tipping_mismatch(method):
    rows = studies(0, 0, 8, 30) + studies(1, 0, 2, 4, family="panel")
    tipping = planner.estimate(rows, method=method).evidence().tipping_mismatch_sd
    assert tipping > 0.01
    assert planner.estimate(rows, method=method, mismatch_sd=tipping).lower == pytest.approx(
        0, abs=1e-3
    )


def test_worth_is_the_experiment_that_would_do_as_much():
    rows = studies()
    found = planner.estimate(rows)
    stand_in = rows[0] | {"name": "another", "se": found.evidence().worth_se}
    instead = planner.estimate([rows[0], stand_in])
    assert instead.upper - instead.lower == pytest.approx(found.upper - found.lower, 1e-3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_tables_and_results_show_in_a_notebook(frame):
    rows = studies(family="<b>")
    found = planner.estimate(frame(rows))
    assert limits(found) == limits(planner.estimate(rows))
    assert "The effect is" in found._repr_html_() and "<b>" not in found._repr_html_()
    assert frame(found.rows())["estimate"][0] == found.estimate


def test_all_methods_stand_side_by_side(run, saved):
    path = saved(studies(pairs=2))
    told = "--bias-sd", 0.15, "--bias-mean", 0.2
    found = run("estimate", path, "--method", "all", *told, "--json").json["results"]
    assert [answer["method"] for answer in found] == list(METHODS)
    assert len({frozenset(answer) - {"diagnostics"} for answer in found}) == 1
    shown = run("estimate", path, "--method", "all").stdout
    assert "illusion *" in shown and "overconfident" in shown and "oracle" not in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "calibrate"}, "Did you mean 'calibrated'"),
        ({"fit": "reml"}, "no choice of fit"),
        ({"method": "all", "fit": "sure"}, "no fit 'sure'"),
        ({"method": "plug-in", "fit": "dl", "bias_sd": 1}, "no spread to fit"),
        ({"method": "experiments", "mismatch_sd": 1}, "no use for `mismatch_sd`"),
        ({"method": "oracle", "bias_sd": 1}, "`bias_mean`"),
        ({"bias_sd": float("nan")}, "`bias_sd` is nan"),
        ({"experiment_sd": -1}, "`experiment_sd` is -1"),
        ({"level": 95}, "like 0.95"),
        ({"by": "famly"}, "no column 'famly'"),
    ],
)
def test_an_option_is_used_or_refused(options, message):
    with pytest.raises(InputError, match=message):
        planner.estimate(studies(), **options)


def test_a_table_cannot_be_given_twice_or_overwritten(run, saved):
    path = saved(studies())
    before = path.read_text()
    assert run("estimate", path, path).exit_code == 2
    assert run("estimate", path, "--output", path).exit_code == 2
    assert path.read_text() == before


def test_an_empty_table_has_no_answer():
    with pytest.raises(NoAnswerError):
        planner.estimate({"kind": [], "estimate": [], "se": []})


@pytest.mark.parametrize("columns", [60, 80])
@pytest.mark.parametrize("options", [(), ("--method", "all"), ("--each",), ("--by", "family")])
def test_screens_fit_and_keep_names(run, saved, columns, options):
    rows = studies(family="[arm a]") + studies(1, 0, 2, 4, family="panel")
    shown = run("estimate", saved(rows), *options, columns=columns).stdout
    assert max(map(len, shown.splitlines())) <= columns
    assert "[arm a]" in shown and "…" not in shown


def test_thousands_of_groups_make_a_short_screen_and_a_whole_file(run, saved, tmp_path):
    rows = [{"g": g, "kind": "trial", "estimate": g, "se": 1.0} for g in range(2000)]
    shown = run("estimate", saved(rows), "--by", "g", "--output", tmp_path / "all.csv").stdout
    assert len(shown.splitlines()) < 100
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        written = [float(row["estimate"]) for row in csv.DictReader(file)]
    assert written == pytest.approx(range(2000), abs=1e-4)


def test_the_page_leads_with_the_answer_and_has_three_plots(run, saved, tmp_path):
    page = tmp_path / "page.html"
    assert run("estimate", saved(studies(family="$a$ <i>")), "--report", page).exit_code == 0
    html = page.read_text()
    assert re.search(r'</h1>\s*<p class="lead">The effect is', html)
    assert html.count("<img") == 3 and "$a$ <i>" not in html


SIZES = st.sampled_from([1e-9, 0.01, 0.1, 0.1, 1.0, 1.0, 50.0, 1e9])
ROWS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["trial", "obs", "control", "control"]),
        "family": st.sampled_from("aab"),
        "question": st.sampled_from(["", "", "x", "y"]),
        "estimate": st.builds(lambda size, z: size * z, SIZES, st.integers(-3, 3)),
        "se": SIZES | st.none(),
    }
)


@given(
    rows=st.lists(ROWS, min_size=1, max_size=9),
    option=st.sampled_from(["--method=all", "--each", "--by=family"]),
)
def test_any_table_gives_an_answer_or_a_reason(run, saved, rows, option):
    done = run("estimate", saved(rows), option)
    assert done.exit_code in (0, 3)
    assert not re.search(r"\bnan\b", done.stdout + done.stderr, re.IGNORECASE)


def test_a_family_is_one_however_each_table_spells_it(saved):
    rows = studies()
    controls = [row | {"family": "CLAIMS"} for row in rows[4:]]
    apart = planner.estimate(saved(rows[:4]), saved(controls, "controls.csv"))
    assert limits(apart.results[0]) == pytest.approx(limits(planner.estimate(rows).results[0]))
    with pytest.raises(InputError, match="'Claims' for 'claims'"):
        Scenario(families={"claims": Family(), "Claims": Family()})


def test_the_band_of_the_controls_ends_where_a_study_turns_significant():
    controls = studies(experiments=0, observed=0, controls=5)
    posterior = ControlsPosterior(
        *(np.array([c[key] for c in controls]) for key in ("estimate", "se"))
    )
    [edge] = posterior.prediction_quantiles([0.975], se=0.1)
    study = {"name": "s", "kind": "observational", "family": "claims", "estimate": edge, "se": 0.1}
    # Not exactly, since the study's own SE enters the scale of the prior.
    assert planner.estimate([*controls, study])[0].p_value == pytest.approx(0.05, abs=3e-3)


def test_plain_estimates_beside_ratios_draw_a_warning_at_the_top(run, saved):
    ratios = saved([{"name": "a", "kind": "trial", "hr": 1.4, "lower": 1.0, "upper": 1.96}])
    plain = saved([{"name": "b", "estimate": 0.3, "se": 0.2}], "b.csv")
    screen = " ".join(run("estimate", ratios, "--experiments", plain).stdout.split())
    assert screen.index("are read as logs of ratios") < screen.index("The studies as reported")


def test_a_site_that_sets_the_controls_apart_makes_families():
    rows = [row for site in "ab" for row in studies(ord(site), family=site, site=site)]
    by_site = planner.estimate(pd.DataFrame(rows).drop(columns="family"))
    assert limits(by_site) == limits(planner.estimate(rows))
    assert list(by_site.families) == ["a", "b"]
    assert not by_site.to_dict()["unread_columns"]


def test_sites_with_one_control_each_stay_one_family():
    rows = [row for i in range(6) for row in studies(i, 0, 1, 1, family=str(i), site=f"s{i}")]
    found = planner.estimate(pd.DataFrame(rows).drop(columns="family"))
    assert list(found.families) == ["default"]
    assert "differ in 'site'" in found.to_dict()["notes"][0]

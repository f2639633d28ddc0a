import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planner
from estimators import InputError
from estimators.units import METHODS

ROLES = ("--outcome", "y", "--treatment", "arm")


@pytest.fixture(scope="module")
def frame():
    """A true effect of 1, and an unmeasured cause that biases y and its controls alike."""
    rng = np.random.default_rng(0)
    hidden, age, *noise = rng.normal(size=(5, 1200))
    arm = rng.random(1200) < 1 / (1 + np.exp(-hidden))
    columns = {
        "y": arm + hidden + noise[0],
        "before": hidden + noise[1],
        "other": hidden + noise[2],
    }
    labels = {"site": rng.integers(4, size=1200), "region": rng.choice(["n", "s", "e"], 1200)}
    return pd.DataFrame({**columns, **labels, "age": age, "arm": np.where(arm, "drug", "Control")})


@pytest.fixture
def path(frame, tmp_path):
    frame.to_csv(tmp_path / "units.csv", index=False)
    return tmp_path / "units.csv"


def effect(frame, **options):
    return planner.effect(frame, outcome="y", treatment="arm", **options)


@pytest.mark.parametrize("sample", ["nsw", "obs", "so"])
def test_agrees_with_r(data, sample):
    """The values are estimatr 1.0.6's, and R's glm for the weights."""
    expected = json.loads((data / "reference.json").read_text())["unit_level"][sample]
    if sample == "so":
        units = pd.read_csv(data / "social_pressure.csv.gz")
        roles = {"outcome": "primary2006", "treatment": "messages", "treated": "Neighbors"}
        roles["covariates"] = ["primary2004", "yearofbirth", "hhsize", "sex"]
    else:
        units = pd.read_csv(data / "lalonde_nsw_cps.csv.gz")
        units = units.query("sample == 'nsw'" if sample == "nsw" else "sample == 'cps' or treat")
        roles = {"outcome": "re78", "treatment": "treat", "covariates": list(units.columns[2:10])}
    for method, key in (("means", "dim"), ("ols", "ols_hc2"), ("lin", "lin_hc2")):
        found = planner.effect(units, method=method, **roles).only
        assert (found.n, found.n_treated) == (expected["n"], expected["n_treated"])
        for field in ("estimate", "se", "df"):
            assert getattr(found, field) == pytest.approx(expected[key][field], rel=1e-9)
    weighted = expected["ipw"]
    for options, value in (
        ({}, weighted["hajek_ate"]["estimate"]),
        ({"estimand": "att"}, weighted["hajek_att"]["estimate"]),
        ({"normalised": False}, weighted["horvitz_thompson"]),
    ):
        found = planner.effect(units, method="ipw", **roles, **options)
        assert found.estimate == pytest.approx(value, rel=1e-9)
        poor = sample == "obs" and "estimand" not in options
        assert any("Poor overlap" in warning for warning in found.warnings) == poor


@pytest.mark.parametrize("method", METHODS)
def test_the_command_is_the_call(run, frame, path, method):
    printed = run(
        "effect", path, *ROLES, "--covariates", "age,region", "--method", method, "--json"
    )
    result = effect(frame, covariates=["age", "region"], method=method)
    for field in ("estimate", "se", "lower", "upper", "n"):
        assert printed.json[field] == pytest.approx(getattr(result, field))
    assert printed.json["unit_sd"] == pytest.approx(result.se * 1200**0.5)


def test_welch_interval(frame):
    from scipy.stats import ttest_ind

    test = ttest_ind(*(frame.y[frame.arm == arm] for arm in ("drug", "Control")), equal_var=False)
    result = effect(frame, level=0.9)
    assert (result.lower, result.upper) == pytest.approx(test.confidence_interval(0.9))
    assert result.p_value == pytest.approx(test.pvalue, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "options",
    [
        ["--controls", "before"],
        ["--controls", "before", "--by", "site"],
        ["--controls", "before,other", "--by", "site,region", "--family", "claims"],
        ["--controls", "before,other", "--paired", "--name", "=cohort"],
    ],
)
def test_controls_take_the_bias_out_through_estimate(run, path, tmp_path, options):
    naive = run("effect", path, *ROLES, *options, "--output", tmp_path / "out.csv", "--json")
    assert np.mean([r["estimate"] for r in naive.json["results"] if not r["control"]]) > 1.5
    (result,) = run("estimate", tmp_path / "out.csv", "--json").json["results"]
    assert result["lower"] < 1 < result["upper"] < 1.5


def test_an_experiment_goes_into_estimate_only_when_it_is_called_one(run, path, tmp_path):
    command = ("effect", path, *ROLES, "--output", tmp_path / "out.csv", "--json")
    assert "whether the treatment was randomised" in run(*command).stderr
    own = run(*command, "--kind", "RCT", "--controls", "before").json
    (result,) = run("estimate", tmp_path / "out.csv", "--json").json["results"]
    assert (result["estimate"], result["se"]) == pytest.approx((own["estimate"], own["se"]), 1e-3)


def test_few_clusters_keep_their_wide_interval_in_estimate(frame):
    result = effect(frame.assign(school=frame.arm + frame.region), cluster="school")
    (pooled,) = planner.estimate(result.studies("experiment")).to_dict()["results"]
    assert result.only.df < 5
    assert (pooled["lower"], pooled["upper"]) == pytest.approx((result.lower, result.upper), 1e-3)


def test_a_saved_study_keeps_its_degrees_of_freedom(frame, tmp_path):
    result = effect(frame[:12], kind="experiment", name="pilot")
    result.save(tmp_path / "out.csv")
    saved = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert (saved.se, saved.dof) == pytest.approx((result.se, result.only.df))
    assert result.rows()[0]["upper"] == result.upper


def test_several_rows_of_one_person_are_one_cluster(frame):
    once = frame[:200].assign(patient_id=range(200))
    twice = pd.concat([once, once])
    assert effect(once).cluster is None and "patient_id" in effect(once).unread
    assert effect(twice).se == pytest.approx(effect(once).se)
    assert effect(twice.assign(wave=np.repeat([1, 2], 200)), by="wave").cluster is None


def test_columns_name_the_roles_and_merge_arms(frame):
    arms = frame.assign(arm=frame.arm.where(frame.arm == "Control", frame.region))
    columns = {"outcome": "y", "treatment": "arm", "treatment.treated": "n;s;e"}
    assert planner.effect(arms, columns=columns).estimate == pytest.approx(effect(frame).estimate)
    with pytest.raises(InputError, match="`treatment`"):
        planner.effect(arms, outcome="y")


def test_a_generator_resamples_as_its_seed_does(frame):
    found = [effect(frame[:60], bootstrap=50, rng=r).se for r in (3, np.random.default_rng(3), 4)]
    assert found[0] == found[1] != found[2]


def test_the_input_is_never_overwritten(run, path):
    before = path.read_bytes()
    assert run("effect", path, *ROLES, "--kind", "rct", "--output", path).exit_code == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        ((1, 0), {}),
        ((True, False), {"treated": 1}),
        (("1.0", "0"), {}),
        (("Yes", "no"), {}),
        (("letter", "none"), {}),
        (("treated", "waiting"), {}),
        ((1, 2), {"treated": 1}),
        (("A", "B"), {"untreated": "b"}),
    ],
)
def test_which_level_is_treated(frame, levels, options):
    renamed = frame.assign(arm=frame.arm.map(dict(zip(("drug", "Control"), levels, strict=True))))
    assert effect(renamed, **options).estimate == pytest.approx(effect(frame).estimate)


def test_a_treatment_that_is_not_plainly_binary(frame):
    with pytest.raises(InputError, match="does not say which of 1, 2 is treated"):
        effect(frame.assign(arm=1 + frame.site % 2))
    with pytest.raises(InputError, match="not binary: it has 4 levels"):
        effect(frame.assign(arm=frame.site))
    result = effect(frame.assign(arm=frame.site), treated=3, untreated=1)
    means = frame.groupby("site").y.mean()
    assert result.estimate == pytest.approx(means[3] - means[1])
    assert result.other_levels == frame.site.isin([0, 2]).sum()


def test_missing_values_are_counted_and_cost_only_the_estimates_that_need_them(frame):
    holed = frame.copy()
    for rows, column in (([0, 1], "y"), ([1, 2, 3], "age"), ([4], "arm"), ([5], "before")):
        holed.loc[rows, column] = None
    result = effect(holed, covariates="age", controls="before")
    assert result.missing == {"y": 2, "age": 3, "arm": 1, "before": 1}
    assert result.estimate == pytest.approx(effect(frame[5:], covariates="age").estimate)
    assert [estimate.n for estimate in result.estimates] == [1195, 1195]
    assert effect(holed, covariates="age", method="means").n == 1197


def test_categories_are_indicators(frame):
    indicators = pd.get_dummies(frame.site, prefix="site", dtype=float)
    by_hand = effect(frame.join(indicators), covariates=list(indicators))
    assert effect(frame, categorical="site").se == pytest.approx(by_hand.se)
    assert by_hand.only.redundant == ("site_3",)
    typo = frame.astype({"age": str}).assign(age=lambda f: f.age.mask(f.index == 6, "4o"))
    with pytest.raises(InputError, match="row 7: age is '4o'"):
        effect(typo, covariates="age")
    with pytest.raises(InputError, match="'id' has the most"):
        effect(frame.assign(id=[f"p{i}" for i in range(1200)]), covariates=["region", "id"])


def test_controls_in_other_units(frame):
    cents = frame.assign(before=frame.y * 100)
    assert "standardise" in effect(cents, controls="before").warnings[0]
    outcome, control = effect(cents, controls="before", standardise=True).estimates
    assert (control.estimate, control.se) == pytest.approx((outcome.estimate, outcome.se))


def test_a_group_without_an_answer_does_not_stop_the_rest(frame):
    result = effect(frame[(frame.site != 2) | (frame.arm == "drug")], by="site")
    assert [failure.group for failure in result.failures] == [{"site": "2"}]
    for estimate in result.estimates:
        alone = effect(frame[frame.site == int(estimate.group["site"])])
        assert estimate.estimate == pytest.approx(alone.estimate)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--covariates", "y"], "both the outcome and a covariate"),
        (["--covariates", "before", "--controls", "before"], "both a control and a covariate"),
        (["--covariates", "agee"], "Did you mean 'age'"),
        (["--method", "aipw"], "needs covariates"),
        (["--treated", "drugs"], "Did you mean 'drug'"),
        (["--level", "95"], "between 0 and 1"),
        (["--seed", "1"], "--bootstrap"),
        (["--kind", "rct"], "--output"),
    ],
)
def test_bad_options(run, path, options, cause):
    result = run("effect", path, *ROLES, *options)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_the_report(run, path, tmp_path):
    options = ("--covariates", "age", "--controls", "before", "--method", "ipw")
    result = run("effect", path, *ROLES, *options, "--report", tmp_path / "r.html", columns=60)
    assert max(map(len, result.stdout.splitlines())) <= 60
    assert "control before" in result.stdout
    assert "<svg" in (page := (tmp_path / "r.html").read_text()) or "image/svg" in page


CELLS = st.sampled_from(
    ["0", "1", "2", "0.5", "-3", "", "NA", "1e300", "1e-300"] * 4 + ["inf", "x"]
)


@given(
    st.lists(st.tuples(CELLS, st.sampled_from("01"), CELLS, st.sampled_from("abcd")), max_size=30),
    st.sampled_from(METHODS),
    st.sampled_from([(), ("--cluster", "g"), ("--by", "g"), ("--categorical", "g")]),
)
def test_any_table_gives_numbers_or_a_message(run, tmp_path, rows, method, options):
    path = tmp_path / "any.csv"
    path.write_text("\n".join(["y,arm,x,g", *map(",".join, rows)]))
    result = run(
        "effect", path, *ROLES, "--covariates", "x", "--method", method, *options, "--json"
    )
    if result.exit_code:
        assert result.exit_code in (2, 3)
    else:
        assert all(r["lower"] <= r["estimate"] <= r["upper"] for r in result.json["results"])

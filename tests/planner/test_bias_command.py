import json

import numpy as np
import pandas as pd
import pytest

import planner
import scenarios
from estimators import fit_bias

STUDY = "[[study]]\nname = 'trial'\nkind = 'experiment'\nse = 1\ncost = 1\n"


def controls(size, seed=0, spread=0.3, **labels):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.05, 0.2, size)
    return pd.DataFrame({"estimate": rng.normal(0.2, np.hypot(se, spread)), "se": se, **labels})


def test_the_posterior_agrees_with_bayesmeta(data):
    sets = json.loads((data / "reference.json").read_text())["negative_control_sets"]
    for name, values in sets.items():
        found, expected = planner.bias(data / name), values["bayesmeta"]
        spread = found.posterior_sd_lower, found.posterior_sd, found.posterior_sd_upper
        assert spread == pytest.approx(expected["tau"], rel=0.01)
        new_study = found.prediction_lower, found.prediction_upper
        assert new_study == pytest.approx(expected["prediction"][::2], rel=0.01)
        assert found.controls == values["metafor"]["k"]


def test_legend_falls_into_its_sets_without_being_asked(run, data):
    found = run("bias", data / "ohdsi_legend_t2dm_negative_controls.csv", "--json").json
    assert len(found["results"]) == 72
    assert sum(result["controls"] for result in found["results"]) == 4543


@pytest.mark.parametrize("fit", ["reml", "sure"])
def test_each_group_gets_its_own_fit(fit):
    parts = [controls(size, size, site=str(size)) for size in (1, 2, 5, 6, 7, 30)]
    lone, *fitted = planner.bias(pd.concat(parts), by="site", fit=fit)
    assert "2 controls" in lone.error
    for part, found in zip(parts[1:], fitted, strict=True):
        expected = fit_bias(part.estimate, part.se, fit)
        assert (found.controls, found.bias_mean, found.bias_sd) == pytest.approx(
            (len(part), expected.mean, expected.sd)
        )


def test_only_controls_count_and_families_stay_apart():
    table = pd.concat(
        [
            controls(5, kind="control", family="a"),
            controls(7, kind="control", family="b"),
            controls(3, kind="cohort", family="a"),
        ]
    )
    found = planner.bias(table)
    assert [(one.group, one.controls) for one in found] == [
        ({"family": "a"}, 5),
        ({"family": "b"}, 7),
    ]
    assert not found.to_dict()["notes"]


def test_all_rows_are_controls_only_with_no_kind_and_it_says_so(run, tmp_path):
    controls(8).to_csv(tmp_path / "c.csv")
    assert "All rows are taken as controls" in run("bias", tmp_path / "c.csv").stdout
    controls(8, kind="trial").to_csv(tmp_path / "c.csv")
    assert run("bias", tmp_path / "c.csv").exit_code == 3


@pytest.mark.parametrize("spread", [0.3, 0.0])
def test_the_family_block_pastes_into_a_scenario(run, tmp_path, spread):
    table = controls(9, 5, spread, family='my "claims"')
    table.se *= 1 if spread else 2
    table.to_csv(tmp_path / "c.csv")
    shown = run("bias", tmp_path / "c.csv", columns=60).stdout
    assert max(map(len, shown.splitlines())) <= 60
    block = shown[shown.index("[family.") :]
    (tmp_path / "s.toml").write_text(STUDY + block)
    assert scenarios.load(tmp_path / "s.toml").families['my "claims"'].bias_mean_se is None
    (tmp_path / "s.toml").write_text(STUDY + block.replace("# bias_mean", "bias_mean"))
    family, found = scenarios.load(tmp_path / "s.toml").families['my "claims"'], planner.bias(table)
    assert (found.bias_sd > 0) == (spread > 0)
    expected = found.bias_sd or found.posterior_sd, found.bias_mean, found.bias_mean_se
    assert (family.bias_sd, family.bias_mean, family.bias_mean_se) == pytest.approx(expected, 1e-3)


def test_lumpy_biases_are_pointed_out(run, tmp_path):
    table = controls(80, spread=0.0)
    table.estimate += np.tile([-1, 1], 40)
    table.to_csv(tmp_path / "c.csv")
    shown = run("bias", tmp_path / "c.csv", "--plot", tmp_path / "c.svg").stdout
    assert "lumpy" in shown and "nonparametric" in shown
    assert "Controls" in (tmp_path / "c.svg").read_text()


def network(correlation, seed=0):
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(60, 1)), rng.normal(size=(60, 4))
    biases = 0.3 * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    return pd.DataFrame(
        {"hospital": f"h{f}", "question": f"q{q}", "estimate": rng.normal(bias, 0.05), "se": 0.05}
        for (q, f), bias in np.ndenumerate(biases)
    )


@pytest.mark.parametrize("correlation", [0.6, 0.9])
def test_the_correlation_is_learnt_and_pastes_into_a_scenario(run, tmp_path, correlation):
    network(correlation).to_csv(tmp_path / "c.csv", index=False)
    found = planner.bias(tmp_path / "c.csv", pool="hospital")
    assert [one.group for one in found] == [{"hospital": f"h{f}"} for f in range(4)]
    assert found.bias_correlation_lower < correlation < found.bias_correlation_upper
    assert found.bias_correlation_upper - found.bias_correlation_lower < 0.35
    shown = run("bias", tmp_path / "c.csv", "--pool", "hospital").stdout
    (tmp_path / "s.toml").write_text(shown[shown.index("# Above") :] + STUDY)
    scenario = scenarios.load(tmp_path / "s.toml")
    assert scenario.bias_correlation == pytest.approx(found.bias_correlation, abs=1e-3)
    assert "mismatch_sd" in scenario.families["h3"].model_fields_set


def test_names_alone_prove_no_repeat(run, tmp_path):
    table = network(0.9).rename(columns={"question": "name", "hospital": "family"})
    table.to_csv(tmp_path / "c.csv", index=False)
    assert run("bias", tmp_path / "c.csv", "--json").json["bias_correlation"] is None
    assert "column 'question'" in " ".join(run("bias", tmp_path / "c.csv").stdout.split())


def test_sites_are_fitted_apart_and_can_be_read_together():
    parts = [controls(size, size, site=str(size)) for size in (5, 8)]
    found = planner.bias(pd.concat(parts))
    assert [(one.group, one.controls) for one in found] == [({"site": "5"}, 5), ({"site": "8"}, 8)]
    assert found.bias_sd == pytest.approx(
        planner.bias(pd.concat(parts).drop(columns="site")).bias_sd
    )


def benchmarks(size, spread):
    past = controls(size, 3, spread, kind="cohort", question=[f"q{i}" for i in range(size)])
    return pd.concat(
        [past.assign(estimate=past.estimate + 5), past.assign(kind="trial", estimate=5)]
    )


def test_benchmarks_alone_are_fitted_as_their_differences():
    found, differences = planner.bias(benchmarks(12, 0.3)), controls(12, 3, 0.3)
    expected = fit_bias(differences.estimate, differences.se * 2**0.5)
    assert (found.controls, found.benchmarks, found.mismatch_sd) == (0, 12, 0)
    assert (found.bias_mean, found.bias_sd) == pytest.approx((expected.mean, expected.sd))


def test_benchmarks_beside_controls_show_the_mismatch():
    own = controls(40, 0, 0.05, kind="control")
    found = planner.bias(pd.concat([own, benchmarks(40, 0.5)]))
    assert found.bias_sd == pytest.approx(planner.bias(own).bias_sd)
    assert found.mismatch_sd == pytest.approx(0.5, abs=0.15)


def test_the_emulations_of_rct_duplicate_have_their_published_spread(data):
    found = planner.bias(data / "rct_duplicate.csv")
    assert (found.benchmarks, found.bias_sd) == pytest.approx((29, 0.14), abs=0.01)

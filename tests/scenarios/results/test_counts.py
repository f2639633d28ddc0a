"""Results as counts. The expected values are those of `escalc` in metafor 4.8.0."""

import numpy as np
import pytest
from scipy.stats import ttest_ind_from_stats

import planner
from estimators import InputError
from scenarios.readers.results.sheet import read_sheet

EVENTS = {
    "treated_events": [4, 0, 0, 12],
    "treated_n": [123, 40, 25, 12],
    "control_events": [11, 3, 0, 7],
    "control_n": [139, 38, 30, 15],
}
MEANS = {
    "treated_mean": [5, 22.5],
    "treated_sd": [4.7, 3.44],
    "treated_n": [13, 35],
    "control_mean": [6.5, 24.9],
    "control_sd": [3.8, 10.65],
    "control_n": [9, 35],
}
ESCALC = {
    "RD": (
        [-0.04661636544423, -0.0775484677923702, 0.00310173697270472, 0.492788461538462],
        [0.000780068664855938, 0.00238842178155425, 0.00123732059565878, 0.0184087531914969],
    ),
    "RR": (
        [-0.889311333920205, -1.99592056962998, 0.175890666463665, 0.718464988544235],
        [0.325584765003961, 2.23568301617082, 3.92928039702233, 0.0739102564102564],
    ),
    "OR": (
        [-0.938694140870392, -2.07767942668644, 0.179048231448986, 3.34403896782221],
        [0.357124952253629, 2.33857465782348, 4.07200257152041, 2.33098039215686],
    ),
    "MD": ([-1.5, -2.4], [3.30367521367521, 3.57874571428571]),
    "ROM": ([-0.262364264467491, -0.101352494260287], [0.105944247205786, 0.00589461651099842]),
    "SMD": ([-0.330766788048584, -0.299908862924967], [0.190520703217733, 0.0577853237575782]),
}


def read(rows, **options):
    return read_sheet(rows, "experiments", **options)


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("RD", EVENTS, {}),
        ("RR", EVENTS, {"measure": "ratio"}),
        ("OR", EVENTS, {"measure": "odds"}),
        ("OR", EVENTS | {"measure": ["OR"] * 4}, {}),
        ("MD", MEANS, {}),
        ("ROM", MEANS, {"measure": "ratio"}),
        ("SMD", MEANS, {"columns": {"measure.all": "SMD"}}),
    ],
)
def test_estimates_equal_escalc(name, rows, options):
    sheet = read(rows, **options)
    np.testing.assert_allclose([sheet.studies.estimate, sheet.studies.se**2], ESCALC[name], 1e-12)
    assert sheet.ratio == (name in ("RR", "OR", "ROM"))
    assert any("3 of 4" in note for note in sheet.notes) == ("treated_events" in rows)


def test_the_published_risk_ratios_of_the_bcg_trials(data):
    fields = ("treated_events", "treated_nonevents", "control_events", "control_nonevents")
    columns = dict(zip(fields, ("tpos", "tneg", "cpos", "cneg"), strict=True))
    counted = read(data / "metadat_bcg.csv", columns=columns, measure="ratio")
    stated = read(data / "metadat_bcg.csv").studies
    assert "yi" in counted.unread
    np.testing.assert_allclose(counted.studies.estimate, stated.estimate, 1e-9)
    np.testing.assert_allclose(counted.studies.se, stated.se, 1e-9)


def test_one_study_of_means_gives_welchs_interval():
    first = {field: cells[:1] for field, cells in MEANS.items()}
    [found] = planner.estimate(experiments=first).to_dict()["results"]
    half_width = found["upper"] - found["estimate"]
    # Welch's p-value is 0.05 exactly when the difference is the interval's half-width.
    welch = ttest_ind_from_stats(half_width, 4.7, 13, 0, 3.8, 9, equal_var=False)
    assert welch.pvalue == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(
    "headers",
    [
        ("event.e", "n.e", "event.c", "n.c"),
        ("ai", "n1i", "ci", "n2i"),
        ("Test conversions", "Test users", "Holdout conversions", "Holdout users"),
    ],
)
def test_other_spellings(headers):
    found = read(dict(zip(headers, EVENTS.values(), strict=True)))
    assert found.studies.estimate == pytest.approx(ESCALC["RD"][0])


def test_counts_show_what_a_stated_estimate_is_and_never_replace_it():
    stated = EVENTS | {"TE": ESCALC["OR"][0], "seTE": np.sqrt(ESCALC["OR"][1])}
    assert (read(stated).measure, read(stated).ratio) == ("odds ratio", True)
    assert read(stated, measure="difference").studies.estimate == pytest.approx(ESCALC["RD"][0])
    adjusted = EVENTS | {"estimate": [1.0, 2, 3, 4], "se": [1.0] * 4}
    assert read(adjusted, measure="ratio").studies.estimate.tolist() == [1, 2, 3, 4]


def test_counts_beside_ratios_are_ratios(table):
    header = "kind,hr,se,treated_events,treated_n,control_events,control_n"
    found = read_sheet(table(f"{header} / obs,0.5,0.1,,,, / rct,,,4,123,11,139"))
    assert found.studies.estimate == pytest.approx([np.log(0.5), ESCALC["RR"][0][0]])


@pytest.mark.parametrize(
    ("rows", "measure", "cause"),
    [
        (EVENTS | {"treated_events": [400, 0, 0, 1]}, None, "row 1: treated_events 400 must be"),
        (EVENTS | {"control_events": [0.08, 0, 0, 1]}, None, "is a share"),
        (EVENTS | {"control_n": [139, 38, 0, 15]}, None, "row 3: control_n 0 is no size"),
        (MEANS | {"treated_sd": [-1, 1]}, None, "treated_sd -1 must be 0 or more"),
        (MEANS | {"treated_n": [1, 5]}, None, "Give 2 or more"),
        (MEANS | {"treated_sd": [0, 1], "control_sd": [0, 1]}, None, "give no SE"),
        (MEANS | {"control_mean": [-1, 1]}, "ratio", "above 0 for a ratio"),
        (MEANS, "odds", "means have no odds"),
        (EVENTS, "risk", "difference, ratio, odds"),
        ({"treated_events": [1], "treated_n": [9], "x": [2], "control_n": [9]}, None, "'x'"),
    ],
)
def test_impossible_counts_are_refused(rows, measure, cause):
    with pytest.raises(InputError, match=cause):
        read(rows, measure=measure)

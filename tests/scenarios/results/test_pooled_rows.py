import numpy as np
import pytest

from scenarios.readers.results.sheet import read_sheet

NAMES = ["Alder 2011", "Birch 2014", "Cedar 2017", "Dogwood 2020"]
Y, SE = np.array([0.10, 0.52, -0.21, 0.33]), np.array([0.11, 0.16, 0.21, 0.09])
ROWS = list(zip(NAMES, Y, SE, strict=True))


def pool(y, se, random=False):
    """By inverse variance, with DerSimonian and Laird's spread if `random`."""
    w = se**-2.0
    if random:
        q = w @ (y - w @ y / w.sum()) ** 2
        w = 1 / (se**2 + (q - len(y) + 1) / (w.sum() - w @ w / w.sum()))
    return w @ y / w.sum(), w.sum() ** -0.5


def kept(rows, digits=3):
    cells = [{"study": n, "yi": f"{y:.{digits}f}", "se": f"{s:.{digits}f}"} for n, y, s in rows]
    return read_sheet([row | {"kind": "rct"} for row in cells]).studies.name.tolist()


@pytest.mark.parametrize(
    "label",
    [
        "RE Model",
        "Pooled estimate",
        "Overall",
        "EE Model for All Studies",
        "D+L Overall",
        "Overall, DL",
    ],
)
def test_a_summary_is_known_by_its_label_if_it_lies_among_the_studies(label):
    assert kept([*ROWS, (label, 0.2, 0.3)]) == NAMES
    assert kept([*ROWS, (label, 2.5, 0.3)]) == [*NAMES, label]


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize(("label", "digits"), [("Synthèse", 2), ("", 2), ("Elm 2022", 4)])
def test_a_pool_is_known_by_its_numbers_at_either_end(label, digits, random):
    pooled = (label, *pool(Y, SE, random))
    assert kept([*ROWS, pooled], digits) == kept([pooled, *ROWS], digits) == NAMES


def test_subtotals_and_two_models():
    rows = [*ROWS[:2], ("Adults", *pool(Y[:2], SE[:2])), *ROWS[2:]]
    rows += [("Children", *pool(Y[2:], SE[2:])), ("IV", *pool(Y, SE)), ("DL", *pool(Y, SE, True))]
    assert kept(rows) == NAMES


def test_ratios_with_rounded_limits():
    lines = [*ROWS, ("Weighted", *pool(Y, SE))]
    cells = [
        f"{np.exp(y):.2f} ({np.exp(y - 1.96 * s):.2f}, {np.exp(y + 1.96 * s):.2f})"
        for _, y, s in lines
    ]
    sheet = read_sheet({"Source": [name for name, *_ in lines], "HR": cells}, "experiments")
    assert [row.row for row in sheet.dropped] == [5]


def test_real_studies_are_hardly_ever_taken_for_a_pool():
    rng, lost = np.random.default_rng(0), 0
    for size in [3, 4, 6] * 50:
        se = np.maximum(rng.lognormal(-2, 0.5, size), 0.02)
        names = [f"Trial {i}" for i in range(size)]
        lost += size - len(kept(zip(names, rng.normal(0.2, np.hypot(se, 0.1)), se, strict=True), 2))
    assert lost <= 1


def test_a_last_row_is_a_pool_even_if_named_like_a_study():
    assert kept([*ROWS, ("Review 2021", *pool(Y, SE))]) == NAMES


def test_a_pool_with_fewer_digits_and_its_prediction_interval_are_no_studies():
    rounded = np.round(pool(Y + 0.001, SE + 0.001), 2)
    rows = [{"study": n, "yi": f"{y + 0.001:.3f}", "se": f"{s + 0.001:.3f}"} for n, y, s in ROWS]
    rows.append({"study": "Ensemble", "yi": f"{rounded[0]}", "se": f"{rounded[1]}"})
    rows.append({"study": "Prediction interval", "yi": f"{rounded[0]}", "se": "0.3"})
    assert read_sheet(rows, "experiments").studies.name.tolist() == NAMES


def test_a_row_of_summed_counts_is_no_study_whatever_its_name(table):
    header = "study,treated_events,treated_n,control_events,control_n"
    path = table(f"{header} / A,4,123,11,139 / B,6,306,29,303 / Both,10,429,40,442")
    assert read_sheet(path, "experiments").studies.name.tolist() == ["A", "B"]

"""What the rows of a table are: arms, studies of which question, and on which scale."""

import numpy as np
import pytest

import planner
from estimators import InputError
from scenarios.readers.results.sheet import read_sheet
from tests.support.results import values

WIDE = "study,treated_events,treated_n,control_events,control_n / A,4,123,11,139 / B,0,40,3,38"
MIXED = (
    "study,outcome,measure,estimate,lower,upper / A,death,RR,0.8,0.64,1.0 / B,death,OR,0.7,0.49,1.0"
    " / A,pain,MD,-2,-3,-1 / B,pain,MD,-1.5,-2.5,-0.5"
)


@pytest.mark.parametrize(
    ("header", "treated", "control", "columns"),
    [
        ("study,arm,events,n", "Drug", "Placebo", {}),
        ("test,variant,conversions,visitors", "exposed", "holdout", {}),
        (
            "trial,drug,died,n",
            "new",
            "old",
            {"arm": "drug", "arm_events": "died", "arm.control": "old"},
        ),
    ],
)
def test_a_row_for_each_arm_gives_the_same_studies(table, header, treated, control, columns):
    rows = f"A,{treated},4,123 / B,{control},3,38 / A,{control},11,139 / B,{treated},0,40"
    read = read_sheet(table(f"{header} / {rows}"), "experiments", columns=columns)
    assert values(read) == values(read_sheet(table(WIDE, "wide.csv"), "experiments"))
    assert (read.studies.name.tolist(), read.dropped, read.unread) == (["A", "B"], [], [])


def test_arms_may_have_means(table):
    read = read_sheet(table("group,mean,sd,n / control,5,2,50 / drug,4,3,25"), "experiments")
    assert values(read) == pytest.approx([-1, np.sqrt(4 / 50 + 9 / 25)])
    read = read_sheet(table("group,mean,se,n / control,5,0.3,50 / drug,4,0.4,25"), "experiments")
    assert values(read) == pytest.approx([-1, 0.5])


def test_each_treatment_is_a_question_and_an_arm_without_a_control_is_listed(table):
    path = table("study,arm,events,n / A,low,4,50 / A,high,2,50 / A,placebo,9,50 / B,low,3,40")
    read = read_sheet(path, "experiments")
    assert (read.studies.question.tolist(), read.dropped[0].row) == (["low", "high"], 5)
    read = read_sheet(path, "experiments", columns={"arm.treated": "high"})
    assert values(read)[::2] == pytest.approx([-0.14])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A,new,4,50 / A,old,9,50", r"'arm.control': 'WORD'.*new, old"),
        ("A,new,4,50 / A,placebo,9,50 / A,control,8,50", "row 4 is a second control arm"),
    ],
)
def test_an_unclear_control_arm_is_refused(table, rows, message):
    with pytest.raises(InputError, match=message):
        read_sheet(table(f"study,arm,events,n / {rows}"), "experiments")


@pytest.mark.parametrize(
    "header", ["Endpoint", "outcome measure", "metric", "KPI", "channel", "depvar"]
)
def test_other_words_for_an_outcome_keep_questions_apart(header):
    rows = {header: ["stroke", "bleeding"], "estimate": [-0.3, 0.4], "se": [0.1, 0.1]}
    answers = [answer.estimate for answer in planner.estimate(experiments=rows)]
    assert answers == pytest.approx([-0.3, 0.4])


@pytest.mark.parametrize(("other", "first"), [("EU", "NA"), ("stroke", "")])
def test_na_is_a_question_among_codes(other, first):
    rows = {"question": ["NA", other], "estimate": [-0.3, 0.4], "se": [0.1, 0.1]}
    assert read_sheet(rows, "experiments").studies.question.tolist() == [first, other]


@pytest.mark.parametrize("header", ["id", "trial_id", "Paper ID", "experiment_id"])
def test_rows_of_one_id_are_one_study(header):
    rows = {header: [1, 1, 1, 2], "estimate": [0.3, 0.35, 0.2, 0.25], "se": [0.1] * 4}
    assert planner.estimate(experiments=rows).se == pytest.approx(0.1 / np.sqrt(2))


def test_a_customer_column_clusters_only_if_it_holds_ids():
    units = {"spend": np.arange(80.0) // 2 % 7, "arm": np.arange(80) // 2 % 2}
    once = planner.effect({k: v[::2] for k, v in units.items()}, outcome="spend", treatment="arm")
    for customer, clusters in ((np.arange(80) // 2, True), (["new", "old"] * 40, False)):
        twice = planner.effect(units | {"customer": customer}, outcome="spend", treatment="arm")
        assert (twice.se == pytest.approx(once.se)) == clusters


def test_remarks_and_columns_set_aside_hide_no_question():
    rows = {"study": ["A", "A"], "estimate": [0, 1], "lower": [-1, 0], "upper": [1, 2]}
    rows |= {"se": [9, 8], "Footnotes": ["per protocol", "as treated"]}
    result = planner.estimate(experiments=rows, columns={"lower": "lower"})
    assert result.estimate == pytest.approx(0.5)


def test_the_columns_of_a_saved_plan_are_not_called_unread(table):
    path = table("name,kind,count,cost,planned_se,estimate,se,owner / a,rct,1,5,0.1,0.3,0.1,Al")
    assert read_sheet(path).unread == ["owner"]


def test_ratios_and_differences_are_answered_in_one_run(run, table):
    path = table(MIXED)
    both = run("estimate", "--experiments", path, "--json").json
    assert both["scale"] == "mixed"
    for scale, found in zip(("ratio", "difference"), both["results"], strict=True):
        alone = planner.estimate(experiments=path, measure=scale)
        assert (found["scale"], found["estimate"], found["se"]) == (scale, alone.estimate, alone.se)
    screen = run("estimate", "--experiments", path).stdout
    assert "0.771" in screen and "-1.75" in screen
    assert "pools odds ratios" in both["notes"][0]
    assert [row["scale"] for row in planner.estimate(experiments=path).rows()] == [
        "ratio",
        "difference",
    ]


def test_mixed_scales_are_refused_where_they_would_meet(table):
    path = table(MIXED)
    with pytest.raises(InputError, match="cannot serve both"):
        planner.estimate(experiments=path, threshold=1)
    with pytest.raises(InputError, match="mixes ratios"):
        planner.estimate(experiments=[path, table(WIDE, "wide.csv")])
    with pytest.raises(InputError, match="mixes ratios"):
        planner.estimate(experiments=path, columns={"question.all": "everything"})
    with pytest.raises(InputError, match="mixes ratios"):
        planner.estimate(path, columns={"kind.all": "observational"})

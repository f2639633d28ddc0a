"""Each form of a row gives the same study, or a refusal that names the row."""

import numpy as np
import pytest

from estimators import InputError, Kind
from scenarios.readers.results.sheet import read_sheet
from tests.support.results import values


@pytest.mark.parametrize(
    ("columns", "cells", "ratio"),
    [
        ("estimate,se", "0.4055,0.1172", False),
        ("estimate,variance", "0.4055,0.01374", False),
        ("estimate,lower,upper", "0.4055,0.1758,0.6352", False),
        ("Estimate,Lower 95% CI,Upper 95% CI", "0.4055,0.1758,0.6352", False),
        ("yi,vi", "0.4055,0.01374", False),
        ("yi,sei,vi,ci.lb,ci.ub", "0.4055,0.1172,0.01,0.2,0.6", False),
        ("hr,lower,upper", "1.5,1.2,1.9", True),
        ("RR,lower,upper", "1.5,1.2,1.9", True),
        ("or,lower,upper", "1.5,1.2,1.9", True),
        ("ratio,lower,upper", "1.5,1.2,1.9", True),
        ("hr,se", "1.5,0.1172", True),
        ("logRr,seLogRr", "0.4055,0.1172", True),
        ("rr,ci95Lb,ci95Ub,logRr,seLogRr", "1.5,1.2,1.9,0.4055,0.1172", True),
        ("logRr,lower,upper", "0.4055,1.2,1.9", True),
        ("logRr,lower,upper", "0.4055,0.1758,0.6352", True),
        ("estimate,se,variance,lower,upper", "0.4055,,,0.1758,0.6352", False),
        ("planned_se,estimate,se", "0.5,0.4055,0.1172", False),
        ("TE,seTE", "0.4055,0.1172", False),
        ("TE,seTE,sm", "0.4055,0.1172,OR", True),
        ("_meta_es,_meta_se,_meta_cil,_meta_ciu", "0.4055,0.1172,0.1758,0.6352", False),
        ("estimate,Lower 90%,Upper 90%", "0.4055,0.2127,0.5983", False),
        ("hr,ci99Lb,ci99Ub", "1.5,1.1091,2.0286", True),
        ("estimate,2.5 %,97.5 %", "0.4055,0.1758,0.6352", False),
        ("estimate,l-80% CI,u-80% CI", "0.4055,0.2553,0.5557", False),
        ("estimate,lower,upper,level", "0.4055,0.2127,0.5983,90", False),
        ("estimate,lower,upper,level", "0.4055,0.1758,0.6352,national", False),
        ("estimate,lower,upper,df", "0.4055,0.1042,0.7068,5", False),
        ("measure,estimate,lower,upper", "OR,1.5,1.2,1.9", True),
        ("measure,estimate,lower,upper", "OR,0.4055,0.1758,0.6352", True),
        ("measure,estimate,se", "log HR,0.4055,0.1172", True),
        ("measure,estimate,se", "MD,0.4055,0.1172", False),
        ("measure,estimate,se", "BDI,0.4055,0.1172", False),
        ("HR (95% CI)", '"1.5 (1.2, 1.9)"', True),
        ("HR (95% CI)", "1·5 (1·2–1·9)", True),
        ("Adjusted OR", '"1,5 [1,2; 1,9]"', True),
        ("rr", '"1,5 (1,2-1,9)"', True),
        ("estimate", '"HR 1.5 (95% CI, 1.2 to 1.9)"', True),
        ("estimate", "0.4055 (90% CI 0.2127 to 0.5983)", False),
        ("Estimate (90% CI)", "0.4055 (0.2127-0.5983)", False),
        ("Estimate (SE)", "0.4055*** (0.1172)", False),
        ("hr,95% CI", "1.5,1.2-1.9", True),
        ("OR", '"1.5 (95% CI: 1.2–1.9); p=0.02"', True),
        ("OR", '"1.5, 1.2 to 1.9"', True),
        ("HR (IC 95%)", '"1,5 (1,2-1,9)"', True),
        ("coef,exp(coef),se(coef)", "0.4055,1.5,0.1172", True),
        ("estimate,lower .90,upper .90", "0.4055,0.2127,0.5983", False),
        ("estimate,ci90_lo,ci90_hi", "0.4055,0.2127,0.5983", False),
        ("estimate,5%,95%", "0.4055,0.2127,0.5983", False),
        ("estimate,q05,q95", "0.4055,0.2127,0.5983", False),
        ("coef,[0.05,0.95]", "0.4055,0.2127,0.5983", False),
        ("Odds ratio,[95% conf.,interval]", "1.5,1.2,1.9", True),
        ("estimate,lower,upper,alpha", "0.4055,0.2127,0.5983,0.1", False),
        ("estimate,lower,upper,alpha", "0.4055,0.1758,0.6352,0.8", False),
        ("estimate,lower,upper,confidence", "0.4055,0.2127,0.5983,0.90", False),
        ("estimate,lower,upper,confidence", "0.4055,0.1758,0.6352,0.97", False),
        ("estimate,lower,upper,.width", "0.4055,0.2553,0.5557,0.8", False),
        ("estimate,lower,upper,Conf. Level (%)", "0.4055,0.2127,0.5983,90", False),
        ("estimate,lower,upper,interval type", "0.4055,0.2127,0.5983,90% CI", False),
        ("estimate,lower,upper,estimand", "1.5,1.2,1.9,hazard ratio", True),
        ("estimate,lower,upper,type", "1.5,1.2,1.9,OR", True),
        ("estimate,lower,upper,Notes", "0.4055,0.2127,0.5983,90% CI", False),
        ("estimate,lower,upper,Notes", "0.4055,0.1758,0.6352,from a 90% CI", False),
        ("estimate,90% CI,", "0.4055,0.2127,0.5983", False),
        ("Estimate (90% CI),lower,upper", "0.4055,0.2127,0.5983", False),
        ("estimate,se,scale", "0.4055,0.1172,log odds ratio", True),
        ("estimate,se,state", "0.4055,0.1172,OR", False),
        ("estimate,90% CI", '0.4055,"(0.2127, 0.5983)"', False),
    ],
)
def test_every_form_gives_the_same_study(table, columns, cells, ratio):
    read = read_sheet(table(f"name,kind,{columns} / a,RCT,{cells}"))
    assert values(read) == pytest.approx([0.4055, 0.1172], abs=1e-4)
    assert (read.studies.name[0], read.studies.kind[0], read.ratio) == ("a", Kind.EXPERIMENT, ratio)


@pytest.mark.parametrize(
    ("columns", "cells", "reason"),
    [
        ("estimate,se", ",0.1", "no estimate"),
        ("estimate,se", "NA,NA", "no estimate"),
        ("estimate,se", "0.2,", "no SE"),
        ("estimate,se", "0.2,Inf", "an infinite SE"),
        ("estimate,se", "-Inf,1", "an infinite estimate"),
        ("estimate,variance", "0.2,inf", "an infinite SE"),
        ("estimate,lower,upper", "0.2,0.1,", "no SE"),
        ("estimate,lower,upper", "0.2,-inf,inf", "an infinite SE"),
        ("hr,lower,upper", "1.2,0,3", "an infinite SE"),
        ("hr,lower,upper", "0,0,3", "an infinite estimate"),
    ],
)
def test_a_row_without_a_result_is_dropped(table, columns, cells, reason):
    read = read_sheet(table(f"name,kind,{columns} / a,trial,{cells}"))
    assert not values(read)
    assert [(row.row, row.reason) for row in read.dropped] == [(2, reason)]


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("estimate,se", "0.2,0", "above 0"),
        ("estimate,se", "0.2,-0.1", "above 0"),
        ("yi,vi", "0.2,-0.1", "vi -0.1 must be above 0"),
        ("estimate,lower,upper", "0.2,0.3,0.1", "must be below"),
        ("estimate,lower,upper", "0.2,0.2,0.2", "must be below"),
        ("estimate,lower,upper", "0.9,0.1,0.3", "not between"),
        ("estimate,se,variance", "0.2,0.1,0.1", "disagrees"),
        ("estimate,se,variance", "0.2,0.100,0.012", "disagrees"),
        ("estimate,se,lower,upper", "0.2,0.1,-0.2,0.6", "disagrees"),
        ("estimate,variance,lower,upper", "0.2,0.01,-0.20,0.60", "disagrees"),
        ("hr,se,lower,upper", "3.00,0.30,2.47,3.65", "disagrees"),
        ("estimate,hr,se", "1.5,1.5,0.1", "disagrees"),
        ("estimate,lower,upper", "1.5,1.2,1.9", "hr, rr or or"),
        ("estimate,lower,upper", "0.70,0.45,1.09", "hr, rr or or"),
        ("estimate,se,lower,upper", "2.00,0.35,1.00,4.00", "hr, rr or or"),
        ("hr,lower,upper", "-0.2,-0.4,0.1", "no ratio"),
        ("estimate,se", "1e308,1", "unit"),
        ("estimate,se", "1,1e-200", "unit"),
        ("estimate,se", "high,1", "high"),
        ("estimate,se,dof", "1,1,0", "dof 0 must be above 0"),
        ("estimate,lower,upper,conf.level", "1,0,2,5", "confidence level"),
        ("estimate", "0.4 (0.1)", r"end the header with \(SE\)"),
        ("estimate", '"0,4 (0,1)"', "end the header with"),
        ("hr,ci", "1.5,wide", "no interval"),
        ("measure,hr,se", "MD,1.5,0.1", "is a ratio, not a mean difference"),
    ],
)
def test_a_wrong_row_is_refused_by_its_number(table, columns, cells, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        read_sheet(table(f"name,kind,{columns} / a,trial,{cells}"))


def test_rounded_differences_are_not_taken_for_ratios(table):
    path = table("kind,estimate,lower,upper / trial,1.5,1.2,1.9 / control,0.1,-0.2,0.4")
    assert read_sheet(path).studies.estimate[0] == 1.5


def test_all_faults_come_at_once(table):
    path = table("kind,estimate,se,pairs_with / trail,1,1, / ,1,1, / obs,1,0, / obs,1,1,a")
    with pytest.raises(InputError) as caught:
        read_sheet(path)
    assert len(caught.value.faults) == 4


@pytest.mark.parametrize(
    ("truth", "values", "kinds", "dropped"),
    [
        ("trueLogRr", ["0", "NA", "0.69"], ["calibration", "observational"], "a positive control"),
        ("trueLogRr", ["0.0", "", "-0.4"], ["calibration", "observational"], "a positive control"),
        ("trueEffectSize", ["1", "", "2"], ["calibration", "observational"], "a positive control"),
        (
            "groundTruth",
            ["0", "1", ""],
            ["calibration", "observational"],
            "its true effect is unknown",
        ),
    ],
)
def test_only_a_known_null_is_a_control(table, truth, values, kinds, dropped):
    rows = " / ".join(f"o{i},{value},0.1,0.2" for i, value in enumerate(values))
    read = read_sheet(table(f"outcomeName,{truth},logRr,seLogRr / {rows}"))
    assert [Kind(kind).name.lower() for kind in read.studies.kind] == kinds
    assert [row.reason for row in read.dropped] == [dropped]


def test_a_row_called_a_control_must_not_have_an_unknown_truth(table):
    read = read_sheet(table("kind,trueLogRr,yi,sei / control,0,1,1 / control,NA,1,1"))
    assert (len(read.studies), len(read.dropped)) == (1, 1)


@pytest.mark.parametrize("cell", ["-0.2 (-0.4, -0.1)", "−0.2 (−0.4–−0.1)", "-0.2 [-0.4 to -0.1]"])
def test_negative_limits_in_one_cell(cell):
    read = read_sheet({"estimate": [cell]}, "experiments")
    assert values(read) == pytest.approx([-0.2, 0.15 / 1.959964])


def test_ratios_without_limits_may_be_logs_so_the_user_says_which():
    rows = {"measure": ["OR", "OR"], "estimate": [0.7, 0.9], "se": [0.1, 0.1]}
    with pytest.raises(InputError, match=r"ratios or their logs.*'ratio': 'estimate'"):
        read_sheet(rows, "experiments")
    for field, first in (("ratio", np.log(0.7)), ("log_ratio", 0.7)):
        read = read_sheet(rows, "experiments", columns={field: "estimate"})
        assert (read.studies.estimate[0], read.measure) == (pytest.approx(first), "odds ratio")


def test_unlike_measures_are_never_pooled():
    def read(*measures, **options):
        rows = {"measure": measures, "yi": [0.1, 0.2], "sei": [0.1, 0.1]}
        return read_sheet(rows, "experiments", **options)

    with pytest.raises(InputError, match=r"mixes ratios.*measure='ratio'"):
        read("RR", "MD")
    chosen = read("RR", "MD", measure="ratio")
    assert (values(chosen), chosen.dropped[0].reason) == (
        [0.1, 0.1],
        "it measures the mean difference",
    )
    assert len({*read("MD", "SMD").studies.question}) == 2
    assert "odds ratios" in read("RR", "OR").warnings[0]
    with pytest.raises(InputError, match="measures the mean difference"):
        read("MD", "MD", measure="ratio")


def test_a_chosen_column_settles_a_disagreement():
    rows = {"estimate": [0.2], "se": [0.1], "lower": [-0.2], "upper": [0.6]}
    with pytest.raises(InputError, match=r"read it alone with columns=\{'se': 'se'\}"):
        read_sheet(rows, "experiments")
    read = read_sheet(rows, "experiments", columns={"se": "se"})
    assert (values(read), read.unread) == ([0.2, 0.1], ["lower", "upper"])


def test_a_column_of_flags_is_no_ratio_or_variance():
    rows = {"b": [2.0, 3, 1], "se": [1.0, 1, 1], "ratio": [0, 1, 1], "VAR": [1, 0, 0]}
    with pytest.raises(InputError, match="no column of estimates"):
        read_sheet(rows, "experiments")
    read = read_sheet(rows, "experiments", columns={"estimate": "b"})
    assert (read.ratio, read.unread) == (False, ["ratio", "VAR"])


def test_no_kind_is_suggested_by_its_spelling():
    rows = {"kind": ["attribution"], "estimate": [1], "se": [1]}
    with pytest.raises(InputError, match=r"'kind.KIND': 'attribution'") as caught:
        read_sheet(rows)
    assert "Did you mean" not in str(caught.value)
    read = read_sheet(rows, columns={"kind.observational": "Attribution"})
    assert read.studies.kind.tolist() == [Kind.OBSERVATIONAL]


def test_na_is_no_partner_and_no_question_but_may_be_a_family(table):
    header = "name,kind,family,question,pairs_with,estimate,se"
    rows = "t,rct,NA,NA,NA,1,1 / a,obs,{},NA,NA,1,1 / b,obs,{},-,-,1,1 / c,nc,NA,NA,a,0,1"
    read = read_sheet(table(f"{header} / {rows.format('claims', 'claims')}")).studies
    assert (read.family.tolist(), {*read.question}) == (["", "claims", "claims", ""], {""})
    assert read.pairs_with.tolist() == ["", "", "", "a"]
    read = read_sheet(table(f"{header} / {rows.format('NA', 'EMEA')}")).studies
    assert read.family.tolist() == ["", "NA", "EMEA", "NA"]


def test_a_comparison_id_sets_rows_apart_in_any_table(table):
    read = read_sheet(table("kind,analysis_id,yi,sei / rct,,1,1 / obs,1,1,1 / obs,2,1,1"))
    assert (read.settings, read.column("analysis_id").tolist()) == (
        ["analysis_id"],
        [None, "1", "2"],
    )


def test_the_se_of_a_ratio_itself_is_refused_with_a_remedy_that_works():
    rows = {"Odds ratio": [3.0], "Std. err.": [0.3], "[95% conf.": [2.466], "interval]": [3.65]}
    with pytest.raises(InputError, match=r"SE of the ratio, not of its log.*'upper': 'interval]'"):
        read_sheet(rows, "experiments")
    read = read_sheet(rows, "experiments", columns={"lower": "[95% conf.", "upper": "interval]"})
    assert values(read) == pytest.approx([np.log(3), 0.1], abs=1e-4)
    unchecked = read_sheet({"Odds ratio": [3.0], "Std. err.": [0.3]}, "experiments")
    assert "Stata prints" in unchecked.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "Table 2. Effects with 90% confidence intervals /  / study,estimate,lower,upper / {}",
        "study,estimate,lower,upper / {} /  / Note: limits are 90% CIs",
        "study,estimate,90% CI, / ,,Lower,Upper / {}",
    ],
)
def test_a_level_in_a_title_a_note_or_a_merged_header_counts(table, text):
    read = read_sheet(table(text.format("a,0.4055,0.2127,0.5983")), "experiments")
    assert values(read) == pytest.approx([0.4055, 0.1172], abs=1e-4)


def test_a_title_with_two_levels_asks_which(table):
    path = table("90% CI for equivalence; else 95% CI /  / estimate,lower,upper / 1,0.02,1.98")
    with pytest.raises(InputError, match="both 90% and 95%"):
        read_sheet(path, "experiments")
    read = read_sheet(path, "experiments", columns={"level.all": 0.95})
    assert values(read) == pytest.approx([1, 0.5], abs=1e-4)

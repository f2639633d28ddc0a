"""Invented results, in the layouts that OHDSI's packages and RevMan write."""

import shutil

import numpy as np
import pytest

import planner
from estimators import InputError, Kind
from scenarios.readers.results.sheet import read_sheet
from tests.support.results import values

CONTROLS = range(201, 213)


def network(table, folder="export"):
    """Three databases' exports of CohortMethod 6, whose bias is about 0.3 and true effect 0.4."""
    rng = np.random.default_rng(0)
    shared = {outcome: rng.normal(0.3, 0.05) for outcome in (100, *CONTROLS)}
    for number, name in enumerate(("CCAE", "MDCD", "JMDC")):
        keys = {outcome: f"1,777,{outcome},{9000 + number}" for outcome in shared}
        header = "analysis_id,target_comparator_id,outcome_id,database_id"
        logs = {o: bias + 0.4 * (o == 100) + rng.normal(0, 0.05) for o, bias in shared.items()}
        files = {
            "cm_result": [
                f"{header},log_rr,se_log_rr",
                *(f"{keys[o]},{logs[o]},0.05" for o in keys),
            ],
            "cm_diagnostics_summary": [f"{header},unblind", *(f"{key},1" for key in keys.values())],
            "cm_target_comparator": ["target_comparator_id,target_id,comparator_id", "777,1,2"],
            "cm_target_comparator_outcome": [
                "outcome_id,outcome_of_interest,true_effect_size,target_comparator_id",
                "1e+02,1,NA,777",
                *(f"{outcome},0,1,777" for outcome in CONTROLS),
            ],
            "database_meta_data": [
                "database_id,cdm_source_abbreviation",
                f"{9000 + number},{name}",
            ],
        }
        for stem, rows in files.items():
            path = table(" / ".join(rows), f"{folder}/{name}/{stem}.csv")
    return path.parent.parent


def test_a_network_goes_from_its_folder_to_a_pooled_calibrated_answer(run, table, tmp_path):
    folder = network(table)
    results = run("estimate", folder, "--pool", "databaseId", "--json").json["results"]
    [pooled] = [result for result in results if "database_id" not in result["group"]][-1:]
    assert pooled["lower"] < 0.4 < pooled["upper"] < 0.65
    assert {*read_sheet(folder).column("databaseId")} == {"CCAE", "MDCD", "JMDC"}
    # As sites send them: a zip for each database, in a zip.
    for database in list(folder.iterdir()):
        shutil.make_archive(tmp_path / "zips" / database.name, "zip", database)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "zips")
    assert sorted(values(read_sheet(archive))) == sorted(values(read_sheet(folder)))


def test_no_file_of_the_folder_is_overwritten(table):
    folder = network(table)
    with pytest.raises(InputError, match="one of the inputs"):
        planner.bias(folder).save(folder / "CCAE" / "cm_target_comparator.csv")


def test_the_table_of_estimates_alone_asks_for_its_folder(table):
    with pytest.raises(InputError, match="name the folder or zip"):
        read_sheet(path := network(table) / "CCAE" / "cm_result.csv")
    truths = {"groundTruth": "outcomeId", "groundTruth.1": "100", "groundTruth.0": "*"}
    listed, joined = read_sheet(path, columns=truths).studies, read_sheet(path.parent).studies
    assert (listed.kind == joined.kind).all() and (listed.question == joined.question).all()


def test_a_case_series_finds_its_controls_through_its_eras(table):
    files = {
        "sccs_result": "analysis_id,exposures_outcome_set_id,covariate_id,log_rr,se_log_rr / "
        "1,-51,1000,0.5,0.1 / 1,52,1000,0.1,0.1 / 1,53,1000,0.2,0.1",
        "sccs_exposures_outcome_set": "exposures_outcome_set_id,outcome_id / -51,3 / 52,4 / 53,5",
        "sccs_covariate": "analysis_id,exposures_outcome_set_id,covariate_id,era_id / "
        "1,-51,99,0 / 1,-51,1000,7 / 1,52,1000,7 / 1,53,1000,7",
        "sccs_exposure": "exposures_outcome_set_id,era_id,true_effect_size / "
        "-51,7,NA / 52,8,NA / 52,7,1 / 53,7,1",
        "cg_cohort_definition": "cohort_definition_id,cohort_name / 3,Bleed",
        "cm_result": "log_rr,se_log_rr / 1,1",
    }
    folder = [table(text, f"s/{name}.csv") for name, text in files.items()][-1].parent
    with pytest.raises(InputError, match=r"several tables of results.*s#cm_result"):
        read_sheet(folder)
    sheet = read_sheet(f"{folder}#sccs_result")
    assert sheet.studies.kind.tolist() == [Kind.OBSERVATIONAL, Kind.CALIBRATION, Kind.CALIBRATION]
    assert (sheet.studies.question.tolist(), "era_id" in sheet.settings) == (
        ["Bleed", "4", "5"],
        True,
    )


def test_the_older_packages_list_their_controls_and_add_a_meta_analysis(table):
    header = "database_id,analysis_id,outcome_id,log_rr,se_log_rr"
    for database in ("A", "B", "Meta-analysis"):
        rows = " / ".join(f"{database},1,{outcome},0.1,0.2" for outcome in (1, 2, 3))
        table(f"{header} / {rows}", f"old/cohort_method_result_{database}.csv")
    table("outcome_id,effect_size / 3,2", "old/positive_control_outcome_A.csv")
    path = table("outcome_id,outcome_name / 2,Gout", "old/negative_control_outcome_A.csv")
    sheet = read_sheet(path.parent)
    assert sheet.column("databaseId").tolist() == ["A", "A", "B", "B"]
    assert sheet.studies.question.tolist() == ["1", "Gout"] * 2


def test_a_blinded_result_is_shown_only_when_asked_for(run, table):
    path = table(
        "outcome_id,true_effect_size,log_rr,se_log_rr,balance_diagnostic,mdrr_diagnostic,unblind / "
        "1,NA,0.777,0.1,PASS,FAIL,0 / 2,1,0.1,0.9,PASS,FAIL,0 / 3,1,0,0.1,PASS,PASS,1 / "
        "4,1,0.9,0.1,FAIL,PASS,0 / 5,1,0.1,0.1,NOT EVALUATED,PASS,1"
    )
    # A control that only lacks power still calibrates.
    assert [row.name for row in read_sheet(path).dropped] == ["1", "4"]
    blind = run("estimate", path)
    assert "--unblind" in blind.stdout + blind.stderr and "2.17" not in blind.stdout
    assert len(run("estimate", path, "--unblind", "--json").json["results"]) == 1


def test_both_kinds_of_control_in_one_benchmark(table):
    rows = [f"Exposure control,drug {i},gout,1,0.1,0.1" for i in range(3)]
    rows += [f"Outcome control,drug 0,outcome {i},1,0.1,0.1" for i in range(3)]
    header = "type,targetName,outcomeName,trueEffectSize,logRr,seLogRr"
    sheet = read_sheet(table(" / ".join([header, *rows])), "controls")
    [setting] = sheet.settings
    assert sheet.column(setting).tolist() == ["gout"] * 3 + ["drug 0"] * 3
    assert len({*sheet.studies.question}) == 6


def test_many_comparisons_of_few_outcomes_are_not_taken_for_exposure_controls(table):
    rows = [f"{t},{o},{1 if o else 'NA'},0.1,0.1" for t in range(20) for o in range(3)]
    sheet = read_sheet(
        table(" / ".join(["targetId,outcomeId,trueEffectSize,logRr,seLogRr", *rows]))
    )
    assert sheet.settings == ["targetId"]


REVMAN_5 = (
    "Comparison Number,Outcome Number,Subgroup Number,Name,Data Type,Effect Measure,Events 1,"
    "Total 1,Events 2,Total 2,Effect Estimate,SE,CI Start,CI End,df / "
    "1,0,0,Drug,,,,,,,,,,, / "
    "1,1,0,Death,DIC,RR,30,400,60,400,0.5,,0.33,0.76,1 / "
    "1,1,1,Young,DIC,RR,10,200,20,200,0.5,,0.24,1.04,0 / "
    "1,1,1,Alder,,,10,200,20,200,0.5,0.37417,0.24015,1.04102, / "
    "1,1,1,Birch,,,0,20,0,20,0,0,0,0, / "
    "1,1,2,Old,DIC,RR,20,200,40,200,0.5,,0.3,0.82,0 / "
    "1,1,2,Cedar,,,20,200,40,200,0.5,0.25495,0.30336,0.82411, / "
    "1,2,0,Pain,CON,MD,0,,0,,0,,0,0,0 / "
    "1,2,1,Day 1,CON,MD,0,50,0,50,1.5,,0.52,2.48,0 / "
    "1,2,1,Alder,,,0,50,0,50,1.5,0.5,0.52002,2.47998, / "
    "1,2,2,Day 7,CON,MD,0,50,0,50,0.9,,0.12,1.68,0 / "
    "1,2,2,Cedar,,,0,50,0,50,0.9,0.4,0.11601,1.68399,"
)


def test_revman_5(table):
    with pytest.raises(InputError, match="mixes ratios"):
        read_sheet(table(REVMAN_5), "experiments")
    ratios = read_sheet(table(REVMAN_5), "experiments", measure="ratio")
    assert values(ratios) == pytest.approx([np.log(0.5), 0.37417, np.log(0.5), 0.25495])
    assert ({*ratios.studies.question}, ratios.measure) == ({"1.1 Death"}, "risk ratio")
    assert (6, "not estimable") in [(row.row, row.reason) for row in ratios.dropped]
    others = read_sheet(table(REVMAN_5), "experiments", measure="difference")
    assert others.studies.question.tolist()[2:] == ["1.2 Pain: Day 1", "1.2 Pain: Day 7"]
    assert others.studies.estimate == pytest.approx([-0.05, -0.1, 1.5, 0.9])


def test_revman_web_with_and_without_its_settings(table):
    path = table(
        "Analysis group,Analysis number,Analysis name,Subgroup,Applicability,Study,GIV Mean,"
        "Experimental cases,Experimental N,Control cases,Control N,Variance,Mean,CI start,CI end / "
        "1,1,Death,,OVERALL_ONLY,Alder,0.0,10,200,20,200,0.0,0.5,0.240146,1.041033 / "
        "1,1,Death,Young,SUBGROUP_ONLY,Alder,0.0,5,100,10,100,0.0,0.5,0.177223,1.410652 / "
        "1,2,Relapse,,SUBGROUP_AND_OVERALL,Birch,0.01,0,0,0,0,0.0,1.01005,1.00020,1.02000",
        "CD1/CD1-data-rows.csv",
    )
    table(
        "Analysis group,Analysis number,Effect measure,Study CI,Mean / "
        "1,1,Risk Ratio,95%,0.5 / 1,2,Hazard Ratio,90%,1",
        "CD1/CD1-overall-estimates-and-settings.csv",
    )
    for source, z in ((path, 1.959964), (path.parent, 1.644854)):
        sheet = read_sheet(source, "experiments")
        assert values(sheet) == pytest.approx([np.log(0.5), 0.37417, 0.01, 0.0098 / z], rel=1e-3)


def test_a_prefix_before_every_table_changes_nothing(table):
    folder = network(table)
    expected = read_sheet(folder).studies
    for path in list(folder.glob("*/*.csv")):
        path.rename(path.with_name(f"study1_{path.name}"))
    for source in (folder, f"{folder}#study1_cm_result"):
        found = read_sheet(source).studies
        assert (found.kind == expected.kind).all() and (found.estimate == expected.estimate).all()


@pytest.mark.parametrize(
    ("name", "listed", "controls"),
    [
        ("negativeControls", "cohortId,cohortName / 2,gout / 3,warts", [0, 1, 1, 0, 1, 1]),
        ("negative_controls", "targetId,outcomeId / 7,2 / 7,3 / 8,3", [0, 1, 1, 0, 0, 1]),
    ],
)
def test_any_estimates_find_their_controls_in_a_list_beside_them(table, name, listed, controls):
    rows = " / ".join(f"{t},{o},0.1,0.2" for t in (7, 8) for o in (1, 2, 3))
    table(f"targetId,outcomeId,logRr,seLogRr / {rows}", "study/Estimates.csv")
    folder = table(listed, f"study/{name}.csv").parent
    assert (read_sheet(folder).studies.kind == Kind.CALIBRATION).tolist() == controls


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [("Diagnostics", "Passed", "Failed"), ("passes_diagnostics", "TRUE", "FALSE")],
)
def test_failed_diagnostics_are_known_under_other_words(table, header, good, bad):
    path = table(f"trueLogRr,logRr,seLogRr,{header} / 0,0.1,0.2,{good} / 0,0.9,0.2,{bad}")
    assert values(read_sheet(path)) == [0.1, 0.2]

import math

import numpy as np
import pytest

import planner
import scenarios
from estimators import InputError
from scenarios import Family, Scenario, Study

TRIAL = '[[study]]\nname = "trial"\nkind = "experiment"\nse = 1\ncost = 1\n'
COHORT = '[family.f]\nbias_sd = 0.1\n[[study]]\nname = "cohort"\nkind = "observational"\ncost = 1\n'
CONTROL = '[[study]]\nname = "control"\nkind = "calibration"\nse = 1\ncost = 1\n'


@pytest.fixture
def load(tmp_path):
    def loaded(text, **tables):
        for name, content in tables.items():
            (tmp_path / f"{name}.csv").write_text(content, encoding="utf-8")
        (tmp_path / "s.toml").write_text(text, encoding="utf-8")
        return scenarios.load(tmp_path / "s.toml")

    return loaded


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgett = 5", "'budgett' is not a key of a scenario. Did you mean 'budget'?"),
        ("files = []", "'files' is not a key"),
        ("budget = 1,000", "not valid TOML"),
        ("budget = nan", "budget = nan must be a finite number"),
        ("budget = " + "[" * 5000, "nests too deeply"),
        ("[study]\nname = 'a'", "under a heading [[study]]"),
        ("[family]\nbias_sd = 1", "under a heading [family.NAME]"),
        ("studies = 'absent.csv'", "absent.csv does not exist"),
        ("[family.f]\nbias_mean = 1", "family 'f': bias_mean needs bias_mean_se"),
        ("[family.f]\nbias_sd_known = true", "needs a value of bias_sd"),
        (TRIAL + "max_cuont = 2", "study 1 ('trial'): 'max_cuont' is not a key here. Did you mean"),
        (TRIAL + "max_count = 2.5", "must be a whole number"),
        (TRIAL + "months = true", "must be a number"),
        (TRIAL + "min_count = 2\nmax_count = 1", "min_count 2 is above max_count 1"),
        (TRIAL + "unit_cost = 1", "only a sized study has units"),
        (TRIAL + "requires = ['trail']", "Did you mean 'trial'?"),
        (TRIAL + "excludes = ['trial']", "excludes itself"),
        (TRIAL + TRIAL, "study 2: the name 'trial' is also that of"),
        (TRIAL.replace("cost = 1", "cost = 0\nmax_count = inf"), "('trial'): it is free and has"),
        ("[limits]\nanalyst = 1\n" + TRIAL + "uses = { analysts = 1 }", "Did you mean 'analysts'?"),
        ("[limits]\nexperiment = { min = 2, max = 1 }", "min 2 is above max 1"),
        (COHORT + "unit_sd = 1\nunit_cost = 1\nmax_count = 2", "a sized study is a single copy"),
        (COHORT + "unit_sd = 1\nunit_cost = 0", "free and unlimited"),
        (
            COHORT + "unit_sd = 1\nunit_cost = 1\n" + CONTROL + "pairs_with = 'cohort'",
            "one unsized",
        ),
        (COHORT + "se = 1\n" + CONTROL + "pairs_with = 'cohort'\nmax_count = 2", "one unsized"),
        (TRIAL + CONTROL + "pairs_with = 'trial'", "which is not observational"),
        ("[family.g]\n" + COHORT + "se = 1", "family is missing. Choose from: g, f."),
    ],
)
def test_a_fault_names_its_file_its_place_and_its_remedy(load, text, message):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert message in str(refusal.value)
    assert all(".toml" in fault or ".csv" in fault for fault in refusal.value.faults)


def test_all_faults_are_listed_at_once_and_none_twice(load):
    text = "bugdet = 1\nexperiment_sd = -1\n" + TRIAL.replace("se = 1", "se = 0")
    with pytest.raises(InputError) as refusal:
        load(text + CONTROL + "requires = ['trial', 'licence']")
    wanted = ["bugdet", "experiment_sd", "se = 0 must be above 0", "'licence'"]
    assert len(refusal.value.faults) == len(wanted)
    assert all(any(part in fault for fault in refusal.value.faults) for part in wanted)
    assert "\0" not in str(refusal.value)


def test_a_table_gives_the_same_scenario_as_objects(load):
    table = (
        "Name;Kind;SE;Cost;Max count;Requires;uses;rooms;Notes\n"
        'trial, large;RCT;0,5;1.250.000,50;;;"staff=2; vans=0.5";1;urgent\n'
        "follow-up;trial;1;10;inf;trial, large;;;\n"
        "Total;;;1.250.010,50;;;;;\n"
    )
    scenario = load('studies = "c.csv"\n[limits]\nrooms = 1', c=table)
    uses = {"staff": 2, "vans": 0.5, "rooms": 1}
    assert scenario.studies == (
        Study(name="trial, large", kind="experiment", se=0.5, cost=1_250_000.5, uses=uses),
        Study(
            name="follow-up", kind="rct", se=1, cost=10, max_count=math.inf, requires="trial, large"
        ),
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,kind,se,cost\na,trial,1,\nb,trial,1,1", "c.csv, row 2 ('a'): cost is missing"),
        ("name,kind,se,cost,max_count\na,trial,1,1,#DIV/0!", "row 2: max_count is '#DIV/0!'"),
        ("name,kind,se,cost,max_cuont\na,trial,1,1,3", "looks like 'max_count'"),
        ("name,kind,se,cost\na,trial,1,1\na,trial,1,2", "row 3: the name 'a' is also that of"),
        ("name,kind,se,cost,uses\na,trial,1,1,two analysts", "Write it as analysts=2"),
    ],
)
def test_faults_in_a_table_name_the_row(load, table, message):
    with pytest.raises(InputError) as refusal:
        load('studies = "c.csv"', c=table)
    assert message in str(refusal.value)


def test_results_take_their_kind_and_scale_from_what_is_known(load):
    scenario = load('results = "r.csv"\n' + TRIAL, r="name,hr,lower,upper\ntrial,2,1,4\n")
    assert (scenario.scale, scenario.progress.returned) == ("ratio", {"trial": 1})
    assert scenario.results[0].estimate == pytest.approx(math.log(2))


def test_a_spread_that_cannot_be_learnt_must_be_given(load):
    with pytest.raises(InputError, match="family 'default': bias_sd is missing"):
        planner.plan(load("budget = 1\n" + CONTROL))


def test_objects_take_numpy_numbers_are_frozen_and_fail_in_plain_words():
    study = Study(name="a", kind="experiment", se=np.float32(0.5), cost=np.int64(3), min_count=2)
    assert (study.cost, study.most_copies) == (3, 2)
    with pytest.raises(ValueError, match="frozen"):
        study.cost = 4
    with pytest.raises(InputError, match="family: bias_sd = -1 must be at least 0"):
        Family(bias_sd=-1)
    with pytest.raises(InputError, match=r"study 2 \('b'\): cost is missing"):
        Scenario(studies=[study, {"name": "b", "kind": "experiment", "se": 1}])


def test_rules_in_a_table_are_read_under_their_usual_names(load):
    rows = "name,kind,se,cost,Prerequisites,Conflicts with,Owner\na,rct,1,1,,,\nb,rct,1,1,a,c,x\n"
    scenario = load("studies = 't.csv'", t=rows + "c,rct,1,1,,,\n")
    assert (*scenario.studies[1].requires, *scenario.studies[1].excludes) == ("a", "c")
    assert scenario.notes[0].endswith("t.csv: Owner.")


def test_a_deadline_does_not_overlook_a_duration(load):
    rows = "name,kind,se,cost,Duration (weeks)\na,rct,1,1,200\n"
    assert len(load("studies = 't.csv'", t=rows).studies) == 1
    with pytest.raises(InputError, match=r"cannot use the column 'Duration \(weeks\)'"):
        load("deadline_months = 9\nstudies = 't.csv'", t=rows)


def test_a_key_typed_under_limits_is_sent_to_the_top(load):
    with pytest.raises(InputError, match="Move it above the first"):
        load("[limits]\ndeadline_months = 9\n" + TRIAL)


def test_a_table_may_spell_a_family_in_another_case(load):
    text = "studies = 't.csv'\n[family.claims]\nbias_sd = 0.1"
    scenario = load(text, t="name,kind,family,se,cost\na,cohort,Claims,1,1\n")
    assert scenario.studies[0].family == "claims"


@pytest.mark.parametrize("heading", ["family", "question"])
def test_a_section_with_a_faulty_name_is_refused(tmp_path, heading):
    (tmp_path / "s.toml").write_text(f"[{heading}.{'y' * 501}]\nweight = 1")
    with pytest.raises(InputError, match="at most 500 characters"):
        scenarios.load(tmp_path / "s.toml")

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import planner
from estimators import InputError

STRATA = "sampled,responded,yes\n" + "4,0,0\n4,1,0\n4,2,1\n4,3,2\n4,4,3\n4,2,0\n" * 10
CALLS = "attempts,answer,count\n1,yes,300\n1,no,200\n2,yes,100\n2,no,120\n2,,280\n"


@pytest.fixture
def table(tmp_path):
    def write(text):
        (path := tmp_path / "survey.csv").write_text(text)
        return path

    return write


def test_strata_in_json_match_python_and_arithmetic(run, table):
    found = run("nonresponse", table(STRATA), "--json").json
    (yes,) = found["results"]
    assert yes["answer"] == "yes"
    assert yes["naive"] == pytest.approx((1 / 2 + 2 / 3 + 3 / 4) / 5)
    assert yes["worst_case"] == pytest.approx({"lower": 6 / 24, "upper": 18 / 24})
    assert [row["min_response"] for row in found["sensitivity"]] == [0, 0.05, 0.1, 0.2, 0.3]
    assert found == planner.nonresponse(table(STRATA), "strata").to_dict()


def test_the_real_schools(data):
    yes = planner.nonresponse(data / "brandsma_strata.csv")["yes"]
    assert yes.lower < 0.0652 < yes.upper < 0.12


def test_counts_people_and_order_are_interchangeable(table):
    counted = planner.nonresponse(table(CALLS))["yes"]
    people = [("", None)] * 280 + [(2, "no")] * 120 + [(2, "Yes")] * 100
    people += [(1, "NO")] * 200 + [(1, "yes")] * 300
    listed = planner.nonresponse([{"attempts": a or 2, "answer": b} for a, b in people])["Yes"]
    assert [listed.estimate, listed.lower] == pytest.approx([counted.estimate, counted.lower])
    assert counted.estimate < counted.naive == pytest.approx(400 / 720)


def test_many_answers_sum_to_one():
    rng = np.random.default_rng(0)
    rows = [
        {"attempts": k, "answer": f"a{s}", "count": rng.poisson(40 * (0.2 + s / 50) ** k)}
        for s in range(30)
        for k in (1, 2, 3)
    ]
    shares = planner.nonresponse([*rows, {"attempts": 3, "answer": "", "count": 400}]).results
    assert len(shares) == 30
    assert sum(share.estimate for share in shares) == pytest.approx(1, abs=1e-12)
    assert all(s.worst_case[0] <= s.estimate <= s.worst_case[1] for s in shares)


@pytest.mark.parametrize(
    "text",
    [
        "id,yes\n" + "a,1\n" * 6 + "b,0\n" * 14 + "c,\n" * 5,
        "yes,count\n1,6\n0,14\n,5\n",
        "answer,count\nyes,6\nno,14\n,5\n",
        "yes,count\nyes,6\nno,14\n,5\n",
        "responded,yes,count\n1,1,6\n1,0,14\n0,0,5\n",
        "sampled,responded,yes\n25,20,6\n",
    ],
)
def test_each_layout_of_bernoulli_data(table, text):
    yes = planner.nonresponse(table(text), "bernoulli")["yes"]
    assert yes.estimate == pytest.approx(0.3, abs=1e-6)
    assert yes.worst_case == pytest.approx((6 / 25, 11 / 25))


def test_a_truncated_table_needs_its_flag_and_a_floor(run, table):
    path = table(CALLS.removesuffix("2,,280\n"))
    assert "no row for non-response" in run("nonresponse", path).stderr
    assert "needs --min-response" in run("nonresponse", path, "--truncated").stderr
    options = "--truncated", "--min-response", 0.2, "--json"
    alone = run("nonresponse", path, *options).json
    counted = run("nonresponse", table(CALLS), *options).json
    assert counted["results"] == alone["results"]
    assert [row["row"] for row in counted["dropped"]] == [6]
    assert run("nonresponse", table(CALLS.replace("280", "0"))).exit_code == 0


@pytest.mark.parametrize(
    ("text", "options", "code", "message"),
    [
        (STRATA + "4,2,3\n", [], 2, "row 62: yes (3) is more than responded (2)"),
        (STRATA + "4,5,3\n", [], 2, "row 62: responded (5) is more than sampled (4)"),
        (STRATA + "4,-1,0\n4,2,0.5\n", [], 2, "row 63: yes is 0.5"),
        (STRATA + "4,2,\n", [], 2, "row 62: yes is empty"),
        (CALLS, ["--max-attempts", 1], 2, "row 4: 2 attempts is more than --max-attempts"),
        (CALLS + "0,yes,3\n", [], 2, "row 7: an answer needs"),
        (CALLS + "1,yes,-3\n", [], 2, "row 7: count is -3"),
        ("sampled,responded,yes,weight\n4,2,1,-1\n", [], 2, "row 2: the weight"),
        ("responded,yes\n2,1\n", [], 2, "--model poisson"),
        (STRATA, ["--max-attempts", 3], 2, "applies to the attempts model"),
        (STRATA, ["--model", "poison"], 2, "'poisson'"),
        (STRATA, ["--method", "gmle"], 2, "em"),
        (STRATA, ["--min-response", 1], 2, "--min-response"),
        ("sampled,responded,yes\n4,0,0\n", [], 3, "Nobody"),
        ("attempts,answer,count\n3,,50\n", [], 3, "Nobody"),
    ],
)
def test_refusals(run, table, text, options, code, message):
    result = run("nonresponse", table(text), *options)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


def test_answers_that_come_late_do_not_fit(run, table):
    text = "attempts,answer,count\n1,yes,20\n2,yes,300\n1,no,200\n2,no,100\n2,,100\n"
    assert "does not fit" in run("nonresponse", table(text)).stdout
    assert "does not fit" not in run("nonresponse", table(CALLS)).stdout


@pytest.mark.parametrize("text", [STRATA, CALLS.replace("yes", "[b]$x^$")])
def test_the_report_fits_a_narrow_terminal_and_draws(run, table, tmp_path, text):
    result = run("nonresponse", table(text), "--plot", tmp_path / "fit.svg", columns=60)
    assert max(map(len, result.stdout.splitlines())) <= 60
    assert ("[b]$x^$" if "answer" in text else "'yes'") in result.stdout
    assert "Chance of response" in (tmp_path / "fit.svg").read_text()


counts = st.sampled_from([0, 1, 2, 7, 400, 10**8])
weights = st.sampled_from([1, 1e-12, 1e40])


@settings(max_examples=25)
@given(
    st.lists(st.tuples(counts, counts, counts, weights), min_size=1, max_size=4),
    st.sampled_from(["strata", "poisson", "bernoulli"]),
    st.sampled_from([(False, 0), (False, 0.99), (True, 0.001), (True, 0.5)]),
)
def test_any_possible_counts_give_an_interval_that_holds_the_estimate(rows, model, floor):
    rows = [
        {"sampled": yes + no + silent, "responded": yes + no, "yes": yes, "weight": weight}
        for yes, no, silent, weight in [(1, 0, 0, 1e40), *rows[:3]]
    ]
    yes = planner.nonresponse(rows, model, truncated=floor[0], min_response=floor[1])["yes"]
    assert 0 <= yes.lower <= yes.estimate <= yes.upper <= 1
    assert 0 <= yes.lasting_width <= yes.width
    assert np.isfinite(yes.check.fitted).all()


@pytest.mark.parametrize("model", ["bernoulli", "attempts"])
def test_non_response_that_equals_the_sum_is_never_taken_for_a_total(run, table, model):
    def answer(rest):
        path = table(f"attempts,answer,count\n1,yes,30\n1,no,20\n{rest}")
        return run("nonresponse", path, "--model", model, "--json")

    unclear = answer(",,50")
    assert unclear.exit_code == 2 and "row 4" in unclear.stderr and "write NA" in unclear.stderr
    for rest in (",NA,50", "1,,50\n,,100"):
        assert answer(rest).json["results"][0]["worst_case"] == {"lower": 0.3, "upper": 0.8}


@pytest.mark.parametrize("words", ["No response", "non-response", "(no answer)", "Not reached"])
def test_non_response_may_be_written_out(table, words):
    blank = planner.nonresponse(table(CALLS)).to_dict()["results"]
    worded = table(CALLS.replace("2,,280", f"2,{words},280"))
    assert planner.nonresponse(worded).to_dict()["results"] == blank


def test_counts_under_an_unknown_header_are_not_taken_as_one_person_each(run, table):
    refused = run("nonresponse", table(CALLS.replace("count", "patients")))
    assert refused.exit_code == 2 and "If 'patients' holds the number of people" in refused.stderr


def test_a_last_row_for_all_strata_is_no_stratum(table):
    rows = "clinic,sampled,responded,yes\na,40,30,20\nb,50,20,5\nAll clinics,90,50,{}\n"
    assert planner.nonresponse(table(rows.format(25))).to_dict()["units"] == 2
    assert planner.nonresponse(table(rows.format(24))).to_dict()["units"] == 3


@pytest.mark.parametrize("header", ["Person ID", "Ref"])
def test_a_row_for_each_call_gives_what_a_row_for_each_person_does(table, header):
    people = [(1, "yes")] * 5 + [(1, "no")] * 3 + [(2, "no")] * 4 + [(2, "")] * 3
    calls = [
        {header: f"p{i}", "attempt": call, "answer": answer if call == last else "busy"}
        for i, (last, answer) in enumerate(people)
        for call in range(1, last + 1)
    ]
    logged = planner.nonresponse(calls[::-1], columns={"answer.NA": "busy"})
    counted = planner.nonresponse([{"attempts": n, "answer": answer} for n, answer in people])
    assert logged["yes"].lower == pytest.approx(counted["yes"].lower)
    with pytest.raises(InputError, match="another answer"):
        planner.nonresponse(calls, columns={"id": header})


def test_the_first_screen_fits_no_other_floor_and_names_unread_columns(run, table, monkeypatch):
    monkeypatch.setattr("planner.analysis.nonresponse.call.FLOORS", None)
    path = table("size,sampled,responded,yes\n9,4,2,1\n7,4,3,1\n")
    assert "survey.csv: size." in " ".join(run("nonresponse", path).stdout.split())
    with pytest.raises(InputError, match="`truncated` needs `min_response`"):
        planner.nonresponse(path, truncated=True)

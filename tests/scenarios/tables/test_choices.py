"""`columns=`: the header of a field, the meaning of words, and what is left unread."""

import pytest

from estimators import InputError
from scenarios.readers.plans import read_selections
from scenarios.tables import check_choices, read_table

FIELDS = {"name": ["study"], "kind": ["type"], "se": ["sei"]}
ROWS = {"study": ["a", "b"], "Design": ["Geo test", "MMM"], "se": [1, 2], "Err": [3, 4]}


def test_a_chosen_header_replaces_the_usual_one():
    table = read_table(ROWS, FIELDS, columns={"sei": "err", "kind": "study"})
    assert (table.numbers("se").tolist(), table.text("kind")) == ([3, 4], ["a", "b"])
    assert ("name" in table, table.unread) == (False, ["Design", "se"])


@pytest.mark.parametrize(
    "meanings",
    [
        {"kind.experiment": "geo test; lift", "kind.observational": "mmm"},
        {"kind.experiment": ["Geo  Test", "lift"], "kind.observational": ["MMM"]},
    ],
)
def test_words_take_their_meanings(meanings):
    table = read_table(ROWS, FIELDS, columns={"kind": "Design", **meanings})
    assert (table.text("kind"), table.header("kind")) == (["experiment", "observational"], "Design")


def test_one_value_for_all_rows_as_a_scenario_nests_it():
    assert (
        read_table(ROWS, FIELDS, columns={"se": {"all": 0.5}}).numbers("se").tolist() == [0.5] * 2
    )


def test_a_chosen_header_finds_the_header_row(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b;c\n\nPaper;Err\nAlder;0,5\n")
    assert read_table(path, FIELDS, columns={"se": "Err"}).numbers("se").tolist() == [0.5]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"se": "Er"}, "no column 'Er'. Did you mean 'Err'"),
        ({"knid": "Design"}, "'knid' is not a field. Did you mean 'kind'"),
        ({"Err": "se"}, "The field comes first: columns={'se': 'Err'}"),
        ({"kind.experiment": "x"}, "no column 'kind'"),
        ({"NA": "maybe"}, "either label or missing"),
        ({"se": None}, "needs a header"),
        (["se=Err"], "as a mapping"),
    ],
)
def test_a_choice_that_fits_nothing_is_refused(columns, cause):
    with pytest.raises(InputError) as caught:
        read_table(ROWS, FIELDS, columns=columns)
    assert cause in str(caught.value)


def test_a_shared_choice_must_fit_one_of_the_tables():
    first, second = (
        read_table(rows, FIELDS, columns={"se": "Err"}, shared=True) for rows in ({"se": [1]}, ROWS)
    )
    check_choices([first, second])
    assert first.numbers("se").tolist() == [1]
    with pytest.raises(InputError, match="no column 'Err'"):
        check_choices([first])


def test_a_refusal_shows_the_option_and_the_option_works(run, tmp_path):
    (path := tmp_path / "t.csv").write_text("study,estimate,Std Fehler\na,1,0.5\n")
    assert "--column 'se=Std Fehler'" in run("estimate", "--experiments", path).stderr
    found = run("estimate", "--experiments", path, "--column", "se=Std Fehler", "--json").json
    assert found["results"][0]["se"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("words", "numbers", "is_label"),
    [
        (["EMEA", "NA"], ["1", "2"], True),
        (["Europe", "NA", ""], ["1", "2", "4"], True),
        (["north", "NA"], ["1", "NA"], False),
        (["1", "NA"], ["1", "2"], False),
        (["Europe", "NA"], ["1", "2"], None),
        (["EMEA", "NA", "NA"], ["1", "NA", "2"], None),
    ],
)
def test_na_is_a_label_where_the_table_shows_it(words, numbers, is_label):
    def keeps(**options):
        table = read_table({"region": words, "x": numbers}, {}, **options)
        return "NA" in table.categories("region", free=True)[1]

    if is_label is None:
        with pytest.raises(InputError, match="may be a label"):
            keeps()
        assert keeps(columns={"NA": "label"}) and not keeps(columns={"NA": "missing"})
    else:
        assert keeps() == is_label


def test_only_a_cell_left_empty_takes_a_default():
    table = read_table({"a": ["1", "", "NA", "-"], "b": ["1", "TBD", "#REF!", "2"]}, {})
    assert table.labels("a", known=["NA"]) == ["1", "", "NA", ""]
    assert str(table.optional_numbers("a").tolist()) == "[1.0, nan, nan, nan]"
    with pytest.raises(InputError) as caught:
        table.optional_numbers("b")
    assert len(caught.value.faults) == 2


def test_any_two_sizes_of_a_clustered_study_give_the_third():
    rows = {"name": [*"abc"], "units": [60, 60, None], "clusters": [4, None, 4]}
    rows["cluster_size"] = [None, 15, 15]
    assert {(s.units, s.clusters, s.cluster_size) for s in read_selections(rows, ())} == {
        (60, 4, 15)
    }
    with pytest.raises(InputError, match="row 1: 61 units"):
        read_selections(rows | {"units": [61, 60, None]}, ())

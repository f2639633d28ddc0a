"""Text files as people save them give the clean file's table, or a message with the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators import InputError
from scenarios.tables import limits, read_table, read_text

COLUMNS = {"name": ["study"], "kind": ["type", "design"], "se": ["sei"], "cost": []}
CLEAN = "name,kind,se,cost\nTrial é,rct,0.1,250000\nCohort,obs,0.05,1200.5\nControl,nc,0.125,900\n"
EXPECTED = (["Trial é", "Cohort", "Control"], [0.1, 0.05, 0.125], [250000, 1200.5, 900])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def from_content(content, columns=COLUMNS, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, columns, **options)

    return from_content


def contents(table):
    return table.text("name"), table.numbers("se").tolist(), table.numbers("cost").tolist()


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces, from R": CLEAN.replace("Trial é", '"Trial é"').replace(",", " "),
    "markdown": "".join(f"| {line} |\n" for line in CLEAN.replace(",", " | ").splitlines()).replace(
        "|\n", "|\n|---|---|--:|--:|\n", 1
    ),
    "write.table": '"name" "kind" "se" "cost"\n"1" "Trial é" "rct" 0.1 250000\n'
    '"2" "Cohort" "obs" 0.05 1200.5\n"3" "Control" "nc" 0.125 900\n',
    "write.table with tabs": CLEAN.replace("\nT", "\nx,T")
    .replace("\nCoh", "\ny,Coh")
    .replace("\nCon", "\nz,Con")
    .replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("250000", "250.000").replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("250000", "250\u202f000").replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("250000", '"250,000"').replace("1200.5", '"1,200.5"'),
    "currency": CLEAN.replace("250000", '"$250,000"').replace("900", "900 USD"),
    "currency in the header": CLEAN.replace("cost", "Cost (EUR)"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "title": "Cost, by study\nExported: today\n\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\nC", "\n\n , ,,\nC") + ",,,\n",
    "case and spaces": CLEAN.replace("name,kind,se,cost", " Study ,KIND,S.E.,Cost "),
    "space after separator": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("cost,", "cost"),
    "short rows": CLEAN.replace("cost", "cost,notes"),
    "totals row": CLEAN + "Total,,,252100.5\n",
    "totals row with every cell": CLEAN + "Grand total:,all,0.275,252100.5\n",
    "totals row without a label": CLEAN + ",,,252100.5\n",
    "subtotals": CLEAN.replace("\nCoh", "\nrct total,,,250000\nCoh") + "Subtotal,,,2100.5\n",
    "totals row on top": CLEAN.replace("\nTrial", "\nTOTAL,,,252100.5\nTrial"),
    "footnotes": CLEAN + "\nPrices as of March\nSource: finance\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "comment": CLEAN.replace("\nCohort", "\n# old, and dear,,1\nCohort"),
    "row of units": CLEAN.replace("\nTrial", "\n,,-,$\nTrial"),
    "two files joined": CLEAN.replace("\nCohort", "\nname,kind,se,cost\nCohort"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_the_clean_table(read, variant):
    assert contents(read(VARIANTS[variant])) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("start", ["", "# ", "[", "é"])
@pytest.mark.parametrize("name", ["€", "é", "Zürich – Genève", "½ dose", "£", "“a”", "ñ", "µ"])
def test_short_text_is_not_garbled(tmp_path, encoding, start, name):
    path = tmp_path / "t.toml"
    path.write_bytes(f'{start}name = "{name}"\r\n'.encode(encoding))
    assert read_text(path) == f'{start}name = "{name}"\n'


def test_rows_keep_the_numbers_that_the_user_sees(read):
    table = read("Title\n\n" + CLEAN.replace("\nCohort", "\n\nCohort") + "Total,,,252100.5\n")
    assert table.lines.tolist() == [4, 6, 7]
    assert table.where(1).endswith("t.csv, row 6")
    assert table.skipped == [(8, "a totals row")]


@pytest.mark.parametrize(
    "text",
    [
        "name,kind,se\nHip,nc,1\nTotal knee replacement,nc,2\nTotal mortality,nc,4\n",
        "name,kind,se\nA,rct,1\nB,rct,2\nPooled,rct,4\n",
        "name,kind,se\nA,rct,1\nB,rct,2\n=SUM(A1),rct,3\n",
        "name,kind,se\nA,rct,1\nB,rct,2\nTotal hip,rct,3\n",
        "name,kind,se\nA,rct,1\nSum,rct,2\nC,rct,3\n",
        "name,surgery,se\nA,total,1\nB,partial,2\nC,total,4\n",
        "name,health,se\nA,good,1\nB,good,2\nC,average,4\n",
        "name,kind,se\nA,rct,1\nB,rct,2\nC,rct,3\n",
        "name,kind,se\nA,rct,1\n#2,rct,2\nSummer,rct,4\n",
        "sampled,se\n10,5\n10,5\n20,10\n",
    ],
)
def test_entries_that_resemble_totals_are_kept(read, text):
    assert len(read(text)) == 3


@pytest.mark.parametrize("last", ["Total,16,6", "60,16,6"])
def test_totals_in_a_table_of_counts(read, last):
    table = read(f"sampled,responded,yes\n10,5,1\n20,5,2\n30,6,3\n{last}\n", {"sampled": []})
    assert table.numbers("sampled").tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        (CLEAN.replace("0.05", "0,05"), "row 3 has 5 cells, but the header has 4"),
        ("name,se,cost,notes\na,0.1,5,\nb,0,1,5,\nc,0.1,5,\n", "row 3 has 5 cells"),
        (CLEAN.replace("Cohort", '"Cohort'), "row 3 has a quotation mark"),
        ("name,se,cost\n" + "a" * 200_000 + ",1,1\n", "row 2 has a cell of more than"),
        ("name;se;cost\na;1;250.000\n", "could be 250 or 250000"),
        ("name;se;cost\na;0,5;1.5\nb;0,5;250.000\n", "row 3: cost is '250.000', which could be"),
        (CLEAN.replace("900", "about 900"), "row 4: cost is 'about 900', which is not a number"),
        (CLEAN.replace("900", "€900").replace("250000", "$250000"), "Use one currency"),
        (CLEAN.replace("\nTrial", "\n,,,(thousands)\nTrial"), "row 2: cost is '(thousands)'"),
        (CLEAN.replace("cost", "cost ($000)"), "no column 'cost'"),
        ("name,se,SE,cost\na,1,2,3\n", "two columns for se, 'se' and 'SE'"),
        ("name,sei,se,cost\na,1,2,3\n", "two columns for se, 'se' and 'sei'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or unfinished gzip"),
        (b"name,se\n\x81\x8d,1", "is not UTF-8"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_refusal_names_the_cause(read, content, cause):
    with pytest.raises(InputError) as error:
        contents(read(content))
    assert cause in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "author,se,a,b,c\nAlder,0.1,study,type,cost\nBirch,0.2,x,y,z\n",
        "author,a,b\nAlder,0.87 (0.7 to 0.9),study\nBirch,1,y\n",
        "author,a\nAlder,type\nBirch,type\n",
    ],
)
def test_the_header_is_never_a_data_row(read, text):
    assert read(text).text("author") == ["Alder", "Birch"]


def test_a_header_of_years_under_the_details_of_an_export(read):
    assert read("Exported,today\nBy,finance\nname,cost,2024\na,1,2\n").numbers("2024") == [2]


def test_uneven_rows_among_many_even_ones(read):
    rows = [f"s{i},{i},1" for i in range(9000)]
    rows[5000:5003] = ["", " ,,", "s,5002"]
    table = read("\n".join(["name,se,cost", *rows]))
    np.testing.assert_array_equal(table.numbers("se") + 2, table.lines)
    assert (len(table), table.blank("cost").sum()) == (8998, 1)


def test_columns_under_several_names(read):
    table = read("study,name,kind,type,se,sei\nx,a,rct,drug,1,1.0\n")
    assert (table.text("name"), table.text("kind"), table.text("type")) == (
        ["a"],
        ["rct"],
        ["drug"],
    )
    assert table.numbers("se") == [1]
    with pytest.raises(InputError, match="two columns for kind"):
        read("name,type,design\na,drug,rct\n").text("kind")


def test_a_column_that_the_user_names_must_be_there(read):
    with pytest.raises(InputError, match=r"no column 'cots'\. Did you mean 'cost'"):
        read(CLEAN, wanted=["cots"])


def test_missing_files(tmp_path):
    (tmp_path / "pilot.csv").touch()
    with pytest.raises(InputError, match=r"does not exist\. Did you mean 'pilot\.csv'"):
        read_table(tmp_path / "pilots.csv", COLUMNS)
    (tmp_path / "other.csv").touch()
    with pytest.raises(InputError, match="is a folder of 2 tables"):
        read_table(tmp_path, COLUMNS)


@pytest.mark.parametrize(
    ("limit", "size"), [("MAX_BYTES", 50), ("MAX_ROWS", 2), ("MAX_COLUMNS", 3), ("MAX_CELLS", 11)]
)
def test_limits(read, monkeypatch, limit, size):
    monkeypatch.setattr(limits, limit, size)
    with pytest.raises(InputError, match="which is the limit"):
        read(CLEAN)


def test_the_size_limit_is_on_what_a_gzip_file_unpacks_to(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="which is the limit"):
        read(gzip.compress(b"0" * 1_000_000))


@given(
    st.lists(
        st.tuples(st.text('ab ,;"\n\té', max_size=6), st.floats(allow_nan=False)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t"),
)
def test_what_csv_writes_is_read_back(read, rows, separator):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator)
    writer.writerows([("name", "se", "cost"), *((f"<{n}>", x, 0.5) for n, x in rows)])
    names, numbers, _ = contents(read(buffer.getvalue()))
    assert names == [f"<{name}>" for name, _ in rows]
    np.testing.assert_array_equal(numbers, [x for _, x in rows])


@given(st.lists(st.sampled_from([*CLEAN.split(","), *',;"\n\r\0#-.(', "Total", "1e999", "٣", "²"])))
def test_any_text_gives_a_table_or_a_message(read, pieces):
    try:
        table = read("name,se,cost\n" + "".join(pieces))
        assert {len(column) for column in contents(table)} == {len(table)}
    except InputError as error:
        assert "t.csv" in str(error)

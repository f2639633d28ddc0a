"""Stata, SPSS, Parquet and R files, archives, and files that are no tables."""

import bz2
import io
import os
import pickle
import sqlite3
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

import planner
from estimators import InputError
from scenarios.readers.results.sheet import read_sheet
from scenarios.tables import limits, read_table

FRAME = pd.DataFrame({"name": ["Zürich", "b", None], "se": [0.1, np.nan, 250000.0]}, dtype=object)
FRAME = FRAME.astype({"se": float})
WRITERS = {
    "Stata 10": lambda frame, path: frame.fillna({"name": ""}).to_stata(path, write_index=False),
    "Stata 14": lambda frame, path: pyreadstat.write_dta(frame, path),
    "SPSS": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "Parquet": lambda frame, path: frame.to_parquet(path),
    "rds": lambda frame, path: rdata.write_rds(path, frame.astype({"name": "string[python]"})),
    "rda": lambda frame, path: rdata.write_rda(
        path, {"x": frame.astype({"name": "string[python]"}), "seed": 1}, compression="xz"
    ),
}


@pytest.fixture(params=WRITERS)
def data_file(request, tmp_path):
    WRITERS[request.param](FRAME, tmp_path / "data")
    return tmp_path / "data"


def test_each_format_is_known_by_its_content(data_file):
    table = read_table(data_file, {"name": [], "se": []})
    assert (table.text("name"), table.files) == (["Zürich", "b", ""], (str(data_file),))
    np.testing.assert_array_equal(table.numbers("se"), FRAME.se)


def test_a_file_that_is_cut_short_is_refused(data_file):
    content = data_file.read_bytes()
    data_file.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"cannot be read|damaged"):
        read_table(data_file, {})


@pytest.mark.parametrize("limit", ["MAX_DATA_CELLS", "MAX_ROWS"])
def test_the_limits_hold(data_file, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="which is the limit"):
        read_table(data_file, {})


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "t")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"studyfolio\[formats\]"):
        read_table(tmp_path / "t", {})


def test_one_of_several_frames_is_named(tmp_path):
    rdata.write_rda(tmp_path / "t", {"a": FRAME[["se"]], "b": FRAME[["se"]][:1]})
    with pytest.raises(InputError, match="several data frames: a, b"):
        read_table(tmp_path / "t", {})
    assert len(read_table(f"{tmp_path / 't'}#b", {})) == 1


def test_labelled_codes_are_categories(tmp_path):
    rng = np.random.default_rng(0)
    units = pd.DataFrame({"arm": [1, 2] * 15, "region": [1, 2, 3] * 10, "y": rng.normal(size=30)})
    labels = {"arm": {1: "Drug", 2: "Placebo"}, "region": {1: "N", 2: "S", 3: "E"}}
    pyreadstat.write_sav(units, tmp_path / "t.sav", variable_value_labels=labels)
    roles = {"outcome": "y", "treatment": "arm"}
    by_hand = planner.effect(units, treated=1, categorical="region", **roles)
    assert planner.effect(tmp_path / "t.sav", covariates="region", **roles).se == pytest.approx(
        by_hand.se
    )


def test_stata_says_what_its_effect_sizes_are_and_stores_them_in_single_precision(tmp_path):
    rows = {"_meta_es": [-0.36], "_meta_se": [0.1], "_meta_cil": [-0.6], "_meta_ciu": [-0.1]}
    described = {"_meta_es": "Log odds-ratio"}
    pd.DataFrame(rows, dtype="float32").to_stata(tmp_path / "t", variable_labels=described)
    sheet = read_sheet(tmp_path / "t", "experiments")
    assert (sheet.measure, sheet.studies.estimate[0]) == ("odds ratio", -0.36)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"%PDF-1.7\n1 0 obj", "a PDF document"),
        (b"\x89PNG\r\n\x1a\n", "an image"),
        (sqlite3.connect(":memory:").execute("create table t(x)").connection.serialize(), "SQLite"),
        (pickle.dumps([1]), "a Python pickle"),
        (b'<?xml version="1.0"?>\n<COCHRANE_REVIEW ID="1">', "a RevMan review"),
        (b'[{"name": "a", "se": 1}]', "a JSON file"),
        (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "a Word document"),
        (zipped({"a.csv": "se\n1", "b.csv": "se\n2"}), "an archive of 2 tables"),
        (zipped({"a.png": ""}), "holds no table"),
        (bytes(range(1, 127)), "a binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_file_is_named_for_what_it_is(tmp_path, content, what):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=what):
        read_table(tmp_path / "t.csv", {})


def test_archives(tmp_path, monkeypatch):
    path, text = tmp_path / "t", "se\n" + "1\n" * 3000
    for content in (
        zipped({"__MACOSX/._a.csv": "x", "d/a.csv": text}),
        bz2.compress(text.encode()),
    ):
        path.write_bytes(content)
        assert len(read_table(path, {})) == 3000
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    path.write_bytes(zipped({f"{i}/a.csv": text + f"{i}\n" for i in range(2)}))
    with pytest.raises(InputError, match="which is the limit"):
        read_table(path, {})
    monkeypatch.setattr(limits, "MAX_MEMBERS", 1)
    with pytest.raises(InputError, match="more than 1 files"):
        read_table(path, {})


def test_data_files_are_read_or_refused_under_a_cap_on_memory(tmp_path):
    pytest.importorskip("resource")
    pd.DataFrame({"se": np.ones(1000)}).to_parquet(tmp_path / "small")
    pd.DataFrame({"se": np.ones(limits.MAX_ROWS + 1, "int8")}).to_parquet(tmp_path / "long")
    # 10 GB of text, in a file of a few kilobytes.
    cells = pd.Categorical.from_codes(np.zeros(100_000, int), ["x" * 100_000])
    pd.DataFrame({"name": cells}).to_parquet(tmp_path / "wordy")
    script = """
import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from scenarios.tables import read_table
for name in ("small", "long", "wordy"):
    try: print(len(read_table(f"{sys.argv[1]}/{name}", {})))
    except ValueError as error: print(error)
"""
    # Each thread of the linear algebra reserves memory of its own.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", f"import sys{script}", tmp_path]
    small, long, wordy = subprocess.check_output(command, text=True, env=environment).splitlines()
    assert small == "1000" and "5,000,000 rows" in long and "500 MB" in wordy

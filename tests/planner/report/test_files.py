import csv
import io
import json
import math
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from estimators.errors import InputError
from planner.report.files import write_whole
from planner.report.plain import builtin
from planner.report.spreadsheets import csv_bytes, xlsx_bytes


def test_json_is_strict_and_takes_numpy():
    payload = {"a": np.array([[1.5, np.inf]]), "b": (np.int64(2), np.True_, np.float32("nan"))}
    assert json.loads(json.dumps(builtin(payload))) == {"a": [[1.5, None]], "b": [2, True, None]}


def test_formulas_stay_text_and_numbers_stay_numbers():
    row = ["=SUM(A1)", "@x", "+cmd", " -2+3", "a,\nb", "-0.5", -0.1 - 0.2, math.nan, None]
    header, read = csv.reader(io.StringIO(csv_bytes(["=h"], [row]).decode()))
    assert header == ["'=h"]
    assert read == ["'=SUM(A1)", "'@x", "'+cmd", "' -2+3", "a,\nb", "-0.5", str(-0.1 - 0.2), "", ""]


def test_a_csv_keeps_its_accents_in_excel_and_holds_no_control_characters():
    content = csv_bytes(["name"], [["Zürich\x1b[2J\x00\t=1"]])
    assert content.startswith(b"\xef\xbb\xbf")
    assert content.decode("utf-8-sig").splitlines() == ["name", "Zürich\\x1b[2J\\x00 =1"]
    assert csv_bytes(["name"], [["plain"]]) == b"name\r\nplain\r\n"


def test_a_workbook_holds_text_as_text():
    row = ["=SUM(A1)", "{=A1}", "mailto:a", "é\x01", 0.1, math.inf, None]
    sheet = openpyxl.load_workbook(io.BytesIO(xlsx_bytes(list("abcdefg"), [row]))).active
    assert [cell.value for cell in sheet[2]] == [*row[:3], "é\\x01", 0.1, None, None]
    assert {cell.data_type for cell in sheet[2][:4]} == {"s"}


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_not_overwritten_under_another_name(tmp_path, link):
    source = tmp_path / "in.csv"
    source.write_text("data")
    link(tmp_path / "out.csv", source)
    with pytest.raises(InputError, match="one of the inputs"):
        write_whole(tmp_path / "out.csv", "result", inputs=[None, source])
    assert source.read_text() == "data"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    target = tmp_path / "out.csv"
    target.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        write_whole(target, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private(tmp_path):
    target = tmp_path / "out.csv"
    target.touch(0o600)
    write_whole(target, "new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)

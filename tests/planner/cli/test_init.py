import pytest

import scenarios
from scenarios.examples import EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_sheet_holds_the_same_scenario_as_its_example(run, tmp_path, name):
    assert run("init", tmp_path / "mine.xlsx", "--example", name).exit_code == 0
    written, bundled = scenarios.load(tmp_path / "mine.toml"), scenarios.example(name)
    assert "[[study]]" not in (tmp_path / "mine.toml").read_text()
    own = {"files", "notes"}
    assert written.model_dump(exclude=own) == bundled.model_dump(exclude=own)
    assert not [note for note in written.notes if "mine.xlsx" in note]


def test_neither_file_is_written_if_one_exists(run, tmp_path):
    (tmp_path / "mine.xlsx").write_text("my work")
    assert run("init", tmp_path / "mine.xlsx").exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my work"]

import pytest


@pytest.fixture
def table(tmp_path):
    """Write a table whose rows are separated by ' / '."""

    def write(text, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return path

    return write

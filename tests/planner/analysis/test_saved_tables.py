import pytest

from estimators.errors import InputError
from planner.analysis.saved_tables import save_table

PLANNED = [{"name": "trial", "kind": "experiment", "cost": 5, "estimate": None, "se": None}]
RETURNED = [PLANNED[0] | {"estimate": 0.0, "se": 0.1}]
ANSWERS = [{"method": "calibrated", "estimate": 1.0, "se": 0.5, "p_value": 0.1, "error": None}]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("old", "new"),
    [(PLANNED, PLANNED), (PLANNED, ANSWERS), (RETURNED, RETURNED), (ANSWERS, ANSWERS)],
)
def test_an_earlier_output_is_replaced(tmp_path, suffix, old, new):
    path = tmp_path / f"out{suffix}"
    save_table(path, old)
    before = path.stat().st_ino
    save_table(path, new)
    assert path.stat().st_ino != before


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (RETURNED, PLANNED),
        (RETURNED, ANSWERS),
        (RETURNED, [RETURNED[0] | {"name": "another"}]),
        ([{"yi": 0.3, "vi": 0.1}], ANSWERS),
        ([{"estimate": 0.3, "se": 0.1}], ANSWERS),
    ],
)
def test_a_file_of_results_is_kept(tmp_path, suffix, old, new):
    path = tmp_path / f"out{suffix}"
    save_table(path, old)
    before = path.read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        save_table(path, new)
    assert path.read_bytes() == before

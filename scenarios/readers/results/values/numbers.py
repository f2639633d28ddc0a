"""The numbers in a results table's cells, with the faults of its rows."""

import re

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.errors import MAX_FAULTS_SHOWN, InputError
from scenarios.tables import InputTable

_DIGITS = re.compile(r"[.,·](\d+)(?:[eE]([-+]?\d{1,3}))?\s*(%?)$|[eE]([-+]?\d{1,3})\s*$|%$")


class RowNumbers:
    """Each field's numbers, read when first asked for: `cells["se"]`. NaN marks what is lacking.

    Attributes
    ----------
    sound
        The rows that are wanted, and have no fault so far.
    """

    def __init__(self, table: InputTable, wanted: Bools, faults: list[str]) -> None:
        self.table, self.sound, self.faults = table, wanted.copy(), faults
        self._values: dict[str, Floats] = {}
        self._roundings: dict[str, Floats] = {}
        self._origins: dict[str, str] = {}

    def __getitem__(self, field: str) -> Floats:
        if field not in self._values:
            self._values[field] = np.broadcast_to(np.nan, len(self.table))
            try:
                if field in self.table:
                    self._values[field] = self.table.numbers(field)
            except InputError as error:
                self.faults.extend(error.faults)
        return self._values[field]

    def clear(self, rows: Bools, *fields: str) -> None:
        """Treat these cells as empty."""
        for field in fields:
            if field in self.table and rows.any():
                self._values[field] = np.where(rows, np.nan, self[field])

    def move(self, rows: Bools, origin: str, field: str) -> None:
        """Take these rows of one column for a field that the table lacks."""
        self._values[field] = np.where(rows, self[origin], np.nan)
        self._origins[field] = origin
        self.clear(rows, origin)

    def rounding(self, field: str) -> Floats:
        """Return half a unit of the last digit written, in each cell."""
        field = self._origins.get(field, field)
        if field not in self.table:
            return np.full(len(self.table), 0.5)
        if field not in self._roundings:
            cells = self.table.text(field)
            self._roundings[field] = 0.5 * 10.0 ** np.fromiter(map(_last_place, cells), float)
        return self._roundings[field]

    def refuse(self, wrong: Bools, message: str, *quoted: str) -> None:
        """Add a fault for each wrong row that has none yet. Each {} quotes one of its cells."""
        rows = np.flatnonzero(wrong & self.sound)
        self.sound[rows] = False
        shown = rows[:MAX_FAULTS_SHOWN]
        for row in shown:
            text = message
            for field in quoted:
                header = self.table.header(self._origins.get(field, field))
                text = text.replace("{}", f"{header} {self[field][row]:g}", 1)
            self.faults.append(f"{self.table.where(row)}: {text}")
        # The rest are only counted, never shown.
        self.faults.extend([message] * (len(rows) - len(shown)))


def _last_place(cell: str) -> int:
    """Return the power of ten of a number's last digit."""
    found = _DIGITS.search(cell)
    if not found:
        return 0
    percent = 2 if cell.endswith("%") else 0
    return int(found[2] or found[4] or 0) - len(found[1] or "") - percent

"""The results that failed OHDSI's diagnostics, and are not to be looked at."""

import numpy as np

from estimators.arrays import Bools
from scenarios.tables import InputTable
from scenarios.tables.labels import word_key

# CohortMethod and SelfControlledCaseSeries calibrate by controls that fail only these: one is
# about power, and the other about the controls themselves.
_HARMLESS_IN_CONTROLS = ("mdrrdiagnostic", "easediagnostic")
_FAILED = ("fail", "failed")


def blinded_rows(table: InputTable, is_control: Bools) -> Bools:
    """Return the rows with an `unblind` of 0, a diagnostic that reads FAIL, or one not passed."""
    harmless, harmful = np.zeros((2, len(table)), bool)
    for header in table.headers:
        key = word_key(header)
        if "diagnostic" in key and "pass" in key:
            harmful |= _is_zero(table, header)
        elif "diagnostic" in key:
            codes, words = table.peek(header).distinct()
            verdicts = np.array([word_key(word) for word in words], str)
            if np.isin(verdicts, (*_FAILED, "pass", "passed", "notevaluated")).any():
                table.column(header)
                failures = harmless if key in _HARMLESS_IN_CONTROLS else harmful
                failures |= np.isin(verdicts, _FAILED)[codes]
    withheld = _is_zero(table, "unblind")
    unexplained = withheld & ~harmless
    if "unblindForEvidenceSynthesis" in table:
        unexplained = _is_zero(table, "unblindForEvidenceSynthesis") & ~harmless
    return harmful | unexplained | (~is_control & (withheld | harmless))


def _is_zero(table: InputTable, name: str) -> Bools:
    if name not in table:
        return np.zeros(len(table), bool)
    codes, words = table.column(name).distinct()
    return np.array([word_key(word) in ("0", "00", "false", "no") for word in words], bool)[codes]

"""One table of results: what each of its rows is, and which are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.design import KIND_CODES, Kind
from estimators.errors import InputError, suggestion
from scenarios.evidence.copies import candidate_name
from scenarios.evidence.studies import Dropped, Studies, Texts, encode, repeated, texts
from scenarios.kinds import parse_kind
from scenarios.readers.results.columns import COLUMNS, EXPOSURES, OUTCOMES, SETTINGS, TRUTHS
from scenarios.readers.results.values import read_values
from scenarios.tables import Table, TableSource, read_table

# Rows that are no study of any kind.
SETUP, POSITIVE_CONTROL, UNKNOWN_TRUTH, POOLED, UNSTATED, MISSPELT = range(-1, -7, -1)

Role = Literal["results", "experiments", "controls"]


@dataclass(frozen=True, eq=False)
class Sheet:
    """The studies of one table.

    Attributes
    ----------
    rows
        Where each study stands among the table's entries.
    named_by
        The header of the column that names the rows, if any.
    settings
        For OHDSI's layout, the headers of the columns that must never be mixed; otherwise None.
    assumed
        The table did not say what its rows are, so all were taken as the role asks.
    """

    table: Table
    role: Role
    rows: Ints
    studies: Studies
    ratio: bool
    dropped: list[Dropped]
    named_by: str
    settings: list[str] | None
    assumed: bool

    def column(self, name: str) -> Texts:
        """Each study's text in a column, or None throughout if the table lacks it."""
        if name not in self.table:
            return repeated(None, len(self.rows))
        return texts(self.table.text(name))[self.rows]


def read_sheet(
    source: TableSource,
    role: Role = "results",
    *,
    by: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
) -> Sheet:
    """Read a table. `kinds` gives the kind of each candidate that a row may be named after."""
    table = read_table(source, {name: [] for name in by} | COLUMNS)
    truth = next((name for name in TRUTHS if name in table), None)
    stated = _stated_kinds(table)
    ohdsi = stated is None and role != "experiments" and bool(truth or "log_ratio" in table)
    known = _kinds_from_truth(table, truth) if truth else None
    named_by, settings = _naming(table, ohdsi, known)
    names = texts(table.text(named_by)) if named_by else repeated("", len(table))
    kind = _kinds(table, role, stated, known, names, kinds or {})

    faults: list[str] = []
    estimate, se, ratio = read_values(table, (kind >= 0) | (kind <= UNSTATED), faults)
    usable = np.isfinite(estimate) & np.isfinite(se)
    family, pairs_with = (
        texts(table.text(name)) if name in table else repeated("", len(table))
        for name in ("family", "pairs_with")
    )
    faults += _kind_faults(table, role, kind, usable, pairs_with)
    if faults:
        raise InputError(*faults)
    if named_by:
        kind[_pooled(table.summaries(named_by), kind, estimate, usable)] = POOLED

    everything = Studies(
        names,
        kind,
        np.where(usable, estimate, 0.0),
        np.where(usable, se, np.inf),
        np.where(kind == Kind.EXPERIMENT, "", family),
        pairs_with,
        (kind == Kind.OBSERVATIONAL) & (stated is None and known is not None),
        repeated(table.source, len(table)),
        table.lines,
    )
    dropped = [Dropped(line, reason, table.source) for line, reason in table.skipped]
    relevant = kind == Kind.CALIBRATION if role == "controls" else kind >= 0
    for row in np.flatnonzero(np.where(kind >= 0, relevant & ~usable, kind != SETUP)).tolist():
        dropped.append(everything.drop(row, _reason(kind[row], estimate[row], se[row])))
    rows = np.flatnonzero(relevant)
    studies = everything if relevant.all() else everything.take(rows)
    assumed = stated is None and known is None
    return Sheet(table, role, rows, studies, ratio, sorted(dropped), named_by, settings, assumed)


def _stated_kinds(table: Table) -> Ints | None:
    if "kind" not in table:
        return None
    codes, words = encode(table.text("kind"))
    meanings = np.array([_meaning(word) for word in words], dtype=np.int64)
    # A column called "type" may be about something else.
    if table.header("kind").lower() == "type" and (meanings < 0).all():
        return None
    return meanings[codes]


def _meaning(word: str) -> int:
    letters = "".join(filter(str.isalpha, word.lower()))
    others = {"": UNSTATED, "na": UNSTATED, "setup": SETUP, "positivecontrol": POSITIVE_CONTROL}
    kind = parse_kind(word)
    return KIND_CODES[kind] if kind else others.get(letters, MISSPELT)


def _kinds_from_truth(table: Table, column: str) -> Ints:
    truth: Floats = table.numbers(column)
    if column == "groundTruth":
        cases = [truth == 0, truth == 1]
        return np.select(cases, [Kind.CALIBRATION, Kind.OBSERVATIONAL], UNKNOWN_TRUTH)
    cases = [truth == (0 if column == "trueLogRr" else 1), np.isnan(truth)]
    return np.select(cases, [Kind.CALIBRATION, Kind.OBSERVATIONAL], POSITIVE_CONTROL)


def _naming(table: Table, ohdsi: bool, known: Ints | None) -> tuple[str, list[str] | None]:
    """The header that names the rows, and those that set OHDSI's rows apart."""
    settings = [table.header(name) for name in SETTINGS if name in table]
    outcome, exposure = (
        next((table.header(name) for name in names if name in table), "")
        for names in (OUTCOMES, EXPOSURES)
    )
    if outcome and exposure:
        controls = slice(None) if known is None else known == Kind.CALIBRATION
        outcomes, exposures = (
            len(set(texts(table.text(c))[controls])) for c in (outcome, exposure)
        )
        if exposures > outcomes:
            outcome, exposure = exposure, outcome
        settings.append(exposure)
    named_by = table.header("name") if "name" in table else outcome or exposure
    return named_by, settings if ohdsi else None


def _kinds(
    table: Table,
    role: Role,
    stated: Ints | None,
    known: Ints | None,
    names: Texts,
    candidates: Mapping[str, str],
) -> Ints:
    kind = np.full(len(table), UNSTATED) if stated is None else stated
    if known is not None:
        # Only a known truth of no effect makes a control, whatever the row is called.
        belied = (kind == Kind.CALIBRATION) & (known != Kind.CALIBRATION)
        doubted = np.where(known == POSITIVE_CONTROL, POSITIVE_CONTROL, UNKNOWN_TRUTH)
        kind = np.select([kind == UNSTATED, belied], [known, doubted], kind)
    if role == "experiments":
        of_interest = (kind == Kind.OBSERVATIONAL) & (stated is None)
        return np.where((kind == UNSTATED) | of_interest, Kind.EXPERIMENT, kind)
    if role == "controls" and stated is None and known is None:
        return np.full(len(table), Kind.CALIBRATION)
    if candidates:
        for row in np.flatnonzero(kind == UNSTATED):
            if match := candidate_name(names[row], candidates):
                kind[row] = _meaning(candidates[match])
    return kind


def _kind_faults(
    table: Table, role: Role, kind: Ints, usable: Bools, pairs_with: Texts
) -> list[str]:
    if "kind" not in table and len(table) and (kind == UNSTATED).all():
        return [
            f"{table.source} does not say what its rows are. Add a column 'kind' (experiment, "
            "observational or calibration), or pass a table of experiments as --experiments."
        ]
    faults = [
        f"{table.where(row)}: the kind is missing. Give one of: {', '.join(KIND_CODES)}."
        for row in np.flatnonzero((kind == UNSTATED) & usable).tolist()
    ]
    if (misspelt := np.flatnonzero(kind == MISSPELT)).size:
        words = table.text("kind")
        hints = {
            word: suggestion(word, KIND_CODES) for word in {words[row] for row in misspelt[:99]}
        }
        faults += [
            f"{table.where(row)}: '{words[row][:40]}' is not a kind. {hints.get(words[row], '')}"
            for row in misspelt.tolist()
        ]
    if role == "experiments":
        faults += [
            f"{table.where(row)}: this is no experiment. Pass the table without --experiments."
            for row in np.flatnonzero(kind > Kind.EXPERIMENT).tolist()
        ]
    if "pairs_with" in table:
        faults += [
            f"{table.where(row)}: only a control can have pairs_with. Move it to the control's row."
            for row in np.flatnonzero(
                (pairs_with != "") & (kind >= 0) & (kind != Kind.CALIBRATION)
            ).tolist()
        ]
    return faults


def _pooled(summaries: list[int], kind: Ints, estimate: Floats, usable: Bools) -> Ints:
    """The rows named as a summary whose estimate lies among those of two or more of their kind."""
    rows, others = np.array(summaries, dtype=np.int64), usable.copy()
    others[rows] = False
    among = np.zeros(len(rows), bool)
    for each in np.unique(kind[rows]):
        if each >= 0 and len(rest := estimate[others & (kind == each)]) > 1:
            inside = (rest.min() <= estimate[rows]) & (estimate[rows] <= rest.max())
            among |= (kind[rows] == each) & inside
    return rows[among]


def _reason(kind: int, estimate: float, se: float) -> str:
    if kind == POSITIVE_CONTROL:
        return "a positive control"
    if kind == POOLED:
        return "it pools the other rows; if it is a study, rename it"
    if kind == UNKNOWN_TRUTH:
        return "its true effect is unknown"
    if np.isnan(estimate):
        return "no estimate"
    if np.isinf(estimate):
        return "an infinite estimate"
    return "no SE" if np.isnan(se) else "an infinite SE"

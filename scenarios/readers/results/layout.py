"""What names each row, what it asks, and which columns set its analysis apart from others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import Kind
from scenarios.readers.results.columns import (
    ANALYSES,
    COMPARISONS,
    DATABASES,
    EXPOSURES,
    OUTCOMES,
    SITES,
)
from scenarios.readers.results.studies import Texts, encode, repeated, texts
from scenarios.tables import InputTable
from scenarios.tables.labels import usual_spellings, word_key
from scenarios.tables.missing import is_left_empty, na_is_label

# In a table with both kinds of control, the label of what each set holds fixed.
_SET = "set of controls"
# An exposure with this many control outcomes has a set of its own.
_OWN_SET = 5


@dataclass
class RowLabels:
    """The labels of a table's rows.

    Attributes
    ----------
    question, asked_by
        What each row asks, and the header of the column that says so.
    settings
        The headers of the columns whose values must never be mixed.
    sites
        The headers of the columns that name a database or a site.
    labels
        By `word_key`, the columns whose labels differ from their cells. None matches any label.
    """

    question: Texts
    asked_by: str
    settings: list[str]
    sites: list[str]
    labels: dict[str, Texts] = field(default_factory=dict)


def plain_layout(table: InputTable, kind: Ints, by: Sequence[str]) -> RowLabels:
    """Return the layout of a table that is not OHDSI's: its outcome and comparison are asked."""
    question, asked_by, _ = _outcomes(table)
    if "question" in table and "NA" in table.distinct("question")[1]:
        _restore_na(table, question, kind)
    may_compare = "question" not in table.chosen and "comparison" not in map(word_key, by)
    if may_compare and "comparison" in table and _varies(table, "comparison"):
        parts = zip(question, _labels(table, "comparison"), strict=True)
        question = texts(": ".join(filter(None, pair)) for pair in parts)
        asked_by = asked_by or table.header("comparison")
    layout = RowLabels(question, asked_by, [], _sites(table, by))
    ids = [name for name in (*ANALYSES, *COMPARISONS) if name.endswith("Id")]
    for header in _present(table, ids):
        if _varies(table, header):
            labels = _labels(table, header)
            layout.settings.append(header)
            layout.labels[word_key(header)] = np.where(labels == "", repeated(None, 1), labels)
    return layout


def _restore_na(table: InputTable, question: Texts, kind: Ints) -> None:
    """Make NA a question, in place, where other studies ask codes such as EU and APAC."""
    cells, is_study = texts(table.text("question")), kind != Kind.CALIBRATION
    is_label = table.na_is_label
    if is_label is None:
        is_label = na_is_label({*cells[is_study]}, "NA" in cells[~is_study])
    if is_label:
        question[is_study & (cells == "NA")] = "NA"


def ohdsi_layout(table: InputTable, kind: Ints, by: Sequence[str]) -> RowLabels:
    """Return the layout of OHDSI's results, whose controls vary the outcome or the exposure."""
    outcome, outcome_header, outcome_codes = _outcomes(table)
    drugs = _present(table, EXPOSURES)
    if drugs and not outcome_header:
        outcome_header, drugs = drugs[0], []
        outcome, outcome_codes = _labels(table, outcome_header), _codes(table, [outcome_header])
    sites = _sites(table, by)
    databases = [header for header in sites if word_key(header) in map(word_key, DATABASES)]
    fixed = [*databases, *_present(table, ANALYSES)]
    exposures = [*_present(table, COMPARISONS), *drugs[:1]]
    layout = RowLabels(outcome, outcome_header, [*fixed, *exposures], sites)
    varying = [header for header in exposures if _varies(table, header)]
    if not varying or "question" in table.chosen:
        return layout

    asked = {word_key(header) for header in (outcome_header, *exposures)}
    apart = [name for name in (*fixed, *by) if name in table and word_key(name) not in asked]
    analysis, exposure = _codes(table, apart), _codes(table, varying)
    crossed = varying == drugs[:1]
    by_exposure = _vary_exposure(table, kind, analysis, exposure, outcome_codes, crossed)
    if not by_exposure.any():
        return layout
    exposure_names = _exposure_names(table, varying, exposure)
    layout.question = np.where(by_exposure, exposure_names, outcome)
    if by_exposure.all():
        layout.asked_by = next((h for h in varying if not _is_id(h)), varying[0])
        layout.settings = [*fixed, outcome_header] if outcome_header else fixed
    else:
        layout.settings = [*fixed, _SET]
        layout.labels[word_key(_SET)] = np.where(by_exposure, outcome, exposure_names)
    return layout


def _vary_exposure(
    table: InputTable, kind: Ints, analysis: Ints, exposure: Ints, outcome: Ints, crossed: bool
) -> Bools:
    """Return the rows whose set of controls holds the outcome fixed and varies the exposure.

    `crossed` says that the exposure is a single drug, which may have been tried on many outcomes.
    """
    # The Methods Benchmark has both kinds of control, and says which is which.
    if "type" in table:
        codes, words = table.peek("type").distinct()
        stated = np.array([word_key(word) == "exposurecontrol" for word in words])[codes]
        if stated.any() and "outcomecontrol" in map(word_key, words):
            table.column("type")
            return stated
    controls = kind == Kind.CALIBRATION
    of_exposure, of_outcome = (_paired(analysis, c) for c in (exposure, outcome))
    with_exposure = np.bincount(of_exposure, controls)[of_exposure]
    with_outcome = np.bincount(of_outcome, controls)[of_outcome]
    if crossed:
        votes = with_outcome > with_exposure
    elif (of_interest := kind == Kind.OBSERVATIONAL).any():
        votes = (with_exposure == 0) & (with_outcome > 0)
        controls = of_interest
    else:
        few = (with_exposure < _OWN_SET) & (with_outcome >= 3 * with_exposure)
        votes = few | ((with_exposure == 1) & (with_outcome > 1))
    return np.full(len(kind), 2 * votes[controls].sum() > controls.sum())


def _exposure_names(table: InputTable, headers: list[str], exposure: Ints) -> Texts:
    """Name each exposure by its columns of names or, if those do not tell all apart, its ids."""
    names = [header for header in headers if not _is_id(header)]
    _, first, which = np.unique(exposure, return_index=True, return_inverse=True)
    if names and len(np.unique(_codes(table, names))) == len(first):
        headers = names
    parts = zip(*(_labels(table, header)[first] for header in headers), strict=True)
    return texts(" / ".join(filter(None, cells)) for cells in parts)[which]


def _outcomes(table: InputTable) -> tuple[Texts, str, Ints]:
    """Return each row's question or outcome, the header of its column, and a code for it."""
    fields = [name for name in ("question", *OUTCOMES) if name in table and name != "outcome"]
    if not fields:
        return repeated("", len(table)), "", np.zeros(len(table), np.int64)
    codes, levels = table.distinct(fields[0])
    by_use = [levels[i] for i in np.argsort(-np.bincount(codes), kind="stable")]
    usual = usual_spellings(by_use)
    outcome = texts("" if is_left_empty(level) else usual[level] for level in levels)[codes]
    # An id stands in for a blank name.
    if fields[:2] == ["outcomeName", "outcomeId"]:
        outcome = np.where(outcome == "", _labels(table, "outcomeId"), outcome)
        codes = _codes(table, fields[:2])
    return outcome, table.header(fields[0]), codes


def _sites(table: InputTable, by: Sequence[str]) -> list[str]:
    """Return the headers that name a database or site, without those that only rename another."""
    headers = _present(table, SITES)
    if len(headers) < 2:
        return headers
    headers.sort(key=lambda header: word_key(header) not in map(word_key, by))
    partitions = {encode(table.peek(h).text())[0].tobytes(): h for h in reversed(headers)}
    return [header for header in headers if header in partitions.values()]


def _present(table: InputTable, names: Iterable[str]) -> list[str]:
    return [table.header(name) for name in names if name in table]


def _labels(table: InputTable, name: str) -> Texts:
    codes, levels = table.distinct(name)
    return texts("" if is_left_empty(level) else level for level in levels)[codes]


def _varies(table: InputTable, name: str) -> bool:
    return sum(not is_left_empty(level) for level in table.distinct(name)[1]) > 1


def _is_id(header: str) -> bool:
    return word_key(header).endswith("id")


def _codes(table: InputTable, names: Iterable[str]) -> Ints:
    """Return a code for each row's combination of cells in these columns."""
    return reduce(_paired, (table.distinct(n)[0] for n in names), np.zeros(len(table), np.int64))


def _paired(first: Ints, second: Ints) -> Ints:
    """Return a code for each pair of codes. It is renumbered only if it outgrows the rows."""
    codes = first * (second.max(initial=0) + 1) + second
    return np.unique(codes, return_inverse=True)[1] if codes.max(initial=0) > len(codes) else codes

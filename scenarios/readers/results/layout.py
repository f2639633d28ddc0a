"""What names each row, what it asks, and which columns set its analysis apart from others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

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
from scenarios.readers.results.studies import Texts, combine, encode, repeated, texts
from scenarios.tables import InputTable
from scenarios.tables.labels import usual_spellings, word_key

# In a table with both kinds of control, the label of what each set holds fixed.
_SET = "set of controls"
# An exposure with this many control outcomes has a set of its own.
_OWN_SET = 5


@dataclass
class Layout:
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


def plain_layout(table: InputTable, by: Sequence[str]) -> Layout:
    """Return the layout of a table that is not OHDSI's: its outcome and comparison are asked."""
    question, asked_by = _outcomes(table)
    if "comparison" in table and "question" not in table.chosen:
        comparison = _labels(table, "comparison")
        if _varies(comparison) and word_key("comparison") not in map(word_key, by):
            question = _joined([question, comparison], ": ")
            asked_by = asked_by or table.header("comparison")
    layout = Layout(question, asked_by, [], _sites(table, by))
    ids = [name for name in (*ANALYSES, *COMPARISONS) if name.endswith("Id")]
    for header in _present(table, ids):
        if _varies(labels := _labels(table, header)):
            layout.settings.append(header)
            layout.labels[word_key(header)] = np.where(labels == "", repeated(None, 1), labels)
    return layout


def ohdsi_layout(table: InputTable, kind: Ints, by: Sequence[str]) -> Layout:
    """Return the layout of OHDSI's results, whose controls vary the outcome or the exposure."""
    outcome, outcome_header = _outcomes(table)
    drugs = _present(table, EXPOSURES)
    if drugs and not outcome_header:
        outcome_header, drugs = drugs[0], []
        outcome = _labels(table, outcome_header)
    sites = _sites(table, by)
    databases = [header for header in sites if word_key(header) in map(word_key, DATABASES)]
    fixed = [*databases, *_present(table, ANALYSES)]
    exposures = [*_present(table, COMPARISONS), *drugs[:1]]
    layout = Layout(outcome, outcome_header, [*fixed, *exposures], sites)
    columns = {header: _labels(table, header) for header in exposures}
    varying = {header: labels for header, labels in columns.items() if _varies(labels)}
    if not varying or "question" in table.chosen:
        return layout

    asked = {word_key(header) for header in (outcome_header, *exposures)}
    apart = [name for name in (*fixed, *by) if name in table and word_key(name) not in asked]
    analysis = _codes(_labels(table, name) for name in apart) if apart else np.zeros_like(kind)
    exposure = _codes(varying.values())
    crossed = bool(drugs) and len(varying) == 1 and drugs[0] in varying
    by_exposure = _vary_exposure(table, kind, analysis, exposure, encode(outcome)[0], crossed)
    if not by_exposure.any():
        return layout
    exposure_names = _exposure_names(varying, exposure)
    layout.question = np.where(by_exposure, exposure_names, outcome)
    if by_exposure.all():
        layout.asked_by = next((h for h in varying if not _is_id(h)), next(iter(varying)))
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
    of_exposure, of_outcome = (combine(len(kind), [analysis, c])[0] for c in (exposure, outcome))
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


def _exposure_names(columns: dict[str, Texts], exposure: Ints) -> Texts:
    """Name each exposure by its columns of names or, if those do not tell all apart, its ids."""
    names = [labels for header, labels in columns.items() if not _is_id(header)]
    if names and _codes(names).max() == exposure.max():
        return _joined(names, " / ")
    return _joined(list(columns.values()), " / ")


def _outcomes(table: InputTable) -> tuple[Texts, str]:
    """Return each row's question or outcome, and its header. An id stands in for a blank name."""
    fields = [name for name in ("question", *OUTCOMES) if name in table and name != "outcome"]
    if not fields:
        return repeated("", len(table)), ""
    labels = table.labels(fields[0])
    outcome = texts(map(usual_spellings(labels).__getitem__, labels))
    if fields[:2] == ["outcomeName", "outcomeId"]:
        ids = _labels(table, "outcomeId")
        outcome = np.where(outcome == "", ids, outcome)
    return outcome, table.header(fields[0])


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
    return texts(table.labels(name))


def _varies(labels: Texts) -> bool:
    return len({*labels} - {""}) > 1


def _is_id(header: str) -> bool:
    return word_key(header).endswith("id")


def _codes(columns: Iterable[Texts]) -> Ints:
    codes = [encode(column)[0] for column in columns]
    return combine(len(codes[0]), codes)[0]


def _joined(columns: Sequence[Texts], separator: str) -> Texts:
    return texts(separator.join(filter(None, cells)) for cells in zip(*columns, strict=True))

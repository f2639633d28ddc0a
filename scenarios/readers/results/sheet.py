"""One table of results: what each of its rows says, and which are left out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import Kind
from estimators.errors import InputError, option
from scenarios.readers.results import row_kinds
from scenarios.readers.results.columns import COLUMNS, EXPOSURES, SAVED_PLAN, STUDY_IDS
from scenarios.readers.results.layout import RowLabels, ohdsi_layout, plain_layout
from scenarios.readers.results.pooled import MAX_ROWS_SEARCHED, pooled_by_label, pooled_by_numbers
from scenarios.readers.results.programs.arms import pair_arms
from scenarios.readers.results.programs.blinding import blinded_rows
from scenarios.readers.results.programs.folders import join_export
from scenarios.readers.results.programs.revman import flatten_revman
from scenarios.readers.results.recognition import recognise_columns
from scenarios.readers.results.row_kinds import POOLED, SETUP, UNSTATED, Role
from scenarios.readers.results.studies import (
    Dropped,
    Studies,
    Texts,
    combine,
    encode,
    repeated,
    texts,
)
from scenarios.readers.results.unlike import keep_measures_apart, rows_of_ratios, shared_noun
from scenarios.readers.results.values.reader import RowValues, read_values
from scenarios.tables import ColumnChoices, InputTable, TableSource, read_table
from scenarios.tables.column import END, PackedColumn
from scenarios.tables.labels import word_key
from scenarios.tables.numbers import holds_numbers
from scenarios.tables.totals import summary_rows

_REASONS = {
    row_kinds.POSITIVE_CONTROL: "a positive control",
    row_kinds.UNKNOWN_TRUTH: "its true effect is unknown",
    POOLED: "it pools the other rows; if it is a study, rename it",
}


@dataclass(frozen=True, eq=False)
class Sheet:
    """The studies of one table.

    Attributes
    ----------
    rows
        Where each study stands among the table's entries.
    ratio, measure
        Whether the estimates are logs of ratios; and their name, such as "odds ratio", if the
        table gives one for all.
    ratio_questions
        In a table that mixes ratios and differences, the questions whose estimates are logs of
        ratios. `ratio` is then false.
    named_by, asked_by
        The headers of the columns that name the rows and their questions, if any.
    study_ids
        The study that each row reports on: its name, unless another column identifies studies.
    ohdsi
        The table is in OHDSI's layout.
    settings
        The headers of the columns whose values must never be mixed. None if the table is not in
        OHDSI's layout and has none.
    sites
        The headers of the columns that name a database or a site.
    assumed
        The table did not say what its rows are, so all were taken as the role asks.
    unread
        The headers of the columns that were not read.
    notes, warnings
        What the user should know of how the table was read.
    """

    table: InputTable
    role: Role
    rows: Ints
    studies: Studies
    ratio: bool
    measure: str
    ratio_questions: frozenset[str]
    dropped: list[Dropped]
    named_by: str
    asked_by: str
    study_ids: Texts
    ohdsi: bool
    settings: list[str] | None
    sites: list[str]
    assumed: bool
    unread: list[str]
    notes: list[str]
    warnings: list[str]
    labels: Mapping[str, Texts]

    def column(self, name: str) -> Texts:
        """Return each study's text in a column, or None throughout if the table lacks it."""
        if word_key(name) in self.labels:
            return self.labels[word_key(name)][self.rows]
        if name not in self.table:
            return repeated(None, len(self.rows))
        if name == "family":
            return texts(self.table.text(name))[self.rows]
        codes, levels = self.table.distinct(name)
        return texts(levels)[codes[self.rows]]


def read_sheet(
    source: TableSource,
    role: Role = "results",
    *,
    by: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    columns: ColumnChoices | None = None,
    shared: bool = False,
    measure: str | None = None,
    unblind: bool = False,
    may_mix: bool = False,
) -> Sheet:
    """Read a table of results.

    Parameters
    ----------
    by
        The columns that the caller will group or pool by.
    kinds
        The kind of each candidate that a row may be named after.
    columns, shared
        As in `read_table`.
    measure
        As in `read_values`.
    unblind
        Use the results that failed OHDSI's diagnostics too.
    may_mix
        Accept experiments of which some questions are ratios and others differences.
    """
    table = read_table(
        source, COLUMNS, columns=columns, shared=shared, optional=by, join=join_export
    )
    flatten_revman(table)
    recognise_columns(table)
    pair_arms(table, by)
    stated, known = row_kinds.stated_kinds(table), row_kinds.kinds_from_truth(table)
    assumed = stated is None and known is None
    ohdsi = stated is None and role != "experiments" and (not assumed or "log_ratio" in table)
    kind = row_kinds.row_kinds(len(table), role, stated, known)
    layout = ohdsi_layout(table, kind, by) if ohdsi else plain_layout(table, kind, by)
    names, named_by = _names(table, layout, ohdsi)
    row_kinds.fill_from_candidates(kind, names, kinds or {})
    _mark_syntheses(table, layout, kind)
    blinded = blinded_rows(table, kind == Kind.CALIBRATION) & (not unblind)

    faults: list[str] = []
    values = read_values(table, ((kind >= 0) | (kind <= UNSTATED)) & ~blinded, measure, faults)
    usable = np.isfinite(values.estimate) & np.isfinite(values.se) & ~blinded
    pairs_with = _pairs(table, names)
    family = _families(table, (kind > Kind.EXPERIMENT) & (pairs_with == ""))
    faults += row_kinds.kind_faults(table, role, kind, usable, pairs_with)
    if faults:
        raise InputError(*faults)
    used = usable & (kind >= 0)
    of_ratios = rows_of_ratios(table, layout, values, used, kind, may_mix=may_mix)
    warnings = keep_measures_apart(table, layout, values, used, kind)
    if not ohdsi:
        apart = [name for name in (*by, *layout.settings) if name in table]
        groups = chain[Iterable[str]]([family, layout.question], map(table.text, apart))
        _mark_pooled(table, names if named_by else None, kind, groups, values, usable)

    everything = Studies(
        name=names,
        kind=kind,
        estimate=np.where(usable, values.estimate, 0.0),
        se=np.where(usable, values.se, np.inf),
        family=np.where(kind == Kind.EXPERIMENT, "", family),
        pairs_with=pairs_with,
        alone=(kind == Kind.OBSERVATIONAL) & (stated is None and known is not None),
        source=repeated(table.source, len(table)),
        line=table.lines,
        question=layout.question,
        dof=values.dof,
    )
    # A table of controls that states its kinds may hold benchmarks too.
    relevant = kind == Kind.CALIBRATION if role == "controls" and stated is None else kind >= 0
    relevant &= ~values.other_measure
    listed = np.where(kind >= 0, (relevant & ~usable) | values.other_measure, kind != SETUP)
    dropped = [Dropped(line, reason, table.source) for line, reason in table.skipped]
    for row in np.flatnonzero(listed).tolist():
        dropped.append(everything.drop(row, _reason(row, kind, values, blinded)))
    rows = np.flatnonzero(relevant)
    study_ids = _study_ids(table, names, named_by)
    planned = SAVED_PLAN if "planned_se" in table else ()
    expected = set(map(word_key, (*by, *layout.settings, *planned)))
    return Sheet(
        table=table,
        role=role,
        rows=rows,
        studies=everything if relevant.all() else everything.take(rows),
        ratio=values.ratio,
        measure=shared_noun(values, usable & relevant),
        ratio_questions=frozenset(layout.question[of_ratios]),
        dropped=sorted(dropped),
        named_by=named_by,
        asked_by=layout.asked_by,
        study_ids=study_ids[rows],
        ohdsi=ohdsi,
        settings=layout.settings if ohdsi or layout.settings else None,
        sites=layout.sites,
        assumed=assumed,
        unread=[header for header in table.unread if word_key(header) not in expected],
        notes=values.notes,
        warnings=warnings + _blinding_warnings(table, blinded & relevant, kind),
        labels=layout.labels,
    )


def _names(table: InputTable, layout: RowLabels, ohdsi: bool) -> tuple[Texts, str]:
    """Return each row's name, and the header of the column that gives it."""
    if "name" in table:
        return texts(table.text("name")), table.header("name")
    if author := next((name for name in ("author", "authors") if name in table), None):
        cells = table.peek(author).text()
        if "year" in table:
            cells = [f"{a} {y}".strip() for a, y in zip(cells, table.labels("year"), strict=True)]
        # An author alone may have written several studies.
        if "year" in table or len(set(cells)) == len(cells):
            table.column(author)
            return texts(cells), table.header(author)
    if ohdsi and layout.asked_by:
        return layout.question, layout.asked_by
    if other := next((name for name in (*STUDY_IDS, *EXPOSURES) if name in table), None):
        return texts(table.text(other)), table.header(other)
    if "id" in table and not table.peek("id").all_differ():
        return texts(table.labels("id")), table.header("id")
    return repeated("", len(table)), ""


def _study_ids(table: InputTable, names: Texts, named_by: str) -> Texts:
    if "name" in table.chosen:
        return names
    if header := next((name for name in STUDY_IDS if name in table), None):
        return names if table.header(header) == named_by else texts(table.labels(header))
    is_drug = word_key(named_by) in map(word_key, EXPOSURES)
    return repeated("", len(table)) if is_drug else names


def _pairs(table: InputTable, names: Texts) -> Texts:
    if "pairs_with" not in table:
        return repeated("", len(table))
    return texts(table.labels("pairs_with", known={*names} - {""}))


def _families(table: InputTable, needs_family: Bools) -> Texts:
    """Return each row's family. NA may be one, such as a region, on a row that needs a family."""
    if "family" not in table:
        return repeated("", len(table))
    family = texts(table.labels("family", known=("NA",)))
    is_na = family == "NA"
    if is_na.any() and not ((is_na & needs_family).any() and table.keeps_na("family")):
        family[is_na] = ""
    return family


def _mark_syntheses(table: InputTable, layout: RowLabels, kind: Ints) -> None:
    """Mark the rows whose database is "Meta-analysis" or the like, beside real databases."""
    for header in layout.sites:
        rows = summary_rows(table.peek(header))
        if 0 < len(rows) < len(table):
            kind[rows] = POOLED


def _mark_pooled(
    table: InputTable,
    names: Texts | None,
    kind: Ints,
    groups: Iterable[Iterable[str]],
    values: RowValues,
    usable: Bools,
) -> None:
    """Mark the rows that pool others. Without names, the first column of words stands in."""
    if names is None:
        words = (column for _, column in table.unread_columns() if not holds_numbers(column))
        labels = next(words, None) or PackedColumn(END * (len(table) + 1))
    else:
        labels = table.peek("name") if "name" in table else PackedColumn.of_text(names)
    pooled = pooled_by_label(labels, kind, values.estimate, usable)
    if len(table) <= MAX_ROWS_SEARCHED:
        group = combine(len(table), [kind - kind.min(initial=0), *(encode(g)[0] for g in groups)])[
            0
        ]
        kind[pooled_by_numbers(labels.text(), group, values, usable & (kind >= 0), pooled)] = POOLED
    kind[pooled] = POOLED


def _blinding_warnings(table: InputTable, blinded: Bools, kind: Ints) -> list[str]:
    withheld = int((blinded & (kind != Kind.CALIBRATION)).sum())
    if not withheld:
        return []
    return [
        f"Results of interest in {table.source} that failed their diagnostics stay blinded: "
        f"{withheld:,}. To see them, give {option('unblind', True)}."
    ]


def _reason(row: int, kind: Ints, values: RowValues, blinded: Bools) -> str:
    """Return why a row is left out."""
    if kind[row] in _REASONS:
        return _REASONS[kind[row]]
    if blinded[row]:
        return "it failed its diagnostics"
    if values.other_measure[row]:
        return f"it measures the {values.measures.kinds[values.measures.codes[row]].noun}"
    if np.isnan(values.estimate[row]):
        return "no estimate"
    if np.isinf(values.estimate[row]):
        return "an infinite estimate"
    return "no SE" if np.isnan(values.se[row]) else "an infinite SE"

"""Read a table as the completed studies of a scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from estimators.errors import InputError
from scenarios.evidence.copies import DEFAULT_FAMILY, respelt
from scenarios.evidence.gathering import naming, sites
from scenarios.evidence.gathering.reading import Reading, read_one
from scenarios.evidence.gathering.settings import (
    grouping_columns,
    label_codes,
    refuse_hidden_columns,
)
from scenarios.evidence.progress import result_fields
from scenarios.readers.results.studies import Dropped
from scenarios.tables import InputTable, TableSource, unread_sentence


class Completed(NamedTuple):
    """The rows that have a result, and what there is to say about the table."""

    studies: list[dict[str, Any]]
    ratio: bool
    dropped: list[Dropped]
    notes: list[str]
    table: InputTable


def completed_studies(
    source: TableSource,
    kinds: Mapping[str, str] | None = None,
    *,
    families: Sequence[str] = (),
    questions: Sequence[str] = (),
    columns: Mapping[str, Any] | None = None,
    measure: str | None = None,
) -> Completed:
    """Read a scenario's results. Each study has the fields of a `Result`, and `where`.

    Parameters
    ----------
    kinds
        The kind of each candidate, for rows that do not state their own.
    families, questions
        Those that the scenario declares, or that its candidates name.
    measure
        "ratio" if counts are to give ratios.
    """
    reading, ratios = Reading(columns=columns), measure == "ratio"
    sheet = read_one(source, "results", reading, kinds or {}, shared=True, ratios=ratios)
    if not families and set((kinds or {}).values()) - {"experiment"}:
        families = [DEFAULT_FAMILY]
    [studies], warnings = naming.common_questions([sheet], questions)
    found = sites.implied([sheet], studies, (), join_databases=True, allowed=families)
    studies, labels = found.studies, grouping_columns([sheet], (), found.header)
    refuse_hidden_columns([sheet], studies, label_codes(labels, len(studies)))

    name = sheet.table.source
    faults = [
        f"{name} holds results for more than one {column}, which cannot be mixed. Keep the rows of "
        f"one{', or declare a [family] for each' if column in sheet.sites else ''}."
        for column in labels
    ]
    rows = np.flatnonzero(np.isfinite(studies.se))
    of_interest = rows[studies.alone[rows]]
    asked = set(zip(studies.family[of_interest], studies.question[of_interest], strict=True))
    if len(asked) < len(of_interest) or (not questions and len({q for _, q in asked}) > 1):
        faults.append(
            f"{name} has {len(of_interest):,} rows of interest. Keep one, or declare a [question] "
            "under the name of each."
        )
    if faults:
        raise InputError(*faults)

    fields = result_fields(replace(studies, family=respelt(studies.family, families)))
    entries = [entry | {"where": studies.where(row)} for row, entry in fields.items()]
    notes = [*sheet.warnings, *warnings, *found.warnings, *sheet.notes]
    if unread := [header for header in sheet.unread if header != found.header]:
        notes.append(unread_sentence(name, unread))
    return Completed(entries, sheet.ratio, sheet.dropped, notes, sheet.table)

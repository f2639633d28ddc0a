"""A table of results as the completed studies of a scenario."""

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from estimators.design import Kind
from estimators.errors import InputError
from scenarios.evidence.groups import hidden_setting
from scenarios.evidence.studies import Dropped
from scenarios.readers.results.sheet import read_sheet
from scenarios.tables import TableSource


class Completed(NamedTuple):
    """The rows that have a result, whether the table held ratios, and the rows left out."""

    studies: list[dict[str, Any]]
    ratio: bool
    dropped: list[Dropped]


def completed_studies(source: TableSource, kinds: Mapping[str, str] | None = None) -> Completed:
    """Read the results of one question.

    Each study has `name`, `kind`, `estimate` and `se` (logs, for ratios), `family`, `pairs_with`
    and `where`. `kinds` gives the kind of each candidate, for rows that do not state their own.
    """
    sheet = read_sheet(source, kinds=kinds)
    studies, source_name = sheet.studies, sheet.table.source
    mixed = [column for column in sheet.settings or () if len(set(sheet.column(column))) > 1]
    if not mixed and (hidden := hidden_setting(sheet, np.zeros(len(studies), np.int64))):
        mixed = [hidden]
    faults = [
        f"{source_name} holds results for more than one {column}, which cannot be mixed. "
        "Keep the rows of one."
        for column in mixed
    ]
    rows = np.flatnonzero(np.isfinite(studies.se)).tolist()
    if (asked := int(studies.alone[rows].sum())) > 1:
        faults.append(
            f"{source_name} has {asked:,} rows of interest, and a scenario is about one effect. "
            "Keep one."
        )
    if faults:
        raise InputError(*faults)

    # A scenario tells studies apart by name. Only a column called so is bound to be unique.
    uses = Counter(studies.name[rows]) if sheet.named_by.lower() != "name" else Counter()

    def name(row: int) -> str:
        given, line = studies.name[row], studies.line[row]
        if given and uses[given] <= 1:
            return given
        return f"{given or PurePath(source_name).name} (row {line})"

    found = [
        {
            "name": name(row),
            "kind": Kind(studies.kind[row]).name.lower(),
            "estimate": float(studies.estimate[row]),
            "se": float(studies.se[row]),
            "family": studies.family[row] or None,
            "pairs_with": studies.pairs_with[row] or None,
            "where": studies.where(row),
        }
        for row in rows
    ]
    return Completed(found, sheet.ratio, sheet.dropped)

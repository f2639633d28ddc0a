"""From a table and the roles of its columns to the units of each study."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, NoAnswerError
from estimators.units import Units
from scenarios.readers.units.columns import (
    Arms,
    Covariate,
    read_arms,
    read_covariate,
    read_labels,
    read_measure,
    repeated_id,
    terms_of,
)
from scenarios.tables import ColumnChoices, InputTable, TableSource, read_table

# Groups times outcomes.
MAX_ESTIMATES = 20_000


@dataclass(frozen=True)
class Roles:
    """The columns that the user named."""

    outcome: str
    treatment: str
    cluster: str | None = None
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    by: tuple[str, ...] = ()

    @property
    def adjusting(self) -> tuple[str, ...]:
        return (*self.covariates, *self.categorical)


@dataclass(frozen=True)
class UnitTable:
    """A table's columns as arrays, under the names that the table gives them.

    Attributes
    ----------
    measures
        The outcome and then the controls, NaN where missing.
    groups
        Each group's labels, and its rows that lack nothing but perhaps a measure.
    missing
        For each column that has any, its missing values among the rows of the two arms.
    unit_id
        The column by which the rows are clustered because it shows that units have several rows.
    unread
        The headers of the columns that were not read.
    """

    source: str
    outcome: str
    treatment: str
    cluster: str | None
    arms: Arms
    measures: dict[str, Floats]
    covariates: Sequence[Covariate]
    clusters: Ints | None
    groups: list[tuple[dict[str, str], Ints]]
    missing: dict[str, int]
    skipped: list[tuple[int, str]]
    unit_id: str | None
    unread: list[str]
    files: tuple[str, ...]

    def units(self, measure: str, rows: Ints) -> Units:
        values = self.measures[measure]
        rows = rows[~np.isnan(values[rows])]
        clusters = None if self.clusters is None else self.clusters[rows]
        treated = self.arms.arm[rows] == 1
        return Units(values[rows], treated, *terms_of(self.covariates, rows), clusters)


def read_units(
    source: TableSource,
    roles: Roles,
    treated: object,
    untreated: object,
    *,
    adjusted: bool,
    columns: ColumnChoices | None = None,
) -> UnitTable:
    """Read the columns of `roles`. Unless the analysis is `adjusted`, covariates may be missing."""
    labelling = [*roles.by, *([roles.cluster] if roles.cluster else [])]
    wanted = [roles.outcome, roles.treatment, *roles.adjusting, *roles.controls, *labelling]
    table = read_table(source, {}, columns=columns, wanted=wanted)
    _check_roles(table, roles)
    if not len(table):
        raise NoAnswerError(f"{table.source} has no rows below its header.")

    faults: list[str] = []
    measures, covariates = {}, []
    with _noting(faults):
        arms = read_arms(table, roles.treatment, treated, untreated)
    for name in map(table.header, (roles.outcome, *roles.controls)):
        with _noting(faults):
            measures[name] = read_measure(table, name)
    categorical = set(map(table.header, roles.categorical))
    for name in dict.fromkeys(map(table.header, roles.adjusting)):
        with _noting(faults):
            covariates.append(read_covariate(table, name, categorical=name in categorical))
    if faults:
        raise InputError(*faults)

    # Groups that differ only in case or spacing are one. Clusters may be codes, in which it counts.
    labels = {name: read_labels(table, name) for name in map(table.header, roles.by)}
    if cluster := roles.cluster and table.header(roles.cluster):
        labels[cluster] = table.categories(cluster, free=True)
    compared = ~np.isnan(arms.arm)
    needed = {c.name: np.isnan(c.values) for c in covariates if adjusted}
    needed |= {name: codes < 0 for name, (codes, _) in labels.items()}
    gaps = {name: np.isnan(values) for name, values in measures.items()} | needed
    missing = {table.header(roles.treatment): arms.missing}
    missing |= {name: int((gap & compared).sum()) for name, gap in gaps.items()}
    usable = compared & ~np.any([np.zeros_like(compared), *needed.values()], axis=0)
    outcome = table.header(roles.outcome)
    if not (usable & ~gaps[outcome]).any():
        worst = max(missing, key=missing.__getitem__)
        raise NoAnswerError(
            f"{table.source} has no row with all its values: {worst} is missing in "
            f"{missing[worst]:,}."
        )
    by = {name: labels[table.header(name)] for name in roles.by}
    groups = _groups(by, usable, MAX_ESTIMATES // len(measures))
    unit_id, clusters = None, labels[cluster][0] if cluster else None
    if not cluster and (found := repeated_id(table, [rows for _, rows in groups])):
        unit_id, clusters = found
    return UnitTable(
        source=table.source,
        outcome=outcome,
        treatment=table.header(roles.treatment),
        cluster=cluster or unit_id,
        arms=arms,
        measures=measures,
        covariates=covariates,
        clusters=clusters,
        groups=groups,
        missing={name: count for name, count in missing.items() if count},
        skipped=table.skipped,
        unit_id=unit_id,
        unread=table.unread,
        files=table.files,
    )


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        faults.extend(error.faults)


def _check_roles(table: InputTable, roles: Roles) -> None:
    parts = {
        "the outcome": [roles.outcome],
        "the treatment": [roles.treatment],
        "a control": roles.controls,
        "a covariate or group": (*roles.adjusting, *roles.by),
    }
    first: dict[str, str] = {}
    faults = [
        f"'{header}' cannot be both {first[header]} and {role}."
        for role, names in parts.items()
        for header in dict.fromkeys(map(table.header, names))
        if first.setdefault(header, role) != role
    ]
    if faults:
        raise InputError(*faults)


def _groups(
    by: dict[str, tuple[Ints, list[str]]], usable: Bools, most: int
) -> list[tuple[dict[str, str], Ints]]:
    rows = np.flatnonzero(usable)
    if not by:
        return [({}, rows)]
    keys = np.array([codes[rows] for codes, _ in by.values()])
    order = np.lexsort(keys[::-1])
    starts = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
    if len(starts) >= most:
        raise InputError(
            f"{' and '.join(by)} split the units into {len(starts) + 1:,} groups, and the limit "
            f"is {most:,}. Group by fewer or coarser columns."
        )
    return [
        ({name: levels[codes[members[0]]] for name, (codes, levels) in by.items()}, members)
        for members in sorted(np.split(rows[order], starts), key=lambda members: members[0])
    ]

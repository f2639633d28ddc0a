"""Make families of the values of a column, such as the databases of a network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators.design import Kind
from estimators.errors import InputError, option
from scenarios.readers.results.sheet import Sheet
from scenarios.readers.results.studies import Studies, Texts, encode, texts
from scenarios.tables.labels import label_key, word_key


class Sites(NamedTuple):
    """The rows with their families, and the header that gave those, if any."""

    studies: Studies
    header: str = ""
    warnings: Sequence[str] = ()


def joined_column(sheets: Sequence[Sheet], name: str) -> Texts:
    """Return a column over all the tables: None where a table lacks it."""
    return np.concatenate([sheet.column(name) for sheet in sheets])


def pooled(sheets: Sequence[Sheet], studies: Studies, pool: str, by: Sequence[str]) -> Sites:
    """Make each value of the column `pool` a family, or a family within each one that is named."""
    if word_key(pool) in map(word_key, by):
        raise InputError(
            f"'{pool}' is given to both {option('by')}, which keeps its rows apart, and "
            f"{option('pool')}, which joins them. Choose one."
        )
    biased = [sheet for sheet in sheets if (sheet.studies.kind != Kind.EXPERIMENT).any()]
    if not biased:
        raise InputError(
            f"{option('pool')} makes families of observational studies and controls, and there "
            "are none. Leave it out: experiments on one question are always pooled."
        )
    for sheet in biased:
        sheet.table.require(pool)
    return Sites(_as_families(studies, joined_column(sheets, pool)), biased[0].table.header(pool))


def implied(
    sheets: Sequence[Sheet],
    studies: Studies,
    by: Sequence[str],
    *,
    join_databases: bool,
    allowed: Sequence[str] = (),
) -> Sites:
    """Make families of a column such as `site`, if there are none and it sets the controls apart.

    OHDSI's databases are analysed apart, unless `join_databases`. If a scenario has families,
    `allowed` holds them, and the sites must be among them.
    """
    headers = [header for sheet in sheets for header in sheet.sites]
    if not headers or len(set(studies.family.tolist()) - {""}) > 1:
        return Sites(studies)
    apart = {word_key(name) for sheet in sheets for name in sheet.settings or ()}
    is_control = (studies.kind == Kind.CALIBRATION) & np.isfinite(studies.se)
    warnings = []
    for header in dict.fromkeys(headers):
        is_setting = word_key(header) in apart
        if word_key(header) in map(word_key, by) or (is_setting and not join_databases):
            continue
        column = joined_column(sheets, header)
        names = set(column[is_control].tolist()) - {None, ""}
        if len(names) < 2 or any(studies.family):
            continue
        known = not allowed or set(map(label_key, names)) <= set(map(label_key, allowed))
        if known and _can_stand_alone(studies, column):
            return Sites(_as_families(studies, column), header)
        if not is_setting:
            why = "some have too few controls to stand alone"
            if not known:
                why = "the scenario has no family of each name"
            warnings.append(f"The controls differ in '{header}', but form one family: {why}.")
    return Sites(studies, warnings=warnings[:1])


def _can_stand_alone(studies: Studies, column: Texts) -> bool:
    """Whether every row has a site, and most rows of each kind are at one with two controls."""
    site, names = encode(column)
    counted = np.isfinite(studies.se) & (studies.kind != Kind.EXPERIMENT)
    has_site = np.array([bool(name) for name in names])[site]
    if (counted & ~has_site & (studies.pairs_with == "")).any():
        return False
    controls = counted & (studies.kind == Kind.CALIBRATION)
    enough = np.bincount(site[controls], minlength=len(names)) >= 2
    kinds = (controls & has_site, counted & ~controls)
    return all(2 * enough[site[rows]].sum() >= rows.sum() for rows in kinds)


def _as_families(studies: Studies, column: Texts) -> Studies:
    family = texts(site or "" for site in column)
    if len(set(studies.family.tolist()) - {""}) > 1:
        pairs = zip(studies.family, family, strict=True)
        family = texts(own if own == site else f"{site}, {own}".strip(", ") for own, site in pairs)
    family[studies.kind == Kind.EXPERIMENT] = ""
    return replace(studies, family=family)

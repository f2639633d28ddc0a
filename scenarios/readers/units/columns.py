"""The treatment, the outcomes and the covariates, each from its column."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.errors import InputError, option, suggestion
from scenarios.readers.ids import UNIT_ID, UNIT_NOUN, UNTREATED, repeating_ids
from scenarios.tables import InputTable
from scenarios.tables.labels import label_key, word_key

MAX_TERMS = 500
MAX_TERM_CELLS = 30_000_000

# A column such as `customer` with this many different values holds ids, not categories.
_FEWEST_IDS = 20
_TREATED = re.compile("yes|treat(ed|ment)?|exposed|intervention")


@dataclass(frozen=True)
class Arms:
    """Which units are compared.

    Attributes
    ----------
    arm
        1 for a treated unit, 0 for an untreated one, NaN where it is missing or another level.
    other_levels
        The number of units at levels that are not compared.
    """

    arm: Floats
    treated: str
    untreated: str
    missing: int
    other_levels: int


@dataclass(frozen=True)
class Covariate:
    """A column as numbers, or as indices into its `levels`. NaN is missing."""

    name: str
    values: Floats
    levels: Sequence[str] | None = None


def read_arms(
    table: InputTable, name: str, treated: object = None, untreated: object = None
) -> Arms:
    """Return the two levels of the treatment: those named, or those that its words imply."""
    codes, levels = _folded(*table.categories(name))
    column = f"{table.source}: the treatment '{table.header(name)}'"
    keys = [_level_key(level) for level in levels]

    def find(level: object) -> int | None:
        if level is not None and _level_key(str(level)) not in keys:
            raise InputError(f"{column} is never '{level}'. {suggestion(str(level), levels)}")
        return None if level is None else keys.index(_level_key(str(level)))

    one, zero = find(treated), find(untreated)
    if len(levels) < 2:
        found = f"is '{levels[0]}' for every unit" if levels else "has no values"
        raise InputError(f"{column} {found}. It needs treated and untreated units.")
    if one is not None and one == zero:
        raise InputError(f"The treated and the untreated level are both '{levels[one]}'.")
    baselines = [i for i, key in enumerate(keys) if UNTREATED.fullmatch(key) and i != one]
    if zero is None and len(baselines) == 1:
        zero = baselines[0]
    if len(levels) == 2:
        named = [i for i, key in enumerate(keys) if _TREATED.fullmatch(key)]
        if one is None and zero is None and len(named) == 1:
            one = named[0]
        one = 1 - zero if one is None and zero is not None else one
        zero = 1 - one if one is not None else zero
    if one is None or zero is None:
        shown = ", ".join(levels[:8]) + (", ..." if len(levels) > 8 else "")
        raise InputError(
            f"{column} does not say which of {shown} is treated. Name it with {option('treated')}."
            if len(levels) == 2
            else f"{column} is not binary: it has {len(levels):,} levels ({shown}). "
            f"Name the two to compare with {option('treated')} and {option('untreated')}."
        )
    arm = np.select([codes == one, codes == zero], [1.0, 0.0], np.nan)
    missing = int((codes < 0).sum())
    return Arms(arm, levels[one], levels[zero], missing, int(np.isnan(arm).sum()) - missing)


def read_measure(table: InputTable, name: str) -> Floats:
    """Return a column of finite numbers, NaN where missing. Yes and no count as 1 and 0."""
    if not table.holds_numbers(name):
        codes, levels = _folded(*table.categories(name))
        if levels and (keys := list(map(_level_key, levels))) and set(keys) <= {"yes", "no"}:
            return np.array([*(float(key == "yes") for key in keys), np.nan])[codes]
    values = table.numbers(name)
    if len(rows := np.flatnonzero(np.abs(values) > 1e300)):
        raise InputError(
            *(
                f"{table.where(row)}: {table.header(name)} is infinite. Correct it or empty it."
                for row in rows[:1000]
            )
        )
    return values


def read_labels(table: InputTable, name: str) -> tuple[Ints, list[str]]:
    """Return each row's category, or -1, and the categories. Case and spacing are ignored."""
    return _folded(*table.categories(name, free=True))


def repeated_id(table: InputTable, groups: Sequence[Ints]) -> tuple[str, Ints] | None:
    """Return an unread column that identifies units and repeats within a group, with its codes."""
    for header, column in table.unread_columns():
        key = word_key(header)
        holds_ids = UNIT_NOUN.fullmatch(key) and len(column.distinct()[1]) >= _FEWEST_IDS
        if not (holds_ids or UNIT_ID.fullmatch(key)):
            continue
        codes = repeating_ids(column)
        if codes is not None and any(len(np.unique(codes[rows])) < len(rows) for rows in groups):
            table.mark_read(header)
            return header, codes
    return None


def read_covariate(table: InputTable, name: str, *, categorical: bool) -> Covariate:
    """Read a covariate. Text is categorical, but a stray word among numbers is an error."""
    if categorical or not table.holds_numbers(name):
        codes, levels = read_labels(table, name)
        return Covariate(table.header(name), np.where(codes < 0, np.nan, codes), levels)
    try:
        return Covariate(table.header(name), read_measure(table, name))
    except InputError as error:
        remedy = f"If {table.header(name)} holds categories, name it with {option('categorical')}."
        raise InputError(*error.faults[:5], remedy) from None


def terms_of(covariates: Sequence[Covariate], rows: Ints) -> tuple[Floats, tuple[str, ...]]:
    """Return rows × terms, and the terms' names. Each category but the commonest is a term."""
    plan: list[tuple[str, Floats, int | None]] = []
    for covariate in covariates:
        values = covariate.values[rows]
        if covariate.levels is None:
            plan.append((covariate.name, values, None))
            continue
        counts = np.bincount(values[~np.isnan(values)].astype(int), minlength=1)
        commonest = counts.argmax()
        plan += [
            (f"{covariate.name} = {covariate.levels[level]}", values, level)
            for level in np.flatnonzero(counts).tolist()
            if level != commonest
        ][: MAX_TERMS + 1]
    if len(plan) > MAX_TERMS or len(plan) * len(rows) > MAX_TERM_CELLS:
        widest = Counter(name.partition(" = ")[0] for name, _, _ in plan).most_common(1)[0][0]
        raise InputError(
            f"The covariates are past the limit of {MAX_TERMS} terms, or of {MAX_TERM_CELLS:,} "
            f"terms times units. Each category is a term, and '{widest}' has the most."
        )
    matrix = np.empty((len(rows), len(plan)), order="F")
    for j, (_, values, level) in enumerate(plan):
        matrix[:, j] = (
            values if level is None else np.where(np.isnan(values), np.nan, values == level)
        )
    return matrix, tuple(name for name, _, _ in plan)


def _level_key(level: str) -> str:
    """Return one spelling for Control and control, and for 1, 1.0 and True."""
    word = label_key(level)
    whole, _, decimals = word.replace(",", ".").partition(".")
    if whole.lstrip("-").isdecimal() and not decimals.strip("0") and len(decimals) != 3:
        return whole
    return {"true": "1", "false": "0"}.get(word, word)


def _folded(codes: Ints, levels: Sequence[str]) -> tuple[Ints, list[str]]:
    """Merge the levels that are one by `_level_key`, under the first of their spellings."""
    first: dict[str, tuple[int, str]] = {}
    merged = [first.setdefault(_level_key(level), (len(first), level))[0] for level in levels]
    return np.array([*merged, -1])[codes], [level for _, level in first.values()]

"""Make one table of a folder or zip of results: OHDSI's exports, and Cochrane's data packages.

The names and keys of OHDSI's tables are those of the results data models of CohortMethod 5 and 6,
SelfControlledCaseSeries and Strategus, and of the study packages that came before them.
"""

import re
from collections.abc import Sequence

import numpy as np

from estimators.arrays import Bools
from estimators.errors import InputError
from scenarios.readers.results.programs.revman import REVMAN_WEB
from scenarios.tables.column import PackedColumn
from scenarios.tables.formats.bundles import Bundle
from scenarios.tables.formats.joins import by_key, looked_up, matching_rows, with_columns
from scenarios.tables.headers import RawTable, Vocabulary
from scenarios.tables.labels import word_key

_OF_COHORTS = ("cm_target_comparator", "cm_target_comparator_outcome")
_OF_SERIES = ("sccs_exposures_outcome_set", "sccs_covariate", "sccs_exposure")
# Each table of estimates with the tables that describe its rows, in the order of their joins.
_BY_DATABASE = {
    "cm_result": (*_OF_COHORTS, "cm_diagnostics_summary"),
    "sccs_result": (*_OF_SERIES, "sccs_diagnostics_summary"),
    "cohort_method_result": (),
}
_SYNTHESES = {
    "es_cm_result": (*_OF_COHORTS, "es_cm_diagnostics_summary"),
    "es_sccs_result": (*_OF_SERIES, "es_sccs_diagnostics_summary"),
}
# What those tables are joined for, by `word_key`.
_WANTED = re.compile(
    "(?:target|comparator|targetcomparator|nestingcohort|outcome|era)id"
    "|trueeffectsize|outcomeofinterest|unblind.*|.*diagnostic"
)
# The tables that name outcomes, with their columns of ids and of names.
_OUTCOME_NAMES = {
    "cg_cohort_definition": ("cohortdefinitionid", "cohortname"),
    "negative_control_outcome": ("outcomeid", "outcomename"),
    "outcome_of_interest": ("outcomeid", "outcomename"),
}
_CONTROLS, _CONTROLS_FILE = "negative_control_outcome", "negative.?control(?:.?outcome)?s?"
# The headers under which such a list may give its outcomes, by `word_key`.
_CONTROL_IDS = ("outcomeid", "cohortid", "outcomeconceptid", "conceptid")
_OLDER_LISTS = (_CONTROLS, "positive_control_outcome", "outcome_of_interest")
_REVMAN_ROWS, _REVMAN_SETTINGS = "data-rows", "overall-estimates-and-settings"
_REVMAN_WANTED = re.compile("effectmeasure|studyci|overallestimates")
_ANY = Vocabulary({})


def join_export(bundle: Bundle, part: str, vocabulary: Vocabulary) -> RawTable | None:
    """Return the table of estimates with what its neighbours say of it, or None if it has none.

    Each database's own estimates are preferred to OHDSI's synthesis of them.
    """
    part = _usual_names(bundle, part)
    names = [part] if part else bundle.names
    found = [name for name in names if name in _BY_DATABASE or name.endswith(_REVMAN_ROWS)]
    found = found or [name for name in names if name in _SYNTHESES]
    if _CONTROLS in bundle.names:
        # Beside a list of controls, the estimates may have any name.
        found = found or [name for name in names if name not in {*_OUTCOME_NAMES, *_OLDER_LISTS}]
    if len(found) > 1:
        raise InputError(
            f"{bundle.source} holds several tables of results: {', '.join(found[:10])}. "
            f"Name one, as in '{bundle.source}#{found[0]}'."
        )
    if not found:
        return None
    [name] = found
    table = bundle.read(name, vocabulary)
    if name.endswith(_REVMAN_ROWS):
        settings = _read(bundle, name.removesuffix(_REVMAN_ROWS) + _REVMAN_SETTINGS)
        keys = [word_key(header) for header in REVMAN_WEB]
        return _joined(table, settings, keys, _REVMAN_WANTED) if settings else table
    for other in (_BY_DATABASE | _SYNTHESES).get(name, ()):
        if lookup := _read(bundle, other):
            keys = [key for key in by_key(lookup) if key.endswith("id") and key in by_key(table)]
            table = _joined(table, lookup, keys, _WANTED)
    # These ids are hashes of the ones that the joins have added.
    if "targetid" in by_key(table):
        table = with_columns(table, {"target_comparator_id": None})
    return _with_database_names(_with_outcomes(table, bundle), bundle)


def _usual_names(bundle: Bundle, part: str) -> str:
    """Give the bundle's tables their usual names, and return that of the one that was asked for."""
    known = _BY_DATABASE | _SYNTHESES
    # A results database may put one prefix before every table's name.
    results = re.compile(f"(.*?)(?:{'|'.join(known)})")
    matches = map(results.fullmatch, [part] if part else bundle.names)
    prefixes = {match[1] for match in matches if match}
    if len(prefixes) == 1 and (prefix := prefixes.pop()):
        for name in bundle.names:
            if name.startswith(prefix):
                bundle.gather(name.removeprefix(prefix), re.escape(name))
        part = part.removeprefix(prefix)
    if part not in bundle.names or not re.fullmatch(_CONTROLS_FILE, part):
        bundle.gather(_CONTROLS, _CONTROLS_FILE)
    if not part:
        # For their viewer, the older packages save a table for each database.
        for name in ("cohort_method_result", *_OLDER_LISTS):
            bundle.gather(name, f"{name}_.*")
    return part


def _read(bundle: Bundle, name: str) -> RawTable | None:
    return bundle.read(name, _ANY) if name in bundle.names else None


def _joined(
    table: RawTable, lookup: RawTable, keys: Sequence[str], wanted: re.Pattern[str]
) -> RawTable:
    """Add the `wanted` columns of `lookup` that the table lacks, as a left join on `keys`."""
    own, other = by_key(table), by_key(lookup)
    if not keys or not all(key in own and key in other for key in keys):
        return table
    rows = matching_rows([own[key] for key in keys], [other[key] for key in keys])
    added = {}
    for header in lookup.headers:
        key = word_key(header)
        if wanted.fullmatch(key) and key not in own:
            # A result whose diagnostics are missing has not passed them.
            added[header] = looked_up(other[key], rows, "0" if key.startswith("unblind") else "")
    return with_columns(table, added)


def _look_up(ids: PackedColumn, lookup: RawTable | None, key: str, value: str | None) -> np.ndarray:
    """Return each id's `value` in `lookup`, or "1" for an id that is listed if `value` is None."""
    columns = by_key(lookup) if lookup else {}
    if key not in columns or (value and value not in columns):
        return np.full(len(ids), "", object)
    rows = matching_rows([ids], [columns[key]])
    if value is None:
        return np.where(rows >= 0, "1", "").astype(object)
    return np.array(looked_up(columns[value], rows).text(), object)


def _with_outcomes(table: RawTable, bundle: Bundle) -> RawTable:
    """Add the outcomes' names and, from the older packages' lists of controls, their truth."""
    own = by_key(table)
    if "outcomeid" not in own:
        return table
    ids, added = own["outcomeid"], {}
    lookups = {name: _read(bundle, name) for name in {*_OUTCOME_NAMES, *_OLDER_LISTS}}
    names = np.full(len(ids), "", object)
    for name, columns in _OUTCOME_NAMES.items():
        names = np.where(names == "", _look_up(ids, lookups[name], *columns), names)
    if "outcomename" not in own and (names != "").any():
        added["outcome_name"] = PackedColumn.of_text(names)
    if "trueeffectsize" not in own and (controls := lookups[_CONTROLS]):
        null = np.where(_are_listed(own, by_key(controls)), "1", "")
        planted = _look_up(ids, lookups["positive_control_outcome"], "outcomeid", "effectsize")
        added["true_effect_size"] = PackedColumn.of_text(np.where(null == "", planted, null))
        if lookups["outcome_of_interest"]:
            listed = _look_up(ids, lookups["outcome_of_interest"], "outcomeid", None)
            added["outcome_of_interest"] = PackedColumn.of_text(listed)
    return with_columns(table, added)


def _are_listed(own: dict[str, PackedColumn], listed: dict[str, PackedColumn]) -> Bools:
    """Return the rows whose outcome is in a list of controls, for their exposures if it has any."""
    outcome = next((key for key in _CONTROL_IDS if key in listed), None)
    if outcome is None:
        return np.zeros(len(own["outcomeid"]), bool)
    exposures = [key for key in ("targetid", "comparatorid") if key in own and key in listed]
    wanted = [own[key] for key in ("outcomeid", *exposures)]
    return matching_rows(wanted, [listed[key] for key in (outcome, *exposures)]) >= 0


def _with_database_names(table: RawTable, bundle: Bundle) -> RawTable:
    """Replace Strategus's hashed database ids by their abbreviations, if each has its own."""
    ids = by_key(table).get("databaseid")
    if ids is None:
        return table
    about = _read(bundle, "database_meta_data")
    names = _look_up(ids, about, "databaseid", "cdmsourceabbreviation")
    if (names == "").any() or len({*names}) != len(ids.distinct()[1]):
        return table
    return with_columns(table, {"database_id": PackedColumn.of_text(names)})

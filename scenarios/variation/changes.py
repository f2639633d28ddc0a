"""What-ifs: a scenario with some of its values replaced, or its costs scaled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from estimators.arrays import LARGEST
from estimators.errors import InputError, suggestion
from scenarios.kinds import parse_kind
from scenarios.model import Family, Limit, Part, Question, Scenario, Setup, Study, Variant
from scenarios.sizing import DESIGN_KEYS
from scenarios.validation.fields import KINDS

COST_FACTOR, EVERY_COST = "cost_factor", "all"
_OWN_FIELDS = ("budget", "experiment_sd", "bias_correlation", "deadline_months")
_COSTS = ("cost", "unit_cost", "cluster_cost")
# Fields that hold a table of names, whose entries vary one by one.
_TABLES = ("uses", "se")
_OPTIONAL_IN_DESIGNS = ("treated_share", "r2", "attrition", "take_up")
_FIELDS = {
    "family": tuple(Family.model_fields),
    "question": tuple(field for field in Question.model_fields if field != "unit"),
    "study": tuple(field for field in Study.model_fields if field not in ("name", "kind")),
    "setup": tuple(field for field in Setup.model_fields if field != "name"),
    "limits": tuple(Limit.model_fields),
}


@dataclass(frozen=True)
class KeyTarget:
    """What a key changes: one field of some of a scenario's parts.

    Attributes
    ----------
    parts
        The section and the name of each. The scenario itself is ("", "").
    entry
        For a field that holds a table, which of its entries: a resource, or a question.
    """

    key: str
    parts: tuple[tuple[str, str], ...]
    field: str
    entry: str | None = None

    def overrides(self, other: "KeyTarget") -> bool:
        """Whether both set the same value. Cost factors multiply instead."""
        same = (self.field, self.entry) == (other.field, other.entry)
        return same and self.field != COST_FACTOR and not set(self.parts).isdisjoint(other.parts)


def find_target(scenario: Scenario, key: str) -> KeyTarget:
    """Look up a key such as `budget`, `family.claims.bias_sd` or `cost_factor.experiment`."""
    section, _, rest = key.partition(".")
    parts = _parts(scenario)
    if key in _OWN_FIELDS:
        return KeyTarget(key, (("", ""),), key)
    if everyone := _all_that_have(parts, key):
        return KeyTarget(key, everyone, key)
    if section == COST_FACTOR:
        return KeyTarget(key, _priced(scenario, rest), COST_FACTOR)
    if section not in _FIELDS:
        raise InputError(f"'{key}' is not a key that can vary. {_nearest_key(scenario, key)}")
    names = set(parts[section])
    if section == "limits":
        names |= {*KINDS, *_resources(scenario)}
        if rest in names:
            return KeyTarget(key, ((section, rest),), "max")
    # Names may hold dots, so the key is read from its end.
    for field in _TABLES if section == "study" else ():
        name, _, entry = rest.rpartition(f".{field}.")
        if name in names:
            _check_entry(scenario, key, parts["study"][name], field, entry)
            return KeyTarget(key, ((section, name),), field, entry)
    name, _, field = rest.rpartition(".")
    if rest in names:
        fault = f"add the field to change. {suggestion('', _FIELDS[section])}"
    elif name not in names:
        name = name or rest
        fault = f"there is no {section.rstrip('s')} '{name}'. {suggestion(name, sorted(names))}"
    elif field not in _FIELDS[section]:
        fault = f"'{field}' cannot vary. {suggestion(field, _FIELDS[section])}"
    else:
        return KeyTarget(key, ((section, name),), field)
    raise InputError(f"'{key}': {fault}")


def _all_that_have(parts: dict[str, dict[str, Any]], field: str) -> tuple[tuple[str, str], ...]:
    """Return the parts that a bare field stands for: every family, question or study with it."""
    for section in ("family", "question"):
        if field in _FIELDS[section]:
            return tuple((section, name) for name in parts[section])
    if field not in DESIGN_KEYS:
        return ()
    designed = [study for study in parts["study"].values() if study.measure]
    if field not in _OPTIONAL_IN_DESIGNS:
        designed = [study for study in designed if getattr(study, field) is not None]
    return tuple(("study", study.name) for study in designed)


def _check_entry(scenario: Scenario, key: str, study: Study, field: str, entry: str) -> None:
    if field == "uses" and entry not in (known := _resources(scenario)):
        raise InputError(f"'{key}': no study uses '{entry}'. {suggestion(entry, known)}")
    if field == "se" and not (isinstance(study.se, dict) and entry in study.se):
        raise InputError(f"'{key}': the study has no se by question for '{entry}'. Correct it.")


def check_value(scenario: Scenario, target: KeyTarget, value: Any) -> None:
    """Refuse a value that is wrong whatever else changes with it."""
    if target.field == COST_FACTOR:
        if type(value) not in (int, float) or not 0 <= value <= LARGEST:
            raise InputError(f"{target.key} = {value!r} must be a number of at least 0.")
        return
    section, name = target.parts[0]
    part = _parts(scenario)[section].get(name, Limit())
    if isinstance(part, Family):
        part = Family(bias_sd=0.0, bias_mean_se=0.0)
    if isinstance(part, Question):
        part = Question(belief=(1.0, 2.0))
    try:
        part.replace(**_update(part, target, value, {}))
    except InputError as error:
        raise InputError(*(f"'{target.key}': {fault}" for fault in error.faults)) from None


def changed(scenario: Scenario, changes: Iterable[tuple[KeyTarget, Any]], name: str) -> Scenario:
    """The scenario with values replaced first, and then every cost factor applied."""
    parts = _parts(scenario)
    updates: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    factors: dict[tuple[str, str], float] = defaultdict(lambda: 1.0)
    for target, value in changes:
        for place in target.parts:
            if target.field == COST_FACTOR:
                factors[place] *= value
            else:
                part = parts[place[0]].setdefault(place[1], Limit())
                updates[place] |= _update(part, target, value, updates[place])
    own = updates.pop(("", ""), {})
    for (section, entry), update in updates.items():
        parts[section][entry] = parts[section][entry].replace(**update)
    for (section, entry), factor in factors.items():
        parts[section][entry] = _repriced(parts[section][entry], factor)
    if any(section == "family" for section, _ in updates):
        own["families"] = parts["family"]
    return scenario.replace(
        name=name,
        studies=tuple(parts["study"].values()),
        setups=tuple(parts["setup"].values()),
        questions=parts["question"],
        limits=parts["limits"],
        variants=(),
        **own,
    )


def apply_variant(scenario: Scenario, variant: Variant) -> Scenario:
    """The scenario that a variant describes, under the variant's name and weight."""
    changes = []
    faults: list[str] = []
    for key, value in (*_flat(variant.set), *_flat({COST_FACTOR: variant.cost_factor})):
        try:
            target = find_target(scenario, key)
            check_value(scenario, target, value)
            changes.append((target, value))
        except InputError as error:
            faults += error.faults
    if not faults:
        try:
            varied = changed(scenario, changes, variant.name)
            return varied.model_copy(update={"weight": variant.weight})
        except InputError as error:
            faults += error.faults
    place = ", ".join(filter(None, (scenario.source, f"variant '{variant.name}'")))
    raise InputError(*(f"{place}: {fault}" for fault in faults))


def describe(variant: Variant) -> str:
    """What a variant changes, such as "budget = 500; cost of experiment ×1.5"."""
    values = [f"{key} = {value}" for key, value in _flat(variant.set)]
    factors = [f"cost of {word} ×{factor:g}" for word, factor in variant.cost_factor.items()]
    return "; ".join(values + factors) or "no change"


def _parts(scenario: Scenario) -> dict[str, dict[str, Any]]:
    return {
        "": {"": scenario},
        "family": dict(scenario.all_families),
        "question": dict(scenario.questions),
        "study": {study.name: study for study in scenario.studies},
        "setup": {setup.name: setup for setup in scenario.setups},
        "limits": dict(scenario.limits),
    }


def _resources(scenario: Scenario) -> list[str]:
    return sorted({resource for study in scenario.studies for resource in study.uses})


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key without quotes as nested tables."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _update(part: Any, target: KeyTarget, value: Any, so_far: Mapping[str, Any]) -> dict[str, Any]:
    if target.entry is None:
        return {target.field: value}
    table = so_far.get(target.field, getattr(part, target.field))
    return {target.field: table | {target.entry: value}}


def _priced(scenario: Scenario, word: str) -> tuple[tuple[str, str], ...]:
    """The studies and set-ups that a cost factor applies to."""
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for study in scenario.studies:
        labels = {"kind": study.kind, "family": scenario.family_of(study), "study": study.name}
        labels["question"] = study.question
        for sort, label in labels.items():
            if label:
                groups[f"{sort}.{label}"].append(("study", study.name))
    groups |= {f"setup.{setup.name}": [("setup", setup.name)] for setup in scenario.setups}
    readings = [f"{sort}.{word}" for sort in ("kind", "family", "study", "setup")]
    found = [reading for reading in readings if reading in groups]
    # A name of the user's own comes first, since scenarios could always use it.
    if word == EVERY_COST and not found:
        studies = [("study", study.name) for study in scenario.studies]
        return (*studies, *(("setup", setup.name) for setup in scenario.setups))
    if len({tuple(groups[reading]) for reading in found}) > 1:
        choices = " or ".join(f"'{reading}'" for reading in found)
        raise InputError(f"'{COST_FACTOR}.{word}' is ambiguous. For '{word}', write {choices}.")
    for reading in (*found, word, f"question.{word}", f"kind.{parse_kind(word)}"):
        if reading in groups:
            return tuple(groups[reading])
    hint = suggestion(word, [EVERY_COST, *(reading.partition(".")[2] for reading in groups)])
    raise InputError(f"'{COST_FACTOR}.{word}' matches no candidate's kind, family or name. {hint}")


def _repriced(part: Part, factor: float) -> Part:
    # Rounded, so that 100 × 1.1 still fits a budget of 110.
    costs = {
        field: float(f"{cost * factor:.15g}")
        for field in _COSTS
        if (cost := getattr(part, field, None))
    }
    if all(cost <= LARGEST for cost in costs.values()):
        return part.model_copy(update=costs)
    return part.replace(**costs)


def _nearest_key(scenario: Scenario, key: str) -> str:
    parts = _parts(scenario)
    for section in _FIELDS:
        if key.rpartition(".")[0] in parts[section] or (
            section == "limits" and key in parts[section]
        ):
            return f"Did you mean '{section}.{key}'?"
    keys = [*_OWN_FIELDS, *(f"{COST_FACTOR}.{kind}" for kind in (EVERY_COST, *KINDS))]
    keys += ["study.NAME.FIELD", "setup.NAME.cost", "question.NAME.FIELD", "limits.NAME"]
    keys += [f"family.{name}.{field}" for name in parts["family"] for field in _FIELDS["family"]]
    return suggestion(key, [*keys, *_FIELDS["family"]] if parts["family"] else keys)

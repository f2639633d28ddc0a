"""Portfolios in words and in JSON, for every command that shows one."""

import math
from collections import Counter
from typing import Any

from planner.analysis.planning.funded import Funded
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.prospect import Prospect
from planner.analysis.planning.refusals import listed
from planner.report.numbers import count, money, number, percent
from scenarios.model import Scenario, Study

_NOUNS = {
    "experiment": ("experiment", "experiments"),
    "observational": ("observational study", "observational studies"),
    "calibration": ("control", "controls"),
}
_LARGEST_LOG = 50
# Up to this factor a ratio's interval is near enough symmetric to be given as ± a percentage.
_NEARLY_SYMMETRIC = 1.35


def amount(scenario: Scenario, value: float) -> str:
    return f"{money(value)} {scenario.currency}".rstrip()


def worth(value: float, *, upwards: bool = False) -> str:
    """Format an expected amount of money to three digits, since more would claim too much."""
    if not 0 < abs(value) < math.inf:
        return money(value)
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 2)
    return money(step * (math.ceil(value / step) if upwards else round(value / step)))


def joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def mix(portfolio: Portfolio) -> str:
    """Such as "1 experiment and 12 controls"."""
    copies = Counter[str]()
    for study, purchase in zip(portfolio.studies, portfolio.selected, strict=True):
        copies[study.kind] += purchase.copies
    return joined([count(copies[kind], *nouns) for kind, nouns in _NOUNS.items() if copies[kind]])


def subject(scenario: Scenario, question: str) -> str:
    """Name what is measured: "the hazard ratio", or for a difference "the effect"."""
    if scenario.scale != "ratio":
        return "the effect"
    return f"the {scenario.unit_of(question or None)[1] or 'ratio'}"


def level(scenario: Scenario, effect: float, question: str = "") -> str:
    """Give an effect as its users say it: a ratio of "1.3", or "0.9 percentage points"."""
    if scenario.scale == "ratio":
        return _short(math.exp(min(effect, _LARGEST_LOG)), 3 if abs(effect) > 0.05 else 4)
    factor, unit = scenario.unit_of(question or None)
    return f"{_short(factor * effect)} {unit}".rstrip()


def beyond(scenario: Scenario, prospect: Prospect, effect: float) -> str:
    """Such as "the hazard ratio is below 1.3"."""
    threshold = level(scenario, prospect.threshold, prospect.question)
    return f"{subject(scenario, prospect.question)} is {prospect.side(effect)} {threshold}"


def an_effect(scenario: Scenario, effect: float, question: str) -> str:
    """Such as "a ratio of 1.3" or "an effect of 2 points"."""
    what = "a ratio" if scenario.scale == "ratio" else "an effect"
    return f"{what} of {level(scenario, effect, question)}"


def shift(scenario: Scenario, distance: float, question: str = "") -> str:
    """Give a distance between two effects: "12%" for ratios, or "0.9 percentage points"."""
    if scenario.scale != "ratio":
        return level(scenario, distance, question)
    factor = math.exp(min(distance, _LARGEST_LOG))
    return percent(factor - 1) if factor < 2 else f"a factor of {_short(factor)}"


def within(scenario: Scenario, width: float, question: str = "", *, cell: bool = False) -> str:
    """Give an interval by its half-width: "±12%", "a factor of 1.8" or "±0.9 percentage points".

    In a table's `cell` it has no unit and no space.
    """
    if math.isinf(width):
        return "unknown" if cell else "no limits"
    if scenario.scale == "ratio" and width / 2 > math.log(_NEARLY_SYMMETRIC):
        factor = _short(math.exp(min(width / 2, _LARGEST_LOG)))
        return f"×/÷{factor}" if cell else f"a factor of {factor}"
    words = shift(scenario, width / 2, question)
    return "±" + (words.split()[0] if cell else words)


def _short(value: float, digits: int = 3) -> str:
    """Format a number without trailing zeros, so that a margin of 1.3 reads as it was typed."""
    text = number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def size(study: Study, funded: Funded, *, events: bool = True) -> str:
    """Give a funded study's size: "234 villages of 15 households", or its number of copies."""
    if funded.units is None:
        return f"{funded.copies:,}"
    words = _counted(funded.units, study.unit_name, "unit")
    if funded.clusters and funded.cluster_size:
        clusters = _counted(funded.clusters, study.cluster_name, "cluster")
        words = f"{clusters} of {_counted(funded.cluster_size, study.unit_name, 'unit')}"
    if events and funded.events is not None:
        words += f", {count(funded.events, 'event')} expected"
    return words if funded.copies == 1 else f"{funded.copies:,} × {words}"


def _counted(how_many: int, name: str | None, default: str) -> str:
    return f"{how_many:,} {name}" if name else count(how_many, default)


def change(before: float, after: float, more: str = "higher", less: str = "lower") -> str:
    """Such as "12% higher"."""
    if not (0 < before < math.inf and after < math.inf):
        return more if after > before else less
    if abs(after / before - 1) < 5e-5:
        return "the same"
    return f"{percent(abs(after / before - 1))} {more if after > before else less}"


def outcome(plan: Portfolio, other: Portfolio, objective: str) -> str:
    """Say what another portfolio gives, by the objective's measure and beside this plan."""
    scenario = plan.scenario
    if objective == "value" and other.net_value is not None and plan.net_value is not None:
        gain = other.net_value - plan.net_value
        beside = f"{worth(abs(gain))} {'more' if gain > 0 else 'less'}"
        if math.isclose(other.net_value, plan.net_value):
            beside = "the same"
        return (
            f"a net value of {worth(other.net_value)} {scenario.currency}".strip() + f" ({beside})"
        )
    if len(plan.prospects) > 1:
        if not other.answered or other.answered != plan.answered:
            return f"an answer to {len(other.answered):,} of {len(plan.prospects):,} questions"
        widths = change(plan.answered_width, other.answered_width, "wider", "narrower")
        return f"intervals that are {widths} on average"
    if objective == "variance":
        return f"an SE of {number(other.se)} ({change(plan.se, other.se)})"
    if math.isinf(other.width):
        return "no interval"
    interval = within(scenario, other.width, other.prospect.question)
    return f"an interval of {interval} ({change(plan.width, other.width, 'wider', 'narrower')})"


def differences(before: Portfolio, after: Portfolio) -> str:
    """What a second portfolio buys more and less of, as one clause."""
    old, new = ({line.name: line for line in each.funded} for each in (before, after))
    studies = {study.name: study for study in (*before.studies, *after.studies)}
    added: list[str] = []
    dropped: list[str] = []
    resized: list[str] = []
    for name, study in sorted(studies.items()):
        had, has = old.get(name), new.get(name)
        if not study.is_sized:
            copies = [line.copies if line else 0 for line in (had, has)]
            if step := copies[1] - copies[0]:
                phrase = f"'{name}'" if max(copies) == 1 else f"{abs(step):,} × '{name}'"
                (added if step > 0 else dropped).append(phrase)
        elif has is None:
            dropped.append(f"'{name}'")
        elif has != had:
            (resized if had else added).append(f"'{name}' with {size(study, has, events=False)}")
    changes = {"adds": added, "runs": resized, "drops": dropped}
    clauses = [f"{verb} {listed(names, '; ')}" for verb, names in changes.items() if names]
    return ", and ".join(clauses) or "buys the same"


def selected(portfolio: Portfolio) -> list[dict[str, Any]]:
    """Return the funded studies as they stand in JSON."""
    return entries(portfolio.funded)


def entries(funded: list[Funded]) -> list[dict[str, Any]]:
    found = []
    for study in funded:
        entry = {"name": study.name, "count": study.copies, "se": study.se}
        if study.units is not None:
            entry["units"] = study.units
        if study.clusters is not None:
            entry |= {"clusters": study.clusters, "cluster_size": study.cluster_size}
        if study.events is not None:
            entry["events"] = study.events
        found.append(entry)
    return found


def figures(portfolio: Portfolio) -> dict[str, Any]:
    """Return a portfolio as it stands in JSON: what it buys, costs and tells."""
    fields = {
        "cost": portfolio.cost,
        "se": portfolio.se,
        "precision": portfolio.precision,
        "width": portfolio.width,
        "selected": selected(portfolio),
        "setups": portfolio.setups,
    }
    if portfolio.value is not None:
        fields["value"] = portfolio.value
        fields["net_value"] = portfolio.net_value
        fields["perfect_value"] = portfolio.perfect_value
    if portfolio.scenario.questions:
        fields["questions"] = {
            name: {"se": prospect.se, "width": prospect.width, "value": prospect.value}
            for name, prospect in portfolio.prospects.items()
        }
    return fields

"""Portfolios in words and in JSON, for every command that shows one."""

import math
from collections import Counter
from typing import Any

from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.refusals import listed
from planner.report.numbers import count, money, number, percent
from scenarios.model import Scenario

_NOUNS = {
    "experiment": ("experiment", "experiments"),
    "observational": ("observational study", "observational studies"),
    "calibration": ("calibration study", "calibration studies"),
}
_LARGEST_LOG = 50


def amount(scenario: Scenario, value: float) -> str:
    return f"{money(value)} {scenario.currency}".rstrip()


def joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def mix(portfolio: Portfolio) -> str:
    """Such as "1 experiment and 12 calibration studies"."""
    copies = Counter[str]()
    for study, purchase in zip(portfolio.studies, portfolio.selected, strict=True):
        copies[study.kind] += purchase.copies
    return joined([count(copies[kind], *nouns) for kind, nouns in _NOUNS.items() if copies[kind]])


def effect_size(scenario: Scenario, effect: float) -> str:
    """An effect on the analysis scale, with its ratio where it is a log."""
    if scenario.scale != "ratio" or not abs(effect) < _LARGEST_LOG:
        return number(effect)
    digits = 3 if abs(effect) > 0.05 else 4
    return f"{number(effect)} (a ratio of {number(math.exp(effect), digits)})"


def change(before: float, after: float, more: str = "higher", less: str = "lower") -> str:
    """Such as "12% higher"."""
    if not (0 < before < math.inf and after < math.inf):
        return more if after > before else less
    if abs(after / before - 1) < 5e-5:
        return "the same"
    return f"{percent(abs(after / before - 1))} {more if after > before else less}"


def outcome(plan: Portfolio, other: Portfolio) -> str:
    """Another plan's SE, and its interval too where that tells another story."""
    words = f"an SE of {number(other.se)} ({change(plan.se, other.se)})"
    if (other.se - plan.se) * (other.width - plan.width) < 0:
        interval = change(plan.width, other.width, "wider", "narrower")
        return f"{words}, but a real interval that is {interval}"
    return words


def differences(before: Portfolio, after: Portfolio) -> str:
    """What a second portfolio buys more and less of, as one clause."""
    old, new = ({p.name: p for p in portfolio.selected} for portfolio in (before, after))
    added: list[str] = []
    dropped: list[str] = []
    for name in sorted(old.keys() | new.keys()):
        had, has = ((p[name].units or p[name].copies) if name in p else 0 for p in (old, new))
        step = abs(has - had)
        if (old.get(name) or new[name]).units:
            phrase = f"{count(step, 'unit')} of '{name}'"
        else:
            phrase = f"'{name}'" if max(had, has) == 1 else f"{step:,} × '{name}'"
        if step:
            (added if has > had else dropped).append(phrase)
    clauses = [
        f"{verb} {listed(names)}" for verb, names in (("adds", added), ("drops", dropped)) if names
    ]
    return ", and ".join(clauses) or "buys the same"


def selected(portfolio: Portfolio) -> list[dict[str, Any]]:
    """Return the funded studies as they stand in JSON."""
    entries = []
    for study in portfolio.funded:
        entry = {"name": study.name, "count": study.copies}
        if study.units is not None:
            entry["units"] = study.units
        entries.append(entry)
    return entries

"""A policy's conditions in round numbers, and in words."""

import math
from itertools import pairwise

import numpy as np

from estimators.arrays import Floats
from planner.analysis.planning.words import subject
from planner.analysis.stages.decision_list import Box, Clause, DecisionList
from planner.analysis.stages.trials import Signal
from scenarios.model import Scenario

Ends = tuple[float, float]


def rounded(
    scenario: Scenario, rules: DecisionList, signals: tuple[Signal, ...], values: Floats
) -> DecisionList:
    """Round each limit as the report shows it, so that the words are the policy."""

    def limit(signal: int, value: float) -> float:
        if math.isinf(value):
            return value
        if signals[signal].of == "spread":
            return float(f"{value:.2g}")
        # A step of at most a twentieth of the estimate's SD moves few draws.
        shown = math.exp(value) if scenario.scale == "ratio" else value
        step = (
            values[:, signal].std() / 20 * (min(shown, 1.0) if scenario.scale == "ratio" else 1.0)
        )
        shown = round(shown, -math.floor(math.log10(step)))
        return math.log(shown) if scenario.scale == "ratio" and shown > 0 else shown

    clauses = (
        Clause({s: (limit(s, low), limit(s, high)) for s, (low, high) in box.items()}, choice)
        for box, choice in rules.clauses
    )
    return DecisionList(tuple(clauses), rules.otherwise)


def only_signal(rules: DecisionList) -> int | None:
    """Return the signal that the rules look at, if there is just one."""
    used = {signal for clause in rules.clauses for signal in clause.box}
    return used.pop() if len(used) == 1 else None


def intervals(rules: DecisionList, signal: int) -> list[tuple[Ends, int]]:
    """Return the choice in each interval of the only signal, from the lowest to the highest."""
    limits = {end for clause in rules.clauses for end in clause.box[signal]}
    found: list[tuple[Ends, int]] = []
    for low, high in pairwise(sorted(limits | {-math.inf, math.inf})):
        choice = int(rules.choices(np.full((1, signal + 1), low))[0])
        if found and found[-1][1] == choice:
            low = found.pop()[0][0]
        found.append(((low, high), choice))
    return found


def conditions(scenario: Scenario, rules: DecisionList, signals: tuple[Signal, ...]) -> list[str]:
    """Return for each choice, from 0, the finding that leads to it.

    With several signals the choices must be in the order of the clauses, which the words keep.
    """
    if not rules.clauses:
        return ["whatever the results"]
    if (only := only_signal(rules)) is not None:
        spans: dict[int, list[str]] = {}
        for ends, choice in intervals(rules, only):
            spans.setdefault(choice, []).append(_span(scenario, signals[only], ends))
        name = signal_name(scenario, signals[only])
        return [f"if {name} is {', or '.join(spans[choice])}" for choice in sorted(spans)]
    clauses = [_box(scenario, signals, clause.box) for clause in rules.clauses]
    return [f"if {clauses[0]}", *(f"otherwise, if {words}" for words in clauses[1:]), "otherwise"]


def signal_name(scenario: Scenario, signal: Signal) -> str:
    if signal.of == "spread":
        several = len(scenario.all_families) > 1
        return f"the spread of the '{signal.name}' controls" if several else "the controls' spread"
    if len(scenario.questions) > 1:
        return f"the calibrated estimate for '{signal.name}'"
    return f"the calibrated estimate of {subject(scenario, signal.name)}"


def signal_value(scenario: Scenario, signal: Signal, value: float, digits: int = 6) -> str:
    """Give a spread on the analysis scale, and an estimate as the user writes a threshold."""
    if signal.of == "estimate" and scenario.scale == "ratio":
        value = math.exp(min(value, 700.0))
    return f"{value:z,.{digits}g}"


def _box(scenario: Scenario, signals: tuple[Signal, ...], box: Box) -> str:
    return " and ".join(
        f"{signal_name(scenario, signals[index])} is {_span(scenario, signals[index], ends)}"
        for index, ends in sorted(box.items())
    )


def _span(scenario: Scenario, signal: Signal, ends: Ends) -> str:
    low, high = (signal_value(scenario, signal, end) for end in ends)
    if math.isinf(ends[0]):
        return f"below {high}"
    return f"{low} or above" if math.isinf(ends[1]) else f"from {low} to {high}"

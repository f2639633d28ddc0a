"""State each of a scenario's rules, once, as rows over the problem's columns."""

import math
from collections import defaultdict

import numpy as np

from planner.solvers.model.layout import Layout
from planner.solvers.model.rules import Rule, RuleBook, Rules
from scenarios.model import Scenario, Study
from scenarios.prerequisites import Prerequisites
from scenarios.sizing import Sizing
from scenarios.validation.fields import KINDS


def state_rules(scenario: Scenario, layout: Layout, prerequisites: Prerequisites) -> Rules:
    book = RuleBook()
    _counts(book, scenario, layout)
    _sizes(book, layout)
    _prerequisites(book, layout, prerequisites)
    _pairs(book, scenario, layout)
    _exclusions(book, scenario, layout, prerequisites)
    _limits(book, scenario, layout)
    _deadline(book, scenario, layout, prerequisites)
    return book.rules()


def plain(amount: float) -> str:
    """An amount as the user would have written it."""
    return f"{amount:,.15g}"


def limit_terms(scenario: Scenario, layout: Layout, name: str) -> tuple[dict[int, float], float]:
    """What each column uses of a resource or kind, and what returned copies have used."""
    studies = enumerate(layout.studies)
    if name not in KINDS:
        return {column: study.uses[name] for column, study in studies if name in study.uses}, 0.0
    terms = {column: 1.0 for column, study in studies if study.kind == name}
    returned = scenario.progress.returned.items()
    return terms, sum(copies for study, copies in returned if layout.column[study] in terms)


def _counts(book: RuleBook, scenario: Scenario, layout: Layout) -> None:
    for column, study in layout.ruled.items():
        if study.min_count:
            rule = Rule(f"'{study.name}' must be funded (min_count = {study.min_count})")
            still = study.min_count - scenario.progress.returned[study.name]
            book.at_least(rule, {column: 1.0}, still)
        elif study.max_count == 0:
            rule = Rule(f"'{study.name}' is ruled out (max_count = 0)", "barred")
            book.at_most(rule, {column: 1.0}, 0.0)


def _sizes(book: RuleBook, layout: Layout) -> None:
    sized, labels = layout.sized, []
    if not sized.sizings:
        return
    columns, firsts, numbers = np.unique(sized.study, return_index=True, return_counts=True)
    for column, first, number in zip(
        columns.tolist(), firsts.tolist(), numbers.tolist(), strict=True
    ):
        study = layout.studies[column]
        labels.append(
            [
                Rule(f"'{study.name}' has units only if funded", "definition"),
                Rule(_least_size(study, sized.sizings[first])),
            ]
        )
        if number > 1:
            one_size = Rule(f"'{study.name}' has one cluster size", "definition")
            book.exactly_one(one_size, sized.switch[first : first + number], column)
    funded, least = np.array(labels, dtype=object).repeat(numbers, axis=0).T.tolist()
    book.each_needs(funded, sized.steps, sized.switch)
    book.each_at_least(least, sized.steps, sized.switch, sized.sizings.min_steps)


def _least_size(study: Study, sizing: Sizing) -> str:
    if study.units is not None:
        return f"'{study.name}' has {plain(study.units)} units (units)"
    least = study.unit_range[0]
    if least > sizing.units(sizing.min_steps - 1):
        return f"'{study.name}' needs at least {plain(least)} units (min_units)"
    steps = "clusters" if sizing.cluster_size else "units"
    return f"'{study.name}' needs at least {plain(sizing.min_steps)} {steps} to estimate its own SE"


def _prerequisites(book: RuleBook, layout: Layout, prerequisites: Prerequisites) -> None:
    for name in sorted(prerequisites.needs):
        if name not in layout.column:
            continue
        for need in sorted(set(prerequisites.waits_for(name))):
            rule = Rule(f"'{name}' requires '{need}'")
            book.needs(rule, layout.column[name], layout.column[need])


def _pairs(book: RuleBook, scenario: Scenario, layout: Layout) -> None:
    controls = defaultdict(list)
    for column, study in layout.ruled.items():
        if study.pairs_with:
            controls[scenario.progress.result_name(study.pairs_with)].append(column)
    paired = {result.pairs_with for result in scenario.progress.results}
    for partner, columns in controls.items():
        terms = dict.fromkeys(columns, 1.0)
        if partner in paired:
            book.at_most(Rule(f"'{partner}' has its paired control already", "barred"), terms, 0.0)
        elif len(columns) > 1:
            rule = Rule(f"'{partner}' can have only one paired control")
            if partner in scenario.progress.done:
                book.at_most(rule, terms, 1.0)
            else:
                # At most as many controls as copies of the study: tighter than "at most 1".
                book.at_most(rule, terms | {layout.column[partner]: -1.0}, 0.0)


def _exclusions(
    book: RuleBook, scenario: Scenario, layout: Layout, prerequisites: Prerequisites
) -> None:
    for column, flag in layout.flags.items():
        book.needs(Rule(f"'{layout.names[column]}' is funded", "definition"), column, flag)
    excluding = (study for study in layout.ruled.values() if study.excludes)
    pairs = {(min(s.name, other), max(s.name, other)) for s in excluding for other in s.excludes}
    for pair in sorted(pairs):
        text = f"'{pair[0]}' and '{pair[1]}' exclude each other"
        met = [name for name in pair if name in prerequisites.met]
        if not met:
            columns = (layout.column[name] for name in pair)
            terms = {layout.flags.get(column, column): 1.0 for column in columns}
            book.at_most(Rule(text), terms, 1.0)
        # What is done cannot be undone, so two results that exclude each other are no conflict.
        for done in met:
            other = pair[1] if done == pair[0] else pair[0]
            if other in layout.column:
                rule = Rule(f"{text}, and '{done}' is done", "barred")
                book.at_most(rule, {layout.column[other]: 1.0}, 0.0)


def _limits(book: RuleBook, scenario: Scenario, layout: Layout) -> None:
    for name, limit in sorted(scenario.limits.items()):
        terms, used = limit_terms(scenario, layout, name)
        key = f"limits.{name}"
        what = f"the number of {name} studies" if name in KINDS else f"the use of {name}"
        if limit.max < math.inf:
            rule = Rule(f"{what} is at most {plain(limit.max)} ({key})", key=key)
            book.at_most(rule, terms, max(0.0, limit.max - used))
        if limit.min > used:
            note = "; completed studies use none" if name not in KINDS and scenario.results else ""
            rule = Rule(f"{what} is at least {plain(limit.min)} ({key}{note})", key=key)
            book.at_least(rule, terms, limit.min - used)


def _deadline(
    book: RuleBook, scenario: Scenario, layout: Layout, prerequisites: Prerequisites
) -> None:
    if (deadline := scenario.deadline_months) is None:
        return
    for column, name in enumerate(layout.names):
        if (finish := prerequisites.finish(name)) > deadline:
            text = f"'{name}' cannot end before month {plain(finish)}"
            rule = Rule(
                f"{text} (deadline_months = {plain(deadline)})", "barred", "deadline_months"
            )
            book.at_most(rule, {column: 1.0}, 0.0)

"""What a plan's figures rest on, for the end of a page."""

import math

from estimators.design import BiasModel
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.refusals import listed
from planner.analysis.planning.words import amount
from planner.report.document import Block, Column, Facts, Table, Text
from planner.report.numbers import count, money, number
from planner.solvers.model.scenario_rules import plain
from scenarios.model import Scenario
from scenarios.parts import Family

_SOURCES = {
    "stated": "as the scenario states",
    "learnt": "learnt from the completed controls",
    "assumed": "the default, as found in real networks of databases",
}


def assumptions(portfolio: Portfolio) -> list[Block]:
    scenario, design = portfolio.scenario, portfolio.design
    scale = "ratios, with SEs of their logs" if scenario.scale == "ratio" else "differences"
    limited = math.isfinite(portfolio.budget)
    items = [
        ("Budget", amount(scenario, portfolio.budget) if limited else "whatever the target needs"),
        ("On offer", count(len(scenario.studies), "candidate")),
        ("Completed", count(len(scenario.results), "study", "studies")),
        ("Effects", scale),
        ("Spread among experiments", number(scenario.experiment_sd)),
    ]
    if scenario.deadline_months is not None:
        items.append(("Deadline", f"{plain(scenario.deadline_months)} months"))
    if design.families:
        items.append(("Correlation of biases", _correlation(portfolio)))
    blocks: list[Block] = [Facts("The scenario", items)]
    if any(
        question.threshold is not None or question.belief
        for question in scenario.questions.values()
    ):
        blocks.append(_questions(scenario))
    if design.families:
        titles = ("Spread of bias", "Mismatch")
        columns = [Column("Family", False), *map(Column, titles), Column("Mean bias", False)]
        rows = [
            [
                name,
                _spread(model, scenario.all_families[name]),
                number(model.mismatch_sd),
                f"{number(model.bias_mean)}, SE {number(model.bias_mean_se)}"
                if model.bias_mean_se < math.inf
                else "not stated",
            ]
            for name, model in zip(portfolio.families, design.families, strict=True)
        ]
        blocks.append(Table("Families", columns, rows))
    text = (
        "Each study has the SE stated or derived for it. A family's observational studies and "
        "controls draw their biases from one normal distribution, and the mismatch is a further "
        "bias that no control sees. Studies of one question share both, by the correlation. A mean "
        "bias that is not stated is measured by the controls and the past comparisons."
    )
    return [*blocks, Text(text, "note")]


def _spread(model: BiasModel, family: Family) -> str:
    if family.bias_sd_range:
        return f"{number(model.bias_sd)} ({' to '.join(map(plain, family.bias_sd_range))})"
    return number(model.bias_sd) + " (known)" * model.bias_sd_known


def _correlation(portfolio: Portfolio) -> str:
    words = f"{portfolio.bias_correlation:.3g}: {_SOURCES[portfolio.correlation_source]}"
    within = zip(portfolio.families, portfolio.design.family_correlations.tolist(), strict=True)
    own = [
        f"{value:.3g} within '{name}'"
        for name, value in within
        if value > portfolio.bias_correlation
    ]
    return f"{words}; {listed(own)}" if own else words


def _questions(scenario: Scenario) -> Table:
    """Return the questions as the scenario states them."""
    titles = ["Threshold", "Belief, 95%", "Stake" if scenario.has_stakes else "Weight"]
    rows = [
        [
            name,
            question.unit,
            "no effect" if question.threshold is None else plain(question.threshold),
            " to ".join(map(plain, question.belief or ())),
            plain(question.weight) if question.stake is None else money(question.stake),
        ]
        for name, question in scenario.questions.items()
    ]
    columns = [Column("Question", False), Column("Unit", False), *map(Column, titles)]
    kept = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    if len(rows) == 1 and not scenario.has_stakes:
        # One question has nothing to be weighed against.
        kept.pop()
    return Table("Questions", [columns[i] for i in kept], [[row[i] for i in kept] for row in rows])

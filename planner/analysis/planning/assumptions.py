"""What a plan's figures rest on, for the end of a page."""

import math

from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.words import amount
from planner.report.document import Block, Column, Facts, Table, Text
from planner.report.numbers import count, number
from planner.solvers.model.scenario_rules import plain


def assumptions(portfolio: Portfolio) -> list[Block]:
    scenario, design = portfolio.scenario, portfolio.design
    scale = "ratios, with SEs of their logs" if scenario.scale == "ratio" else "differences"
    items = [
        ("Budget", amount(scenario, portfolio.budget)),
        ("On offer", count(len(scenario.studies), "candidate")),
        ("Completed", count(len(scenario.results), "study", "studies")),
        ("Effects", scale),
        ("Spread among experiments", number(scenario.experiment_sd)),
    ]
    if scenario.deadline_months is not None:
        items.append(("Deadline", f"{plain(scenario.deadline_months)} months"))
    blocks: list[Block] = [Facts("The scenario", items)]
    if design.families:
        titles = ("Spread of bias", "Mismatch")
        columns = [Column("Family", False), *map(Column, titles), Column("Mean bias", False)]
        rows = [
            [
                name,
                number(model.bias_sd) + " (known)" * model.bias_sd_known,
                number(model.mismatch_sd),
                f"{number(model.bias_mean)}, SE {number(model.bias_mean_se)}"
                if model.bias_mean_se < math.inf
                else "unknown",
            ]
            for name, model in zip(portfolio.families, design.families, strict=True)
        ]
        blocks.append(Table("Families", columns, rows))
    text = (
        "Studies are independent and measure one effect, each with the SE stated for it. Apart "
        "from the mismatch, a family's observational studies and controls draw their biases from "
        "one normal distribution."
    )
    return [*blocks, Text(text, "note")]

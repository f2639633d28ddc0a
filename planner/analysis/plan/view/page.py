"""A plan's report: the first screen, the details, and the page for a committee."""

from collections.abc import Iterator

from planner.analysis.plan.result import Checks, PlanData, Reasons
from planner.analysis.plan.view import alternatives, facts, figures, funding, reasons, summary
from planner.analysis.planning.assumptions import assumptions
from planner.analysis.planning.refusals import listed
from planner.report.document import Block, Report, Text

_MOST_NOTES = 20


def report(plan: PlanData) -> Report:
    """Return as much of the report as the plan's explanations allow. It needs its `checks`."""
    assert plan.checks is not None
    blocks = [*first_screen(plan), *reasons.answers(plan), *figures.intervals(plan, plan.checks)]
    if plan.reasons is None:
        return Report(plan.scenario.name, blocks, assumptions(plan))
    return Report(
        title=plan.scenario.name,
        blocks=blocks,
        assumptions=assumptions(plan),
        details=list(_details(plan, plan.checks, plan.reasons)),
        page=list(_page(plan, plan.checks, plan.reasons)),
    )


def first_screen(plan: PlanData) -> Iterator[Block]:
    """Yield what is known as soon as the plan is: the first screen without the answers to why."""
    assert plan.checks is not None
    yield summary.advice(plan)
    yield from summary.cautions(plan, plan.checks)
    if len(plan.prospects) > 1:
        yield funding.by_question(plan, plan.checks, whole=False)
    else:
        yield from funding.shopping_list(plan)
    yield facts.facts(plan, plan.checks)
    yield from summary.notes(plan)
    yield from reasons.own_plan(plan)


def later_blocks(plan: PlanData, *, details: bool) -> Iterator[Block]:
    """Yield what follows `first_screen` in the terminal."""
    yield from reasons.answers(plan)
    if details and plan.checks and plan.reasons:
        yield from _details(plan, plan.checks, plan.reasons)


def _details(plan: PlanData, checks: Checks, found: Reasons) -> Iterator[Block]:
    yield from facts.detectable(plan)
    if len(plan.prospects) >= funding.FIRST_ROWS:
        yield funding.by_question(plan, checks, whole=True)
    if plan.selected:
        yield funding.every_study(plan, found.breakdown)
    yield from funding.subtotals(plan, found.breakdown)
    yield from alternatives.beside(plan, checks, found)
    yield from reasons.what_would_change(plan, checks, found)
    yield from funding.schedule(plan, checks.schedule)
    yield from _notes(plan, found)


def _page(plan: PlanData, checks: Checks, found: Reasons) -> Iterator[Block]:
    yield summary.advice(plan)
    yield from figures.intervals(plan, checks)
    yield from summary.cautions(plan, checks)
    yield facts.facts(plan, checks)
    yield from facts.detectable(plan)
    yield from reasons.own_plan(plan)
    if len(plan.prospects) > 1:
        is_pictured = len(plan.prospects) <= figures.MOST_QUESTIONS
        yield funding.by_question(plan, checks, whole=True, now=not is_pictured)
    if plan.selected:
        yield funding.purchases(plan, found.breakdown)
    yield from figures.frontier(plan)
    yield from reasons.what_would_change(plan, checks, found)
    yield from reasons.answers(plan)
    yield from alternatives.beside(plan, checks, found)
    if len(plan.selected) > 1:
        yield funding.contributions(plan, found.breakdown)
    if len(found.breakdown.items) > funding.FIRST_ROWS:
        yield from funding.subtotals(plan, found.breakdown)
    yield from funding.schedule(plan, checks.schedule)
    yield from _notes(plan, found)


def _notes(plan: PlanData, found: Reasons) -> Iterator[Block]:
    notes = [*plan.revisions, *plan.scenario.notes]
    if idle := [f"'{name}'" for name in found.unused_setups]:
        notes.append(f"Nothing requires these set-ups, so no plan pays for them: {listed(idle)}.")
    yield from (Text(note, "note") for note in notes[:_MOST_NOTES])

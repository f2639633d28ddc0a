"""Words and rows that the reports on many plans share."""

from collections.abc import Iterator, Sequence

from estimators.errors import option
from planner.analysis.planning.refusals import listed
from planner.analysis.result import Row
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.summary import Summary
from planner.report.document import Text
from planner.report.numbers import count
from planner.solvers.model.problem import Purchase
from scenarios.model import Scenario

_MOST_FAMILIES_NAMED = 3


def mix_words(mix: Mix | None, *, named: bool = True) -> str:
    """Describe a mix, such as "experiments + claims". Unless `named`, only its kind."""
    if mix is None:
        return "no plan"
    if mix.families and not named:
        return "mixed" if mix.experiments else "observational only"
    parts = list(mix.families)
    if len(parts) > _MOST_FAMILIES_NAMED:
        parts = [count(len(parts), "family", "families")]
    if not parts:
        return "experiments only" if mix.experiments else "nothing more"
    if mix.experiments:
        parts.insert(0, "experiments")
    return " + ".join(parts)


def shift_words(before: Mix | None, after: Mix | None, *, named: bool) -> str:
    """Say what a change of mix takes in and drops, such as "adds claims; drops experiments"."""
    if after is None:
        return "no plan"
    if before is None:
        return f"first plan: {mix_words(after, named=named)}"
    old, new = _parts(before, named), _parts(after, named)
    moves = {
        "adds": [part for part in new if part not in old],
        "drops": [part for part in old if part not in new],
    }
    words = "; ".join(f"{verb} {listed(parts)}" for verb, parts in moves.items() if parts)
    return words or "funds other families"


def _parts(mix: Mix, named: bool) -> list[str]:
    parts = ["experiments"] if mix.experiments else []
    if mix.families:
        parts += mix.families if named else ["observational"]
    return parts + [f"'{name}'" for name in mix.questions]


def mix_fields(mix: Mix | None) -> dict[str, object] | None:
    if mix is None:
        return None
    fields = {"kind": mix.kind, "experiments": mix.experiments, "families": mix.families}
    return fields | {"questions": mix.questions} if mix.questions else fields


def size(purchase: Purchase) -> int:
    """Return the units of a sized study, and the copies of any other."""
    return purchase.units or purchase.copies


def caveats(plans: Sequence[Summary], interrupted: bool) -> Iterator[Text]:
    """Say what Ctrl-C or the clock cut short."""
    if interrupted:
        yield Text("Interrupted: this is what had finished.", "warning")
    if stopped := sum(plan.stopped == "time limit" for plan in plans):
        yield Text(
            f"{count(stopped, 'plan')} reached the time limit before being proven best. "
            f"Raise {option('time_limit')}.",
            "warning",
        )


def notes(scenarios: Sequence[Scenario]) -> Iterator[Text]:
    """Name the rows and the columns of the scenarios' tables that were not read."""
    for note in dict.fromkeys(note for scenario in scenarios for note in scenario.notes):
        yield Text(note, "note")


def trades(plans: Sequence[Summary]) -> Iterator[Text]:
    if traded := sum(plan.traded for plan in plans):
        yield Text(
            f"In {count(traded, 'case')}, the plan gives up some precision for a narrower real "
            "interval, so another can have a lower SE. --json gives each gap.",
            "note",
        )


def with_studies(rows: Sequence[tuple[Row, Summary | None]]) -> list[Row]:
    """Add to each row how much its plan buys of every study that any of the plans funds."""
    names = sorted({purchase.name for _, plan in rows if plan for purchase in plan.selected})
    whole = []
    for own, plan in rows:
        bought = {purchase.name: size(purchase) for purchase in plan.selected} if plan else {}
        row = dict(own)
        for name in names:
            # A study may be called "cost".
            title = f"{name} (study)" if name in own else name
            row[title] = bought.get(name, 0) if plan else None
        whole.append(row)
    return whole

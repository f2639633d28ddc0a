"""Words and rows that the reports on many plans share."""

from collections.abc import Iterator, Sequence

from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan
from planner.analysis.sweeps.mixes import Mix
from planner.report.document import Text
from planner.report.files import csv_text
from planner.report.numbers import count
from planner.solvers.model.problem import Purchase

_MOST_FAMILIES_NAMED = 3


def mix_words(mix: Mix | None, *, named: bool = True) -> str:
    """Such as "experiments + claims". Unless `named`, only its kind."""
    if mix is None:
        return "no plan"
    if mix.families and not named:
        return "mixed" if mix.experiments else "observational only"
    families = list(mix.families)
    if len(families) > _MOST_FAMILIES_NAMED:
        families = [count(len(families), "family", "families")]
    if not families:
        return "experiments only" if mix.experiments else "nothing more"
    return " + ".join(["experiments"] * mix.experiments + families)


def shift_words(before: Mix | None, after: Mix | None, *, named: bool) -> str:
    """What a change of mix takes in and drops, such as "adds claims, drops experiments"."""
    if before is None or after is None:
        return "no plan" if after is None else f"first plan: {mix_words(after, named=named)}"
    old, new = (
        ["experiments"] * mix.experiments
        + (list(mix.families) if named else ["observational"][: len(mix.families)])
        for mix in (before, after)
    )
    moves = {"adds": [x for x in new if x not in old], "drops": [x for x in old if x not in new]}
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in moves.items() if names)


def mix_fields(mix: Mix | None) -> dict[str, object] | None:
    return mix and {"kind": mix.kind, "experiments": mix.experiments, "families": mix.families}


def size(purchase: Purchase) -> int:
    """Units of a sized study, and copies of any other."""
    return purchase.units or purchase.copies


def caveats(plans: Sequence[Plan], interrupted: bool) -> Iterator[Text]:
    if interrupted:
        yield Text("Interrupted: this is what had finished.", "warning")
    if stopped := sum(plan.stopped == "time limit" for plan in plans):
        yield Text(
            f"{count(stopped, 'plan')} reached the time limit before being proven best. "
            "Raise --time-limit, or see each gap with --json.",
            "warning",
        )
    if traded := sum(plan.most_precise is not None for plan in plans):
        yield Text(
            f"In {count(traded, 'case')}, the plan gives up some precision for a narrower real "
            "interval, so another can have a lower SE. --json gives each gap.",
            "note",
        )


def plans_csv(
    header: Sequence[str], rows: Sequence[tuple[Sequence[object], Portfolio | None]]
) -> str:
    """Each row's own cells, and then how much its plan buys of each study that any plan funds."""

    def sizes(plan: Portfolio | None) -> dict[str, int]:
        return {p.name: size(p) for p in plan.problem.purchases(plan.counts)} if plan else {}

    names = sorted({name for _, plan in rows for name in sizes(plan)})

    def cells(own: Sequence[object], plan: Portfolio | None) -> list[object]:
        bought = sizes(plan)
        return [*own, *(bought.get(name, 0) if plan else None for name in names)]

    # A study may be called "cost".
    titles = [f"{name} (study)" if name in header else name for name in names]
    return csv_text([*header, *titles], (cells(own, plan) for own, plan in rows))

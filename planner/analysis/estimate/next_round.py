"""Whether more evidence would pay: plan the next round from the results just analysed."""

from estimators.errors import StudyfolioError
from planner.analysis.estimate.result import EstimatesData, NextRound
from scenarios.evidence.progress import result_fields

# In seconds. `plan` itself searches for longer, and gives its reasons.
TIME_LIMIT = 10.0


def plan_next_round(data: EstimatesData) -> NextRound | None:
    """Return the plan of the greatest net value, or None unless the questions have stakes.

    Groups that are analysed apart have no one next round, and get None too.
    """
    told, scenario = data.assumptions, data.assumptions.scenario
    if scenario is None or not scenario.has_stakes or data.questions.setting.any():
        return None
    verdicts = [*(answer.decision for answer in data.leading), *data.on_belief.values()]
    most = sum(verdict.expected_loss or 0.0 for verdict in verdicts if verdict)
    if not scenario.studies:
        return NextRound(None, most, note="List candidates in the scenario to see what would pay.")
    own_thresholds = all(
        answer.threshold == scenario.decision(name).threshold
        for name, answer in zip(data.questions.names, data.leading, strict=True)
        if answer.decision
    )
    if told.fixed or told.methods[0] != "calibrated" or not own_thresholds:
        note = "No plan is made, since options replace the scenario's assumptions."
        return NextRound(None, most, note=note)
    if set(data.questions.studies.family) - {"", *scenario.all_families}:
        return NextRound(None, most, note="To plan more, give the scenario these families.")

    from planner.analysis.plan.call import plan

    try:
        best = plan(
            scenario.replace(results=list(result_fields(data.questions.studies).values())),
            budget=most if scenario.budget is None else None,
            objective="value",
            time_limit=TIME_LIMIT,
        )
    except StudyfolioError as error:
        return NextRound(None, most, note=f"No plan could be made: {error.faults[0]}")
    value = best.value or 0.0
    pays = value > best.cost
    if not pays and best.stopped:
        return NextRound(None, most, note="The search for a plan that pays was cut short.")
    if not pays:
        return NextRound(False, most)
    names = tuple(purchase.name for purchase in best.selected)
    return NextRound(True, most, cost=best.cost, value=value, selected=names)

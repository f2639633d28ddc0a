"""Whether more evidence would pay: plan the next round from the results just analysed."""

from planner.analysis.estimate.result import EstimatesData, NextRound


def plan_next_round(data: EstimatesData) -> NextRound | None:
    """Return the verdict on buying more, or None unless a scenario's questions have stakes."""
    losses = [a.decision.expected_loss for a in data.leading if a.decision]
    if not losses or None in losses:
        return None
    return NextRound(pays=None, most_value=sum(loss or 0.0 for loss in losses))

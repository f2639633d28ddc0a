"""How large a bias that the controls miss would undo a plan's lead over experiments alone."""

import math

import numpy as np

from estimators import forecast, kernel
from estimators.arrays import Floats
from estimators.crossing import first_crossing
from estimators.design import Kind
from estimators.distributions import NOMINAL_SES, normal_below
from estimators.forecast import Programme
from planner.analysis.plan.result import Reliance
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.prospect import Prospect

# Missed biases to try, in SDs of the widest belief.
_GRID = np.append(0.0, np.geomspace(1e-3, 1e3, 60))


def by_question(plan: Portfolio, rival: Portfolio | None, most: int) -> dict[str, float]:
    """Return the missed bias at which each question's RMSE reaches its rival's.

    Questions on which no observational study bears are left out. Each takes a simulation, so
    only the `most` questions with the slightest leads are tried.
    """
    if not plan.buys_observational:
        return {}
    design = plan.design
    observed = set(design.question[design.kind == Kind.OBSERVATIONAL].tolist())
    names = [name for name, prospect in plan.prospects.items() if prospect.label in observed]
    if rival is None:
        return dict.fromkeys(names, math.inf)

    def lead(name: str) -> float:
        variances = rival.prospects[name].se ** 2 - plan.prospects[name].se ** 2
        return variances if variances > 0 else math.inf

    points = {}
    for name in sorted(names, key=lead)[:most]:
        ours, theirs = plan.prospects[name].programme, rival.prospects[name].programme
        points[name] = forecast.tipping_missed_bias(ours, theirs)
    return points


def of_results(plan: Portfolio) -> Reliance | None:
    """Compare a plan of experiments that counts completed observational studies with them alone."""
    if plan.buys_observational or len(plan.prospects) > 1:
        return None
    if not plan.precision or not _observational_share(plan.prospect):
        return None
    programme = _relevant(plan.prospect)
    design = programme.design
    alone = programme.take(
        np.flatnonzero((design.kind == Kind.EXPERIMENT) & (design.question == 0))
    )
    return Reliance(forecast.stated_width(alone), forecast.tipping_missed_bias(programme, alone))


def _relevant(prospect: Prospect) -> Programme:
    return prospect.programme.take(prospect.programme.relevant_rows())


def of_value(plan: Portfolio, rival: Portfolio | None) -> float:
    """Return the missed bias, of the worse sign, at which the net value falls to the rival's."""
    if rival is None:
        return math.inf
    ours, theirs = _decisions(plan), _decisions(rival)

    def is_behind(bias: Floats) -> np.ndarray:
        both = np.array([bias, -bias])
        lead = _gain(ours, both) - plan.cost - _gain(theirs, both) + rival.cost
        return (lead[0] <= 0) | (lead[1] <= 0)

    widest = max(prospect.width_before for prospect in plan.prospects.values()) / NOMINAL_SES
    return first_crossing(is_behind, widest * _GRID)


def _decisions(portfolio: Portfolio) -> Floats:
    """Return a column for each question that the studies inform: shape (4, questions).

    Its entries are the stake, the belief's distance above the threshold, the SD by which the
    studies move the belief, and how far a unit of missed bias moves it.
    """
    columns = []
    for name, prospect in portfolio.prospects.items():
        assert prospect.belief is not None
        mean, sd = prospect.belief
        moved = sd**2 - (prospect.width_after / NOMINAL_SES) ** 2
        if moved > 1e-12 * sd**2:
            stake = portfolio.scenario.questions[name].stake
            exposure = _observational_share(prospect) * moved / sd**2
            columns.append([stake, mean - prospect.threshold, math.sqrt(moved), exposure])
    return np.array(columns, dtype=float).reshape(-1, 4).T


def _observational_share(prospect: Prospect) -> float:
    """Return the weight of the observational studies in the estimate."""
    design = prospect.design
    if not ((design.kind == Kind.OBSERVATIONAL) & (design.question == 0)).any():
        return 0.0
    reduced, sums = kernel.reduced(_relevant(prospect).design)
    weights = reduced.pooled(sums).weights
    return float(weights[:-1].sum() / (weights.sum() or 1.0))


def _gain(decisions: Floats, bias: Floats) -> Floats:
    """Return the expected gain from deciding on beliefs that the bias has shifted unawares."""
    stake, distance, movement, exposure = decisions
    z = (distance + exposure * bias[..., None]) / movement
    density = np.exp(-0.5 * np.minimum(z**2, 1e3)) / math.sqrt(2 * math.pi)
    return (distance * normal_below(z) + movement * density - np.maximum(distance, 0.0)) @ stake

"""What a scenario's completed results amount to: the point from which the next plan starts."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from estimators.design import Design
from scenarios.draft import Draft
from scenarios.evidence.beliefs import updated_belief
from scenarios.evidence.so_far.record import ResultsSoFar

__all__ = ["ResultsSoFar", "results_so_far"]


@dataclass(frozen=True)
class _Keyed:
    """A scenario that equals any other with the same results and assumptions, whatever it costs."""

    key: tuple[object, ...]
    scenario: Draft = field(compare=False)


def results_so_far(scenario: Draft) -> ResultsSoFar:
    """Analyse a scenario's completed results as `estimate` does."""
    key = (
        scenario.progress.results,
        tuple(scenario.progress.returned.items()),
        tuple(scenario.all_families.items()),
        tuple(scenario.questions),
        scenario.experiment_sd,
        scenario.bias_correlation,
    )
    so_far = _analysed(_Keyed(key, scenario))
    beliefs = {
        name: updated_belief(scenario.decision(name), so_far.answers.get(name))
        for name in scenario.questions
    }
    return replace(so_far, beliefs=beliefs)


@lru_cache(maxsize=16)
def _analysed(keyed: _Keyed) -> ResultsSoFar:
    scenario = keyed.scenario
    families = tuple(sorted(scenario.all_families))
    design = Design(
        kind=np.zeros(0, np.int64),
        se=math.inf,
        family=0,
        families=[scenario.all_families[name].bias_model() for name in families],
        experiment_sd=scenario.experiment_sd,
        bias_correlation=scenario.bias_correlation,
    )
    start = ResultsSoFar(
        results=(),
        families=families,
        questions=tuple(scenario.questions) or ("",),
        design=design,
        analysis=design,
        estimates=np.zeros(0),
        credit=np.zeros(0),
        correlation_source="assumed" if scenario.bias_correlation is None else "stated",
        answers={},
        beliefs={},
        unknown_spreads=tuple(n for n in families if scenario.all_families[n].bias_sd is None),
        changes=(),
    )
    if not scenario.results:
        return start
    # The estimator and the readers are slow to import, and most scenarios have no results.
    from scenarios.evidence.so_far.learning import with_results

    return with_results(scenario, start)

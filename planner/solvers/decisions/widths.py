"""The interval that the real estimator will give each question of a plan."""

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.distributions import NOMINAL_SES
from planner.solvers.model.problem import Problem

# A real precision this close to the nominal one differs only by the forecast's numerical error.
_QUADRATURE_ERROR = 4e-3


def question_widths(problem: Problem, plans: Floats, questions: Ints | None = None) -> Floats:
    """Return the expected width of each question's 95% interval: shape (plans, questions).

    It is infinite where the plan gives the question no answer.
    """
    if questions is None:
        questions = np.arange(len(problem.pool.questions))
    widths = np.full((len(plans), len(questions)), np.inf)
    if not (plans.any() or len(problem.pool.completed)):
        return widths
    from estimators.forecast import expected_widths
    from estimators.forecast.programme import Programme, bearing_on_effect

    design, counts, pool_rows = problem.designs(plans)
    held = np.flatnonzero(counts.any(axis=0))
    design = design.take(held).replace(count=np.ones(len(held)))
    programme = Programme(design, serves=problem.pool.serves[pool_rows[held]])
    for place, question in enumerate(questions.tolist()):
        if not (design.question == question).any():
            continue
        asked = programme.asking(question).design
        rows = np.flatnonzero(bearing_on_effect(asked, asked.count > 0))
        # Plans that differ only in what this question cannot see are forecast once.
        distinct, which = np.unique(counts[:, held[rows]], axis=0, return_inverse=True)
        widths[:, place] = expected_widths(asked.take(rows), distinct)[which.ravel()]
    return widths


def real_precisions(widths: Floats, nominal: Floats) -> Floats:
    """Return the precision that these widths amount to, where that is below the nominal one."""
    real = (NOMINAL_SES / widths) ** 2
    return np.where(real < nominal * (1.0 - _QUADRATURE_ERROR), real, nominal)

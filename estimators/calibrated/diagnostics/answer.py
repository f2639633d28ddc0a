"""Checks of the answer as a whole: its held-out controls, its margin and its worth."""

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.data import data_blocks
from estimators.calibrated.effect import EffectPosterior
from estimators.calibrated.experiments import Experiments
from estimators.calibrated.posterior import Posterior
from estimators.calibrated.questions.layout import QuestionLayout
from estimators.calibrated.questions.network import Network
from estimators.calibrated.result import Calibrated, Inference
from estimators.crossing import first_crossing
from estimators.design import Design
from estimators.distributions import normal_quantile


def held_out_questions(design: Design, y: Floats) -> tuple[Ints, Floats]:
    """Answer each control that several families ask as the effect is, calibrated by the others.

    Returns their labels, and their p-values after any widening; NaN for one that has no answer.
    """
    [block] = data_blocks(y, design.se, design.count)[1]
    layout = QuestionLayout(design, block)
    network = Network.of(layout, layout.families(raise_mismatch=False)[0], hold_out=True)
    if not network.repeats:
        return np.zeros(0, int), np.zeros(0)
    p_values = []
    for questions in network.question_blocks():
        effect = network.held_out(questions, screen=True)
        tail = effect.product.tail(np.zeros(len(effect.informed)))
        p_values.append(np.where(effect.informed, 2.0 * tail, np.nan))
    return layout.repeat_columns[0], np.concatenate(p_values)


def tipping_mismatch(
    fit: Calibrated, level: float, posterior: Posterior | None = None, threshold: float = 0.0
) -> float:
    """The least `mismatch_sd`, in every family, at which a limit crosses `threshold`.

    Infinite if no mismatch would change the conclusion. Without the default method's `posterior`,
    the families' own answers are taken to be normal and independent.
    """
    used = [family for family in fit.families if np.isfinite(family.se)]
    if not used:
        return np.inf
    centre, se = np.nan_to_num(np.ravel(fit.experiments_estimate)), np.ravel(fit.experiments_se)
    if posterior is None:
        effect = EffectPosterior.of_independent(
            [FamilyLikelihood.normal(np.ravel(f.estimate), np.ravel(f.se) ** 2) for f in used],
            np.square([[family.mismatch_sd for family in used]]),
            Experiments.normal(centre, se**2),
        )
    else:
        effect = posterior.effect

    def conclusions(mismatch_sd: Floats) -> Floats:
        raised = effect.at_mismatches(np.maximum(mismatch_sd[:, None] ** 2, effect.floors))
        _, _, lower, upper = Inference(raised, level).interval
        return np.sign(lower - threshold) + np.sign(upper - threshold)

    concluded = conclusions(np.zeros(1))
    sizes = np.abs(
        [[f.estimate - threshold, f.se] for f in used] + [[centre[0] - threshold, se[0]]]
    )
    grid = np.geomspace(fit.se / 100, 1000 * sizes[np.isfinite(sizes)].max(), 48)
    grid[0] = 0.0
    return first_crossing(lambda mismatch_sd: conclusions(mismatch_sd) != concluded, grid)


def calibrated_worth(fit: Calibrated, level: float) -> float:
    """The SE of one more experiment that would narrow the interval as much as the families did."""
    # With few controls the tails are heavy, and `se` would make the evidence look better.
    width = max(float(fit.upper - fit.lower), float(np.spacing(abs(fit.estimate))), 1e-100)
    precision = (2 * normal_quantile((1.0 + level) / 2) / width) ** 2
    added = precision - float(fit.experiments_se) ** -2
    # Quadrature leaves a small difference even where the families add nothing.
    return added**-0.5 if added > 1e-3 * precision else np.inf

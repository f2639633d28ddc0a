"""Everything that calibrates a family, as controls that are each a question of their own."""

from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.design import Design, Kind


class ControlQuestions(NamedTuple):
    """Independent estimates of the families' mean biases, of variance `noise` + `loading`·γ².

    Attributes
    ----------
    linked
        The part of that variance, at the assumed spreads, that other families share.
    counts
        How many of each the plans hold: shape (plans, controls).
    """

    family: Ints
    noise: Floats
    loading: Floats
    linked: Floats
    counts: Floats

    def take(self, columns: Ints) -> "ControlQuestions":
        return ControlQuestions(
            family=self.family[columns],
            noise=self.noise[columns],
            loading=self.loading[columns],
            linked=self.linked[columns],
            counts=self.counts[:, columns],
        )


def control_questions(design: Design, counts: Floats) -> ControlQuestions:
    """Return the lone controls, and one control for each other question that a family answers."""
    rows = np.flatnonzero(kernel.lone_controls(design))
    ones = np.ones(len(rows))
    lone = ControlQuestions(
        design.family[rows], design.se[rows] ** 2, ones, 0 * ones, counts[:, rows]
    )
    if not ((design.question > 0) & (design.kind != Kind.EXPERIMENT)).any():
        return lone
    parts = zip(lone, _other_questions(design, counts), strict=True)
    return ControlQuestions(*(np.concatenate(pair, axis=-1) for pair in parts))


def _other_questions(design: Design, counts: Floats) -> ControlQuestions:
    """Pool each family's studies of a repeated control or a benchmark.

    A benchmark is the observational studies less the experiments, and so also has their noise and
    the family's mismatch. Without an experiment, only a paired control of that question counts.
    """
    weights = kernel.weight(design.se**2, kernel.own_variances(design))
    other, experiment = design.question > 0, design.kind == Kind.EXPERIMENT
    trials = np.flatnonzero(other & experiment)
    tested = np.zeros((len(counts), design.question.max() + 1))
    np.add.at(tested.T, design.question[trials], (counts[:, trials] * weights[trials]).T)

    rows = np.flatnonzero(other & ~experiment)
    rows = rows[np.lexsort((design.family[rows], design.question[rows]))]
    is_benchmark = tested[:, design.question[rows]] > 0
    held = counts[:, rows] * (is_benchmark == (design.kind[rows] == Kind.OBSERVATIONAL))
    key = design.question[rows] * len(design.families) + design.family[rows]
    starts = np.unique(key, return_index=True)[1]
    by_noise = np.add.reduceat(held / design.se[rows] ** 2, starts, axis=1)
    by_error = np.add.reduceat(held * weights[rows], starts, axis=1)

    plan, cell = np.nonzero(by_noise)
    family, question = design.family[rows[starts[cell]]], design.question[rows[starts[cell]]]
    spread, mismatch = np.square([(m.bias_sd, m.mismatch_sd) for m in design.families])[family].T
    trial_weight = tested[plan, question]
    common = 1.0 / np.where(trial_weight > 0, trial_weight, np.inf)
    noise = 1.0 / by_noise[plan, cell]
    own = np.maximum(1.0 / by_error[plan, cell] - noise, 0.0)
    loading = np.where(spread > 0, own / np.maximum(spread, 1e-300), 1.0)
    loading = np.minimum(loading + design.family_correlations[family], 1.0)
    noise += common + mismatch * (common > 0)
    askers = np.zeros(tested.shape)
    np.add.at(askers, (plan, question), 1.0)
    is_linked = askers[plan, question] > 1
    linked = (design.correlation * spread + common) * is_linked

    # Plans that hold the same studies of a question share one column.
    key = 2 * cell + is_linked + 1j * noise
    _, first, column = np.unique(key, return_index=True, return_inverse=True)
    held = np.zeros((len(counts), len(first)))
    held[plan, column] = 1.0
    return ControlQuestions(family[first], noise[first], loading[first], linked[first], held)

"""Controls that several families ask: how alike their biases are, and each one held out."""

import math

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.data import StudyRows
from estimators.calibrated.family.controls import held_out, held_out_posterior
from estimators.calibrated.product import SILENT, Source
from estimators.calibrated.quadrature import blocks

SCORING_STEPS = 4


class RepeatGrid:
    """A grid of controls, as arrays of shape (rows, families, questions).

    Data sets often hold the same controls, so only the `distinct` ones are worked on.
    `owner` gives the position among those of every data set. `own_share` is the fraction of a
    study's own bias variance that each cell has: 1, unless it is the mean of several.
    """

    def __init__(self, grid: StudyRows, own_share: Floats) -> None:
        seen: dict[bytes, int] = {}
        keys = np.concatenate([grid.y, grid.variance], axis=1)
        self.owner: Ints = np.array([seen.setdefault(key.tobytes(), len(seen)) for key in keys])
        self.distinct: Ints = np.unique(self.owner, return_index=True)[1]
        self.grid = StudyRows(*(part[self.distinct] for part in grid))
        self._own_share = own_share[self.distinct]
        self._known: dict[bytes, Floats] = {}

        # One fit serves all the families, each as a set of its own.
        rows, families, questions = self.grid.y.shape
        controls = StudyRows(*(part.reshape(-1, 1, questions) for part in self.grid))
        self._posterior = held_out_posterior(controls)
        spread = self._posterior.typical_bias_variance().reshape(rows, families, 1)

        # Each control's residual and noise, in units of its family's spread.
        y, variance, count = self.grid
        weight = count / (variance + spread) * (count.sum(axis=-1, keepdims=True) > 2)
        share = ratio(weight, weight.sum(axis=-1, keepdims=True))
        residual = y - np.vecdot(share, y)[..., None]
        self._residual = residual * np.sqrt(ratio(weight > 0, spread * (1.0 - share)))
        self._noise = np.where(weight > 0, variance / spread, SILENT)
        self._present = (weight > 0).astype(float)
        self._squared_shares = np.vecdot(share, share)
        self._bias_fraction = np.vecdot(share, weight * spread)

        self.asked = asked = (self._present.sum(axis=1) > 1).sum(axis=-1)
        # Each family's mean and spread were fitted to these same controls.
        self._tempering = ratio(np.maximum(asked - 2.0, 0.0), asked)
        self.questions = int(asked.max())
        self.cells = int(self._present.sum(axis=(1, 2)).max())
        self.noise_ratio = math.sqrt(min(float(self._noise.min()), 1.0))

    def log_likelihood(self, correlations: Floats) -> Floats:
        """The log-likelihood of each ρ, up to a constant: shape (rows or 1, correlations).

        The families' spreads keep their ratios, and their common scale is profiled out.
        """
        if (key := correlations.tobytes()) not in self._known:
            rows, size = len(self._noise), self._noise[0].size
            logs = np.empty((rows, len(correlations)))
            for part in blocks(rows, size * len(correlations)):
                for nodes in blocks(len(correlations), size):
                    logs[part, nodes] = self._profile(part, correlations[nodes])
            logs = (logs - logs.max(axis=1, keepdims=True)) * self._tempering[:, None]
            self._known[key] = logs[self.owner] if rows > 1 else logs
        return self._known[key]

    def held_out(self, questions: slice, correlation: Floats) -> list[FamilyLikelihood]:
        """What each family says of each question, calibrated by its other controls.

        The evidence has a row for each distinct data set and each of these questions, in that
        order. `correlation` has a value for each distinct data set.
        """
        y, variance, count = self.grid.take(questions)
        rows, families, size = y.shape
        answers = held_out(self._posterior, y.reshape(-1, size), variance.reshape(-1, size))
        nodes = answers.mean.shape[-1]
        log_weight, mean, variance = (part.reshape(*y.shape, nodes) for part in answers[:3])
        spread = self._posterior.bias_variances.reshape(rows, families, 1, nodes)
        # The other controls' shared biases pass into every family's mean bias too.
        shared = (correlation[:, None] * (1.0 + self._squared_shares))[..., None, None] * spread
        used = ((count > 0) & (self.grid.count.sum(axis=-1, keepdims=True) > 2))[..., None]
        figures = (
            np.where(used, log_weight, np.where(np.arange(nodes) == 0, 0.0, -np.inf)),
            mean * used,
            np.where(used, variance, SILENT),
            np.sqrt(np.minimum(shared, variance)) * used,
            np.broadcast_to(spread, mean.shape),
        )
        evidence = []
        for index in range(families):
            *source, shared_sd, spreads = (part[:, index].reshape(-1, nodes) for part in figures)
            noise = self._posterior.ruler.base[index::families, 0].repeat(size)
            overlap = (correlation * self._bias_fraction[:, index]).repeat(size)
            evidence.append(
                FamilyLikelihood(
                    Source(*source), shared_sd, spreads, overlap=overlap, noise_variance=noise
                )
            )
        return evidence

    def _profile(self, rows: slice, correlations: Floats) -> Floats:
        """Maximise the likelihood over the common scale, by Fisher scoring from a scale of 1."""
        residual, noise = self._residual[rows, None], self._noise[rows, None]
        present, own_share = self._present[rows, None], self._own_share[rows, None]
        scale = np.ones((len(noise), len(correlations), 1))
        best = np.full(scale.shape[:2], -np.inf)
        rho = correlations[:, None]
        for _ in range(SCORING_STEPS + 1):
            weight = 1.0 / (noise + ((1.0 - rho) * scale)[..., None] * own_share)
            total, pull = weight.sum(axis=2), _over_families(weight, residual)
            kept = 1.0 / (1.0 + rho * scale * total)
            shared_bias = rho * scale * kept * pull
            unshared = residual - shared_bias[:, :, None]
            scaled = weight * unshared
            deviance = _over_families(scaled, unshared) + shared_bias * kept * pull - np.log(kept)
            deviance -= _over_families(np.log(weight), present)
            best = np.maximum(best, -deviance.sum(axis=-1) / 2)

            own = weight * own_share
            mean_own = ratio(_over_families(own, weight), total)
            along = ((1.0 - rho) * mean_own + rho * total) * kept
            own_score = _over_families(scaled * own_share, scaled) - own.sum(axis=2) + mean_own
            score = (1.0 - rho) * own_score
            score += rho * (kept * pull) ** 2 - along
            information = along**2 + (1.0 - rho) ** 2 * (_over_families(own, own) - mean_own**2)
            step = ratio(score.sum(axis=-1), information.sum(axis=-1))
            scale = np.maximum(scale + step[..., None], scale / 20)
        return best


def _over_families(first: Floats, second: Floats) -> Floats:
    return np.einsum("...fq,...fq->...q", first, second)

"""Random results for a programme. Completed results stay as they are."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.design import Design, Kind
from estimators.forecast.factors import ErrorModel, LeastSquares
from estimators.forecast.programme import Programme, Results

# An SE on this many degrees of freedom is held at its true value: it varies by under 5%.
STEADY_DOF = 200.0


class Sampler:
    """Draws the effects, and then the results, from their posterior at the design's spreads.

    Parameters
    ----------
    questions
        How many questions are of interest: those with the labels 0, 1, and so on.
    bias_shape
        A key of `BIAS_SHAPES`. Other shapes are conditioned on results as the normal one is.
    missed_bias
        Added to every observational study of those questions, completed or not.
    """

    def __init__(
        self,
        studies: Design | Programme,
        questions: int = 1,
        bias_shape: str = "normal",
        missed_bias: float = 0.0,
    ) -> None:
        self.programme = Programme.of(studies)
        design = self.programme.design
        self.model = ErrorModel(design, questions)
        self._bias_shape = bias_shape
        observational = (design.kind == Kind.OBSERVATIONAL) & (design.question < questions)
        self._missed = missed_bias * observational
        self._completed = self.programme.completed

    @cached_property
    def so_far(self) -> LeastSquares:
        """The fit to the completed studies."""
        return LeastSquares(self.model, self._completed)

    @cached_property
    def holds_effects(self) -> bool:
        """Whether the completed studies say anything about the effects."""
        if not self.model.asked[:, self._completed].any():
            return False
        return bool(self.posterior(0.0, np.inf)[1].any())

    def posterior(self, means: ArrayLike, sds: ArrayLike) -> tuple[Floats, Floats]:
        """Update normal beliefs about the effects with the completed results.

        Returns the means, and R such that R·Rᵀ is the covariance. An infinite SD is a flat prior.
        If no result bears on such an effect, it keeps its mean, with no variance.
        """
        asked = self.model.asked
        centre = np.broadcast_to(np.asarray(means, dtype=float), len(asked))
        priors = np.broadcast_to(np.asarray(sds, dtype=float) ** -2.0, len(asked))
        weighted = np.zeros(asked.shape)
        if asked[:, self._completed].any():
            weighted = self.so_far.weighted(asked)
        root = self.so_far.covariance_root(asked, weighted, priors)
        residuals = self._residuals(centre @ asked + self.model.mean + self._missed)
        return centre + root @ (root.T @ (weighted @ residuals)), root

    def effects(
        self, reps: int, rng: np.random.Generator, means: ArrayLike = 0.0, sds: ArrayLike = np.inf
    ) -> Floats:
        """Draw effects from `posterior`, with the shape (replications, questions)."""
        centre, root = self.posterior(means, sds)
        return centre + rng.standard_normal((reps, len(centre))) @ root.T

    def results(self, effects: Floats, rng: np.random.Generator) -> Results:
        """Draw the results at these effects, one replication for each of their rows.

        A draw from the prior is moved by the kriging of its misfit to the completed results,
        which makes it a draw from the posterior (Matheron's rule).
        """
        y = self.model.draw(len(effects), rng, self._bias_shape)
        if effects.any() or self._missed.any():
            y += effects @ self.model.asked + self._missed
        if self._completed.any():
            y += self.so_far.shared_part(self._residuals(y))
            y[:, self._completed] = self.programme.estimates[self._completed]
        return Results(y, self._reported_ses(len(effects), rng))

    def _residuals(self, expected: Floats) -> Floats:
        return np.where(self._completed, self.programme.estimates - expected, 0.0)

    def _reported_ses(self, reps: int, rng: np.random.Generator) -> Floats:
        """Draw each estimated SE from its scaled χ distribution."""
        design = self.programme.analysis
        drawn = (design.dof < STEADY_DOF) & (design.count <= 1) & ~self._completed
        if not drawn.any():
            return design.se
        dof = design.dof[drawn]
        se = np.tile(design.se, (reps, 1))
        se[:, drawn] *= np.sqrt(np.maximum(rng.chisquare(dof, (reps, len(dof))) / dof, 1e-12))
        return se


def draw_errors(
    design: Design, reps: int, rng: np.random.Generator, bias_shape: str = "normal"
) -> Floats:
    """Draw results at effects of 0, with the shape (replications, studies)."""
    return ErrorModel(design).draw(reps, rng, bias_shape)

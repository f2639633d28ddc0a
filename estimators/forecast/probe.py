"""Run the estimator on simulated results in which the new studies' estimate is held fixed.

Given the completed results, the new studies have one sufficient statistic for the effect: their
least-squares estimate. It is normal about the effect, and independent of all the residuals. So
only the residuals need simulating, and a forecast integrates over that estimate exactly.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated import calibrated_interval
from estimators.design import Design, Kind
from estimators.forecast.factors import LeastSquares
from estimators.forecast.programme import Programme, Results
from estimators.forecast.sampling import STEADY_DOF, Sampler

# In a larger plan, studies whose SEs are within a factor exp(BIN) are simulated as copies.
MAX_DISTINCT, BIN = 300, 0.1
# Up to this many copies of a study each draw an SE of their own; more average out.
MAX_DRAWN_COPIES = 50
# New studies that add less than this share to the precision add nothing.
LEAST_GAIN = 1e-9


class Probe:
    """A programme, ready to be analysed at chosen values of the new studies' estimate.

    Attributes
    ----------
    noise
        The SD of that estimate; infinite if the new studies say nothing about the effect.
    centre, doubt
        The mean and the SD of the effect given the completed results: 0 and inf without any.
    """

    def __init__(self, programme: Programme, rng: np.random.Generator) -> None:
        self._rng = rng
        self._sampler = sampler = Sampler(programme)
        asked = sampler.model.asked
        fit = LeastSquares(sampler.model)
        self._weights = fit.weighted(asked)[0]
        identified = fit.covariance_root(asked, self._weights[None], np.zeros(1)).any()
        precision = float(self._weights @ asked[0]) if identified else 0.0

        self.centre, self.doubt = 0.0, np.inf
        if sampler.holds_effects:
            centre, root = sampler.posterior(0.0, np.inf)
            self.centre, self.doubt = float(centre[0]), abs(float(root[0, 0]))
        gain = precision - self.doubt**-2
        self.noise = gain**-0.5 if gain > LEAST_GAIN * precision else np.inf

        # How the results' expectation moves with the effect, given the completed ones.
        self._direction = asked[0]
        if asked[0, programme.completed].any():
            self._direction = (asked - sampler.so_far.shared_part(asked))[0] * ~programme.completed

        # Copies matter only through their mean and their scatter, so two stand for any number.
        analysis = programme.analysis
        self._copied = np.flatnonzero((analysis.count > 1) & ~programme.completed)
        self._rows = np.concatenate([np.arange(len(analysis.se)), self._copied])
        count = analysis.count.copy()
        count[self._copied] /= 2
        self._analysis = analysis.take(self._rows).replace(count=count[self._rows])

    def draw(self, reps: int) -> Results:
        """Draw results in which the new studies' estimate is 0."""
        model = self._sampler.model
        y, se = self._sampler.results(np.zeros((reps, 1)), self._rng)
        if self.noise < np.inf:
            evidence = (y - model.mean) @ self._weights - self.centre / self.doubt**2
            y -= np.outer(evidence * self.noise**2, self._direction)
        count = model.design.count[self._copied]
        squares = self._rng.chisquare(count - 1, (reps, len(count)))
        scatter = np.sqrt(model.copy_variance[self._copied] * squares / count)
        results = Results(y, se).take(self._rows)
        results.y[:, self._copied] -= scatter
        results.y[:, y.shape[1] :] += scatter
        return results

    def limits(self, results: Results, estimate: Floats | float = 0.0) -> Floats:
        """Return the lower and upper limits, with the new studies' estimate moved to this value.

        `estimate` has the shape (..., replications or 1), and the result (2, ..., replications).
        """
        y = results.y + np.multiply.outer(estimate, self._direction[self._rows])
        interval = calibrated_interval(self._analysis, y, se=results.se)
        return np.array([interval.lower, interval.upper])


def compacted(programme: Programme) -> Programme:
    """Return the studies and families that bear on the effect, in few rows and a fixed order.

    The order makes a forecast the same however the plan's rows were listed.
    """
    programme = programme.take(programme.relevant_rows())
    programme = _anchored_families(programme)
    design = programme.design
    partner_se = np.where(design.partner >= 0, design.se[design.partner], 0.0)
    estimates = np.nan_to_num(programme.estimates, nan=np.inf)
    keys = estimates, design.dof, partner_se, design.count, design.se, design.kind, design.family
    programme = programme.take(np.lexsort([*keys, design.question]))
    if len(design.se) > MAX_DISTINCT:
        programme = _binned(programme)
    design = programme.analysis
    few = (design.count > 1) & (design.count <= MAX_DRAWN_COPIES) & (design.count % 1 == 0)
    return programme.single_copies(few & (design.dof < STEADY_DOF))


def _anchored_families(programme: Programme) -> Programme:
    """Drop the families of which nothing says what the mean bias is."""
    design = programme.design
    anchored = {*design.family[design.question != 0], *design.family[design.partner >= 0]}
    kept = [
        index
        for index in np.unique(design.family[design.family >= 0]).tolist()
        if index in anchored or design.families[index].prior_weight > 0
    ]
    renumbered = np.full(len(design.families) + 1, -1)
    renumbered[kept] = np.arange(len(kept))
    family = renumbered[design.family]

    def with_kept(part: Design) -> Design:
        return part.replace(family=family, families=tuple(part.families[index] for index in kept))

    rows = np.flatnonzero((family >= 0) | (design.kind == Kind.EXPERIMENT))
    return programme.changed(with_kept).take(rows)


def _binned(programme: Programme) -> Programme:
    """Merge nearly equal studies into copies, unless they are paired, completed or small."""
    design = programme.design
    alone = (design.partner >= 0) | programme.completed | (design.dof < STEADY_DOF)
    alone[design.partner[design.partner >= 0]] = True
    alone |= design.question > 0
    bins = np.round(np.log(design.se / design.se.min()) / BIN).astype(int)
    key = (bins * (len(design.families) + 1) + design.family + 1) * len(Kind) + design.kind
    key[alone] = -1 - np.flatnonzero(alone)
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    count = np.bincount(group, design.count)
    se = np.sqrt(count / np.bincount(group, design.count / design.se**2))
    kept = alone[first]
    return programme.take(first).changed(
        lambda part: part.replace(se=np.where(kept, part.se, se), count=count)
    )

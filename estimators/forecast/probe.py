"""Run the estimator on simulated results in which the new studies' estimate is held fixed.

Given the completed results, the new studies have one sufficient statistic for the effect: their
least-squares estimate. It is normal about the effect, and independent of all the residuals. So
only the residuals need simulating, and a forecast integrates over that estimate exactly.
"""

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.calibrated import Interval, calibrated_interval
from estimators.design import Design, Kind
from estimators.distributions import normal_quantile
from estimators.forecast.factors import LeastSquares
from estimators.forecast.programme import Programme, Results
from estimators.forecast.sampling import STEADY_DOF, Sampler

# In a larger plan, studies whose SEs are within a factor exp(BIN) are simulated as copies.
MAX_DISTINCT, BIN = 300, 0.1
# Up to this many copies are drawn one by one, if each has its own SE or they are a benchmark.
MAX_DRAWN_COPIES = 50
# New studies that add less than this share to the precision add nothing.
LEAST_GAIN = 1e-9
# The most work on one simulation, in simulated results, and the fewest replications whatever it is.
MAX_WORK, FEWEST_REPS = 1_000_000, 16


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
        """Return the limits, of shape (2, reps), with the new studies' estimate at these values."""
        return np.array(self._answers(results, estimate)[2:])

    def likely_estimates(self, reps: int) -> Floats:
        """Return a stratified sample of the new studies' estimate, given the completed results."""
        if np.inf in (self.noise, self.doubt):
            return np.zeros(reps)
        scores = np.array([normal_quantile((i + 0.5) / reps) for i in range(reps)])
        return self.centre + np.hypot(self.noise, self.doubt) * scores

    def squared_error(self, reps: int, missed_bias: float) -> float:
        """Return the mean squared error if this is added to the effect's observational studies.

        It is that of least squares, plus the mean square of the estimator's distance from it.
        """
        design, estimates = self._analysis, self.likely_estimates(reps)
        y, se = self.draw(reps)
        y += missed_bias * ((design.kind == Kind.OBSERVATIONAL) & (design.question == 0))
        precision = self.noise**-2 + self.doubt**-2
        best = (estimates * self.noise**-2 + self.centre * self.doubt**-2) / precision
        distance = self._answers(Results(y, se), estimates).estimate - best
        return float(1.0 / precision + np.mean(distance**2))

    def _answers(self, results: Results, estimate: Floats | float) -> Interval:
        y = results.y + np.multiply.outer(estimate, self._direction[self._rows])
        return calibrated_interval(self._analysis, y, se=results.se)


def affordable(programme: Programme, reps: float) -> int:
    """Return this many replications, or as many as `MAX_WORK` allows."""
    if programme.completed.all():
        return 1
    design = programme.design
    sizes = np.bincount(design.family + 1, design.count)[1:]
    # Each family takes a quadrature, and one of few studies a long one.
    work = len(design.se) + 40.0 + np.sum(120.0 + 600.0 / np.maximum(sizes - 2.0, 1.0))
    others = (design.question > 0) & (design.kind != Kind.EXPERIMENT) & ~programme.completed
    if Kind.OBSERVATIONAL in design.kind[others] and Kind.CALIBRATION in design.kind:
        # Benchmarks beside controls give each replication a mismatch, and weights, of its own.
        work += 300.0 * others.sum()
    return int(max(min(reps, MAX_WORK / work), FEWEST_REPS))


def compacted(programme: Programme) -> Programme:
    """Return the studies and families that bear on the effect, in few rows and a fixed order.

    The order makes a forecast the same however the plan's rows were listed.
    """
    programme = programme.take(programme.relevant_rows())
    programme = programme.take(_anchored_rows(programme.design)).without_empty_families()
    design = programme.design
    partner_se = np.where(design.partner >= 0, design.se[design.partner], 0.0)
    estimates = np.nan_to_num(programme.estimates, nan=np.inf)
    keys = estimates, design.dof, partner_se, design.count, design.se, design.kind, design.family
    programme = programme.take(np.lexsort([*keys, design.question]))
    if len(design.se) > MAX_DISTINCT:
        programme = _binned(programme)
    design = programme.analysis
    few = (design.count > 1) & (design.count <= MAX_DRAWN_COPIES) & (design.count % 1 == 0)
    return programme.single_copies(few & ((design.dof < STEADY_DOF) | (design.question > 0)))


def _anchored_rows(design: Design) -> Ints:
    """Return the rows, but for those of families of which nothing says what the mean bias is."""
    # The last entry is that of the experiments.
    anchored = np.array([model.prior_weight > 0 for model in design.families] + [True])
    anchored[design.family[(design.question != 0) | (design.partner >= 0)]] = True
    return np.flatnonzero(anchored[design.family])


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

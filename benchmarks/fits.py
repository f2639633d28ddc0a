"""Bias fits and estimates beside PyMARE, and how their time grows.

Run as `python -m benchmarks.fits`. Each pair of fits is first checked to give the same answer.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import planner
from benchmarks.harness import machine, print_table, timed
from estimators import BiasModel, Design, Kind, estimate_effect, fit_bias
from estimators.arrays import Floats
from estimators.forecast.sampling import draw_errors


def draw(*shape: int) -> tuple[Floats, Floats]:
    """Estimates with unequal SEs, and biases from N(0.1, 0.2²)."""
    rng = np.random.default_rng(shape)
    se = rng.lognormal(np.log(0.2), 0.6, shape)
    return rng.normal(0.1, np.hypot(se, 0.2)), se


def design_of(se: Floats) -> Design:
    """Two experiments; of the rest, a fifth are observational studies and the others controls."""
    kind = np.where(np.arange(len(se)) % 5, Kind.CALIBRATION, Kind.OBSERVATIONAL)
    kind[:2] = Kind.EXPERIMENT
    return Design(kind, se, families=[BiasModel()])


def network_of(databases: int, controls: int) -> tuple[Design, Floats]:
    """One study of the effect and the same controls in each database, and their results."""
    design = Design(
        kind=np.tile([Kind.OBSERVATIONAL] + [Kind.CALIBRATION] * controls, databases),
        se=draw(databases * (controls + 1))[1],
        family=np.arange(databases).repeat(controls + 1),
        question=np.tile(np.arange(controls + 1), databases),
        families=[BiasModel(bias_sd=0.2)] * databases,
    )
    return design, draw_errors(design, 1, np.random.default_rng(0))[0]


def milliseconds(call: Callable[[], object], calls: int = 1) -> float:
    call()
    return 1000 * timed(lambda: [call() for _ in range(calls)], repeats=5).cpu / calls


def beside_pymare() -> Iterator[tuple[object, ...]]:
    from pymare import meta_regression
    from pymare.estimators import VarianceBasedLikelihoodEstimator

    def pymare_fit(y: Floats, variance: Floats) -> Floats:
        estimator = VarianceBasedLikelihoodEstimator(method="reml")
        return estimator.fit(y, variance, np.ones((len(y), 1))).params_["tau2"].ravel()

    def row(job: str, ours: float, theirs: float, target: float) -> tuple[object, ...]:
        return job, ours, theirs, theirs / ours, target

    for job, shape, calls, target in (
        ("One REML fit of 100 controls", (1, 100), 50, 3),
        ("10,000 REML fits of 50", (10_000, 50), 1, 4),
    ):
        y, se = draw(*shape)
        ours = partial(fit_bias, y.squeeze(), se.squeeze(), "reml")
        theirs = partial(pymare_fit, y.T.copy(), (se**2).T.copy())
        np.testing.assert_allclose(ours().sd ** 2, theirs(), atol=1e-5)
        yield row(job, milliseconds(ours, calls), milliseconds(theirs, calls), target)

    y, se = draw(100)
    design = design_of(se)
    table = {"kind": [Kind(k).name for k in design.kind], "estimate": y, "se": se}
    summary = milliseconds(lambda: meta_regression(y, se**2).to_df(), 20)
    for job, call in (
        ("The default posterior of 100 studies", partial(estimate_effect, design, y)),
        ("The same from a table, by planner.estimate", partial(planner.estimate, table)),
    ):
        yield row(job, milliseconds(call, 20), summary, 1)
    network = partial(estimate_effect, *network_of(6, 80))
    yield row("A network of 6 databases and 80 controls", milliseconds(network, 3), summary, 0.1)


def growth_in_studies() -> Iterator[tuple[object, ...]]:
    for size in (10_000, 100_000, 1_000_000):
        y, se = draw(size)
        posterior = partial(estimate_effect, design_of(se), y)
        yield size, milliseconds(partial(fit_bias, y, se)), milliseconds(posterior)


def growth_in_families() -> Iterator[tuple[object, ...]]:
    for databases in (2, 20, 200):
        yield databases, milliseconds(partial(estimate_effect, *network_of(databases, 50)))


def main() -> None:
    print(machine())
    header = ("Job", "studyfolio, ms", "PyMARE, ms", "Times faster", "Target")
    print_table("Beside PyMARE, in CPU time", header, beside_pymare())
    header = ("Studies", "REML fit, ms", "Default posterior, ms")
    print_table("One data set", header, growth_in_studies())
    header = ("Families", "Default posterior, ms")
    print_table("One network of 50 repeated controls", header, growth_in_families())


if __name__ == "__main__":
    main()

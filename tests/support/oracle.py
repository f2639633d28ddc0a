"""Generalised least squares on the full covariance matrix of a design. It uses no kernel."""

import itertools
import math

import numpy as np

from estimators import BiasModel, Design, Kind


def single_copies(design):
    """The design with one row for each copy, and without the rows that are left out."""
    counts = np.where(np.isfinite(design.se), design.count, 0).astype(int)
    copies = design.take(np.repeat(np.arange(len(counts)), counts))
    return copies.replace(count=np.ones(counts.sum()))


def covariance(design):
    """The covariance of the studies' errors around effect + mean bias. Counts must be 1."""
    size, rho = len(design.se), design.correlation
    matrix = np.diag(design.se**2 + (design.kind == Kind.EXPERIMENT) * design.experiment_sd**2)
    owner = np.where(design.partner >= 0, design.partner, np.arange(size))
    question = [q if q >= 0 else -1 - i for i, q in enumerate(design.question[owner])]
    for i, j in itertools.product(np.flatnonzero(design.kind != Kind.EXPERIMENT), repeat=2):
        if question[i] != question[j]:
            continue
        first, second = design.families[design.family[i]], design.families[design.family[j]]
        same_family = design.family[i] == design.family[j]
        within = max(rho, first.bias_correlation or 0.0) if same_family else rho
        matrix[i, j] += first.bias_sd * second.bias_sd * (1.0 if owner[i] == owner[j] else within)
        if design.kind[i] == design.kind[j] == Kind.OBSERVATIONAL:
            matrix[i, j] += first.mismatch_sd * second.mismatch_sd * (1.0 if same_family else rho)
    return matrix


def dense_weights(design, question=0):
    """The best linear unbiased estimate of an effect: (weights on the studies, variance).

    Counts must be 1. In no family do the effect's observational studies weigh negatively in
    total: every set of families is held at zero in turn. Without an estimate it is (None, inf).
    """
    size = len(design.se)
    free = [f for f, model in enumerate(design.families) if model.bias_mean_se != 0]
    priors = [f for f in free if math.isfinite(design.families[f].bias_mean_se)]
    errors = np.diag([0.0] * size + [design.families[f].bias_mean_se ** 2 for f in priors])
    errors[:size, :size] = covariance(design)
    family = np.append(design.family, priors)
    asks = np.append(
        np.where(design.kind == Kind.CALIBRATION, -1, design.question), [-1] * len(priors)
    )
    effect = asks == question
    if not effect.any():
        return None, math.inf
    nuisance = [asks == other for other in set(asks) - {question, -1}] + [family == f for f in free]
    sides = [effect & (family == f) for f in set(family[effect]) - {-1}]
    root = np.linalg.cholesky(errors)
    whitened = np.linalg.solve(root, effect * 1.0)
    best = None, math.inf
    for held in itertools.product([False, True], repeat=len(sides)):
        columns = nuisance + list(itertools.compress(sides, held))
        others = np.linalg.solve(root, np.reshape(columns, (-1, len(effect))).T * 1.0)
        others /= np.maximum(np.linalg.norm(others, axis=0), 1e-300)
        residual = whitened - others @ np.linalg.lstsq(others, whitened, rcond=1e-11)[0]
        precision = residual @ residual
        if precision <= 1e-18 * (whitened @ whitened):
            continue
        weights = np.linalg.solve(root.T, residual) / precision
        if 1 / precision < best[1] and all(weights @ side >= -1e-9 for side in sides):
            best = weights[:size], 1 / precision
            if not any(held):
                break
    return best


def dense_precision(design, question=0):
    """1/Var of that estimate, for any whole counts."""
    return 1 / dense_weights(single_copies(design), question)[1]


def random_design(rng, questions=1, repeats=0, pairs=True, size=12):
    """A small design with every feature: pairs, mismatch, priors and both correlations."""
    rho = rng.choice([0.0, 0.5, 0.9, 1.0])
    families = [
        BiasModel(
            bias_sd=rng.choice([0.0, 0.05, 0.2, 1.0], p=[0.1, 0.3, 0.3, 0.3]),
            mismatch_sd=rng.choice([0.0, 0.05, 0.4]),
            bias_mean_se=rng.choice([0.0, 0.1, math.inf], p=[0.1, 0.2, 0.7]),
            bias_correlation=rng.uniform(rho, 1) if rng.random() < 0.3 else None,
        )
        for _ in range(rng.integers(1, 4))
    ]
    rows = []
    for _ in range(rng.integers(1, size + 1)):
        kind, family = rng.choice(3, p=[0.2, 0.45, 0.35]), rng.integers(len(families))
        question, count = rng.integers(questions), rng.choice([1, 1, 3])
        if kind == Kind.CALIBRATION:
            question = questions + rng.integers(repeats) if repeats and rng.random() < 0.7 else -1
        rows.append((kind, family, -1, count, question))
        if pairs and kind == Kind.OBSERVATIONAL and count == 1 and rng.random() < 0.4:
            rows.append((Kind.CALIBRATION, family, len(rows) - 1, 1, question))
    kind, family, partner, count, question = np.array(rows).T
    se = np.exp(rng.uniform(-4, 0, len(rows)))
    spread = rng.choice([0.0, 0.1])
    return Design(
        kind, se, family, partner, count, families, spread, question, bias_correlation=rho
    )

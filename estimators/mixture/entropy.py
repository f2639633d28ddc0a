"""The mixture that maximises Σ w·log(L·g) − λ·KL(g ‖ reference), which is always unique."""

import numpy as np

from estimators.arrays import Floats

MAX_STEPS = 200


def regularise(likelihood: Floats, frequency: Floats, reference: Floats, penalty: float) -> Floats:
    """Solve the dual, which has one variable a row. No likelihood may exceed 1.

    The dual is −Σ w·log v + λ·log Σ reference·exp(Lᵀv/λ), and g is the softmax in its second term.
    Newton's method follows its minimum as λ falls from 1 to `penalty`.
    """
    log_reference = np.log(np.maximum(reference, 1e-300))
    dual = frequency.copy()
    stages = np.geomspace(1.0, penalty, int(np.ceil(-np.log10(penalty))) + 1)
    for stage in stages:
        tolerance = 1e-9 if stage == stages[-1] else 0.1
        dual, weights = _descend(likelihood, frequency, log_reference, stage, dual, tolerance)
    return weights


def _descend(
    likelihood: Floats,
    frequency: Floats,
    log_reference: Floats,
    penalty: float,
    dual: Floats,
    tolerance: float,
) -> tuple[Floats, Floats]:
    logits = log_reference + dual @ likelihood / penalty
    for _ in range(MAX_STEPS):
        logits -= _log_sum(logits)
        weights = np.exp(logits)
        fitted = likelihood @ weights
        # Steps are relative to `dual`, which keeps the system well scaled.
        gradient = dual * fitted - frequency
        held = np.flatnonzero(weights > 1e-4 * penalty)
        centred = (likelihood[:, held] - fitted[:, None]) * np.sqrt(weights[held] / penalty)
        centred *= dual[:, None]
        hessian = centred @ centred.T + np.diag(np.maximum(frequency, dual * fitted))
        step = -np.linalg.solve(hessian, gradient)
        promised = -(gradient @ step) / penalty
        if promised < tolerance:
            break
        shift = ((dual * step) @ likelihood - (dual * step) @ fitted) / penalty
        length = 0.9 / max(-step.min(), 0.9)
        while length > 1e-12:
            own = length * (dual * step) @ fitted - frequency @ np.log1p(length * step)
            if own / penalty + _log_sum(logits + length * shift) < -0.1 * length * promised:
                break
            length /= 2
        else:
            break
        dual = dual * (1.0 + length * step)
        logits += length * shift
    return dual, weights


def _log_sum(logits: Floats) -> float:
    top = logits.max()
    return top + np.log(np.exp(logits - top).sum())

"""False positives and power against a bias that the controls miss, beside experiments only."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from estimators.design import Kind
from planner.analysis.simulate.replications import Run
from planner.analysis.simulate.result import MissedBiasRow
from planner.analysis.simulate.scoring import Block, claimed_side, performances
from planner.analysis.simulate.trial import DEFAULT

COMPARED = ("plan", "experiments_only")
MAX_BIASES = 50
# The default biases, in SEs. Experiments reveal none below 2, and nearly all from 6 on.
MULTIPLES = (-6, -4, -2, -1, 0, 1, 2, 4, 6)


def default_biases(ses: Sequence[float]) -> list[float]:
    """Return round multiples of the typical one of these SEs."""
    finite = [se for se in ses if math.isfinite(se)]
    step = float(f"{np.median(finite):.1g}") if finite else 1.0
    return [float(f"{multiple * step:.3g}") for multiple in MULTIPLES]


def biased_runs(
    runs: Mapping[str, Run], biases: Sequence[float], reps: int
) -> dict[tuple[str, float], Run]:
    """Return a run for each compared plan and bias. Each also tests an effect on the threshold."""
    biased = {}
    for name in COMPARED:
        if run := runs.get(name):
            tested = np.array([run.tested[0], run.trial.column("threshold")])
            for bias in biases:
                trial = replace(run.trial, missed_bias=bias)
                biased[name, _felt(run, bias)] = Run(trial, min(reps, run.reps), tested)
    return biased


def table_rows(
    runs: Mapping[str, Run], biases: Sequence[float], blocks: Mapping[object, list[Block]]
) -> list[MissedBiasRow]:
    """Return the rows of the runs that have finished blocks."""
    rows = []
    for bias in biases:
        for name in COMPARED:
            if name not in runs or not (done := blocks.get((name, _felt(runs[name], bias)))):
                continue
            for index, decision in enumerate(runs[name].trial.decisions):
                effect = runs[name].tested[0, index]
                claimed = claimed_side(effect, decision.threshold)
                # A bias can carry the interval to the wrong side, which is no power.
                side = claimed or ("below" if effect < 0 else "above")
                if not (at_effect := performances(done, index, side=side).get(DEFAULT)):
                    continue
                at_threshold = performances(done, index, case=1, side=claimed)[DEFAULT]
                row = MissedBiasRow(
                    missed_bias=bias,
                    plan=name,
                    question=decision.name,
                    reps=sum(block.reps for block in done),
                    rmse=at_effect.rmse,
                    coverage=at_effect.coverage,
                    false_positives=at_threshold.power,
                    false_positives_mc_se=at_threshold.power_mc_se,
                    power=at_effect.power,
                    power_mc_se=at_effect.power_mc_se,
                )
                rows.append(row)
    return rows


def _felt(run: Run, bias: float) -> float:
    """Return the bias as a plan feels it: one of experiments alone needs only one run."""
    return bias if (run.trial.programme.design.kind == Kind.OBSERVATIONAL).any() else 0.0

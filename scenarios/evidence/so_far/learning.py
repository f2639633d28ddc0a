"""Learn the spreads and the correlation to plan with from a scenario's completed results."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.calibrated import (
    CorrelationSource,
    NetworkFit,
    benchmark_differences,
    calibrate,
    fit_network,
)
from estimators.constants import CONFLICT_LEVEL
from estimators.design import OWN_QUESTION, BiasModel, Design, Kind
from estimators.errors import suggestion
from estimators.spread_range import spread_quantiles
from scenarios.draft import Draft
from scenarios.evidence.batches import Priors, batches
from scenarios.evidence.beliefs import Finding
from scenarios.evidence.questions import Questions, ask
from scenarios.evidence.so_far.record import ResultsSoFar

# A stated bias_sd stands while it lies in this central interval of the results' posterior.
STATED_SPREAD_LEVEL = 0.9


@dataclass
class _Fits:
    """What `estimate` says of each question, and the greatest of each spread among them."""

    answers: dict[str, Finding] = field(default_factory=dict)
    experiments_se: dict[str, float] = field(default_factory=dict)
    experiment_sd: float = 0.0
    bias_sd: dict[str, float] = field(default_factory=dict)
    mismatch_sd: dict[str, float] = field(default_factory=dict)
    refuted: set[str] = field(default_factory=set)


def with_results(scenario: Draft, start: ResultsSoFar) -> ResultsSoFar:
    """Add the scenario's results to `start`, which holds its assumptions and no rows."""
    questions = ask([], scenario=scenario)
    studies = questions.studies
    rows = np.flatnonzero(np.isfinite(studies.se))
    results = tuple(
        scenario.progress.results[row].model_copy(
            update={"estimate": float(studies.estimate[row]), "se": float(studies.se[row])}
        )
        for row in rows.tolist()
    )
    analysis, names = _whole_design(questions, rows, start)
    fits = _fit_questions(questions, start)
    so_far = replace(
        start,
        results=results,
        questions=tuple(names),
        design=analysis,
        analysis=analysis,
        estimates=studies.estimate[rows],
        credit=np.ones(len(rows)),
        answers=fits.answers,
        changes=(*questions.account.warnings, *_idle_questions(analysis, names, start.questions)),
    )
    so_far = _with_experiment_sd(so_far, fits)
    if not so_far.families:
        return so_far
    network = fit_network(analysis, so_far.estimates, STATED_SPREAD_LEVEL)
    return _with_correlation(_with_biases(so_far, scenario, fits, network), network)


def _whole_design(
    questions: Questions, rows: Ints, start: ResultsSoFar
) -> tuple[Design, list[str]]:
    """Return one design of all the results, and the name of each of its labels."""
    studies, told = questions.studies.take(rows), start.analysis
    is_control = studies.kind == Kind.CALIBRATION
    effects = list(dict.fromkeys([*start.questions, *studies.question[~is_control]]))
    partner = np.searchsorted(rows, questions.partner[rows])
    partner[questions.partner[rows] < 0] = -1
    lone = Counter(studies.question[is_control & (partner < 0)])
    repeating = [name for name, count in lone.items() if name and count > 1 and name not in effects]
    effect_label = {name: label for label, name in enumerate(effects)}
    control_label = {name: label for label, name in enumerate(repeating, len(effects))}
    index = {name: number for number, name in enumerate(start.families)}
    design = Design(
        kind=studies.kind,
        se=studies.se,
        family=[index.get(name, -1) for name in studies.family],
        partner=partner,
        families=told.families,
        experiment_sd=told.experiment_sd,
        question=[
            control_label.get(name, OWN_QUESTION) if control else effect_label[name]
            for name, control in zip(studies.question, is_control, strict=True)
        ],
        dof=studies.dof,
        bias_correlation=told.bias_correlation,
    )
    return design, [*effects, *repeating]


def _fit_questions(questions: Questions, start: ResultsSoFar) -> _Fits:
    told = start.analysis
    models = dict(zip(start.families, told.families, strict=True))
    priors = Priors(
        model=lambda name: models.get(name, BiasModel()),
        experiment_sd=told.experiment_sd,
        bias_correlation=told.bias_correlation,
    )
    wanted = np.array([name in start.questions for name in questions.names])
    fits = _Fits()
    for batch in batches(questions.members(wanted[questions.question]), priors):
        fit = calibrate(batch.design, batch.y, se=batch.se, dof=batch.dof)
        figures = np.column_stack([fit.estimate, fit.se, fit.lower, fit.upper, fit.conflict_p])
        for at, question in enumerate(batch.questions.tolist()):
            name = questions.names[question]
            if math.isfinite(fit.se[at]):
                fits.answers[name] = Finding(*figures[at].tolist())
            fits.experiments_se[name] = float(fit.experiments_se[at])
            fits.experiment_sd = max(fits.experiment_sd, float(fit.experiment_sd[at]))
            for family, found in zip(batch.families[at], fit.families, strict=True):
                _keep_greatest(fits.bias_sd, family, found.bias_sd[at])
                _keep_greatest(fits.mismatch_sd, family, found.mismatch_sd[at])
                if found.conflict_p[at] < CONFLICT_LEVEL:
                    fits.refuted.add(family)
    return fits


def _keep_greatest(values: dict[str, float], name: str, value: float) -> None:
    if math.isfinite(value):
        values[name] = max(values.get(name, 0.0), float(value))


def _idle_questions(design: Design, names: list[str], own: tuple[str, ...]) -> list[str]:
    """Say which results are about neither a question of the scenario nor a benchmark."""
    tried, observed = (
        set(design.question[design.kind == kind].tolist())
        for kind in (Kind.EXPERIMENT, Kind.OBSERVATIONAL)
    )
    idle = [names[label] for label in sorted(tried ^ observed) if label >= len(own)]
    if not idle:
        return []
    remedy = suggestion(idle[0], own) if any(own) else "Leave the question empty on its rows."
    more = f" and {len(idle) - 1:,} more" if len(idle) > 1 else ""
    return [
        f"The results on '{idle[0]}'{more} do not count: it is not the scenario's question, and "
        f"no benchmark. If it is the one to plan for: {remedy}"
    ]


def _with_experiment_sd(so_far: ResultsSoFar, fits: _Fits) -> ResultsSoFar:
    """Raise the spread among experiments, and credit each question's with `estimate`'s SE."""
    if not _raised(fits.experiment_sd, so_far.design.experiment_sd):
        return so_far
    design = so_far.design.replace(experiment_sd=fits.experiment_sd)
    weight = 1.0 / (design.se**2 + design.experiment_sd**2)
    credit = np.ones(len(weight))
    for name, se in fits.experiments_se.items():
        rows = (design.kind == Kind.EXPERIMENT) & (design.question == so_far.questions.index(name))
        if rows.sum() > 1:
            credit[rows] = min(1.0, se**-2 / weight[rows].sum())
    change = (
        "The completed experiments disagree, so the plan allows for a spread of "
        f"{fits.experiment_sd:.3g} among experiments."
    )
    return replace(so_far, design=design, credit=credit, changes=(*so_far.changes, change))


def _with_biases(
    so_far: ResultsSoFar, scenario: Draft, fits: _Fits, network: NetworkFit
) -> ResultsSoFar:
    """Give each family the spread and the mismatch that the results support."""
    models, unknown, changes = [], [], list(so_far.changes)
    for index, (name, model) in enumerate(
        zip(so_far.families, so_far.design.families, strict=True)
    ):
        family = scenario.all_families[name]
        median, lower, upper = network.bias_sd[index].tolist()
        learnt = fits.bias_sd.get(name, median)
        spread = model.bias_sd
        if family.bias_sd_range:
            spread = float(spread_quantiles(family.bias_sd_range, *_controls_of(so_far, index)))
        elif family.bias_sd is None and math.isnan(learnt):
            unknown.append(name)
        elif family.bias_sd is None:
            spread = learnt
        elif not family.bias_sd_known and (spread < lower or spread > upper):
            spread = learnt
            changes.append(
                f"The results put the spread of bias in '{name}' at {spread:.3g}, not "
                f"{model.bias_sd:.3g}, and the plan follows them."
            )
        mismatch = max(fits.mismatch_sd.get(name, 0.0), float(network.mismatch_sd[index]))
        if _raised(mismatch, model.mismatch_sd):
            model = replace(model, mismatch_sd=mismatch)
            why = "conflicts with the other results"
            if name not in fits.refuted:
                why = "errs more in its benchmarks than its controls show"
            changes.append(
                f"Family '{name}' {why}, so the plan trusts it less: the bias that its controls "
                f"miss has a spread of {mismatch:.3g}."
            )
        models.append(replace(model, bias_sd=spread))
    return replace(
        so_far,
        design=so_far.design.replace(families=tuple(models)),
        unknown_spreads=tuple(unknown),
        changes=tuple(changes),
    )


def _with_correlation(so_far: ResultsSoFar, network: NetworkFit) -> ResultsSoFar:
    """Take the correlation of the controls that repeat, unless a stated one stands."""
    if network.correlation_source not in (CorrelationSource.LEARNT, CorrelationSource.REJECTED):
        return so_far
    correlation, changes = float(network.correlation[0]), list(so_far.changes)
    if (stated := so_far.analysis.bias_correlation) is not None:
        changes.append(
            f"Controls that repeat reject a bias correlation of {stated:g}. The plan takes "
            f"theirs, {correlation:.2f}."
        )
    return replace(
        so_far,
        design=so_far.design.replace(bias_correlation=correlation, correlation_use="learnt"),
        correlation_source="learnt",
        changes=tuple(changes),
    )


def _raised(value: float, floor: float) -> bool:
    return value > floor * (1.0 + 1e-9)


def _controls_of(so_far: ResultsSoFar, family: int) -> tuple[Floats, Floats]:
    """Return the estimates and SEs of a family's unpaired controls, or else of its benchmarks."""
    design, y = so_far.analysis, so_far.estimates
    rows = (design.family == family) & (design.kind == Kind.CALIBRATION) & (design.partner < 0)
    if rows.sum() > 1:
        return y[rows], design.se[rows]
    benchmarks, difference, se = benchmark_differences(design, y)
    own = design.family[benchmarks] == family
    return difference[own], se[own]

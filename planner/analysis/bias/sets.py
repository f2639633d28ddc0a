"""Split each setting's controls into families, and fit what the families of a setting share."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from estimators.arrays import Ints
from estimators.calibrated import CorrelationSource, benchmark_differences, fit_network
from estimators.design import OWN_QUESTION, Kind
from estimators.errors import NoAnswerError
from scenarios.evidence.batches import MAX_FAMILIES, batches
from scenarios.evidence.gathering.join import Gathered
from scenarios.evidence.gathering.reading import Reading
from scenarios.evidence.questions import Questions, calibration_sets
from scenarios.readers.results.studies import Studies, combine, encode

# Settings are fitted one at a time, so among very many only this many get a correlation.
MAX_NETWORKS = 500


class FamilySets(NamedTuple):
    """The controls to fit, as a question for each family of each setting.

    Attributes
    ----------
    sets
        Where a family has fewer than two controls, its members are its benchmarks' differences.
    shared
        For each set, the fields of its `Bias` that come from its whole setting.
    """

    sets: Questions
    families: list[str]
    settings: list[dict[str, str]]
    shared: list[dict[str, Any]]


def family_sets(given: Gathered, reading: Reading, level: float) -> FamilySets:
    """Return the sets of controls in the order in which the table first shows them."""
    networks, entries = calibration_sets(given)
    studies = given.studies
    entries = entries.where(studies.kind[entries.row] != Kind.EXPERIMENT)
    if not len(entries.row):
        source = given.sheets[0].table.source
        raise NoAnswerError(
            f"There is no control in {source}, and no benchmark: a `question` that has both an "
            "experiment and an observational study."
        )
    entries = entries.where(np.argsort(entries.row, kind="stable"))
    member, first = combine(
        len(entries.row), [entries.setting, encode(studies.family[entries.row])[0]]
    )
    setting, families = entries.setting[first], studies.family[entries.row[first]].tolist()
    is_control = (studies.kind == Kind.CALIBRATION)[entries.row] & np.isfinite(studies.se)[
        entries.row
    ]
    question, row = member[is_control], entries.row[is_control]
    counts = np.bincount(question, minlength=len(first))
    shared: list[dict[str, Any]] = [{"controls": count} for count in counts.tolist()]

    index = {key: at for at, key in enumerate(zip(setting.tolist(), families, strict=True))}
    for network in _linked(networks, setting):
        own = {
            name: index[network, name]
            for name in set(studies.family[networks.only(network).row]) - {""}
        }
        for at, differences in _fit_setting(networks.only(network), own, shared, level).items():
            if counts[at] < 2 <= len(differences):
                kept = question != at
                question = np.concatenate([question[kept], np.full(len(differences), at)])
                row = np.concatenate([row[kept], len(studies) + np.arange(len(differences))])
                studies = Studies.join([studies, differences])

    order = np.argsort(question, kind="stable")
    sets = Questions(
        studies=studies,
        partner=np.full(len(studies), -1),
        groups=_labels(networks, setting, families, reading),
        names=[""] * len(first),
        setting=setting,
        question=question[order],
        row=row[order],
        asks=np.full(len(row), OWN_QUESTION),
        account=given.account,
    )
    return FamilySets(sets, families, networks.groups, shared)


def _labels(
    networks: Questions, setting: Ints, families: list[str], reading: Reading
) -> list[dict[str, str]]:
    """Label each set by its setting and, if there are several, its family or its database."""
    labels = [networks.groups[index] for index in setting.tolist()]
    if len(set(families)) == 1 or "family" in labels[0]:
        return labels
    if header := networks.account.pooled_by:
        first = [{name: own[name] for name in reading.by} for own in labels]
        return [by | {header: f} | own for by, f, own in zip(first, families, labels, strict=True)]
    return [own | {"family": family} for own, family in zip(labels, families, strict=True)]


def _linked(networks: Questions, setting: Ints) -> list[int]:
    """Return the settings that have benchmarks, or controls that repeat across families."""
    families = np.bincount(setting, minlength=len(networks.groups))
    is_control = networks.studies.kind[networks.row] == Kind.CALIBRATION
    repeating = np.unique(networks.question[is_control & (networks.asks > 0)])
    repeating = repeating[(families[repeating] > 1) & (families[repeating] <= MAX_FAMILIES)]
    if len(repeating) > MAX_NETWORKS:
        networks.account.notes.append(
            f"The correlation is fitted for the first {MAX_NETWORKS} settings only."
        )
    return np.union1d(repeating[:MAX_NETWORKS], networks.question[~is_control]).tolist()


def _fit_setting(
    network: Questions, sets: dict[str, int], shared: list[dict[str, Any]], level: float
) -> dict[int, Studies]:
    """Fill in `shared` for one setting's sets, and return each one's benchmarks as controls."""
    [batch] = batches(network)
    design, y = batch.single(), batch.y[0]
    fit = fit_network(design, y, level)
    rows, difference, se = benchmark_differences(design, y)
    studies = network.studies.take(batch.rows[0][rows])
    controls = replace(
        studies, kind=np.full(len(rows), Kind.CALIBRATION), estimate=difference, se=se
    )
    benchmarks = {}
    for family, name in enumerate(batch.families[0]):
        fields = shared[sets[name]]
        if fit.correlation_source == CorrelationSource.LEARNT:
            median, lower, upper = map(float, fit.correlation)
            fields["bias_correlation"], fields["repeated"] = median, int(fit.repeats)
            fields["bias_correlation_lower"], fields["bias_correlation_upper"] = lower, upper
        if (own := design.family[rows] == family).any():
            fields["benchmarks"], fields["mismatch_sd"] = (
                int(own.sum()),
                float(fit.mismatch_sd[family]),
            )
            benchmarks[sets[name]] = controls.take(own)
    return benchmarks

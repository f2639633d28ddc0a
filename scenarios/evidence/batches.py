"""Pad questions of similar shape into rectangular arrays, so that one call fits thousands."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import BiasModel, CorrelationUse, Design, Kind
from estimators.errors import InputError, option
from scenarios.evidence.gathering.settings import rank_in_run
from scenarios.evidence.questions import Questions
from scenarios.readers.results.studies import Texts, encode, texts

MAX_FAMILIES = 200
# The most studies in one batch, before padding.
BATCH_SIZE = 2**16

# A question's columns come in runs, one for each family, shared question and role. Paired studies
# come just before their controls, in the same order, so that the two line up.
EXPERIMENTS, PAIRED_STUDIES, OWN_CONTROLS, STUDIES, CONTROLS = ROLES = range(5)
_KINDS = np.array(
    [Kind.EXPERIMENT, Kind.OBSERVATIONAL, Kind.CALIBRATION, Kind.OBSERVATIONAL, Kind.CALIBRATION]
)


@dataclass(frozen=True)
class Priors:
    """What the analysis is told: a `BiasModel` for a family's name, and the rest of a `Design`."""

    model: Callable[[str], BiasModel] = lambda _name: BiasModel()
    experiment_sd: float = 0.0
    bias_correlation: float | None = None
    correlation_use: CorrelationUse = "stated"


@dataclass(frozen=True)
class Batch:
    """Questions of like shape. Arrays have a row for each, and a column for each of the design's.

    Attributes
    ----------
    rows
        The study in each place; -1 for padding, whose SE is infinite.
    dof
        None if every SE is taken as exact.
    families
        The name of each of the design's families, in each question.
    """

    questions: Ints
    design: Design
    rows: Ints
    y: Floats
    se: Floats
    dof: Floats | None
    families: Texts

    def count(self, kind: Kind, *, benchmarks: bool = False) -> Ints:
        """Count studies of this kind: (questions, families), or (questions, 1) for experiments.

        Those of benchmarks are counted only if asked for, and then alone.
        """
        design = self.design
        of_benchmark = (design.question > 0) & (design.kind != Kind.CALIBRATION)
        columns = np.flatnonzero((design.kind == kind) & (of_benchmark == benchmarks))
        width = 1 if kind == Kind.EXPERIMENT else len(design.families)
        member = np.maximum(design.family[columns], 0)[:, None] == np.arange(width)
        return ((self.rows[:, columns] >= 0) @ member.astype(float)).astype(np.int64)

    def single(self) -> Design:
        """Return the design of a batch of one question, with its real SEs."""
        dof = self.design.dof if self.dof is None else self.dof[0]
        return self.design.replace(se=self.se[0], dof=dof)


def batches(questions: Questions, priors: Priors | None = None) -> Iterator[Batch]:
    """Lay out every question that has a study. One question alone is never padded."""
    studies, priors = questions.studies, priors or Priors()
    if not len(questions.row):
        return
    family, names = encode(studies.family[questions.row])
    family[studies.kind[questions.row] == Kind.EXPERIMENT] = -1
    model, distinct = encode(priors.model(name) for name in names)
    role, pair = _roles(questions)
    slot = np.where(role == OWN_CONTROLS, 0, _slots(questions))
    order = np.lexsort((pair, slot * len(ROLES) + role, family, questions.question))
    question, row = questions.question[order], questions.row[order]
    family, slot, role = family[order], slot[order], role[order]

    # A question's families are numbered from 0, whatever their names.
    new_question = np.diff(question, prepend=-1) > 0
    opens = (new_question | (np.diff(family, prepend=-1) != 0)) & (family >= 0)
    starts = np.flatnonzero(new_question)
    sizes = np.diff(starts, append=len(row))
    opened_before = np.cumsum(opens)[starts] - opens[starts]
    number = np.where(family >= 0, np.cumsum(opens) - 1 - opened_before.repeat(sizes), -1)
    shape = (int(number.max()) + 2, int(slot.max()) + 1, len(ROLES))
    _limit_families(shape[0] - 1)
    run = np.ravel_multi_index((number + 1, slot, role), shape)
    run_starts = np.flatnonzero(new_question | (np.diff(run, prepend=-1) != 0))
    place = rank_in_run(np.diff(run_starts, append=len(row)))

    # Shared questions line up across families, so each family may need a column for every one.
    slots = np.maximum.reduceat(slot, starts)
    padded = np.maximum(sizes, slots // 2 * np.diff(opened_before, append=opens.sum()))
    opened, alike = family[opens], defaultdict(list)
    models = model[opened].tolist()
    bounds = pairwise([*opened_before.tolist(), len(opened)])
    kinds = zip(bounds, _size_class(padded), (slots > 0).tolist(), strict=True)
    for index, ((first, end), size, is_linked) in enumerate(kinds):
        alike[tuple(models[first:end]), size, is_linked].append(index)

    labels, exact = texts(names), np.isinf(studies.dof).all()
    for (chosen, size, _), indices in alike.items():
        step = max(1, BATCH_SIZE // size)
        for at in range(0, len(indices), step):
            part = np.array(indices[at : at + step])
            cells = starts[part].repeat(sizes[part]) + rank_in_run(sizes[part])
            widths = np.zeros(run[cells].max() + 1, np.int64)
            np.maximum.at(widths, run[cells], place[cells] + 1)
            rows = np.full((len(part), widths.sum()), -1)
            column = (np.cumsum(widths) - widths)[run[cells]] + place[cells]
            rows[np.arange(len(part)).repeat(sizes[part]), column] = row[cells]
            yield Batch(
                questions=question[starts[part]],
                design=_design(widths, shape, [distinct[index] for index in chosen], priors),
                rows=rows,
                y=np.where(rows >= 0, studies.estimate[rows], 0.0),
                se=np.where(rows >= 0, studies.se[rows], np.inf),
                dof=None if exact else np.where(rows >= 0, studies.dof[rows], np.inf),
                families=labels[opened[opened_before[part, None] + np.arange(len(chosen))]],
            )


def _roles(questions: Questions) -> tuple[Ints, Ints]:
    """Return each member's role, and the row to sort it by: for a paired control, its study's."""
    question, row = questions.question, questions.row
    role = np.array([EXPERIMENTS, STUDIES, CONTROLS])[questions.studies.kind[row]]
    partner = questions.partner[row]
    if (partner < 0).all():
        return role, row
    member = question * len(questions.studies) + row
    wanted = np.where(partner >= 0, member - row + partner, -1)
    # A control whose study is about another question is an ordinary control here.
    own = questions.asks == 0
    role[np.isin(wanted, member[own])] = OWN_CONTROLS
    role[own & np.isin(member, wanted)] = PAIRED_STUDIES
    return role, np.where(role == OWN_CONTROLS, partner, row)


def _slots(questions: Questions) -> Ints:
    """Renumber each question's labels: 1, 3, 5, ... for controls, 2, 4, 6, ... for benchmarks."""
    slot = np.zeros(len(questions.row), np.int64)
    is_control = questions.studies.kind[questions.row] == Kind.CALIBRATION
    width = int(questions.asks.max()) + 1
    for chosen, first in ((is_control, 1), (~is_control, 2)):
        if (labelled := chosen & (questions.asks > 0)).any():
            key = questions.question[labelled] * width + questions.asks[labelled]
            keys, code = np.unique(key, return_inverse=True)
            rank = np.arange(len(keys)) - np.searchsorted(keys, keys - keys % width)
            slot[labelled] = first + 2 * rank[code]
    return slot


def _size_class(sizes: Ints) -> list[int]:
    """Round each size up to 1, 2, 3, 4, 6, 8, 12, ..., so that a batch needs little padding."""
    step = 2 ** np.maximum(np.log2(sizes).astype(np.int64) - 1, 0)
    return (-(-sizes // step) * step).tolist()


def _limit_families(families: int) -> None:
    if families > MAX_FAMILIES:
        raise InputError(
            f"One question has {families:,} families, and the limit is {MAX_FAMILIES}. "
            f"If they are separate questions, use {option('by', 'family')}."
        )


def _design(
    widths: Ints, shape: tuple[int, int, int], families: list[BiasModel], priors: Priors
) -> Design:
    """Return the design whose runs have these widths. Its SEs are placeholders."""
    run = np.arange(len(widths)).repeat(widths)
    number, slot, role = np.unravel_index(run, shape)
    return Design(
        kind=_KINDS[role],
        se=1.0,
        family=number - 1,
        partner=np.where(role == OWN_CONTROLS, np.arange(len(run)) - widths[run], -1),
        families=families,
        experiment_sd=priors.experiment_sd,
        question=slot,
        bias_correlation=priors.bias_correlation,
        correlation_use=priors.correlation_use,
    )

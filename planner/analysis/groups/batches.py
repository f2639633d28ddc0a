"""Unlike questions as a few padded arrays, so that thousands are analysed in one call."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.design import BiasModel, Design, Kind
from estimators.errors import InputError
from scenarios.evidence.groups import rank_in_run
from scenarios.evidence.questions import Questions
from scenarios.evidence.studies import Texts, encode, texts

MAX_FAMILIES = 200
# The most studies in one batch, before padding.
BATCH_SIZE = 2**16

# The runs of columns that a question is laid out in: the first once, the other four for each
# family. Paired studies and their controls line up.
EXPERIMENTS, PAIRED_STUDIES, OWN_CONTROLS, STUDIES, CONTROLS = range(5)
_KINDS = np.array(
    [Kind.EXPERIMENT, Kind.OBSERVATIONAL, Kind.CALIBRATION, Kind.OBSERVATIONAL, Kind.CALIBRATION]
)


@dataclass(frozen=True)
class Batch:
    """Questions of like shape. Arrays have a row for each, and a column for each of the design's.

    Attributes
    ----------
    rows
        The study in each place; -1 for padding, whose SE is infinite.
    families
        The name of each of the design's families, in each question.
    """

    questions: Ints
    design: Design
    rows: Ints
    y: Floats
    se: Floats
    families: Texts

    def count(self, kind: Kind, family: int | None = None) -> Ints:
        """How many studies of this kind each question has."""
        columns = self.design.kind == kind
        if family is not None:
            columns &= self.design.family == family
        return (self.rows[:, columns] >= 0).sum(axis=1)


def batches(
    questions: Questions,
    models: Mapping[str, BiasModel] | None = None,
    experiment_sd: float = 0.0,
    *,
    only: int | None = None,
) -> Iterator[Batch]:
    """Lay out every question that has a study, or `only` one. One alone is never padded."""
    question, row, studies = questions.question, questions.row, questions.studies
    if only is not None:
        members = slice(*np.searchsorted(question, [only, only + 1]))
        question, row = question[members], row[members]
    if not len(row):
        return
    family, names = encode(studies.family[row])
    model, distinct = encode((models or {}).get(name, BiasModel()) for name in names)
    role, pair = _roles(questions, question, row)
    order = np.lexsort((pair, role, family, question))
    question, row, family, role = (values[order] for values in (question, row, family, role))

    # A question's families are numbered from 0, whatever their names, and each has its own runs.
    new_question = np.diff(question, prepend=-1) > 0
    new_family = new_question | (np.diff(family, prepend=-1) != 0)
    opens = new_family & (role != EXPERIMENTS)
    starts = np.flatnonzero(new_question)
    sizes = np.diff(starts, append=len(row))
    opened_before = np.cumsum(opens)[starts] - opens[starts]
    number = np.cumsum(opens) - 1 - opened_before.repeat(sizes)
    run = np.where(role == EXPERIMENTS, 0, number * CONTROLS + role)
    run_starts = np.flatnonzero(new_family | (np.diff(role, prepend=-1) != 0))
    place = rank_in_run(np.diff(run_starts, append=len(row)))

    opened, alike = family[opens], defaultdict(list)
    assumed = model[opened].tolist()
    bounds = pairwise([*opened_before.tolist(), len(opened)])
    for index, ((first, end), size) in enumerate(zip(bounds, _size_class(sizes), strict=True)):
        alike[tuple(assumed[first:end]), size].append(index)

    labels = texts(names)
    for (chosen, size), indices in alike.items():
        step = max(1, BATCH_SIZE // size)
        for at in range(0, len(indices), step):
            part = np.array(indices[at : at + step])
            cells = starts[part].repeat(sizes[part]) + rank_in_run(sizes[part])
            widths = np.zeros(1 + CONTROLS * len(chosen), int)
            np.maximum.at(widths, run[cells], place[cells] + 1)
            design = _design(widths, [distinct[index] for index in chosen], experiment_sd)
            rows = np.full((len(part), widths.sum()), -1)
            column = (np.cumsum(widths) - widths)[run[cells]] + place[cells]
            rows[np.arange(len(part)).repeat(sizes[part]), column] = row[cells]
            y = np.where(rows >= 0, studies.estimate[rows], 0.0)
            se = np.where(rows >= 0, studies.se[rows], np.inf)
            families = labels[opened[opened_before[part, None] + np.arange(len(chosen))]]
            yield Batch(question[starts[part]], design, rows, y, se, families)


def _roles(questions: Questions, question: Ints, row: Ints) -> tuple[Ints, Ints]:
    """Each member's run, and the row to sort it by: for a paired control, its study's."""
    role = np.array([EXPERIMENTS, STUDIES, CONTROLS])[questions.studies.kind[row]]
    partner = questions.partner[row]
    if (partner < 0).all():
        return role, row
    member = question * len(questions.studies) + row
    wanted = np.where(partner >= 0, member - row + partner, -1)
    role[np.isin(wanted, member)] = OWN_CONTROLS
    role[np.isin(member, wanted)] = PAIRED_STUDIES
    return role, np.where(role == OWN_CONTROLS, partner, row)


def _size_class(sizes: Ints) -> list[int]:
    """Each size rounded up to 1, 2, 3, 4, 6, 8, 12, ..., so that a batch needs little padding."""
    step = 2 ** np.maximum(np.log2(sizes).astype(np.int64) - 1, 0)
    return (-(-sizes // step) * step).tolist()


def _design(widths: Ints, families: list[BiasModel], experiment_sd: float) -> Design:
    """The design whose runs have these widths. Its SEs are placeholders."""
    if len(families) > MAX_FAMILIES:
        raise InputError(
            f"One question has {len(families):,} families, and the limit is {MAX_FAMILIES}. "
            "If they are separate questions, use --by family."
        )
    run = np.arange(len(widths)).repeat(widths)
    family, role = (run - 1) // CONTROLS, np.where(run, (run - 1) % CONTROLS + 1, EXPERIMENTS)
    partner = np.where(role == OWN_CONTROLS, np.arange(len(run)) - widths[run], -1)
    ones = np.ones(len(run))
    return Design(_KINDS[role], ones, family, partner, ones, tuple(families), experiment_sd)

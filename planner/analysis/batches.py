"""Unlike questions as a few padded arrays, so that thousands are analysed in one call."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from estimators.errors import InputError
from estimators.model import BiasModel, Design, Floats, Ints, Kind
from scenarios.results import Questions
from scenarios.results.groups import rank_in_run
from scenarios.results.studies import Texts, encode, texts

MAX_FAMILIES = 200
# The most studies in one batch, padding included.
BATCH_SIZE = 2**18

# The runs of columns that a question is laid out in. Paired studies and their controls line up.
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
    choices = [(models or {}).get(name, BiasModel()) for name in names]
    model, distinct = encode(choices)

    role, pair = _roles(questions, question, row)
    run = (question * len(names) + family) * len(_KINDS) + role
    order = np.lexsort((pair, run))
    row, run = row[order], run[order]
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    lengths = np.diff(starts, append=len(run))
    owner, family, role = (values[order[starts]] for values in (question, family, role))
    widths = lengths if owner[0] == owner[-1] else _padded(lengths)

    # A run opens a family if the one before it belongs to another, or to another question.
    opens = (np.diff(run[starts] // len(_KINDS), prepend=-1) > 0) & (role != EXPERIMENTS)
    bounds = np.append(np.flatnonzero(np.diff(owner, prepend=-1)), len(owner))
    shapes = np.column_stack([role, widths, np.where(opens, model[family], -1)])
    alike = defaultdict(list)
    for first, end in pairwise(bounds.tolist()):
        alike[shapes[first:end].tobytes(), end - first].append(first)

    labels = texts(names)
    for (_, size), firsts in alike.items():
        shape = shapes[firsts[0] : firsts[0] + size]
        design = _design(shape, distinct, experiment_sd)
        columns = np.cumsum(shape[:, 1]) - shape[:, 1]
        step = max(1, BATCH_SIZE // len(design.kind))
        for at in range(0, len(firsts), step):
            runs = np.add.outer(firsts[at : at + step], np.arange(size))
            sizes = lengths[runs].ravel()
            within = rank_in_run(sizes)
            places = np.add.outer(np.arange(len(runs)) * len(design.kind), columns)
            rows = np.full((len(runs), len(design.kind)), -1)
            rows.flat[places.repeat(sizes) + within] = row[starts[runs].repeat(sizes) + within]
            y = np.where(rows >= 0, studies.estimate[rows], 0.0)
            se = np.where(rows >= 0, studies.se[rows], np.inf)
            families = labels[family[runs[:, shape[:, 2] >= 0]]]
            yield Batch(owner[runs[:, 0]], design, rows, y, se, families)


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


def _padded(lengths: Ints) -> Ints:
    """Each length rounded up to 1, 2, 3, 4, 6, 8, 12, ..., so that few shapes occur."""
    step = 2 ** np.maximum(np.log2(lengths).astype(np.int64) - 1, 0)
    return -(-lengths // step) * step


def _design(shape: Ints, models: list[BiasModel], experiment_sd: float) -> Design:
    role, width, opened = shape.T
    families = tuple(models[index] for index in opened[opened >= 0])
    if len(families) > MAX_FAMILIES:
        raise InputError(
            f"One question has {len(families):,} families, and the limit is {MAX_FAMILIES}. "
            "If they are separate questions, use --by family."
        )
    family = np.where(role == EXPERIMENTS, -1, np.cumsum(opened >= 0) - 1)
    column = np.arange(width.sum())
    partner = np.where((role == OWN_CONTROLS).repeat(width), column - width.repeat(width), -1)
    ones = np.ones(len(column))
    kind = _KINDS[role].repeat(width)
    return Design(kind, ones, family.repeat(width), partner, ones, families, experiment_sd)

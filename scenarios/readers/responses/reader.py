"""Tables of survey responses: strata, call attempts, or one row a person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.errors import InputError, NoAnswerError, option, suggestion
from estimators.nonresponse.models import Attempts, Poisson, Strata
from estimators.nonresponse.sample import ResponseSample
from scenarios.readers.ids import UNIT_ID
from scenarios.readers.responses.call_logs import keep_last_calls
from scenarios.readers.responses.cells import MAX_ANSWERS, MAX_COUNT, ResponseCells
from scenarios.tables import ColumnChoices, InputTable, TableSource, read_table
from scenarios.tables.headers import Fields
from scenarios.tables.totals import BARE_SUMS

MODELS = ("strata", "poisson", "attempts", "bernoulli")
MAX_ATTEMPTS = 100
NEGLIGIBLE_WEIGHT = 1e-30
COLUMNS: Fields = {
    "id": (UNIT_ID,),
    "sampled": ("n sampled", "sample size", "invited"),
    "responded": ("n responded", "respondents"),
    "yes": ("n yes", "positive", "successes"),
    "attempts": ("attempt", "calls", "call attempts"),
    "answer": ("answers",),
    "count": ("people", "number of people", "frequency", "freq"),
    "weight": ("weights", "design weight", "sampling weight"),
}


@dataclass(frozen=True)
class Responses:
    """A checked table, as one sample for each answer against all the others.

    Attributes
    ----------
    dropped
        The number of each row that is left out, and the reason.
    stopped_early
        How many non-respondents were tried fewer times than the maximum.
    unread
        The headers of the columns that were not read.
    call_log
        If the table has a row for each call, the header of the column that identifies people.
    """

    source: str
    model: str
    samples: dict[str, ResponseSample] = field(repr=False)
    dropped: list[tuple[int, str]]
    stopped_early: float
    unread: list[str]
    call_log: str | None
    files: tuple[str, ...]


def read_responses(
    source: TableSource,
    model: str | None = None,
    *,
    max_attempts: int | None = None,
    truncated: bool = False,
    columns: ColumnChoices | None = None,
) -> Responses:
    """Read a table for one of `MODELS`. Attempts and strata can be told by their columns."""
    if model is not None and model not in MODELS:
        raise InputError(f"There is no model '{model}'. {suggestion(str(model), MODELS)}")
    table = read_table(source, COLUMNS, columns=columns)
    model = model or _model_of(table)
    if max_attempts is not None and model != "attempts":
        raise InputError(f"{option('max_attempts')} applies to the attempts model, not to {model}.")
    if max_attempts is not None and max_attempts not in range(1, MAX_ATTEMPTS + 1):
        raise InputError(f"{option('max_attempts')} is {max_attempts}. Give 1 to {MAX_ATTEMPTS}.")
    is_of_people = model in ("attempts", "bernoulli") and "answer" in table
    call_log = keep_last_calls(table) if is_of_people else None
    cells = ResponseCells(table)
    if model == "attempts":
        rows = _attempts(cells, max_attempts, truncated)
    else:
        rows = _bernoulli(cells) if model == "bernoulli" else _strata(cells, model)
    if "answer" in table and not truncated and rows.responded.all():
        _refuse_bare_sums(table)
    weight = cells.weights()[rows.origin]
    cells.raise_faults()

    kept, dropped = rows.copies > 0, list(table.skipped)
    for reason, unusable in (
        ("its weight is 0", weight < NEGLIGIBLE_WEIGHT),
        ("nobody was sampled", rows.tries == 0),
        ("a truncated table counts respondents only", truncated & (rows.responded == 0)),
    ):
        dropped += [(line, reason) for line in table.lines[rows.origin[kept & unusable]].tolist()]
        kept &= ~unusable
    if not rows.responded[kept].any():
        raise NoAnswerError(f"Nobody in {table.source} responded, so no share can be estimated.")
    if rows.copies[kept].sum() > MAX_COUNT:
        raise InputError(f"{table.source} counts more than the limit of {MAX_COUNT:,.0f} people.")
    process = {"strata": Strata, "poisson": Poisson}.get(model, Attempts)()
    tries, responded, count, weight = (
        column[kept] for column in (rows.tries, rows.responded, rows.copies, weight)
    )
    samples = {
        answer: ResponseSample(
            process, tries, responded, yes[kept], count, weight, rows.most, truncated
        )
        for answer, yes in rows.answers.items()
    }
    return Responses(
        source=table.source,
        model=model,
        samples=samples,
        dropped=sorted(set(dropped)),
        stopped_early=rows.stopped_early,
        unread=table.unread,
        call_log=call_log,
        files=table.files,
    )


def _refuse_bare_sums(table: InputTable) -> None:
    for line, reason in table.skipped:
        if reason == BARE_SUMS:
            raise InputError(
                f"{table.source}, row {line} has no answer, and its count is the sum of those "
                "above. If it counts non-response, write NA as its answer. If it is a total, "
                "delete it."
            )


def _model_of(table: InputTable) -> str:
    if "attempts" in table:
        return "attempts"
    if "sampled" in table:
        return "strata"
    raise InputError(
        f"{table.source} has neither an 'attempts' nor a 'sampled' column. "
        f"{table.remedy('attempts' if 'answer' in table else 'sampled')} Or choose "
        f"{option('model', 'poisson')} (columns responded and yes) or "
        f"{option('model', 'bernoulli')} (answer, or yes)."
    )


class _SampleRows(NamedTuple):
    """The columns of a `ResponseSample`, and the row of the table that each entry comes from."""

    origin: Ints
    tries: Floats
    responded: Floats
    copies: Floats
    answers: Mapping[str, np.ndarray]
    most: int = 0
    stopped_early: float = 0.0


def _strata(cells: ResponseCells, model: str) -> _SampleRows:
    cells.table.require(*(["sampled"] if model == "strata" else []), "responded", "yes")
    sampled = cells.counts("sampled") if model == "strata" else None
    responded, yes = cells.responded_and_yes(sampled)
    ones = np.ones(len(yes))
    tries = ones if sampled is None else sampled
    return _SampleRows(np.arange(len(yes)), tries, responded, ones, {"yes": yes})


def _attempts(cells: ResponseCells, max_attempts: int | None, truncated: bool) -> _SampleRows:
    cells.table.require("attempts", "answer")
    rows = _people(cells, "answer")
    silent, most = rows.responded == 0, max_attempts or MAX_ATTEMPTS
    made = cells.counts("attempts", may_be_empty=silent)
    cells.refuse(~silent & (made == 0), lambda _: "an answer needs at least 1 attempt")
    limit = option("max_attempts") if max_attempts else "the limit"
    cells.refuse(made > most, lambda i: f"{made[i]:,.0f} attempts is more than {limit}, {most}")
    if len(made) and not (silent.any() or truncated):
        cells.faults[len(made)] = (
            f"{cells.table.source} has no row for non-response. Add one, with an empty answer and "
            "the count of those who never responded, even if it is 0. If they were not counted, "
            f"give {option('truncated', True)}."
        )
    most = int(max_attempts or made.max(initial=1))
    early = 0.0 if truncated else float(rows.copies @ (silent & (made > 0) & (made < most)))
    return rows._replace(tries=np.where(silent, most, made), most=most, stopped_early=early)


def _people(cells: ResponseCells, column: str) -> _SampleRows:
    codes, answers = cells.answers(column)
    given = {answer: codes == code for code, answer in enumerate(answers)}
    tries = np.ones(len(codes))
    _refuse_unread_counts(cells.table, codes)
    return _SampleRows(np.arange(len(codes)), tries, tries * (codes >= 0), cells.copies(), given, 1)


def _refuse_unread_counts(table: InputTable, answers: Ints) -> None:
    """Refuse a table with no `count` if no row repeats another, as rows of people would."""
    if "count" in table or "id" in table or len(table) > MAX_ANSWERS * MAX_ATTEMPTS:
        return
    attempts = table.text("attempts") if "attempts" in table else [""] * len(table)
    distinct = len(set(zip(attempts, answers.tolist(), strict=True))) == len(table)
    if distinct and (unread := table.other_numbers):
        raise InputError(
            f"{table.source} has no column 'count'. If '{unread[0]}' holds the number of people "
            f"in each row, give {option('columns', {'count': unread[0]})}. If each row is one "
            f"person, give {option('columns', {'count.all': '1'})}."
        )


def _bernoulli(cells: ResponseCells) -> _SampleRows:
    table = cells.table
    if "yes" not in table or not (table.holds_numbers("yes") or "responded" in table):
        return _people(cells, "yes" if "yes" in table else "answer")
    sampled = cells.counts("sampled") if "sampled" in table else None
    if "responded" in table:
        responded, yes = cells.responded_and_yes(sampled)
        # Without `sampled`, a row where nobody responded is one person.
        sampled = np.maximum(responded, 1.0) if sampled is None else sampled
    else:
        sampled = np.ones(len(table)) if sampled is None else sampled
        responded = sampled * ~np.isnan(table.numbers("yes"))
        yes = cells.counts("yes", may_be_empty=responded == 0)
        cells.at_most("yes", yes, "the people in that row", responded)
    origin = np.tile(np.arange(len(yes)), 3)
    count = np.r_[yes, responded - yes, sampled - responded] * cells.copies()[origin]
    says_yes, responds = np.repeat([[1.0, 0.0, 0.0], [1.0, 1.0, 0.0]], len(yes), axis=1)
    return _SampleRows(origin, np.ones(len(origin)), responds, count, {"yes": says_yes}, 1)

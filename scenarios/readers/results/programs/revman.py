"""The exports of RevMan 5 and RevMan Web, rewritten as a plain table of studies.

Both list every analysis of a review in one table, and write 0 for a value that does not apply.
"""

from collections import Counter

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from scenarios.readers.results.columns import LIMITS
from scenarios.readers.results.studies import Texts, combine, encode, repeated, texts
from scenarios.readers.results.values.counts import ARMS, Counts
from scenarios.readers.results.values.measures import are_ratios, parse_measure
from scenarios.readers.results.values.numbers import RowNumbers
from scenarios.tables import InputTable
from scenarios.tables.column import PackedColumn, as_text

_REVMAN_5 = ("Comparison Number", "Outcome Number", "Subgroup Number")
REVMAN_WEB = ("Analysis group", "Analysis number")
# RevMan 5 fills these in only on the row of an outcome or a subgroup.
_ON_HEADINGS = ("Data Type", "Effect Measure", "Statistical Method")


def flatten_revman(table: InputTable) -> None:
    """If the table is RevMan's, give each study its question and measure, and drop other rows."""
    if all(header in table for header in (*_REVMAN_5, "Name")):
        _flatten_revman_5(table)
    elif all(header in table for header in (*REVMAN_WEB, "Study")):
        _flatten_revman_web(table)


def _flatten_revman_5(table: InputTable) -> None:
    """A row for each comparison, outcome and subgroup heads its studies, and holds their pool."""
    numbers = [_whole(table, header) for header in _REVMAN_5]
    names, size = texts(table.text("Name")), len(table)
    analysis, first_of_analysis = _groups(numbers[:2])
    subgroup, first_of_subgroup = _groups(numbers)
    heads_outcome = np.zeros(size, bool)
    heads_outcome[first_of_analysis] = True
    if marker := next((header for header in _ON_HEADINGS if header in table), None):
        blank = table.blank(marker)
        heads_outcome &= ~blank & blank.any()
    top = first_of_analysis[analysis]
    is_heading = (np.arange(size) == first_of_subgroup[subgroup]) & heads_outcome[top]
    is_comparison = numbers[1] == "0"

    for field in ("measure", "level"):
        if field in table and field not in table.chosen:
            table.put(field, PackedColumn.of_text(texts(table.text(field))[top]))
    titles = np.where(heads_outcome[top], names[top], "")
    subgroup_names = np.where(numbers[2] == "0", "", names[first_of_subgroup[subgroup]])
    has_total = ~_has_no_estimate(table)[top]
    studies = ~(is_heading | is_comparison)
    _put_questions(table, numbers[:2], titles, subgroup_names, has_total, names, studies)
    table.put("name", table.column("Name"), "study")
    reasons = dict.fromkeys(np.flatnonzero(is_heading).tolist(), "it pools the studies below it")
    _finish(table, analysis, reasons | dict.fromkeys(np.flatnonzero(is_comparison).tolist(), ""))


def _flatten_revman_web(table: InputTable) -> None:
    """The file of data rows has the estimate under Mean. Its settings are in another file."""
    numbers = [_whole(table, header) for header in REVMAN_WEB]
    names, size = texts(table.text("Study")), len(table)
    analysis = _groups(numbers)[0]
    titles, subgroups, use, totals = (
        texts(table.text(header)) if header in table else repeated("", size)
        for header in ("Analysis name", "Subgroup", "Applicability", "Overall estimates")
    )
    if "Mean" in table and not table.chosen.intersection(("estimate", "ratio", "log_ratio")):
        table.bind("estimate", "Mean")
    # A study that is split between subgroups has one more row, which stands for it in the total.
    in_total = use != "SUBGROUP_ONLY"
    has_total = (np.bincount(analysis, in_total)[analysis] > 0) & ~np.isin(
        totals, ("false", "FALSE", "False")
    )
    spare = np.where(has_total, ~in_total, use == "OVERALL_ONLY")
    _put_questions(table, numbers, titles, subgroups, has_total, names, ~spare)
    reason = "another row stands for this study"
    _finish(table, analysis, dict.fromkeys(np.flatnonzero(spare).tolist(), reason))


def _put_questions(
    table: InputTable,
    numbers: list[Texts],
    titles: Texts,
    subgroups: Texts,
    has_total: Bools,
    names: Texts,
    studies: Bools,
) -> None:
    """Name each analysis, as in "1.2 Death".

    Its subgroups are questions of their own if the review gives no total, or if a study is in
    several: they are then other outcomes or times, not other studies.
    """
    if "question" in table.chosen:
        return
    analyses = [f"{first}.{second}" for first, second in zip(*numbers, strict=True)]
    rows = np.flatnonzero(studies).tolist()
    placings = Counter(key[:2] for key in {(analyses[r], names[r], subgroups[r]) for r in rows})
    split = {analysis for (analysis, _), count in placings.items() if count > 1}
    questions = []
    for row, analysis in enumerate(analyses):
        question = f"{analysis} {titles[row]}".strip()
        if subgroups[row] and (analysis in split or not has_total[row]):
            question += f": {subgroups[row]}"
        questions.append(question)
    table.put("question", PackedColumn.of_text(questions), "analysis")


def _finish(table: InputTable, analysis: Ints, left_out: dict[int, str]) -> None:
    """Clear the zeros that stand for nothing, settle each measure, and drop what is no result."""
    # These are the variance of O − E, and the degrees of freedom of the test of heterogeneity.
    table.ignore("variance", "dof")
    lacking = _has_no_estimate(table)
    _clear(table, lacking, "estimate", "se", *LIMITS)
    for part, others in (("events", ()), ("sd", ("mean",))):
        unused = np.all([~(_numbers(table, f"{arm}_{part}") > 0) for arm in ARMS], axis=0)
        _clear(table, unused, *(f"{arm}_{name}" for arm in ARMS for name in (part, *others)))
    is_study = np.ones(len(table), bool)
    is_study[list(left_out)] = False
    if "measure" not in table.chosen:
        with np.errstate(all="ignore"):
            _put_measures(table, analysis, is_study)
    # Where RevMan calculated an analysis, a study that it could not estimate stays out.
    calculated = np.bincount(analysis, is_study & ~lacking)[analysis] > 0
    not_estimable = np.flatnonzero(is_study & lacking & calculated).tolist()
    table.leave_out(left_out | dict.fromkeys(not_estimable, "not estimable"))


def _put_measures(table: InputTable, analysis: Ints, studies: Bools) -> None:
    """Find the measure of each analysis for which it is absent, or free text such as "Slope".

    The counts show it, or else the scale on which the data were entered, or else the limits.
    """
    words = texts(table.text("measure")) if "measure" in table else repeated("", len(table))
    estimate, lower, upper, entered = (
        _numbers(table, field) for field in ("estimate", *LIMITS, "GIV Mean")
    )
    counts = Counts(RowNumbers(table, studies, []))
    order = np.flatnonzero(studies)[np.argsort(analysis[studies], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(analysis[order])) + 1):
        if not len(rows) or parse_measure(words[rows[0]]):
            continue
        if measure := counts.measure_of(estimate, rows):
            words[rows] = measure.noun
            continue
        is_ratio = are_ratios(estimate[rows], lower[rows], upper[rows])
        if is_ratio is None:
            is_ratio = bool(np.isclose(np.exp(entered[rows]), estimate[rows], rtol=1e-4).any())
        words[rows] = "ratio" if is_ratio else "difference"
    table.put("measure", PackedColumn.of_text(words))


def _has_no_estimate(table: InputTable) -> Bools:
    se, lower, upper = (np.nan_to_num(_numbers(table, field)) for field in ("se", *LIMITS))
    return (se == 0) & (lower == upper)


def _whole(table: InputTable, header: str) -> Texts:
    """Return RevMan's numbering as text, whether it was saved as 1 or as 1.0."""
    return texts(map(as_text, table.numbers(header).tolist()))


def _numbers(table: InputTable, field: str) -> Floats:
    return table.numbers(field) if field in table else np.full(len(table), np.nan)


def _clear(table: InputTable, rows: Bools, *fields: str) -> None:
    for field in fields:
        if field in table:
            table.put(field, table.column(field).cleared(rows))


def _groups(columns: list[Texts]) -> tuple[Ints, Ints]:
    return combine(len(columns[0]), (encode(column)[0] for column in columns))

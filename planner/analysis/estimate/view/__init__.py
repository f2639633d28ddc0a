"""The report, the JSON and the rows of `estimate`. They format what they are given."""

from collections.abc import Iterator

from estimators.constants import CONFLICT_LEVEL
from estimators.methods import METHODS
from planner.analysis.estimate.result import EstimatesData, Explanation
from planner.analysis.estimate.view import details, many, one
from planner.analysis.estimate.view.files import payload, rows
from planner.analysis.groups.view import left_out
from planner.report import numbers
from planner.report.document import Block, Facts, Report, Text

__all__ = ["payload", "report", "rows"]


def report(data: EstimatesData, explanation: Explanation | None = None) -> Report:
    explanation = explanation or Explanation()
    if data.focus is None:
        title, judged = "Estimates of the effect", data.leading
        first, rest = many.first_screen(data, explanation), many.details(data)
    else:
        title, judged = "Estimate of the effect", [data.leading[data.focus]]
        first, rest = one.first_screen(data, explanation), details.blocks(data, explanation)
    # Among many groups, a few conflicts are to be expected by chance.
    if any(answer.conflict_p * len(judged) < CONFLICT_LEVEL for answer in judged):
        title = f"Conflict in the evidence: {title.lower()}"
    return Report(title, [*first, *left_out(data)], list(_assumptions(data)), list(rest))


def _assumptions(data: EstimatesData) -> Iterator[Block]:
    told = data.assumptions
    items = []
    for name in told.methods:
        fit = told.fit_of(name)
        items.append((f"Method: {name}", METHODS[name].summary + (f" (fit: {fit})" if fit else "")))
    items += [(name, f"fixed at {numbers.number(value)}") for name, value in told.fixed.items()]
    if told.scenario:
        items.append(("Priors and floors", f"from the scenario {told.scenario.name}"))
    items.append(("Results", ", ".join(dict.fromkeys(data.questions.studies.source))))
    yield Facts("", items)
    yield Text(
        "The studies of one question are about one effect, and their sampling errors are "
        "independent and normal, with the SEs given. Experiments are unbiased. Within a family, "
        "studies and controls draw their biases from one distribution, and every control's true "
        "effect is nil. Studies of one question share part of their bias. A bias that the controls "
        "miss cannot be seen unless it is larger than the experiments' noise."
    )

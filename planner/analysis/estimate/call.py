"""The effect, from completed studies."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import scenarios
from estimators.design import BiasModel, Kind
from estimators.errors import InputError, NoAnswerError, StudyfolioError
from estimators.methods import METHODS
from planner.analysis.estimate.answers import Answer, answers
from planner.analysis.estimate.assumptions import Assumptions
from planner.analysis.estimate.diagnostics import Evidence
from planner.analysis.groups.batches import batches
from planner.analysis.groups.result import Grouped, by_columns
from scenarios.evidence.questions import ask
from scenarios.readers.results.sheet import Role
from scenarios.tables import TableSource

if TYPE_CHECKING:
    from scenarios.loader import ScenarioSource

# The nonparametric method takes the questions one at a time.
MAX_NONPARAMETRIC_QUESTIONS = 2_000


@dataclass(frozen=True, repr=False)
class Estimates(Grouped[Answer]):
    """An `Answer` for each question and method, in that order.

    With one question, the fields of its first answer can be read from here: `.estimate`, `.se`,
    `.lower`, `.upper`, `.p_value`, `.families` and so on.
    """

    command: ClassVar[str] = "estimate"

    assumptions: Assumptions
    _models: dict[str, BiasModel]
    _evidence: dict[int, Evidence] = field(default_factory=dict)

    def evidence(self, question: int = 0) -> Evidence:
        """The diagnostics of one question."""
        question = range(len(self.questions.groups))[question]
        if error := self.results[question * len(self.assumptions.methods)].error:
            raise NoAnswerError(error)
        if question not in self._evidence:
            floor = self.assumptions.least_experiment_sd
            [batch] = batches(self.questions, self._models, floor, only=question)
            self._evidence[question] = Evidence.of(batch, self.questions.studies, self.assumptions)
        return self._evidence[question]


def estimate(
    *tables: TableSource,
    experiments: TableSource | Sequence[TableSource] | None = None,
    method: str = "calibrated",
    fit: str | None = None,
    by: str | Sequence[str] = (),
    each: bool = False,
    scenario: "ScenarioSource | None" = None,
    bias_sd: float | None = None,
    bias_mean: float | None = None,
    mismatch_sd: float | None = None,
    experiment_sd: float | None = None,
    level: float = 0.95,
) -> Estimates:
    """Estimate the effect from experiments, observational studies and controls.

    Parameters
    ----------
    tables
        Results: paths, pandas or polars frames, mappings of columns or lists of dicts.
    experiments
        A table, or a list of tables, whose rows are all experiments.
    method, fit
        A named method, or "all"; and how "plug-in" or "zero-mean" fits the biases.
    by, each
        Ask a question for each group of these columns, or for each observational study.
    scenario
        Supplies priors, floors on the spreads, completed results, and what its candidates are.
    bias_sd, bias_mean, mismatch_sd, experiment_sd
        Fix a value for every family, instead of learning it or guarding it.
    level
        Of the intervals.

    Raises
    ------
    NoAnswerError
        If no question has an answer. Otherwise a question without one is among the results.
    """
    loaded = None if scenario is None else scenarios.load(scenario)
    told = Assumptions(method, fit, level, loaded, bias_sd, bias_mean, mismatch_sd, experiment_sd)
    questions = ask(
        _sources(tables, experiments, loaded), by=by_columns(by), each=each, scenario=loaded
    )
    models = told.models(set(questions.studies.family))
    methods, size = told.methods, len(questions.groups)

    found: dict[tuple[int, str], Answer] = {}
    errors: dict[tuple[int, str], str] = {}
    for batch in batches(questions, models, told.least_experiment_sd):
        for name in methods:
            try:
                if name == "nonparametric" and size > MAX_NONPARAMETRIC_QUESTIONS:
                    raise InputError(
                        f"Method nonparametric takes at most {MAX_NONPARAMETRIC_QUESTIONS:,} "
                        f"questions, and there are {size:,}. Split the table."
                    )
                fitted = told.run(name, batch.design, batch.y, batch.se)
            except StudyfolioError as error:
                if isinstance(error, InputError) and name == methods[0]:
                    raise
                errors |= {(question, name): str(error) for question in batch.questions.tolist()}
                continue
            found |= {(q, name): a for q, a in answers(batch, fitted, name, questions.groups)}

    held = np.zeros((size, len(Kind)), int)
    np.add.at(held, (questions.question, questions.studies.kind[questions.row]), 1)

    def failure(question: int, name: str) -> Answer:
        why = errors.get((question, name), f"Method {name} needs {METHODS[name].needs}.")
        return Answer(questions.groups[question], name, error=f"{why} {_census(held[question])}")

    results = [found.get((q, name)) or failure(q, name) for q in range(size) for name in methods]
    return Estimates(tuple(results), questions, level, told, models)


def _sources(
    tables: Sequence[TableSource], experiments: Any, scenario: object
) -> list[tuple[TableSource, Role]]:
    if experiments is None:
        experiments = []
    # A list of dicts is one table, with a dict for each row.
    elif not isinstance(experiments, list | tuple) or any(
        isinstance(e, Mapping) for e in experiments
    ):
        experiments = [experiments]
    sources: list[tuple[TableSource, Role]] = [(table, "results") for table in tables]
    sources += [(table, "experiments") for table in experiments]
    if not sources and scenario is None:
        raise InputError("Give a table of results, such as: studyfolio estimate results.csv")
    seen = set()
    for source, _ in sources:
        identity = os.path.realpath(source) if isinstance(source, str | os.PathLike) else id(source)
        if identity in seen:
            name = source if isinstance(identity, str) else "A table"
            raise InputError(
                f"{name} is given twice, so its studies would count twice. Give it once."
            )
        seen.add(identity)
    return sources


def _census(held: np.ndarray) -> str:
    experiments, studies, controls = held
    return (
        f"Rows with a result: {experiments:,} experimental, {studies:,} observational, "
        f"{controls:,} control."
    )

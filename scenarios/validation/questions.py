"""Faults of a scenario's questions, and of the studies that name them."""

from collections.abc import Iterator

from estimators.errors import suggestion
from scenarios.draft import Draft
from scenarios.parts import Question, Study
from scenarios.tables.labels import usual_spellings
from scenarios.validation.faults import STAND_IN, Origin


def question_faults(scenario: Draft, origin: Origin) -> Iterator[str]:
    """Yield each such fault, with its place and its remedy."""
    usual, has_stakes = usual_spellings(list(scenario.questions)), scenario.has_stakes
    for name, question in scenario.questions.items():
        place = origin.place("questions", name)
        if name != usual[name]:
            yield f"{place}: a table would take it for '{usual[name]}'. Merge or rename them."
        if has_stakes and question.stake is None and name not in origin.excused:
            yield f"{place}: stake is missing. Give every question a stake, or none."
        if scenario.scale == "ratio":
            yield from (f"{place}: {fault}" for fault in _ratio_faults(question))
    if scenario.questions and not any(q.weight for q in scenario.questions.values()):
        yield origin.fault("every question has weight 0. Give at least one a positive weight.")
    studies = {study.name: study for study in scenario.studies} if scenario.questions else {}
    has_questions = bool(scenario.questions)
    for index, study in enumerate(scenario.studies):
        asks = has_questions or study.question or isinstance(study.se, dict)
        if asks and not study.name.startswith(STAND_IN):
            for fault in _study_faults(scenario, study, studies.get(study.pairs_with or "")):
                yield f"{origin.place('studies', index, study.name)}: {fault}"


def _ratio_faults(question: Question) -> Iterator[str]:
    if question.threshold is not None and question.threshold <= 0:
        yield f"threshold = {question.threshold:g} must be a ratio, such as 1.3, not its log."
    if question.belief and question.belief[0] <= 0:
        yield "belief must be a range of ratios, such as [0.7, 1.6], not of their logs."


def _study_faults(scenario: Draft, study: Study, partner: Study | None) -> Iterator[str]:
    known, asked = scenario.questions, scenario.questions_of(study)
    several = isinstance(study.se, dict)
    if several and not asked:
        yield "se names no question. Give a number, or one for each question that it answers."
    elif several and study.question:
        yield "se names its questions already. Remove question, or give se as one number."
    elif several and study.kind == "calibration":
        yield "a control has one se. It serves every question, unless you give it one."
    elif unknown := [name for name in asked if name not in known]:
        if not study.pairs_with or study.question:
            hint = suggestion(unknown[0], known) if known else f"Add [question.{unknown[0]}]."
            yield f"there is no question '{unknown[0]}'. {hint}"
    elif partner and len(scenario.questions_of(partner)) > 1 and len(asked) > 1:
        yield f"'{partner.name}' answers several questions. Name the one that it shares: question."
    elif partner and not set(asked) <= set(scenario.questions_of(partner)):
        yield f"it pairs with '{partner.name}' of another question. Give both the same question."
    elif len(asked) > 1 and not several and study.kind != "calibration":
        yield f"question is missing. {suggestion('', known)}"

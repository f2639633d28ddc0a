"""Tables whose rows are of unlike measures, which must not be pooled."""

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import Kind
from estimators.errors import InputError, option
from scenarios.readers.results.layout import RowLabels
from scenarios.readers.results.studies import texts
from scenarios.readers.results.values.measures import ANY_DIFFERENCE, ANY_RATIO, ODDS_RATIO
from scenarios.readers.results.values.reader import RowValues
from scenarios.tables import InputTable


def rows_of_ratios(
    table: InputTable,
    layout: RowLabels,
    values: RowValues,
    used: Bools,
    kind: Ints,
    *,
    may_mix: bool,
) -> Bools:
    """Return the rows of ratios in a table that also has differences, and else none.

    Such a table is refused unless it `may_mix`, holds only experiments, and has one scale for
    each question. A control or a benchmark could not serve questions of both scales.
    """
    found = values.measures.among(used)
    ratios = [measure.noun for measure in found if measure.is_ratio]
    differences = [measure.noun for measure in found if not measure.is_ratio]
    if not (ratios and differences):
        return np.zeros(len(used), bool)
    is_ratio = used & values.measures.where("is_ratio")
    are_apart = {*layout.question[is_ratio]}.isdisjoint(layout.question[used & ~is_ratio])
    are_stated = values.measures.where("noun")[used].all()
    if may_mix and are_apart and are_stated and (kind[used] == Kind.EXPERIMENT).all():
        return is_ratio
    raise InputError(
        f"{table.source} mixes ratios ({ratios[0]}) with differences ({differences[0]}). "
        f"Analyse each in turn, with {option('measure', 'ratio')} and "
        f"{option('measure', 'difference')}."
    )


def keep_measures_apart(
    table: InputTable, layout: RowLabels, values: RowValues, used: Bools, kind: Ints
) -> list[str]:
    """Make differences in unlike units different questions. Return a warning for unlike ratios."""
    vague = (ANY_RATIO, ANY_DIFFERENCE)
    asking = used & (kind != Kind.CALIBRATION)
    if len([measure for measure in values.measures.among(asking) if measure not in vague]) < 2:
        return []
    nouns = texts(measure.noun for measure in values.measures.kinds)[values.measures.codes]
    is_ratio = values.measures.where("is_ratio")
    found: dict[str, set[str]] = {}
    for question, noun in {*zip(layout.question[asking], nouns[asking], strict=True)}:
        if noun and noun not in (measure.noun for measure in vague):
            found.setdefault(question, set()).add(noun)
    mixed = {question for question, own in found.items() if len(own) > 1}
    for row in np.flatnonzero(asking & ~is_ratio).tolist() if mixed and not values.ratio else ():
        if layout.question[row] in mixed:
            layout.question[row] = ": ".join(filter(None, (layout.question[row], nouns[row])))
            layout.asked_by = layout.asked_by or "measure"
    if any(ODDS_RATIO.noun in found[question] for question in mixed):
        return [
            f"{table.source} pools odds ratios with other ratios. They agree only if the outcome "
            "is rare."
        ]
    return []


def shared_noun(values: RowValues, used: Bools) -> str:
    found = values.measures.among(used)
    return found[0].noun if len(found) == 1 and found[0] not in (ANY_RATIO, ANY_DIFFERENCE) else ""

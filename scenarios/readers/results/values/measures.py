"""What each row's estimate measures: a ratio or a difference, and of what."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from scenarios.readers.results.columns import ESTIMATES
from scenarios.tables import InputTable
from scenarios.tables.labels import word_key
from scenarios.tables.missing import is_missing

# The values of the option `measure`.
MEASURES = ("difference", "ratio", "odds")


class EffectMeasure(NamedTuple):
    """A measure's name, and how to compute it from counts. `logged` says that cells hold logs."""

    noun: str
    formula: str
    logged: bool = False

    @property
    def is_ratio(self) -> bool:
        return self.formula in ("ratio", "odds")

    def is_a(self, measure: str) -> bool:
        """Return whether it is one of the kind that the option `measure` names."""
        if measure == "odds":
            return self.formula == "odds"
        return self.is_ratio == (measure == "ratio")


UNSTATED = EffectMeasure("", "")
ODDS_RATIO = EffectMeasure("odds ratio", "odds")
RISK_RATIO = EffectMeasure("risk ratio", "ratio")
RISK_DIFFERENCE = EffectMeasure("risk difference", "difference")
RATIO_OF_MEANS = EffectMeasure("ratio of means", "ratio")
MEAN_DIFFERENCE = EffectMeasure("mean difference", "difference")
STANDARDISED = EffectMeasure("standardised mean difference", "standardised")
ANY_RATIO = EffectMeasure("ratio", "ratio")
ANY_DIFFERENCE = EffectMeasure("difference", "difference")

# By `word_key`, as people, metafor, meta, RevMan and Stata spell them.
_SPELLINGS = {
    ODDS_RATIO: "(?:peto)?(?:or|odds|oddsratio|oratio)(?:peto|nonevent)?|peto",
    RISK_RATIO: "(?:rr|riskratio|relativerisk|rratio)(?:nonevent)?",
    EffectMeasure("hazard ratio", "ratio"): "hr|hazardratio",
    EffectMeasure("rate ratio", "ratio"): "irr|(?:incidence)?rateratio",
    RATIO_OF_MEANS: "rom|ratioofmeans|meanratio",
    ANY_RATIO: ".*ratio|relativerate",
    RISK_DIFFERENCE: "rd|rdiff|riskdiff(?:erence)?",
    MEAN_DIFFERENCE: "w?md|mdiff|(?:weighted)?meandiff(?:erence)?",
    STANDARDISED: "smd|(?:std|standardi[sz]ed)meandiff(?:erence)?|hedgess?g|cohens?d",
    ANY_DIFFERENCE: "diff(?:erence)?",
}
# Under these headers, the programs that write them always put the log of a ratio.
_ALWAYS_LOGS = {"yi", "te", "metaes"}


@dataclass
class RowMeasures:
    """The measure of each row, as an index into `kinds`."""

    codes: Ints
    kinds: list[EffectMeasure]

    def where(self, attribute: str) -> Bools:
        """Return the rows whose measure has a true value for this attribute."""
        return np.array([bool(getattr(kind, attribute)) for kind in self.kinds])[self.codes]

    def among(self, rows: Bools) -> list[EffectMeasure]:
        """Return the different measures that these rows state."""
        counts = np.bincount(self.codes[rows], minlength=len(self.kinds))
        stated = (kind for kind, count in zip(self.kinds, counts, strict=True) if count)
        return list(dict.fromkeys(kind._replace(logged=False) for kind in stated if kind.noun))

    def assign(self, rows: Bools, measure: EffectMeasure) -> None:
        self.codes[rows] = len(self.kinds)
        self.kinds.append(measure)


def parse_measure(word: str) -> EffectMeasure | None:
    """Return the measure that a word such as "OR" or "Log risk-ratio" names, or None."""
    key = re.sub(r"\d+(?:ci|confidenceinterval)$|(?<=..)(?:ci|se)$", "", word_key(word))
    bare = re.sub("^(?:log|ln)", "", key)
    for measure, spellings in _SPELLINGS.items():
        if re.fullmatch(f"(?:a|adj|adjusted)?(?:{spellings})", bare):
            return measure._replace(logged=bare != key)
    return None


def stated_measures(table: InputTable) -> RowMeasures:
    """Return what the table says that each row measures: in a column, or else in its headers."""
    default = _measure_in_headers(table)
    kinds, codes = [default], np.zeros(len(table), np.int64)
    if "measure" in table:
        indices, words = table.column("measure").distinct()
        known = [parse_measure(word) for word in words]
        # A column of that name may list outcomes or scales instead.
        if any(known):
            stated = {measure for measure in known if measure}
            if len(stated) == 1 and default is UNSTATED:
                [default] = stated
            others = (default if is_missing(w) else EffectMeasure(w, "other") for w in words)
            kinds = [measure or other for measure, other in zip(known, others, strict=True)]
            codes = indices
        else:
            table.mark_unread("measure")
    if "estimate" in table and word_key(table.header("estimate")) in _ALWAYS_LOGS:
        kinds = [kind._replace(logged=kind.is_ratio) for kind in kinds]
    return RowMeasures(codes, kinds)


def _measure_in_headers(table: InputTable) -> EffectMeasure:
    for field in reversed(ESTIMATES):
        if field in table:
            header = table.header(field)
            named = parse_measure(table.descriptions.get(header, "")) or parse_measure(header)
            # OHDSI and others write rr for any ratio.
            if field != "estimate" and (not named or word_key(header) in ("rr", "logrr")):
                return ANY_RATIO
            return named or UNSTATED
    return UNSTATED


def are_ratios(estimate: Floats, lower: Floats, upper: Floats) -> bool | None:
    """Return whether these are ratios rather than logs or differences. None if nothing shows it.

    A ratio is positive, and its limits are symmetric about it in logs.
    """
    if (estimate < 0).any() or (lower < 0).any():
        return False
    judged = (lower > 0) & (estimate > 0) & (upper > lower) & np.isfinite(estimate + upper)
    if not judged.any():
        return None
    estimate, lower, upper = estimate[judged], lower[judged], upper[judged]
    width, centre = upper - lower, np.sqrt(lower * upper)
    as_ratio = np.sum(np.abs(centre - estimate) / width)
    as_difference = np.sum(np.abs((lower + upper) / 2 - estimate) / width)
    as_log = np.sum(np.abs(np.log(centre) - estimate) / np.log(upper / lower))
    if 2 * as_ratio < min(as_difference, as_log):
        return True
    # Narrow limits are symmetric on both scales, so rounding must not decide.
    clear = as_ratio > 0.02 * len(width) + 2 * min(as_difference, as_log)
    return False if clear else None

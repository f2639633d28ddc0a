"""Results that are given as counts: 2×2 tables, and means with their SDs."""

import numpy as np

from estimators.arrays import LARGEST, Bools, Floats, Ints
from estimators.counts import (
    ArmContrast,
    EventCounts,
    MeanSummary,
    from_events,
    from_means,
    has_zero_cell,
)
from scenarios.readers.results.columns import COUNT_FIELDS
from scenarios.readers.results.values import measures
from scenarios.readers.results.values.measures import EffectMeasure
from scenarios.readers.results.values.numbers import RowNumbers
from scenarios.tables import InputTable

ARMS = ("treated", "control")
# What each formula gives, from events and from means.
_OF_EVENTS = {
    "difference": measures.RISK_DIFFERENCE,
    "ratio": measures.RISK_RATIO,
    "odds": measures.ODDS_RATIO,
}
_OF_MEANS = {
    "difference": measures.MEAN_DIFFERENCE,
    "ratio": measures.RATIO_OF_MEANS,
    "standardised": measures.STANDARDISED,
}
# A stated estimate is taken for a measure of the counts if it is within this many SEs of it.
_SAME_ESTIMATE = 0.05


def count_fields(table: InputTable) -> list[str]:
    """Return the fields of counts that the table has, if they make up either form."""
    present = [field for field in COUNT_FIELDS if field in table]
    forms = (("events", "n"), ("events", "nonevents"), ("mean", "sd", "n"))
    complete = any(all(f"{arm}_{part}" in present for arm in ARMS for part in f) for f in forms)
    return present if complete else []


def lacking_count_fields(table: InputTable) -> list[str]:
    """Return the fields that a table of counts still needs, or none if it is no such table."""
    for parts in (("mean", "sd", "n"), ("events", "n")):
        fields = [f"{arm}_{part}" for arm in ARMS for part in parts]
        if any(field in table for field in fields if not field.endswith("_n")):
            return [field for field in fields if field not in table]
    has_sizes = all(f"{arm}_n" in table for arm in ARMS)
    return [f"{arm}_events" for arm in ARMS] if has_sizes else []


class Counts:
    """The counts of a table's rows.

    Attributes
    ----------
    has_events, has_means
        The rows that are complete in each form. One that has both counts as means.
    """

    def __init__(self, cells: RowNumbers) -> None:
        self._cells = cells
        self._events, self._means = [], []
        self._contrasts: dict[EffectMeasure, ArmContrast] = {}
        for arm in ARMS:
            events, n = cells[f"{arm}_events"], cells[f"{arm}_n"]
            total = np.where(np.isnan(n), events + cells[f"{arm}_nonevents"], n)
            self._events.append(EventCounts(events, total))
            self._means.append(MeanSummary(cells[f"{arm}_mean"], cells[f"{arm}_sd"], n))
        self.has_means: Bools = ~np.isnan(np.sum(self._means, axis=(0, 1)))
        self.has_events: Bools = ~np.isnan(np.sum(self._events, axis=(0, 1))) & ~self.has_means

    @property
    def zero_cells(self) -> Bools:
        return self.has_events & has_zero_cell(*self._events)

    def forms(self, formula: str) -> list[tuple[Bools, EffectMeasure]]:
        """Return the rows of each form that this formula applies to, with the measure it gives."""
        forms = (self.has_events, _OF_EVENTS), (self.has_means, _OF_MEANS)
        return [(rows, names[formula]) for rows, names in forms if formula in names]

    def contrast(self, measure: EffectMeasure) -> ArmContrast:
        """Return this measure for every row: NaN where a row lacks its counts."""
        if measure not in self._contrasts:
            if measure in _OF_EVENTS.values():
                found = from_events(self._events[0], self._events[1], measure.formula)
            else:
                found = from_means(self._means[0], self._means[1], measure.formula)
            self._contrasts[measure] = found
        return self._contrasts[measure]

    def check(self, rows: Bools, measure: EffectMeasure) -> None:
        """Refuse those of these rows whose counts are impossible."""
        refuse, of_events = self._cells.refuse, measure in _OF_EVENTS.values()
        for arm, (events, n), (mean, sd, _) in zip(ARMS, self._events, self._means, strict=True):
            size = f"{arm}_n" if f"{arm}_n" in self._cells.table else f"{arm}_nonevents"
            least = 1 if of_events else 2
            wrong_size = ~((n >= least) & (n < LARGEST))
            refuse(rows & wrong_size, f"{{}} is no size of an arm. Give {least} or more.", size)
            if of_events:
                wrong = (events < 0) | (events > n)
                refuse(rows & wrong, "{} must be from 0 to the size of its arm.", f"{arm}_events")
                is_share = (events > 0) & (events < 1) & (events != 0.5)
                refuse(rows & is_share, "{} is a share. Give the number.", f"{arm}_events")
                continue
            refuse(rows & ~((sd >= 0) & (sd < LARGEST)), "{} must be 0 or more.", f"{arm}_sd")
            refuse(rows & ~(np.abs(mean) < LARGEST), "{} is too large.", f"{arm}_mean")
            if measure.is_ratio:
                refuse(rows & (mean <= 0), "{} must be above 0 for a ratio.", f"{arm}_mean")
        if not of_events:
            constant = (self._means[0].sd == 0) & (self._means[1].sd == 0)
            refuse(rows & constant, "{} and {} give no SE.", "treated_sd", "control_sd")

    def measure_of(self, estimate: Floats, rows: Ints) -> EffectMeasure | None:
        """Return the measure of their counts that these rows' estimates are, if they are any."""
        misfits = {}
        for formula in (*_OF_EVENTS, "standardised"):
            for form, measure in self.forms(formula):
                if not len(judged := rows[form[rows] & ~np.isnan(estimate[rows])]):
                    continue
                computed, se, _ = (part[judged] for part in self.contrast(measure))
                readings = {measure._replace(logged=measure.is_ratio): estimate[judged]}
                if measure.is_ratio:
                    readings[measure] = np.log(estimate[judged])
                for reading, values in readings.items():
                    gaps = np.nan_to_num(np.abs(values - computed) / se, nan=np.inf)
                    misfits[reading] = np.mean(np.minimum(gaps, 10 * _SAME_ESTIMATE))
        best = min(misfits, key=misfits.__getitem__, default=None)
        return best if best and misfits[best] < _SAME_ESTIMATE else None

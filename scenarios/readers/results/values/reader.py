"""Each row's estimate, SE and degrees of freedom."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from estimators.arrays import LARGEST, SMALLEST, Bools, Floats
from estimators.counts import ZERO_CELL_CORRECTION
from estimators.errors import InputError, option
from scenarios.readers.results.columns import ESTIMATES, LIMITS
from scenarios.readers.results.values import stated
from scenarios.readers.results.values.counts import Counts, count_fields, lacking_count_fields
from scenarios.readers.results.values.intervals import (
    DEFAULT_LEVEL,
    confidence_levels,
    half_widths,
    split_intervals,
)
from scenarios.readers.results.values.measures import (
    ANY_RATIO,
    MEASURES,
    ODDS_RATIO,
    RowMeasures,
    are_ratios,
    stated_measures,
)
from scenarios.readers.results.values.numbers import RowNumbers
from scenarios.tables import InputTable
from scenarios.tables.labels import word_key

_ERRORS = ("se", "variance", *LIMITS, "interval")


@dataclass(frozen=True)
class RowValues:
    """Arrays with one element a row. NaN marks what a row lacks.

    Attributes
    ----------
    ratio
        All the estimates are logs of ratios.
    other_measure
        The rows that are not of the measure that the user asked for.
    roundings
        Returns how far rounding may have moved each estimate and each SE.
    notes
        What the user should know of how the values were read.
    """

    estimate: Floats
    se: Floats
    dof: Floats
    ratio: bool
    measures: RowMeasures
    other_measure: Bools
    roundings: Callable[[], tuple[Floats, Floats]]
    notes: list[str]


def read_values(
    table: InputTable, wanted: Bools, measure: str | None, faults: list[str]
) -> RowValues:
    """Read the values of every row. What is wrong with the `wanted` rows is added to `faults`.

    `measure` is one of `MEASURES`. It says what to compute from counts, what estimates of no
    stated measure are, and which rows to take from a table that mixes ratios and differences.
    """
    if measure is not None and measure not in MEASURES:
        raise InputError(f"Give {option('measure')} as {', '.join(MEASURES)}; not '{measure}'.")
    _choose_columns(table)
    split_intervals(table)
    _require_columns(table)
    with np.errstate(all="ignore"):
        return _ValueReader(RowNumbers(table, wanted, faults), measure).read()


def _choose_columns(table: InputTable) -> None:
    """Set aside the columns that mean something else, or compete with one that the user chose."""
    # "ci" holds the control arm's events in metafor's layout, and intervals in any other.
    if "ci" in table:
        table.ignore("interval" if "ai" in table else "control_events")
    # Tables of meta-regressions have columns such as "ratio" and "VAR" that only flag a method.
    for field in ("ratio", "variance", "dof"):
        if table.is_indicator(field):
            table.ignore(field)
    if table.chosen.intersection(count_fields(table)):
        table.ignore(*ESTIMATES, *_ERRORS)
    if table.chosen.intersection(ESTIMATES):
        table.ignore(*ESTIMATES)
    if table.chosen.intersection(("se", "variance")):
        table.ignore(*_ERRORS)
    elif table.chosen.intersection(_ERRORS):
        table.ignore("se", "variance")


def _require_columns(table: InputTable) -> None:
    has_estimates = any(field in table for field in ESTIMATES)
    has_errors = "se" in table or "variance" in table or all(limit in table for limit in LIMITS)
    if has_estimates and has_errors:
        return
    if count_fields(table):
        table.ignore(*ESTIMATES)
        return
    faults = []
    if not has_estimates:
        table.require(*lacking_count_fields(table))
        faults.append(
            f"{table.source} has no column of estimates: 'estimate', or for ratios 'ratio' (also "
            f"hr, rr or or). {table.remedy('estimate')}"
        )
    if not has_errors:
        lacking = [limit for limit in LIMITS if limit not in table]
        faults.append(
            f"{table.source} has no column of standard errors: 'se', 'variance', or the limits "
            f"'lower' and 'upper'. {table.remedy(lacking[0] if len(lacking) == 1 else 'se')}"
        )
        if has_estimates and len(lacking) == len(LIMITS) and len(table.other_numbers) > 1:
            faults[-1] += " For limits, name lower and upper in that way."
    if not (has_estimates or has_errors):
        faults.append(
            "For counts, name treated_events, treated_n, control_events and control_n in that way; "
            "or treated_mean, treated_sd, control_mean, control_sd and the two n. If each row is "
            "an arm, name arm, arm_events and arm_n."
        )
    raise InputError(*faults)


class _ValueReader:
    def __init__(self, cells: RowNumbers, measure: str | None) -> None:
        self.cells, self.table, self.asked = cells, cells.table, measure
        self.measures = stated_measures(self.table)
        self.counts = Counts(cells) if count_fields(self.table) else None
        self.notes: list[str] = []

    def read(self) -> RowValues:
        cells = self.cells
        self._infer_measure()
        other_measure = self._other_measure()
        # Rows of another measure are recomputed from their counts, or else left out.
        cells.clear(other_measure, *ESTIMATES, "se", "variance", *LIMITS)
        self._prefer_ohdsi_columns()
        self._place_ratios()
        self._note_unchecked_se()
        dof = self._dof()
        multiple = self._half_widths(dof)
        estimate = stated.stated_estimates(cells)
        se = stated.stated_errors(cells, estimate, multiple)
        if self.counts:
            other_measure &= ~self._fill_from_counts(self.counts, other_measure, estimate, se, dof)
        extreme = (np.isfinite(estimate) & (np.abs(estimate) > LARGEST)) | (se < SMALLEST)
        cells.refuse(extreme, f"a number is outside {SMALLEST:g} to {LARGEST:g}. Change the unit.")

        def roundings() -> tuple[Floats, Floats]:
            with np.errstate(all="ignore"):
                return stated.roundings(cells, estimate, multiple)

        return RowValues(
            estimate=estimate,
            se=np.where(se > LARGEST, np.inf, se),
            dof=dof,
            ratio=self._one_scale(cells.sound & np.isfinite(estimate), other_measure),
            measures=self.measures,
            other_measure=other_measure,
            roundings=roundings,
            notes=self.notes,
        )

    def _infer_measure(self) -> None:
        """Give estimates of no stated measure the one that their counts show, or the user's."""
        unstated = ~self.measures.where("noun")
        if "estimate" not in self.table or not unstated.all():
            return
        rows = np.flatnonzero(self.cells.sound)
        inferred = self.counts.measure_of(self.cells["estimate"], rows) if self.counts else None
        if inferred:
            self.measures.assign(unstated, inferred)
        elif self.asked in ("ratio", "odds"):
            asked = ODDS_RATIO if self.asked == "odds" else ANY_RATIO
            self.measures.assign(unstated, asked._replace(logged=True))
            header = self.table.header("estimate")
            self.notes.append(
                f"'{header}' is read as the log of a ratio. If it holds ratios, give "
                f"{option('columns', {'ratio': header})}."
            )

    def _other_measure(self) -> Bools:
        asked = self.asked
        differs = [
            bool(asked and kind.noun and not kind.is_a(asked))
            and not (asked == "odds" and kind.noun == ANY_RATIO.noun)
            for kind in self.measures.kinds
        ]
        return np.array(differs)[self.measures.codes]

    def _prefer_ohdsi_columns(self) -> None:
        """Where OHDSI's logRr and seLogRr are given, read nothing else.

        Its limits come from a profile likelihood or a posterior, and need not match the SE. An SE
        of 0 marks a model that could not be fitted.
        """
        table, cells = self.table, self.cells
        if "log_ratio" in table and "se" in table and word_key(table.header("se")) == "selogrr":
            cells.clear(~np.isnan(cells["log_ratio"] + cells["se"]), "ratio", *LIMITS)
            cells.clear(cells["se"] == 0, "se")

    def _place_ratios(self) -> None:
        """Take the ratios under `estimate` for what they are: ratios, or their logs."""
        table, cells = self.table, self.cells
        if "estimate" not in table or "ratio" in table or "log_ratio" in table:
            return
        rows = self.measures.where("is_ratio") & ~np.isnan(cells["estimate"])
        logged = rows & self.measures.where("logged")
        if (in_doubt := rows & ~logged & cells.sound).any():
            given = (cells[field][in_doubt] for field in ("estimate", *LIMITS))
            plain = are_ratios(*given)
            if plain is None and np.isnan(cells["lower"][in_doubt]).all():
                header = table.header("estimate")
                raise InputError(
                    f"{table.source}: '{header}' may hold ratios or their logs. Say which: "
                    f"{option('columns', {'ratio': header})} or "
                    f"{option('columns', {'log_ratio': header})}."
                )
            if plain is False:
                logged = rows
            else:
                cells.move(rows & ~logged, "estimate", "ratio")
        # Under a header of logs, limits that centre on the estimate in logs show a ratio.
        if logged.any() and not are_ratios(*(cells[f][logged] for f in ("estimate", *LIMITS))):
            cells.move(logged, "estimate", "log_ratio")

    def _note_unchecked_se(self) -> None:
        """Under Stata's header, the SE beside a ratio is often not that of its log."""
        table = self.table
        if "ratio" not in table or "se" not in table or "lower" in table or "se" in table.chosen:
            return
        if word_key(header := table.header("se")) == "stderr":
            self.notes.append(
                f"'{header}' is read as the SE of the log of the ratio. Stata prints the SE of the "
                "ratio itself: if it is that, give the limits instead."
            )

    def _dof(self) -> Floats:
        dof = self.cells["dof"]
        self.cells.refuse(dof <= 0, "{} must be above 0. Correct it, or clear the cell.", "dof")
        return np.where(dof > 0, dof, np.inf)

    def _half_widths(self, dof: Floats) -> Floats | float | None:
        """Return how many SEs each limit lies from its estimate, or None if there are no limits."""
        if not all(limit in self.table for limit in LIMITS):
            return None
        levels = confidence_levels(self.table)
        if others := sorted({*np.unique(levels).tolist()} - {DEFAULT_LEVEL}):
            named = " and ".join(f"{100 * level:g}%" for level in others[:5])
            self.notes.append(f"{self.table.source} has {named} limits, which are read as such.")
        return half_widths(levels, dof)

    def _fill_from_counts(
        self, counts: Counts, other_measure: Bools, estimate: Floats, se: Floats, dof: Floats
    ) -> Bools:
        """Compute the values that rows with counts lack, in place. Return those rows."""
        # A difference of means is seldom meant as their ratio, so only 2×2 tables are recomputed.
        lacking = self.cells.sound & np.isnan(estimate + se) & ~(other_measure & counts.has_means)
        filled = np.zeros(len(se), bool)
        formulas = [
            kind.formula if kind.noun and (not self.asked or kind.is_a(self.asked)) else self.asked
            for kind in self.measures.kinds
        ]
        formula_of_row = np.array([f or "difference" for f in formulas])[self.measures.codes]
        for formula in np.unique(formula_of_row[lacking]).tolist():
            of_formula = lacking & (formula_of_row == formula)
            if formula == "odds":
                message = f"means have no odds. Give {option('measure', 'difference')}."
                self.cells.refuse(of_formula & counts.has_means, message)
            for form, measure in counts.forms(formula):
                if (rows := of_formula & form).any():
                    counts.check(rows, measure)
                    contrast = counts.contrast(measure)
                    estimate[rows], se[rows] = contrast.estimate[rows], contrast.se[rows]
                    dof[rows] = np.fmin(dof, contrast.dof)[rows]
                    self.measures.assign(rows, measure)
                    filled |= rows
        if nouns := [measure.noun for measure in self.measures.among(filled)]:
            self.notes.append(f"Computed from counts: the {' and the '.join(nouns)}.")
        if corrected := int((filled & counts.zero_cells).sum()):
            self.notes.append(
                f"{ZERO_CELL_CORRECTION:g} is added to all four cells of each 2×2 table that has a "
                f"zero, as metafor does: {corrected:,} of {int(filled.sum()):,}."
            )
        return filled

    def _one_scale(self, used: Bools, other_measure: Bools) -> bool:
        """Return whether all the rows in use are ratios."""
        table, found = self.table, self.measures.among(used)
        if other_measure.any() and not used.any() and not self.cells.faults:
            nouns = " and ".join(kind.noun for kind in self.measures.among(other_measure))
            raise InputError(
                f"{table.source} measures the {nouns}, and has no counts to give "
                f"{option('measure', self.asked)}. Leave that out."
            )
        differences = [kind.noun for kind in found if not kind.is_ratio]
        for field in ("ratio", "log_ratio"):
            if differences and field in table:
                wrong = used & ~self.measures.where("is_ratio") & ~np.isnan(self.cells[field])
                self.cells.refuse(wrong, f"{{}} is a ratio, not a {differences[0]}.", field)
        if found:
            return not differences
        return any(kind.is_ratio for kind in self.measures.kinds) or self.asked in MEASURES[1:]

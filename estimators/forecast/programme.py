"""A set of studies of which some may have reported already."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.design import Design, Kind
from estimators.errors import InputError
from estimators.study_designs import StudyDesign


class Programme:
    """The studies, the results that are in, and how all of them will be analysed.

    Attributes
    ----------
    design
        The studies, with the spreads that results are drawn from.
    estimates
        The result of each completed study, and NaN for each that is still to run.
    analysis
        The same studies, with the assumptions that the estimator is given. They differ from
        `design` where results have raised a spread, or a simulation tries another truth.
    serves
        For a control that calibrates one question only, that question's label; otherwise -1.
    formulas
        The `StudyDesign` of each study that has one, or None. The designs hold the SEs at no
        effect, and that of a risk, a rate or a hazard changes with the effect.
    """

    def __init__(
        self,
        design: Design,
        estimates: ArrayLike | None = None,
        analysis: Design | None = None,
        serves: Ints | None = None,
    ) -> None:
        self.formulas = np.full(len(design.se), None)
        self.design = design
        self.serves = np.full(len(design.se), -1) if serves is None else serves
        self.analysis = design if analysis is None else analysis
        self.estimates: Floats = np.full(len(design.se), np.nan)
        if estimates is not None:
            self.estimates = np.asarray(estimates, dtype=float)
        if not self.estimates.shape == self.analysis.se.shape == design.se.shape:
            raise InputError(
                f"Programme: the design has {len(design.se):,} studies. Give an estimate, or NaN, "
                "for each, and an analysis of the same studies."
            )

    @classmethod
    def of(cls, studies: "Design | Programme") -> "Programme":
        return studies if isinstance(studies, Programme) else cls(studies)

    @property
    def completed(self) -> Bools:
        return ~np.isnan(self.estimates)

    def replace(self, **changes: Any) -> "Programme":
        """Return a changed copy, unchecked."""
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def with_formulas(self, formulas: Sequence[StudyDesign | None]) -> "Programme":
        """Return the programme with the formulas that gave its SEs, one for each row."""
        return self.replace(formulas=np.array(formulas, object))

    def at_effects(self, effects: Sequence[float] | Floats) -> "Programme":
        """Return the programme with the SEs that it has at these effects, one for each question.

        If no SE depends on them, it is this very programme.
        """
        design, factors = self.design, np.ones(len(self.formulas))
        estimating = (design.kind != Kind.CALIBRATION) & (design.question < len(effects))
        for row in np.flatnonzero(self.formulas.astype(bool) & estimating & ~self.completed):
            factors[row] = self.formulas[row].relative_variance(effects[design.question[row]])
        if (factors == 1).all():
            return self
        return self.changed(lambda part: part.replace(se=part.se * np.sqrt(factors)))

    def take(self, rows: Ints) -> "Programme":
        """Return the programme of these rows alone."""
        return self.replace(
            design=self.design.take(rows),
            analysis=self.analysis.take(rows),
            estimates=self.estimates[rows],
            serves=self.serves[rows],
            formulas=self.formulas[rows],
        )

    def changed(self, change: Callable[[Design], Design]) -> "Programme":
        """Return the programme with one change made to both designs. It must keep their rows."""
        return self.replace(design=change(self.design), analysis=change(self.analysis))

    def asking(self, question: int) -> "Programme":
        """Return the programme in which this question is the effect: it swaps labels with 0.

        Controls that serve another question get a count of 0.
        """
        labels = self.design.question
        swapped = np.where(labels == question, 0, np.where(labels == 0, question, labels))
        usable = (self.serves < 0) | (self.serves == question)
        return self.changed(lambda part: part.replace(question=swapped, count=part.count * usable))

    def relevant_rows(self) -> Ints:
        """Return the rows that are present and can bear on the effect."""
        design = self.design
        return np.flatnonzero(
            bearing_on_effect(design, (design.count > 0) & np.isfinite(design.se))
        )

    def without_empty_families(self) -> "Programme":
        """Return the programme with only the families that have a study, numbered afresh."""
        kept, family = np.unique(np.append(-1, self.design.family), return_inverse=True)

        def renumbered(part: Design) -> Design:
            models = tuple(part.families[index] for index in kept[1:].tolist())
            return part.replace(family=family[1:] - 1, families=models)

        return self.changed(renumbered)

    def single_copies(self, rows: Bools | bool = True) -> "Programme":
        """Return the programme with a row for each copy of these rows, which are all by default."""
        copies = np.where(rows, self.analysis.count, 1.0)
        source = np.repeat(np.arange(len(copies)), copies.astype(int))
        repeated = self.take(source)
        return repeated.changed(lambda part: part.replace(count=part.count / copies[source]))


class Results(NamedTuple):
    """Simulated results, one row a replication.

    Attributes
    ----------
    y
        The studies' estimates, of shape (replications, studies).
    se
        The SEs that they report: of that shape too, or (studies,) if none of them varies.
    """

    y: Floats
    se: Floats

    def take(self, studies: Ints) -> "Results":
        """Return the results of these studies alone."""
        return Results(self.y[:, studies], self.se[..., studies])


def bearing_on_effect(design: Design, present: Bools) -> Bools:
    """Mark the present rows that a chain of shared questions and families ties to question 0."""
    reached = present & (design.question == 0)
    while True:
        # The last entries, for experiments and for controls that stand alone, tie nothing.
        families = np.zeros(len(design.families) + 1, bool)
        questions = np.zeros(design.question.max(initial=0) + 2, bool)
        families[design.family[reached]] = questions[design.question[reached]] = True
        families[-1] = questions[-1] = False
        wider = present & (families[design.family] | questions[design.question])
        if (wider == reached).all():
            return reached
        reached = wider

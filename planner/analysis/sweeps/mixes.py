"""What kind of plan a portfolio is, and how its money divides among the kinds of study."""

from typing import NamedTuple

from planner.analysis.planning.portfolio import Portfolio
from scenarios.validation.fields import KINDS

SPENDING = ("experiments", "observational", "calibration", "set-ups")
# The same headings as a reader sees them.
SPENT_ON = ("experiments", "observational", "controls", "set-ups")


class Mix(NamedTuple):
    """Whether a plan funds experiments, and in which families it funds any study.

    Of several questions, `questions` are those on which it funds a study other than a control.
    """

    experiments: bool
    families: tuple[str, ...]
    questions: tuple[str, ...] = ()

    @classmethod
    def of(cls, portfolio: Portfolio) -> "Mix":
        scenario = portfolio.scenario
        families = {scenario.family_of(study) for study in portfolio.studies}
        asked: set[str] = set()
        if len(scenario.questions) > 1:
            for study in portfolio.studies:
                if study.kind != "calibration":
                    asked.update(scenario.questions_of(study))
        return cls(
            experiments=None in families,
            families=tuple(name for name in portfolio.families if name in families),
            questions=tuple(name for name in scenario.questions if name in asked),
        )

    @property
    def kind(self) -> str:
        """`experiments`, `observational` (with any controls), `mixed`, or `nothing`."""
        if self.families:
            return "mixed" if self.experiments else "observational"
        return "experiments" if self.experiments else "nothing"


def spending(portfolio: Portfolio) -> tuple[float, ...]:
    """Return the cost under each heading of `SPENDING`."""
    by_kind = dict.fromkeys(KINDS, 0.0)
    for study in portfolio.funded:
        by_kind[study.kind] += study.cost
    return (*by_kind.values(), float(sum(portfolio.setup_costs.values())))

"""What one estimate rests on, and how much it can bear."""

from estimators.calibrated.diagnostics.answer import (
    calibrated_worth,
    held_out_questions,
    tipping_mismatch,
)
from estimators.calibrated.diagnostics.studies import StudyFigures, study_figures

__all__ = [
    "StudyFigures",
    "calibrated_worth",
    "held_out_questions",
    "study_figures",
    "tipping_mismatch",
]

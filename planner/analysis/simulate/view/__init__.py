"""A simulation as a report, as JSON and as rows."""

from planner.analysis.simulate.view.fields import payload, rows
from planner.analysis.simulate.view.page import report

__all__ = ["payload", "report", "rows"]

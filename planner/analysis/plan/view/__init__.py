"""A plan as report blocks, JSON and rows."""

from planner.analysis.plan.view.fields import payload
from planner.analysis.plan.view.page import first_screen, later_blocks, report
from planner.analysis.planning.saved_rows import rows, saved_rows

__all__ = ["first_screen", "later_blocks", "payload", "report", "rows", "saved_rows"]

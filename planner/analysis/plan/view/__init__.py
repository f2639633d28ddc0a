"""A plan as report blocks, JSON and rows."""

from planner.analysis.plan.view.files import rows, saved_rows
from planner.analysis.plan.view.page import payload, report

__all__ = ["payload", "report", "rows", "saved_rows"]

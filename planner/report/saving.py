"""A report as a file, in the format that the file's name asks for."""

from collections.abc import Iterable
from pathlib import Path

from estimators.errors import InputError
from planner.report.document import Report
from planner.report.files import PAGES, PICTURES, FilePath, write_whole


def save(report: Report, path: FilePath, *, inputs: Iterable[FilePath | None] = ()) -> None:
    """Write a page (.html, .md) or the report's figures (.png, .svg, .pdf)."""
    suffix = Path(path).suffix.lower()
    report = report.for_page()
    content: str | bytes
    if suffix in PICTURES:
        from planner.report.plots import picture

        content = picture(report, suffix[1:])
    elif suffix == ".md":
        from planner.report.markdown import markdown

        content = markdown(report)
    elif suffix in PAGES:
        from planner.report.html import html

        content = html(report)
    else:
        raise InputError(f"{path}: the name must end in one of {', '.join(PAGES + PICTURES)}.")
    write_whole(path, content, inputs=inputs)

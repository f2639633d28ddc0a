"""A report as one HTML page that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from planner.report import bars, columns, text
from planner.report.document import Block, Chart, Figure, Report, Table

# Characters across a printed page. A wider table is split, since paper cannot scroll.
PAGE_WIDTH = 105


def html(report: Report) -> str:
    """Return the blocks in their order, and then the assumptions. Users' text is escaped."""
    return (
        _environment()
        .get_template("page.html")
        .render(
            title=report.title,
            blocks=_arranged(report.blocks),
            assumptions=_arranged(report.assumptions),
        )
    )


def fragment(report: Report) -> str:
    """The words and tables alone, for a notebook cell: no styles that could leak, and no plots."""
    blocks = _arranged(block for block in report.blocks if not isinstance(block, Figure | Chart))
    return _environment().get_template("fragment.html").render(title=report.title, blocks=blocks)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("planner.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "\n".join(text.lines(value)) if type(value) is str else value,
    )
    environment.filters |= {"parts": _parts, "spans": _spans, "image": _image}
    return environment


def _arranged(blocks: Iterable[Block]) -> list[tuple[str, Block]]:
    shown = [block for block in blocks if not isinstance(block, Chart) or block.on_pages]
    return [(type(block).__name__, block) for block in shown]


def _parts(table: Table) -> list[list[int]]:
    rows, widths = table.body(), []
    for i, column in enumerate(table.columns):
        widest = max((len(row[i]) for row in rows), default=0)
        word = min(max(map(len, column.title.split()), default=0), 24)
        widths.append(1 + max(word, widest if column.numeric else min(widest, 24)))
    return columns.split(widths, PAGE_WIDTH)


def _spans(chart: Chart) -> list[dict[str, Any]]:
    place = bars.axis(chart)

    def percent(x: float | None) -> float | None:
        return None if x is None else round(100 * place(x), 2)

    return [
        {
            "span": span,
            "ends": sorted(map(place, (span.start, span.end))) if bars.is_drawn(span) else None,
            "mark": percent(span.mark),
            "reference": percent(chart.reference),
        }
        for span in chart.spans
    ]


def _image(figure: Figure, *, narrow: bool = False) -> str:
    from planner.report.plots import PHONE_WIDTH, WIDTH, render

    svg = render([figure], "svg", titled=False, width=PHONE_WIDTH if narrow else WIDTH)
    return "data:image/svg+xml;base64," + b64encode(svg).decode()

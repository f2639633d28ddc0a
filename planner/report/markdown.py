"""A report as Markdown. Figures are left out, and charts are drawn in characters."""

import re
from collections.abc import Iterable

from planner.report import bars, text
from planner.report.document import Block, Chart, Facts, Figure, Report, Table, Text

BAR_WIDTH = 40

_INLINE_MARKUP = re.compile(r"[\\`*\[\]|~$&#]|<(?![\d ])|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=>]))")


def markdown(report: Report) -> str:
    """GitHub-flavoured Markdown, in which users' text cannot become markup."""
    parts = [f"# {_escape(report.title)}", *(_block(block, "##") for block in report.blocks)]
    if report.assumptions:
        parts += ["## Assumptions", *(_block(block, "###") for block in report.assumptions)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _block(block: Block, level: str) -> str:
    if isinstance(block, Figure):
        return ""
    if isinstance(block, Text):
        if block.tone == "code":
            return _fenced(text.lines(block.text))
        if block.tone == "heading":
            return f"{level} {_escape(block.text)}"
        before, after = {"lead": ("**", "**"), "warning": ("> ", "")}.get(block.tone, ("", ""))
        return before + _paragraph(block.text) + after
    parts = [f"{level} {_escape(block.title)}" if block.title else ""]
    if isinstance(block, Facts):
        parts += ["\n".join(f"- {_paragraph(k)}: {_escape(v)}" for k, v in block.items)]
    else:
        parts += [_table(block) if isinstance(block, Table) else _chart(block)]
        parts += [_paragraph(block.note)]
    return "\n\n".join(filter(None, parts))


def _table(table: Table) -> str:
    rows = [[_escape(cell) for cell in row] for row in table.body()]
    if table.total:
        rows[-1] = [f"**{cell}**" if cell else "" for cell in rows[-1]]
    titles = [_escape(column.title) for column in table.columns]
    rule = ["---:" if column.numeric else "---" for column in table.columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, rule, *rows))


def _chart(chart: Chart) -> str:
    labels = [text.one_line(span.label) for span in chart.spans]
    width = max(map(len, labels), default=0)
    return _fenced(
        f"{label:{width}}  {bar}  {text.one_line(span.value)}"
        for label, bar, span in zip(labels, bars.draw(chart, BAR_WIDTH), chart.spans, strict=True)
    )


def _fenced(lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def _escape(words: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", text.one_line(words).strip())


def _paragraph(words: str) -> str:
    return _BLOCK_MARKUP.sub(r"\1\\", _escape(words))

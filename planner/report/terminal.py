"""A report in the terminal.

Rich measures, wraps and colours the text. Columns are laid out here, because its own tables cut
numbers to fit, and take a millisecond a row.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text as RichText

from planner.report import bars, columns, text
from planner.report.document import Block, Chart, Facts, Figure, Report, Table, Text

GAP = " " * columns.GAP
WIDEST_PROSE = 100
NARROWEST_TEXT = 16
NARROWEST_BAR, WIDEST_BAR = 16, 50

_BOLD, _DIM = Style(bold=True), Style(dim=True)
_TONES = {"lead": _BOLD, "heading": _BOLD, "warning": Style(color="yellow"), "note": _DIM}
_IN_ASCII = str.maketrans(
    {"∞": "inf", "−": "-", "–": "-", "—": "-", "×": "x", "±": "+/-", "≤": "<=", "≥": ">="}
    | {"≈": "~", "→": "->", "…": "...", "’": "'", "‘": "'", "“": '"', "”": '"', "·": "."}
    | {"²": "^2", "√": "sqrt", "γ": "gamma", "τ": "tau", "μ": "mu", "θ": "theta", "κ": "kappa"}
    | {"─": "-", "━": "=", "│": "|", "█": "#", "▌": ":", "●": "o", "◀": "<", "▶": ">"}
)

Line = tuple[str, Style | None]


def print_report(report: Report, console: Console | None = None) -> None:
    """Print the report to stdout, at the width of the terminal."""
    console = console or Console()
    segments = (
        segment
        for line, style in _Layout(console).report(report)
        for segment in (Segment(line.rstrip(), style), Segment.line())
    )
    console.print(Segments(segments), crop=False)


class _Layout:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.width = max(console.width, 20)
        self.encoding = console.encoding if console.options.ascii_only else None

    def report(self, report: Report) -> Iterator[Line]:
        yield from self.prose(report.title, _BOLD)
        for block in report.blocks:
            if not isinstance(block, Figure):
                yield "", None
                yield from self.block(block)

    def block(self, block: Block) -> Iterator[Line]:
        match block:
            case Text(tone="code"):
                yield from ((self.plain(line), None) for line in text.lines(block.text))
            case Text():
                yield from self.prose(block.text, _TONES.get(block.tone))
            case Facts():
                yield from self.prose(block.title, _BOLD)
                yield from self.facts(block)
            case Table() | Chart():
                yield from self.prose(block.title, _BOLD)
                yield from self.table(block) if isinstance(block, Table) else self.chart(block)
                yield from self.prose(block.note, _DIM)

    def plain(self, words: str) -> str:
        words = text.one_line(words)
        if self.encoding is None or words.isascii():
            return words
        return (
            words.translate(_IN_ASCII)
            .encode(self.encoding, "backslashreplace")
            .decode(self.encoding)
        )

    def wrap(self, words: str, width: int) -> list[str]:
        if cell_len(words) <= width:
            return [words]
        lines = RichText(words).wrap(self.console, width, overflow="fold")
        return [line.plain.rstrip() for line in lines]

    def prose(self, words: str, style: Style | None) -> Iterator[Line]:
        for paragraph in text.lines(words) if words else ():
            for line in self.wrap(self.plain(paragraph), min(self.width, WIDEST_PROSE)):
                yield line, style

    def row(self, cells: Sequence[str], widths: Sequence[int], right: Sequence[bool]) -> list[str]:
        wrapped = [self.wrap(cell, width) for cell, width in zip(cells, widths, strict=True)]
        return [
            GAP.join(map(_pad, line, widths, right)) for line in zip_longest(*wrapped, fillvalue="")
        ]

    def facts(self, facts: Facts) -> Iterator[Line]:
        items = [(self.plain(label), self.plain(value)) for label, value in facts.items]
        labels, values = [label for label, _ in items], [value for _, value in items]
        room = min(self.width, WIDEST_PROSE) - len(GAP)
        left = min(_widest(labels), max(room // 2, room - _widest(values)))
        for item in items:
            if _widest(item[1].split()) <= room - left:
                lines = self.row(item, [left, room - left], [False, False])
            else:
                lines = self.wrap(item[0], room) + [GAP + x for x in self.wrap(item[1], room)]
            yield from ((line, None) for line in lines)

    def table(self, table: Table) -> Iterator[Line]:
        titles = [self.plain(column.title) for column in table.columns]
        numeric = [column.numeric for column in table.columns]
        rows = [[self.plain(cell) for cell in row] for row in table.body()]
        least, most = [], []
        for i, title in enumerate(titles):
            cells = {row[i] for row in rows}
            widest = _widest(cells)
            words = min(_widest(title.split()), self.width // 3)
            if not numeric[i]:
                longest = _widest({word for cell in cells for word in cell.split()})
                words = max(words, min(longest, self.width * 2 // 5))
            least.append(max(1, words, widest if numeric[i] else min(widest, NARROWEST_TEXT)))
            whole = cell_len(title)
            most.append(
                (min(widest, 2 * NARROWEST_TEXT), min(whole, NARROWEST_TEXT), widest, whole)
            )

        for part, chosen in enumerate(columns.split(least, self.width)):
            widths = [least[i] for i in chosen]
            # Spare room keeps short cells on one line, then short titles, and then long ones.
            for wanted in zip(*(most[i] for i in chosen), strict=True):
                widths = columns.grow(widths, wanted, self.width)
            right = [numeric[i] for i in chosen]
            rule = self.plain(GAP.join("─" * width for width in widths)), _DIM
            if part:
                yield "", None
            yield from ((x, _BOLD) for x in self.row([titles[i] for i in chosen], widths, right))
            yield rule
            for number, row in enumerate(rows):
                style = _BOLD if number == len(table.rows) else None
                if style:
                    yield rule
                yield from ((x, style) for x in self.row([row[i] for i in chosen], widths, right))

    def chart(self, chart: Chart) -> Iterator[Line]:
        labels = [self.plain(span.label) for span in chart.spans]
        values = [self.plain(span.value) for span in chart.spans]
        value_width = _widest(values)
        room = self.width - value_width - 2 * len(GAP)
        label_width = min(_widest(labels), max(room - NARROWEST_BAR, 1), max(room * 3 // 5, 1))
        # Where label, bar and value cannot share a line, each label takes a line of its own.
        stacked = label_width < min(_widest(labels), NARROWEST_TEXT)
        bar_width = min(max(room - (0 if stacked else label_width), 4), WIDEST_BAR)
        drawn = bars.draw(chart, bar_width)
        for span, label, bar, value in zip(chart.spans, labels, drawn, values, strict=True):
            style = Style(bold=True, color="cyan") if span.strong else None
            if stacked:
                yield from ((line, style) for line in self.wrap(label, self.width))
            cells = ["" if stacked else label, self.plain(bar), value]
            widths = [0 if stacked else label_width, bar_width, value_width]
            yield from ((line, style) for line in self.row(cells, widths, [False, False, True]))


def _widest(cells: Sequence[str] | set[str]) -> int:
    return max(map(cell_len, cells), default=0)


def _pad(cell: str, width: int, right: bool) -> str:
    space = " " * (width - cell_len(cell))
    return space + cell if right else cell + space

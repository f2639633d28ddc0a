"""The blocks that every report is made of. All text in them is plain, never markup."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Text:
    """A paragraph. The `lead` is the answer in a sentence; `code` is shown verbatim."""

    text: str
    tone: Literal["plain", "lead", "warning", "note", "code", "heading"] = "plain"


@dataclass(frozen=True)
class Facts:
    """Labelled values, one to a line."""

    title: str
    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Column:
    """A numeric column is set flush right, and its cells are never wrapped or cut."""

    title: str
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    """Formatted cells. The first column names the row.

    `marked` holds the (row, column) of cells that get an asterisk, which the note explains.
    """

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    total: Sequence[str] | None = None
    note: str = ""
    marked: Collection[tuple[int, int]] = ()

    def body(self) -> list[list[str]]:
        """The rows and then the total, with their asterisks."""
        rows = [list(row) for row in (*self.rows, *([self.total] if self.total else []))]
        for i, j in self.marked:
            rows[i][j] = f"* {rows[i][j]}"
        return rows


@dataclass(frozen=True)
class Span:
    """A bar from `start` to `end`, or with `mark` an interval around an estimate."""

    label: str
    start: float
    end: float
    value: str
    mark: float | None = None
    strong: bool = False


@dataclass(frozen=True)
class Chart:
    """Spans on one axis, drawn in characters: bars, a schedule or a forest plot.

    Clear `on_pages` where a figure shows the same thing better.
    """

    title: str
    spans: Sequence[Span]
    reference: float | None = None
    note: str = ""
    on_pages: bool = True


@dataclass(frozen=True)
class Figure:
    """A picture for `--plot` and for pages. The terminal leaves it out.

    `height` is in inches, at a width of 8. A page also draws it 4.4 inches wide, for phones.
    """

    title: str
    draw: Callable[["Axes"], object]
    height: float = 3.8


Block = Text | Facts | Table | Chart | Figure


@dataclass(frozen=True)
class Report:
    """What a command shows.

    Attributes
    ----------
    blocks
        The first screen.
    assumptions
        Listed at the end of pages.
    details
        What follows the first screen on pages, and in the terminal with --details.
    page
        If given, a saved page has these blocks, in place of the first screen and the details.
    """

    title: str
    blocks: Sequence[Block]
    assumptions: Sequence[Block] = ()
    details: Sequence[Block] = ()
    page: Sequence[Block] = ()

    def whole(self) -> "Report":
        """Return the report with its details after its first screen."""
        return Report(self.title, [*self.blocks, *self.details], self.assumptions)

    def for_page(self) -> "Report":
        """Return what a saved page or picture holds."""
        return Report(self.title, self.page, self.assumptions) if self.page else self.whole()

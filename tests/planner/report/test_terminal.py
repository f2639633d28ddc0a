import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from planner.report.document import Chart, Column, Facts, Report, Span, Table, Text
from planner.report.terminal import print_report

WIDTHS = (60, 80, 160)


def shown(*blocks, width=80, encoding="utf-8", terminal=False):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    console = Console(
        file=stream,
        width=width,
        force_terminal=terminal,
        color_system="standard" if terminal else None,
    )
    print_report(Report("Title", blocks), console)
    stream.seek(0)
    return stream.read()


def everywhere(words):
    return (
        Text(words),
        Facts(words, [(words, words)]),
        Table(words, [Column(words, numeric=False)], [[words]], note=words),
        Chart(words, [Span(words, 0, 1, "1")]),
    )


@pytest.mark.parametrize("name", ["[arm a]", "[/bold]", ":smile:", "back\\[slash]"])
@pytest.mark.parametrize("terminal", [False, True])
def test_markup_in_a_name_stays_text(name, terminal):
    assert shown(*everywhere(name), terminal=terminal).count(name) == 10


def test_control_characters_are_spelt_out():
    output = shown(*everywhere("a\x1b[2J\x9b\u202eb"))
    assert output.count(r"a\x1b[2J\x9b\u202eb") == 10
    assert output.replace("\n", "").isprintable()


@given(
    names=st.lists(st.text("ab 日-", min_size=1, max_size=90), min_size=1, max_size=4),
    columns=st.integers(1, 14),
    size=st.integers(0, 12),
    width=st.sampled_from(WIDTHS),
)
def test_tables_fit_and_keep_every_number_whole(names, columns, size, width):
    cells = [[f"{10**size + 20 * i + j:,}" for j in range(columns)] for i in range(len(names))]
    heads = [Column("Study", numeric=False)] + [Column("A rather long title")] * columns
    rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
    output = shown(Table("Costs", heads, rows), width=width)
    assert max(map(cell_len, output.splitlines())) <= width
    assert {cell for row in cells for cell in row} <= set(output.split())


@pytest.mark.parametrize("width", WIDTHS)
def test_facts_and_charts_fit_and_keep_intervals_whole(width):
    label, value = "a long label " * 6, "1,250,000 (-1,000,000 to 3,500,000)"
    chart = Chart("Forest", [Span(label, -1, 3.5, value, mark=1.25)], reference=0)
    assert value in shown(chart, width=width)
    output = shown(chart, Facts("Facts", [(label, value)]), Text(label * 3), width=width)
    assert max(map(len, output.splitlines())) <= width
    assert output.count("-1,000,000") == 2


def test_bars_are_in_proportion():
    spans = [
        Span("a", 0, 10, ""),
        Span("b", 0, 5, ""),
        Span("c", 0, 0, ""),
        Span("d", 0, math.nan, ""),
    ]
    lengths = [line.count("█") for line in shown(Chart("", spans)).splitlines()[-4:]]
    assert lengths == [50, 25, 0, 0]


@pytest.mark.parametrize(("encoding", "name"), [("ascii", r"Z\xfcrich"), ("cp1252", "Zürich")])
def test_a_stream_without_unicode_gets_aligned_text(encoding, name):
    table = Table("", [Column("Site", False), Column("SE")], [["Zürich", "∞"], ["日", "1"]])
    output = shown(table, Chart("", [Span("γ", 0, math.inf, "≥ 1", mark=1)]), encoding=encoding)
    assert name in output and "inf" in output
    assert len({len(line) for line in output.splitlines()[2:6]}) == 1

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from estimators.errors import InputError, NoAnswerError
from planner.report.document import Chart, Column, Facts, Figure, Report, Span, Table, Text
from planner.report.html import fragment, html
from planner.report.markdown import markdown
from planner.report.saving import save


def naming(name):
    table = Table(name, [Column(name, numeric=False), Column("n")], [[name, "1"]], note=name)
    chart = Chart("Chart", [Span(name, 0, 1, "1")])
    return Report(name, [Text(name), Facts("Facts", [(name, name)]), table, chart])


def curve(axes):
    axes.semilogx([1, 10, 100], [3, 2, 1], label="from $5 to $\\bad{10 \x01")
    axes.legend()


@pytest.mark.parametrize(
    "name", ["<script>", "a|b", "*a* _b_", "[a](b)", "# a #", "1. a", "- a", "```", "&amp;", "a\\"]
)
def test_names_stay_text_in_markdown(name):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown(naming(name)))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    fenced = [token.content for token in tokens if token.type == "fence"]
    assert "\n".join([child.content for child in inline] + fenced).count(name) == 9


def test_names_stay_text_in_a_page():
    page = html(naming('"><script>'))
    assert "<script" not in page
    assert page.count("&#34;&gt;&lt;script&gt;") == 10
    cell = fragment(naming("<script>"))
    assert "<style" not in cell and cell.count("&lt;script&gt;") == 8


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_the_suffix_chooses_the_format(tmp_path, suffix, start):
    save(Report("", [Figure("Line", lambda axes: axes.plot([1, 2]))]), tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_a_plot_holds_every_figure_and_no_formulas(tmp_path):
    save(Report("", [Figure("First", curve), Figure("Second", curve)]), tmp_path / "a.svg")
    words = {text.strip() for text in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()}
    assert {"First", "Second", "from $5 to $\\bad{10 \\x01", "20", "100"} <= words


def test_refusals(tmp_path):
    with pytest.raises(NoAnswerError, match="nothing to plot"):
        save(naming("a"), tmp_path / "a.png")
    with pytest.raises(InputError, match="must end in"):
        save(naming("a"), tmp_path / "a.docx")
    assert not list(tmp_path.iterdir())

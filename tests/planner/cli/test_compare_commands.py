"""`compare` and `frontier` as a user runs them."""

import csv
import io
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

SCENARIO = """
name = "<b>Price</b> in $ and $"
budget = 1_250_000
currency = "$"

[family.claims]
bias_sd = 0.1
bias_sd_known = true
mismatch_sd = 0.05

[[study]]
name = "<script>document.title='ran'</script>"
kind = "experiment"
se = 0.2
cost = 400_000
max_count = 3

[[study]]
name = "=SUM(A1)"
kind = "observational"
se = 0.1
cost = 50_000
max_count = 9

[[study]]
name = "[arm a]"
kind = "calibration"
se = 0.1
cost = 20_000
max_count = 9

[[variant]]
name = "dear trials"
cost_factor = { experiment = 2 }
weight = 0.3
"""
SCRIPT = "<script>document.title='ran'</script>"
GRID = ("--no-variants", "--vary", "budget=1e4:2e6:4", "--vary", "mismatch_sd=0,0.1,0.5,2")


@pytest.fixture
def scenario(tmp_path):
    path = tmp_path / "scenario.toml"
    path.write_text(SCENARIO)
    return path


def test_json_of_variants(run, scenario):
    found = run("compare", scenario, "--json").json
    base, dear = (entry["plan"] for entry in found["scenarios"])
    assert base | {"seconds": 0} == run("plan", scenario, "--json").json | {"seconds": 0}
    assert [entry["weight"] for entry in found["scenarios"]] == [0.7, 0.3]
    trials = next(entry["count"] for entry in base["selected"] if entry["name"] == SCRIPT)
    assert found["cross"][0][1]["cost"] == base["cost"] + 400_000 * trials
    assert [[cell["within_budget"] for cell in row] for row in found["cross"]] == [
        [True, False],
        [True, True],
    ]
    assert found["robust"]["selected"] == found["expected"]["selected"] == dear["selected"]
    assert found["robust"]["worst_efficiency"] == pytest.approx(
        dear["precision"] / base["precision"]
    )
    assert found["sensitivity"] is None
    assert len(run("compare", scenario, "--no-variants", "--json").json["sensitivity"]) == 7


@pytest.mark.parametrize("columns", [60, 80, 160])
@pytest.mark.parametrize(
    "arguments", [("compare",), ("compare", *GRID), ("frontier", "--steps", 4)]
)
def test_output_fits_the_terminal(run, scenario, arguments, columns):
    done = run(arguments[0], scenario, *arguments[1:], "--details", columns=columns)
    assert done.exit_code == 0 and "█" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= columns
    assert not re.search(r"\bnan\b|…", done.stdout)
    assert "1,250,000" in done.stdout or GRID[1] in arguments


@pytest.mark.parametrize(("command", "rows"), [("compare", 3), ("frontier", 20)])
def test_names_stay_text_in_the_csv(run, scenario, tmp_path, command, rows):
    assert run(command, scenario, "--output", tmp_path / "out.csv").exit_code == 0
    header, *body = csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert header[-3:] == [SCRIPT, "'=SUM(A1)", "[arm a]"]
    assert [len(row) for row in body] == [len(header)] * rows


@pytest.mark.parametrize(
    ("arguments", "titles"),
    [
        (("compare", *GRID), ["Which kind of plan wins", "no plan", "mixed"]),
        (("compare", *GRID[:3], "--vary", "bias_sd=0:1:17"), ["Numbers: 95% interval"]),
        (("compare", "--no-variants"), ["What moves the interval"]),
        (("compare", "--vary", "budget=1e6,2e6"), ["Where the money goes", "of the best plan"]),
        (("frontier", "--steps", 4), ["Interval against budget", "Allocation against"]),
    ],
)
def test_plots(run, scenario, tmp_path, arguments, titles):
    assert run(arguments[0], scenario, *arguments[1:], "--plot", tmp_path / "a.svg").exit_code == 0
    assert all(title in (tmp_path / "a.svg").read_text() for title in titles)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("compare", "--vary", "budget"), 2, "KEY=1,2,5"),
        (("compare", "--vary", "budget=1,000,000"), 2, "commas separate values"),
        (("compare", "--vary", "budget=nan"), 2, "list of numbers"),
        (("compare", "--vary", "budget=1e308"), 2, "at most"),
        (("compare", "--vary", "budget=1:2:999999999"), 2, "the limit is"),
        (("compare", "--vary", "budget=1", "--vary", "budget=2"), 2, "twice"),
        (("compare", "--vary", "budget=1,2"), 3, "buys no information"),
        (("compare", "--plot", "a.gif"), 2, "must end in"),
        (("compare", "--report", "no such folder/a.html"), 2, "there is no folder"),
        (("frontier", "--from", 5, "--to", 1), 2, "above the last"),
        (("frontier", "--steps", 0), 2, "from 1 to 1,000"),
        (("frontier", "--to", "inf"), 2, "finite"),
        (("frontier", "--to", 100), 3, "buys no information"),
    ],
)
def test_refusals(run, scenario, arguments, code, message):
    done = run(arguments[0], scenario, *arguments[1:], "--json")
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in " ".join(done.stderr.split())


@pytest.mark.parametrize("command", ["compare", "frontier"])
def test_a_table_of_the_scenario_is_not_overwritten(run, scenario, tmp_path, command):
    table = tmp_path / "more.csv"
    table.write_text(text := "name,kind,se,cost\nextra,experiment,1,5\n")
    scenario.write_text(f'studies = "more.csv"\n{SCENARIO}')
    done = run(command, scenario, "--output", table)
    assert done.exit_code == 2 and "one of the inputs" in done.stderr
    assert table.read_text() == text


def test_a_column_can_be_named_and_those_not_read_are(run, scenario, tmp_path):
    (tmp_path / "more.csv").write_text("name,kind,se,Quote,Owner\nextra,experiment,0.01,5,Ops\n")
    scenario.write_text(f'studies = "more.csv"\n{SCENARIO}')
    for command in ("compare", "frontier"):
        done = run(command, scenario, "--column", "cost=Quote")
        assert done.exit_code == 0 and "Owner" in done.stdout


def test_a_frontier_of_an_example_in_processes(run, tmp_path):
    """It holds results, designs and questions, all of which must reach the workers."""
    run("init", path := tmp_path / "channels.toml", "--example", "channels")
    done = run("frontier", path, "--steps", 2, "--jobs", 2)
    assert done.exit_code == 0 and not done.stderr
    assert "The best budget is" in done.stdout


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.words, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


@pytest.mark.parametrize("command", ["compare", "plan", "estimate"])
def test_the_page_in_a_browser(run, scenario, tmp_path, command):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    page = tmp_path / "page.html"
    if command == "estimate":
        rows = [f"{SCRIPT},experiment,0.2,0.1", "=SUM(A1),experiment,0.3,0.2"]
        (scenario := tmp_path / "results.csv").write_text(
            "\n".join(["name,kind,estimate,se", *rows])
        )
    assert run(command, scenario, "--report", page).exit_code == 0
    # The frame's script reports what the browser made of the page.
    (frame := tmp_path / "frame.html").write_text(
        """<iframe src="page.html" width="400" onload="
        const d = this.contentDocument, root = d.documentElement;
        document.body.dataset.fits = root.scrollWidth <= root.clientWidth;
        document.body.dataset.drawn = [...d.images].every(image => image.naturalWidth > 0);
        document.body.innerHTML = root.outerHTML"></iframe>"""
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [chromium, *flags, "--dump-dom", frame.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    assert 'data-fits="true" data-drawn="true"' in shown
    dom = Page(shown)
    assert "script" not in dom.tags and "b" not in dom.tags
    assert {SCRIPT, "=SUM(A1)", "Assumptions"} <= set(dom.words)
    assert dom.links and all(link.startswith("data:image/svg+xml") for link in dom.links)

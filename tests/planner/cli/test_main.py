import os
import signal
import subprocess
import sys

import pytest

from planner.cli.main import COMMANDS

MAIN = "from planner.cli.main import main; main()"


@pytest.fixture
def scenario(run, tmp_path):
    run("init", tmp_path / "scenario.toml")
    return tmp_path / "scenario.toml"


@pytest.mark.parametrize("command", [(), *((name,) for name in COMMANDS)])
def test_help_leads_with_an_example(run, command):
    _, example, *_ = run(*command, "--help").stdout.split("\n\n")
    assert " ".join(("studyfolio", *command)) in example


def test_help_imports_no_command():
    code = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {MAIN}"
    output = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert not {"numpy", "rich", "pydantic", "planner.cli.plan"} & set(output.split())


def test_version_and_a_mistyped_command(run):
    assert run("--version").stdout.startswith("studyfolio, version ")
    done = run("frontir")
    assert done.exit_code == 2 and "Did you mean 'frontier'?" in done.stderr


def test_an_error_spells_out_control_characters(run):
    done = run("plan", "a\x1b[2J.toml")
    assert done.exit_code == 2 and r"a\x1b[2J.toml" in done.stderr


@pytest.mark.parametrize("option", [(), ("--json",)])
def test_a_closed_pipe_is_quiet(scenario, option):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", MAIN, "plan", scenario, *option]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("sign", ["SIGINT", "SIGTERM"])
def test_a_stopped_sweep_prints_what_is_done_and_leaves_no_worker(scenario, sign):
    import json
    import pty
    import re

    import psutil

    terminal, stderr = pty.openpty()
    arguments = ["compare", scenario, "--vary", "budget=3e5:9e5:1000", "--no-variants"]
    arguments += ["--jobs", "2", "--json"]
    with subprocess.Popen(
        [sys.executable, "-c", MAIN, *arguments],
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"},
        start_new_session=True,
    ) as process:
        os.close(stderr)
        seen = b""
        while not re.search(rb"[1-9]\d*/1000", seen):
            seen += os.read(terminal, 4096)
        children = psutil.Process(process.pid).children(recursive=True)
        if sign == "SIGINT":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.terminate()
        found = json.loads(process.communicate(timeout=120)[0])
    seen += os.read(terminal, 1 << 16)
    os.close(terminal)
    assert process.returncode == 130 and b"Traceback" not in seen
    _, alive = psutil.wait_procs(children, timeout=30)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert found["interrupted"] and 0 < len(found["scenarios"]) < 1000

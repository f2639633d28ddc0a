"""The command line, where stdout or the environment is out of order."""

import os
import subprocess
import sys

import pytest

import scenarios

MAIN = "from planner.cli.main import main; main()"


def shell(arguments, folder, **environment):
    scenarios.write_example(folder / "s.toml", "paper")
    line = f'"$0" -c "{MAIN}" {arguments.format(folder)}'
    command = ["sh", "-c", line, sys.executable]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments",
    ["plan {}/s.toml >/dev/full", "plan {}/s.toml --json >/dev/full", "plan {}/s.toml >&-"],
)
def test_a_full_or_closed_stdout_is_a_short_error(tmp_path, arguments):
    done = shell(arguments, tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: cannot print") and done.stderr.count("\n") == 1


def test_a_bad_backend_does_not_break_a_plot(tmp_path):
    done = shell("frontier {0}/s.toml --steps 3 --plot {0}/a.svg", tmp_path, MPLBACKEND="nonsense")
    assert done.returncode == 0, done.stderr
    assert "<svg" in (tmp_path / "a.svg").read_text()

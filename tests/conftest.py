import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from planner.cli.main import main

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("repeatable")


@dataclass(frozen=True)
class Run:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, f"exit {self.exit_code}: {self.stderr}"
        return json.loads(self.stdout, parse_constant=lambda c: pytest.fail(f"{c} in the JSON"))


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which are not ours to distribute."""
    folder = os.environ.get("STUDYFOLIO_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data sets: set STUDYFOLIO_DATA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def run():
    """Run a command in this process. What would be a traceback fails the test."""

    def invoke(*arguments, columns=80):
        result = CliRunner().invoke(
            main,
            [str(argument) for argument in arguments],
            env={"COLUMNS": str(columns), "FORCE_COLOR": None, "TTY_COMPATIBLE": None},
            catch_exceptions=False,
        )
        return Run(result.exit_code, result.stdout, result.stderr)

    return invoke

"""No input makes a command crash, hang, warn or print NaN."""

import os
import signal

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from planner.cli.main import COMMANDS
from tests.support.malformed import random_call

CALLS = int(os.environ.get("STUDYFOLIO_CALLS", "60"))
# Far more than any of these calls needs.
HANG_SECONDS = 60


class Hang(BaseException):
    """Passes through the handlers that let a sweep survive one failure."""


@pytest.fixture
def watchdog():
    def give_up(*_):
        raise Hang

    before = signal.signal(signal.SIGALRM, give_up)
    yield lambda: signal.alarm(HANG_SECONDS)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_answers_or_refuses(command, run, watchdog, tmp_path_factory, monkeypatch):
    exit_codes = set()

    # A seed cannot be shrunk to a simpler call.
    @settings(max_examples=CALLS, phases=[Phase.generate])
    @given(st.randoms(use_true_random=True))
    def check(random):
        call = random_call(command, random)
        note(repr(call))
        monkeypatch.chdir(tmp_path_factory.mktemp(command))
        watchdog()
        exit_codes.add(call.check(run).exit_code)

    check()
    # Otherwise the calls have drifted from the options, and no longer test much.
    assert exit_codes >= {0, 2}

import math
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pytest

from estimators.errors import InputError, NoAnswerError
from planner.analysis.parallel import MAX_BATCHES_IN_FLIGHT, sweep
from planner.cli.shared.workers import workers


@pytest.fixture(params=["series", "threads"])
def executor(request):
    with ThreadPoolExecutor(2) as pool:
        yield pool if request.param == "threads" else None


def inverse(x):
    if x < 0:
        raise NoAnswerError("Negative.", "Try again.")
    return 1 / x


def test_failures_are_reported_and_the_rest_finish(executor):
    swept = sweep(inverse, [-1, 0, *range(1, 500)], executor=executor)
    assert list(swept.results.items()) == [(x + 1, 1 / x) for x in range(1, 500)]
    assert isinstance(swept.failures[0], NoAnswerError)
    assert swept.failures[0].faults == ("Negative.", "Try again.")
    assert "ZeroDivisionError" in str(swept.failures[1])
    assert not swept.interrupted


def test_ctrl_c_keeps_what_is_done_and_the_rest_is_never_read(executor):
    class Counted(Sequence):
        read = 0

        def __len__(self):
            return 10**9

        def __getitem__(self, i):
            self.read += 1
            return i + 1

    def progress(done, total):
        if done >= 5:
            raise KeyboardInterrupt

    items = Counted()
    swept = sweep(inverse, items, executor=executor, progress=progress)
    assert swept.interrupted and len(swept.results) >= 5
    assert all(value == 1 / (i + 1) for i, value in swept.results.items())
    assert items.read < MAX_BATCHES_IN_FLIGHT


def test_processes_give_the_same_results_and_a_dead_one_hangs_nothing():
    with workers(2, None) as pool:
        assert (
            sweep(math.sqrt, range(300), executor=pool).results
            == sweep(math.sqrt, range(300)).results
        )
        assert list(sweep(os._exit, [1] * 40, executor=pool).failures) == list(range(40))


def test_two_ways_to_work_are_refused():
    with pytest.raises(InputError, match="not both"), workers(2, "tcp://127.0.0.1:1"):
        pass


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:x", "127.0.0.1", "nope://127.0.0.1:1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="an address looks like"), workers(None, address):
        pass


def test_stopping_busy_processes_raises_nothing_in_the_background(monkeypatch):
    def progress(done, total):
        if done:
            raise KeyboardInterrupt

    raised = []
    monkeypatch.setattr(threading, "excepthook", raised.append)
    with workers(2, None) as pool:
        assert sweep(time.sleep, [0] + [600] * 30, executor=pool, progress=progress).interrupted
    assert not raised

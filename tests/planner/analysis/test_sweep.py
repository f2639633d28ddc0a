import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from estimators.errors import InputError
from planner.analysis.parallel import sweep
from planner.cli.shared.workers import workers
from tests.support.jobs import root_after_one_death, root_outside_workers, slow_root

ROOT = Path(__file__).parents[3]
ROOTS = {i: math.sqrt(i) for i in range(40)}


@pytest.fixture(params=["series", "threads"])
def executor(request):
    with ThreadPoolExecutor(2) as pool:
        yield pool if request.param == "threads" else None


def test_results_come_in_order(executor):
    swept = sweep(math.sqrt, range(1200), executor=executor)
    assert list(swept.results.items()) == [(i, math.sqrt(i)) for i in range(1200)]
    assert not swept.interrupted


def test_a_bug_in_a_job_is_raised_as_it_is(executor):
    with pytest.raises(ZeroDivisionError):
        sweep(lambda x: 1 / x, [1, 0, 2], executor=executor)


def test_ctrl_c_keeps_what_is_done(executor):
    def progress(done, total):
        if done >= 5:
            raise KeyboardInterrupt

    swept = sweep(math.sqrt, range(40), executor=executor, progress=progress)
    assert swept.interrupted and len(swept.results) == 5
    assert swept.results.items() <= ROOTS.items()


def test_no_job_starts_after_the_time_is_up(executor):
    swept = sweep(time.sleep, [0.05] * 400, executor=executor, seconds=0.01)
    assert len(swept.results) < 400 and not swept.interrupted


def test_work_that_a_killed_worker_lost_is_done_again(tmp_path, caplog):
    with workers(2, None) as pool:
        job = partial(root_after_one_death, tmp_path / "died")
        assert sweep(job, range(40), executor=pool).results == ROOTS
        assert (tmp_path / "died").exists() and not caplog.text

        with pytest.raises(ValueError, match="In a worker"):
            sweep(math.sqrt, [1, -1], executor=pool)

        job = partial(root_outside_workers, os.getpid())
        assert sweep(job, range(40), executor=pool).results == ROOTS
        assert "now run in this process" in caplog.text


@contextmanager
def python(code):
    """Run code in a process group of its own, which ends with the block."""
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


CLUSTER = """
import time
from tests.support.clusters import local_cluster
cluster = local_cluster()
print(cluster.scheduler_address, flush=True)
time.sleep(600)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_a_lost_scheduler_loses_no_result(caplog, monkeypatch):
    monkeypatch.setattr("planner.cli.shared.workers.CONNECT_SECONDS", 4)
    with python(CLUSTER) as cluster, workers(None, cluster.stdout.readline().strip()) as pool:

        def progress(done, total):
            if done == 3:
                cluster.kill()

        assert sweep(slow_root, range(40), executor=pool, progress=progress).results == ROOTS
    assert "The workers were lost" in caplog.text


FORK_AFTER_HIGHS = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import highspy, planner
from benchmarks.catalogues import catalogue

# As on a machine with many cores, where HiGHS starts threads that a fork does not copy.
highs = highspy.Highs()
highs.silent()
highs.setOptionValue("threads", 4)
highs.run()
scenario = catalogue(30, 2, 0, rules=True)
options = {"solver": "milp", "objective": "variance"}
expected = planner.plan(scenario, **options).se

def se():
    return planner.plan(scenario, **options).se

with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    assert pool.submit(se).result() == expected
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_pool_works_after_highs_has_run_in_the_parent():
    with python(FORK_AFTER_HIGHS) as process:
        assert process.wait(timeout=300) == 0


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
        assert sweep(time.sleep, [0] + [600] * 300, executor=pool, progress=progress).interrupted
    assert not raised

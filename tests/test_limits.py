"""Just past each stated limit, a process with little memory refuses in a few words."""

import gzip
import os
import shlex
import subprocess
import sys

import openpyxl
import pytest

from tests.support.malformed import document

pytest.importorskip("resource")

CAPPED = (
    "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30));"
    "from planner.cli.main import main; main()"
)
TRIAL = {"name": "trial", "kind": "experiment", "cost": 1, "se": 1}
EFFECT = "effect in --outcome y --treatment arm"
SURVEY = "survey --first-cost 1 --further-cost 1 --response 0.5 --share 0.5 --budget"


def scenario(trial=(), **values):
    return lambda: document({"budget": 10, "study": [TRIAL | dict(trial)]} | values)


def table(header, row, count):
    """Each row is formatted with its number, and with 0 and 1 in turn."""
    return lambda: "\n".join([header, *(row.format(i, i % 2) for i in range(count))])


def setups(count, end=()):
    names = [f"step {i}" for i in range(count)]
    needs = [list(end), *names]
    return [{"name": name, "cost": 1, "requires": needs[i]} for i, name in enumerate(names)]


def far_cell(path):
    book = openpyxl.Workbook()
    book.active.append(["estimate", "se"])
    book.active.cell(10_001, 1_000, 1)
    book.save(path)


LIMITS = {
    "bytes": ("bias in", lambda: gzip.compress(b"1,1\n" * 250_000) * 501, "500 MB"),
    "rows": ("bias in", lambda: "yi,se\n" + "1,1\n" * 5_000_001, "5,000,000 rows"),
    "columns": ("bias in", lambda: "yi,se" + ",x" * 1999 + "\n1" + ",1" * 2000, "2,000 columns"),
    "cells": ("bias in", lambda: "yi,se" + ",x" * 1998 + "\n1,1" * 50_001, "100,000,000 cells"),
    "cell": ("bias in", lambda: f'name,yi,se\n"{"x" * 131_073}",1,1', "131,072"),
    "sheet": ("bias book.xlsx", None, "10,000,000 cells"),
    "scenario": ("plan in", lambda: "#" * 50_000_001, "50 MB"),
    "candidates": ("plan list", table("name,kind,cost,se", "s{},rct,1,1", 1_000_001), "1,000,000"),
    "families": ("plan in", scenario(family={f"f{i}": {} for i in range(201)}), "200"),
    "limits": ("plan in", scenario(limits={f"r{i}": 1 for i in range(1001)}), "1,000"),
    "chain": ("plan in", scenario(setup=setups(1002)), "limit is 1,000"),
    "ring": ("plan in", scenario(setup=setups(1002, ["step 1001"])), "cycle"),
    "copies": ("plan in", scenario({"max_count": 10**9 + 1}), "1,000,000,000"),
    "bought": ("plan in --budget 2e9", scenario({"max_count": float("inf")}), "1,000,000,000"),
    "name": ("plan in", scenario({"name": "x" * 501}), "500 characters"),
    "amount": ("plan in", scenario({"cost": 1.1e30}), "1e+30"),
    "grid": ("compare in --vary budget=1:9:20001", scenario(), "20,000"),
    "steps": ("frontier in --steps 1001", scenario(), "1,000"),
    "runs": ("simulate in --reps 1000001", scenario(), "1,000,000"),
    "plan": ("simulate in --budget 2e6", scenario({"max_count": 1_000_001}), "1,000,000"),
    "results": (
        "simulate in --budget 1e4 --reps 1000000",
        scenario({"max_count": 2001}),
        "2,000,000,000",
    ),
    "questions": ("estimate in --by g", table("g,kind,yi,se", "{},rct,1,1", 200_001), "200,000"),
    "members": (
        "estimate in --each",
        lambda: "kind,yi,se\n" + "obs,1,1\nnc,0,1\n" * 4473,
        "20,000,000",
    ),
    "asked": ("estimate in", table("family,kind,yi,se", "f{},obs,1,1", 201), "limit is 200"),
    "profiles": (
        "estimate in --by g --method nonparametric",
        table("g,kind,yi,se", "{},rct,1,1", 2001),
        "2,000",
    ),
    "profiled": (
        "estimate in --method nonparametric",
        table("kind,yi,se", "rct,{},1", 50_001),
        "50,000",
    ),
    "bias": ("estimate in --bias-mean 1.1e30", table("kind,yi,se", "obs,1,1", 1), "1e+30"),
    "terms": (f"{EFFECT} --covariates g", table("y,arm,g", "{0},{1},g{0}", 502), "500"),
    "groups": (f"{EFFECT} --by g", table("y,arm,g", "{0},{1},g{0}", 20_001), "20,000"),
    "matches": (
        f"{EFFECT} --covariates x --method matching --matches 101",
        table("y,arm,x", "{0},{1},{0}", 500),
        "100",
    ),
    "resamples": (f"{EFFECT} --bootstrap 100001", table("y,arm", "{},{}", 9), "100,000"),
    "resampled": (f"{EFFECT} --bootstrap 50000", table("y,arm", "{},{}", 20_001), "49,997"),
    "answers": ("nonresponse in --model bernoulli", table("answer", "a{}", 101), "100"),
    "attempts": ("nonresponse in", lambda: "attempts,answer\n101,yes\n1,", "100"),
    "people": ("nonresponse in", lambda: "attempts,answer,count\n1,a,1e9\n1,,1", "1,000,000,000"),
    "tries": (f"{SURVEY} 100 --up-to 101", None, "100"),
    "stratum": (f"{SURVEY} 100 --model strata --up-to 31", None, "30"),
    "sample": (f"{SURVEY} 1.1e9", None, "1,000,000,000"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_named_in_its_refusal(limit, tmp_path):
    command, make, stated = LIMITS[limit]
    if make:
        content = make()
        (tmp_path / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "list").write_text('budget = 1\nstudies = "in"')
    far_cell(tmp_path / "book.xlsx")
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *shlex.split(command)],
        cwd=tmp_path,
        # Each thread of the linear algebra reserves memory of its own.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stdout) == (2, ""), done.stderr[-1000:]
    assert stated in done.stderr and len(done.stderr) < 700

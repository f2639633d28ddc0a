"""Random research programmes with every kind of rule that users bring. Costs are illustrative.

A programme has a few trials, some of them sized, and a family for each database. A database has
a licence, a mismatch, cohorts (some sized), batches of controls and a paired control or two.
Analysts and trial sites are limited, and there is a deadline.
"""

import json

import numpy as np

from scenarios import Scenario

DEADLINE_MONTHS = 27


def programme(size: int, seed: int, correlation: float | None = None) -> Scenario:
    """Return a programme of `size` candidates. A correlation of None leaves the default."""
    return Scenario(**_values(size, seed, correlation))


def programme_toml(size: int, seed: int, correlation: float | None = None) -> str:
    """Return the same programme as the text of a scenario file."""
    keys = {"families": "family", "setups": "setup", "studies": "study"}
    values = _values(size, seed, correlation)
    return "".join(f"{keys.get(key, key)} = {_inline(value)}\n" for key, value in values.items())


def field_trials(size: int, seed: int, *, clustered: bool, capped: bool = False) -> Scenario:
    """Return sized trials whose cluster size is to be chosen from 5 to 60, or else is 20.

    If they are `capped`, each has a most number of units, which many of the funded ones reach.
    """
    rng = np.random.default_rng([size, seed])
    studies = [
        {
            "name": f"trial {index}",
            "kind": "experiment",
            "cost": _price(90_000, 0.4, rng),
            "measure": "mean",
            "sd": round(rng.uniform(0.8, 1.3), 2),
            "icc": round(rng.uniform(0.04, 0.2), 2),
            "unit_cost": _price(45, 0.3, rng),
            "cluster_cost": _price(1_500, 0.3, rng),
            "cluster_size": (5, 60) if clustered else 20,
            "max_units": int(rng.integers(1_000, 6_000)) if capped else None,
        }
        for index in range(size)
    ]
    return Scenario(budget=40_000 * size, experiment_sd=0.05, studies=studies)


def _values(size: int, seed: int, correlation: float | None) -> dict:
    rng = np.random.default_rng([size, seed])
    databases = [f"db{index}" for index in range(round(size**0.8 / rng.uniform(3.5, 5.0)))]
    trials = max(2, round(size * rng.uniform(0.04, 0.08)))
    cohorts = round((size - trials) * rng.uniform(0.42, 0.52))
    pairs = round(cohorts * rng.uniform(0.12, 0.25))
    batches = size - trials - cohorts - pairs

    studies = [_trial(f"trial {index}", rng) for index in range(trials)]
    for index in range(cohorts):
        studies.append(_cohort(f"cohort {index}", databases[index % len(databases)], rng))
    pairable = [study for study in studies[trials:] if "se" in study]
    for index in rng.permutation(len(pairable))[:pairs]:
        studies.append(_paired_control(pairable[index], rng))
    for index in range(batches):
        studies.append(_controls(f"controls {index}", databases[index % len(databases)], rng))

    setups = [
        {"name": f"{name} licence", "cost": _price(120_000, 0.5, rng), "months": _months(1, 8, rng)}
        for name in databases
    ]
    families = {
        name: {
            "bias_sd": round(rng.uniform(0.06, 0.16), 3),
            "mismatch_sd": round(rng.uniform(0.02, 0.06), 3),
        }
        for name in databases
    }
    everything = sum(entry["cost"] for entry in studies + setups)
    analysts = sum(study["uses"]["analysts"] for study in studies)
    values = {
        "name": f"{size} candidates",
        "budget": int(round(everything * rng.uniform(0.25, 0.45), -4)),
        "experiment_sd": 0.03,
        "deadline_months": DEADLINE_MONTHS,
        "limits": {
            "analysts": round(analysts * rng.uniform(0.3, 0.55)),
            "sites": max(7, round(trials * rng.uniform(1.5, 3.0))),
        },
        "families": families,
        "setups": setups,
        "studies": studies,
    }
    return values if correlation is None else values | {"bias_correlation": correlation}


def _trial(name: str, rng: np.random.Generator) -> dict:
    trial = {
        "name": name,
        "kind": "experiment",
        "cost": _price(420_000, 0.25, rng),
        "months": _months(12, 28, rng),
        "uses": {"analysts": 2, "sites": int(rng.integers(2, 8))},
    }
    if rng.random() < 0.5:
        return trial | {"se": round(0.13 * rng.lognormal(0, 0.35), 3)}
    return trial | {
        "unit_sd": round(rng.uniform(5.0, 7.0), 1),
        "unit_cost": _price(800, 0.25, rng),
        "min_units": 200,
        "max_units": 8_000,
    }


def _cohort(name: str, database: str, rng: np.random.Generator) -> dict:
    cohort = _in_database(name, "observational", database, rng.choice([0.5, 1, 1.5, 2]), rng)
    if rng.random() < 0.85:
        se = round(0.075 * rng.lognormal(0, 0.35), 3)
        return cohort | {"se": se, "cost": _price(58_000 * (0.075 / se) ** 0.5, 0.3, rng)}
    return cohort | {
        "cost": _price(26_000, 0.25, rng),
        "unit_sd": round(rng.uniform(4.0, 8.0), 1),
        "unit_cost": int(rng.integers(4, 13)),
        "min_units": 1_000,
        "max_units": 50_000,
    }


def _controls(name: str, database: str, rng: np.random.Generator) -> dict:
    return _in_database(name, "calibration", database, rng.choice([0.1, 0.2]), rng) | {
        "se": round(0.12 * rng.lognormal(0, 0.4), 3),
        "cost": _price(5_500, 0.35, rng),
        "max_count": int(rng.choice([1, 5, 10, 20])),
    }


def _paired_control(cohort: dict, rng: np.random.Generator) -> dict:
    name = f"control of {cohort['name']}"
    return _in_database(name, "calibration", cohort["family"], 0.3, rng) | {
        "se": round(0.09 * rng.lognormal(0, 0.35), 3),
        "cost": _price(11_000, 0.25, rng),
        "pairs_with": cohort["name"],
    }


def _in_database(
    name: str, kind: str, database: str, analysts: float, rng: np.random.Generator
) -> dict:
    return {
        "name": name,
        "kind": kind,
        "family": database,
        "requires": [f"{database} licence"],
        "months": _months(3, 13, rng),
        "uses": {"analysts": float(analysts)},
    }


def _price(typical: float, spread: float, rng: np.random.Generator) -> int:
    """Return a log-normal price of three significant digits."""
    return int(float(f"{typical * rng.lognormal(0, spread):.3g}"))


def _months(least: int, most: int, rng: np.random.Generator) -> int:
    return int(rng.integers(least, most + 1))


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value)

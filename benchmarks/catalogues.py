"""Random catalogues of candidates, in which cost grows with precision. Costs are illustrative."""

import numpy as np

from scenarios import Scenario

_KINDS = ("experiment", "observational", "calibration")
# For each kind: the typical SE, and the cost of a study of that SE.
_TYPICAL = {
    "experiment": (0.25, 400_000),
    "observational": (0.15, 60_000),
    "calibration": (0.2, 20_000),
}
BUDGET_SHARE = 0.25


def catalogue(size: int, families: int, seed: int, *, rules: bool = False) -> Scenario:
    """A scenario whose budget is a quarter of what all its candidates cost.

    With `rules`, the observational studies and controls stand behind licences, a tenth of the
    studies follow up an earlier one, and a few of the experiments are sized.
    """
    rng = np.random.default_rng([size, families, seed])
    models = {
        f"family {index}": {
            "bias_sd": rng.uniform(0.05, 0.25),
            "mismatch_sd": rng.uniform(0.1, 0.3) / size**0.5 * (index % 2),
        }
        for index in range(families)
    }
    studies = []
    for index in range(size):
        kind = _KINDS[rng.choice(3, p=[0.2, 0.4, 0.4])]
        typical_se, typical_cost = _TYPICAL[kind]
        se = typical_se * rng.lognormal(0, 0.4)
        cost = typical_cost * (0.3 + 0.7 * (typical_se / se) ** 2) * rng.lognormal(0, 0.15)
        study = {"name": f"study {index}", "kind": kind, "se": se, "cost": round(cost)}
        if kind != "experiment":
            study["family"] = f"family {rng.integers(families)}"
        studies.append(study)
    budget = round(BUDGET_SHARE * sum(study["cost"] for study in studies))
    setups = _add_rules(studies, families, rng) if rules else []
    return Scenario(
        name=f"{size} candidates",
        budget=budget,
        experiment_sd=0.05,
        families=models,
        studies=studies,
        setups=setups,
    )


def _add_rules(studies: list[dict], families: int, rng: np.random.Generator) -> list[dict]:
    licences = max(1, round(len(studies) ** 0.5 / 2 / families))
    covered: dict[str, float] = {}
    earlier: dict[tuple, list[str]] = {}
    sized = 2 + len(studies) // 250
    for study in studies:
        study["requires"] = []
        if "family" in study:
            licence = f"licence {rng.integers(licences)} of {study['family']}"
            study["requires"].append(licence)
            covered[licence] = covered.get(licence, 0.0) + study["cost"]
        elif sized:
            sized -= 1
            unit_sd, cost = study.pop("se") * 20, study["cost"]
            study |= {"unit_sd": unit_sd, "cost": round(0.3 * cost), "unit_cost": round(cost / 800)}
            study |= {"min_units": 100, "max_units": 5_000}
        peers = earlier.setdefault((study["kind"], *study["requires"]), [])
        if peers and rng.random() < 0.1:
            study["requires"].append(peers[rng.integers(len(peers))])
        peers.append(study["name"])
    return [
        {"name": name, "cost": round(total * rng.uniform(0.05, 0.3))}
        for name, total in covered.items()
    ]

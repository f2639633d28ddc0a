"""Independent answers: dense generalised least squares, and every plan of a small scenario.

Nothing here uses the kernel or the solvers' rules.
"""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np

from estimators import Design
from scenarios import Scenario
from tests.support.oracle import dense_precision

CORRELATIONS = [0.0, None, 0.5, 0.0, 0.9, 1.0, 0.1]


def exact(amount):
    return Fraction(str(amount))


class Judge:
    """Scores a plan, given as {name: copies}, or {name: units} for a sized study."""

    def __init__(self, scenario):
        self.scenario = scenario
        self.studies = {study.name: study for study in scenario.studies}
        self.setups = {setup.name: setup for setup in scenario.setups}
        self.returned = Counter(result.name.split("#")[0] for result in scenario.results)
        self.paid = set()
        waiting = [name for name in self.returned if name in self.studies]
        while waiting:
            needs = self.needs(waiting.pop())
            self.paid |= needs & set(self.setups)
            waiting += needs

    def needs(self, name):
        entry = self.studies.get(name) or self.setups.get(name)
        return {*getattr(entry, "requires", ()), getattr(entry, "pairs_with", None)} - {None}

    def copies(self, plan):
        return Counter({n: k if self.studies[n].se else 1 for n, k in plan.items() if k})

    def needed_setups(self, plan):
        found, waiting = set(), list(self.copies(plan))
        while waiting:
            new = self.needs(waiting.pop()) & set(self.setups) - self.paid - found
            found |= new
            waiting += new
        return found

    def cost(self, plan):
        total = sum(exact(self.setups[name].cost) for name in self.needed_setups(plan))
        for name, copies in self.copies(plan).items():
            study = self.studies[name]
            total += copies * exact(study.cost) + plan[name] * exact(study.unit_cost or 0)
        return total

    def finish(self, name):
        entry = self.studies.get(name) or self.setups[name]
        waits = self.needs(name) - self.paid - set(self.returned)
        return exact(entry.months) + max(map(self.finish, waits), default=0)

    def allowed(self, plan):
        """Whether the plan meets every rule but the budget."""
        scenario, copies = self.scenario, self.copies(plan)
        bought = set(copies) | self.needed_setups(plan)
        present = bought | self.paid | set(self.returned)
        partners = Counter(self.studies[n].pairs_with for n in present if n in self.studies)
        for name, study in self.studies.items():
            total = copies[name] + self.returned[name]
            if total < study.min_count or (copies[name] and total > study.most_copies):
                return False
            for other in study.excludes:
                if name in present and other in present and {name, other} & bought:
                    return False
            if copies[name] and study.pairs_with and partners[study.pairs_with] > 1:
                return False
            least, most = study.unit_range
            if copies[name] and not study.se and not least <= plan[name] <= most:
                return False
        deadline = scenario.deadline_months
        for name in bought:
            if not self.needs(name) <= present:
                return False
            if deadline is not None and self.finish(name) > exact(deadline):
                return False
        for name, limit in scenario.limits.items():
            of_kind = [n for n, study in self.studies.items() if study.kind == name]
            new = sum(copies[n] for n in of_kind)
            new += sum(k * exact(self.studies[n].uses.get(name, 0)) for n, k in copies.items())
            total = new + sum(self.returned[n] for n in of_kind)
            if total < exact(limit.min):
                return False
            if new and limit.max < math.inf and total > exact(limit.max):
                return False
        return True

    def precision(self, plan):
        scenario, rows = self.scenario, []
        only = next(iter(scenario.families), None)
        for result in scenario.results:
            model = self.studies.get(result.name.split("#")[0], result)
            rows.append(
                (result.name, result.kind, result.se, model.family or only, model.pairs_with)
            )
        for name, copies in self.copies(plan).items():
            study = self.studies[name]
            se = study.se or study.unit_sd / math.sqrt(plan[name])
            names = [name] if study.most_copies == 1 else [f"{name}+{i}" for i in range(copies)]
            rows += [(n, study.kind, se, study.family or only, study.pairs_with) for n in names]
        if not rows:
            return 0.0
        names, kinds, ses, families, partners = zip(*rows, strict=True)
        order = list(scenario.families)
        design = Design(
            kind=kinds,
            se=ses,
            family=[
                -1 if k == "experiment" else order.index(f)
                for k, f in zip(kinds, families, strict=True)
            ],
            partner=[names.index(name) if name in names else -1 for name in partners],
            families=[family.bias_model() for family in scenario.families.values()],
            experiment_sd=scenario.experiment_sd,
            bias_correlation=scenario.bias_correlation,
        )
        return dense_precision(design)

    def plans(self, budget=None):
        """Every allowed plan within the budget, as (plan, cost)."""
        budget = self.scenario.budget if budget is None else budget
        options = []
        for study in self.studies.values():
            if study.se:
                most = (
                    study.most_copies if study.most_copies < math.inf else budget // study.cost + 1
                )
                options.append(range(int(most) + 1))
            else:
                options.append([0, *range(study.unit_range[0], study.max_units + 1)])
        for choice in itertools.product(*options):
            plan = dict(zip(self.studies, choice, strict=True))
            cost = self.cost(plan)
            if (budget == math.inf or cost <= exact(budget)) and self.allowed(plan):
                yield plan, cost

    def greatest(self, plans):
        """The most precise of these plans. More of a study never hurts, so few need a score."""
        counts = np.array([list(plan.values()) for plan in plans])
        maximal = (counts[:, None] <= counts).all(axis=2).sum(axis=1) == 1
        return max(map(self.precision, itertools.compress(plans, maximal)))

    def least_cost(self, listed, precision):
        """The least cost among these (plan, cost) that reach a precision, or None."""
        least, short = None, np.zeros((0, len(self.studies)))
        for plan, cost in sorted(listed, key=lambda entry: -sum(entry[0].values())):
            counts = list(plan.values())
            if (least is not None and cost >= least) or (counts <= short).all(axis=1).any():
                continue
            if self.precision(plan) >= precision:
                least = cost
            else:
                short = np.vstack([short, counts])
        return least

    def best(self):
        """The greatest precision and its least cost, or None if no plan is allowed."""
        if not (listed := list(self.plans())):
            return None
        top = self.greatest([plan for plan, _ in listed])
        return top, self.least_cost(listed, top * (1 - 1e-11))


def as_plan(purchases):
    return {bought.name: bought.units or bought.copies for bought in purchases}


def random_scenario(
    seed, *, rules=False, money=1, effect=1.0, unlimited=True, known=True, size=130
):
    """A scenario small enough to enumerate. The seed sets all but the two units."""
    rng = np.random.default_rng(seed)

    def chance(probability):
        return bool(rng.random() < probability)

    def spread(low, high):
        return effect * round(float(rng.uniform(low, high)), 2)

    def price(low, high):
        return float(int(rng.integers(low, high)) * exact(money))

    families = {}
    for name in ["claims", "registry"][: rng.integers(1, 3)]:
        families[name] = {"bias_sd": spread(0, 0.4) * chance(0.9), "bias_sd_known": known}
        if chance(0.35):
            families[name]["mismatch_sd"] = spread(0.02, 0.3)
        if chance(0.3):
            families[name]["bias_mean_se"] = spread(0.05, 0.5) * chance(0.6)
    studies, plans = [], 1
    while plans < size:
        kind = str(rng.choice(["experiment", "observational", "calibration"], p=[0.26, 0.37, 0.37]))
        study = {"name": f"study {len(studies)}", "kind": kind}
        study |= {"se": spread(0.1, 0.8 if kind == "experiment" else 0.4)}
        study |= {
            "cost": price(8, 40) if kind == "experiment" else price(0 if chance(0.2) else 1, 15)
        }
        if kind != "experiment":
            study["family"] = str(rng.choice(list(families)))
        options = 2
        if rules and chance(0.15):
            least = 2 + int(rng.integers(1, 4))
            study |= {"unit_sd": study.pop("se") * 2, "unit_cost": price(0, 5)}
            study |= {"min_units": least, "max_units": least + 2}
            options = 4
        elif unlimited and study["cost"] > 11 * money and chance(0.2):
            study["max_count"], options = math.inf, 5
        elif chance(0.3):
            study["max_count"] = int(rng.integers(0, 4))
            options = study["max_count"] + 1
        if options > 1 and chance(0.08):
            study["min_count"] = 1
        studies.append(study)
        plans *= options
    values = {
        "budget": price(10, 90 + 30 * max(0, len(studies) - 10) // 8),
        "families": families,
        "studies": studies,
        "results": [],
    }
    values["experiment_sd"] = spread(0, 0.3) * chance(0.4)
    values["bias_correlation"] = CORRELATIONS[seed % len(CORRELATIONS)]
    if seed % 11 == 3:
        families["claims"]["bias_correlation"] = max(values["bias_correlation"] or 0.0, 0.95)
    if rules:
        _add_rules(values, rng, chance, price)
    for study in studies:
        if "se" in study and chance(0.08):
            name = study["name"] + ("#1" if study.get("max_count", 1) != 1 else "")
            result = {"name": name, "kind": study["kind"], "estimate": 0.0, "se": spread(0.1, 0.5)}
            values["results"].append(result)
    return Scenario(**values)


def _add_rules(values, rng, chance, price):
    studies = values["studies"]
    setups = [
        {"name": f"setup {i}", "cost": price(0, 15), "months": int(rng.integers(0, 4))}
        for i in range(rng.integers(0, 3))
    ]
    if len(setups) == 2 and chance(0.4):
        setups[1]["requires"] = ["setup 0"]
    single = [s for s in studies if "se" in s and s.get("max_count", 1) == 1]
    for index, study in enumerate(studies):
        earlier = [other["name"] for other in studies[:index]]
        study["months"] = int(rng.integers(0, 6))
        study["requires"] = [setup["name"] for setup in setups if chance(0.3)]
        if earlier and chance(0.15):
            study["requires"].append(str(rng.choice(earlier)))
        if earlier and chance(0.2):
            study["excludes"] = [str(rng.choice(earlier))]
        if chance(0.5):
            study["uses"] = {"staff": int(rng.integers(1, 6)) / 10}
        partners = [
            other["name"]
            for other in single
            if other["name"] in earlier
            and other["kind"] == "observational"
            and other["family"] == study.get("family")
        ]
        if study["kind"] == "calibration" and study in single and partners and chance(0.6):
            study["pairs_with"] = str(rng.choice(partners))
    limits = {}
    if any("uses" in study for study in studies) and chance(0.5):
        limits["staff"] = {"max": int(rng.integers(3, 12)) / 10, "min": 0.3 * chance(0.3)}
    if chance(0.3):
        kind = str(rng.choice(["experiment", "observational", "calibration"]))
        limits[kind] = {"min": int(chance(0.5)), "max": int(rng.integers(1, 4))}
    values |= {"setups": setups, "limits": limits}
    if chance(0.3):
        values["deadline_months"] = int(rng.integers(4, 12))


def noisy_scenario(seed, correlation=0.0):
    """A small scenario of unknown spread, whose cheap and noisy controls tempt an optimiser."""
    rng = np.random.default_rng(seed)
    families, studies = {}, []

    def offer(name, kind, se, cost, most, family=None):
        se, cost = float(rng.uniform(*se)), int(rng.integers(*cost))
        studies.append(
            {
                "name": name,
                "kind": kind,
                "se": se,
                "cost": cost,
                "max_count": most,
                "family": family,
            }
        )

    offer("trial", "experiment", (0.05, 0.4), (20, 70), int(rng.integers(0, 3)))
    two = rng.random() < 0.35
    for name in ["claims", "registry"][: 1 + two]:
        families[name] = {"bias_sd": float(rng.uniform(0.01, 0.15))}
        offer(
            f"{name} cohort",
            "observational",
            (0.02, 0.1),
            (5, 30),
            int(rng.integers(1, 4 - two)),
            name,
        )
        offer(
            f"{name} good",
            "calibration",
            (0.03, 0.12),
            (6, 25),
            int(rng.integers(1, 7 - 4 * two)),
            name,
        )
        offer(
            f"{name} noisy",
            "calibration",
            (0.15, 1.0),
            (1, 4),
            int(rng.integers(4, 30 - 23 * two)),
            name,
        )
    budget = int(rng.integers(40, 130))
    return Scenario(budget=budget, families=families, studies=studies, bias_correlation=correlation)

"""Small staged problems, and their exact answers by dynamic programming over all plans.

The oracle shares no code with the planner. It takes a question's precision from generalised least
squares at known spreads, and integrates over the first part's posterior means by quadrature.
"""

from itertools import product

import numpy as np
from scipy import stats

from scenarios import Scenario

Z95 = stats.norm.ppf(0.975)


def staged_scenario(seed, questions=1):
    """Experiments, and a family whose spread and mean bias are known, with a shared set-up."""
    rng = np.random.default_rng(seed)
    names = [f"q{index}" for index in range(questions)]
    studies = []
    for name in names:
        for index in range(3 if questions == 1 else 2):
            se = rng.uniform(0.3, 1.5)
            studies.append(
                {
                    "name": f"{name} trial {index}",
                    "kind": "experiment",
                    "question": name,
                    "se": se,
                    "cost": int(rng.uniform(10, 25) / se**2),
                    "max_count": int(rng.integers(1, 3)) if questions == 1 else 1,
                    "months": int(rng.integers(1, 4)),
                }
            )
        cohort = {"kind": "observational", "se": rng.uniform(0.2, 0.8), "requires": ["licence"]}
        studies.append(
            cohort | {"name": f"{name} cohort", "question": name, "cost": 8, "months": 1}
        )
    beliefs = {name: rng.normal(0, 0.5) + np.array([-Z95, Z95]) for name in names}
    return Scenario(
        budget=int(rng.uniform(100, 300)),
        deadline_months=int(rng.integers(4, 8)),
        bias_correlation=0.9,
        families={"f": {"bias_sd": rng.uniform(0.3, 1), "bias_sd_known": True, "bias_mean_se": 0}},
        questions={
            name: {"belief": belief.tolist(), "stake": int(rng.uniform(600, 3000))}
            for name, belief in beliefs.items()
        },
        setups=[{"name": "licence", "cost": int(rng.integers(0, 20)), "months": 1}],
        studies=studies,
    )


def exact_net_values(scenario):
    """Return the best expected net value in one stage, and in two."""
    studies, [licence] = scenario.studies, scenario.setups
    plans = np.array(list(product(*(range(int(s.most_copies) + 1) for s in studies))))
    licensed = np.array([bool(s.requires) for s in studies])
    cost = plans @ [s.cost for s in studies] + licence.cost * (plans @ licensed > 0)
    plans, cost = plans[cost <= scenario.budget], cost[cost <= scenario.budget]
    months = np.array([s.months for s in studies])
    spread = scenario.families["f"].bias_sd
    weight = np.array([1 / (s.se**2 + spread**2 * (s.kind != "experiment")) for s in studies])
    asks = np.array([[s.question == name for s in studies] for name in scenario.questions])
    variance = 1 / (1 + (plans * weight) @ asks.T)
    mean = np.array([np.mean(q.belief) for q in scenario.questions.values()])
    stake = np.array([q.stake for q in scenario.questions.values()])

    size = 2001 if len(mean) == 1 else 81
    nodes = np.linspace(-6, 6, size)
    z = np.array(list(product(nodes, repeat=len(mean))))
    chance = stats.norm.pdf(z).prod(axis=1)
    chance /= chance.sum()

    def acting(centre, movement):
        """The expected payoff of acting once the mean has moved, if it is then above 0."""
        movement = np.maximum(movement, 1e-12)
        ratio = centre / movement
        return (centre * stats.norm.cdf(ratio) + movement * stats.norm.pdf(ratio)) @ stake

    def duration(bought, paid):
        return ((months + licence.months * licensed * (not paid)) * (bought > 0)).max(axis=-1)

    values = []
    for first, after_first in zip(plans, variance, strict=True):
        ends = duration(first, False) + duration(plans - first, first @ licensed > 0)
        follows = (plans >= first).all(axis=1) & (ends <= scenario.deadline_months)
        centre = (mean + z * np.sqrt(1 - after_first))[:, None]
        movement = np.sqrt(np.maximum(after_first - variance[follows], 0))
        values.append(chance @ (acting(centre, movement) - cost[follows]).max(axis=1))
    today = np.maximum(mean, 0) @ stake
    return values[0] - today, max(values) - today

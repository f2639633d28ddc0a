"""Small scenarios with several questions, and their figures by dense linear algebra."""

import math

import numpy as np
import pytest
from scipy import stats

from estimators import Design
from planner.solvers.decisions.objective import for_decisions
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Purchase
from scenarios import Scenario
from tests.support.enumeration import Judge, random_scenario
from tests.support.oracle import dense_precision


def random_questions(seed, *, stakes, size=300):
    """A scenario with rules, up to four questions, and spreads that the analysis knows."""
    rng = np.random.default_rng([seed, 16])
    base = random_scenario(seed, rules=seed % 3 > 0, size=size)
    names = [f"question {i}" for i in range(rng.integers(1 if stakes else 2, 5))]
    questions = {}
    for name in names:
        mean, half = rng.normal(0, 0.3) * (rng.random() < 0.85), rng.uniform(0.3, 1.2)
        belief = {"belief": [mean - half, mean + half]}
        if stakes:
            questions[name] = belief | {"stake": float(np.exp(rng.uniform(4, 8)))}
        else:
            questions[name] = {"weight": rng.uniform(0.2, 3)} | (belief if seed % 4 else {})
    partners = {study.pairs_with for study in base.studies}
    studies = []
    for study in base.studies:
        asked = rng.permutation(names).tolist()
        if study.kind == "calibration":
            serves_one = not study.pairs_with and rng.random() < 0.2
            studies.append(study.replace(question=asked[0]) if serves_one else study)
        elif study.se and study.name not in partners and len(names) > 1 and rng.random() < 0.3:
            studies.append(study.replace(se={asked[0]: study.se, asked[1]: 1.5 * study.se}))
        else:
            studies.append(study.replace(question=asked[0]))
    keys = base.model_fields_set - {"results", "bias_correlation"}
    values = {key: getattr(base, key) for key in keys}
    values["families"] = {n: f.replace(bias_correlation=None) for n, f in base.families.items()}
    correlation = float(rng.choice([0.0, 0.5, 0.9]))
    return Scenario(
        **values | {"studies": studies, "questions": questions, "bias_correlation": correlation}
    )


def sized_questions(seed):
    """Two questions in one family, with a sized study each and many copies of a control."""
    rng = np.random.default_rng([seed, 15])
    studies = [{"name": "control", "kind": "calibration", "se": 0.3, "cost": 2, "max_count": 14}]
    questions = {}
    for name, kind in (("a", "experiment"), ("b", "observational")):
        mean = rng.normal(0, 0.4)
        questions[name] = {"belief": [mean - 1, mean + 1], "stake": rng.uniform(300, 3000)}
        sized = {"unit_sd": rng.uniform(0.5, 1.5), "unit_cost": 1, "max_units": 40}
        other = "observational" if kind == "experiment" else "experiment"
        fixed = {"se": rng.uniform(0.1, 0.3), "cost": int(rng.integers(5, 40))}
        studies.append(
            {"name": f"{name} sized", "kind": kind, "question": name, "cost": 6, **sized}
        )
        studies.append({"name": f"{name} fixed", "kind": other, "question": name, **fixed})
    family = {"bias_sd": rng.uniform(0.05, 0.25), "bias_sd_known": True}
    budget = int(rng.integers(60, 110))
    return Scenario(budget=budget, families={"f": family}, questions=questions, studies=studies)


def enumerated(seed, objective, size=300):
    """A random problem, and the score of the best plan that its rules allow, if any.

    The best plan's figures, and another's, are checked against dense linear algebra.
    """
    scenario = random_questions(seed, stakes=objective == "value", size=size)
    problem, judge = for_decisions(build_problem(scenario), objective), QuestionsJudge(scenario)
    plans = [plan for plan, _ in judge.plans()]
    if not plans:
        return problem, None
    counts = np.array([problem.counts(judge.purchases(plan)) for plan in plans])
    scores = problem.objective.values(counts)
    for index in (scores.argmax(), len(plans) // 2):
        expected = judge.precisions(plans[index])
        assert problem.objective.precisions(counts[index]) == pytest.approx(expected, rel=1e-8)
        if np.isfinite(score := judge.score(plans[index], objective)):
            assert scores[index] == pytest.approx(score, rel=1e-7, abs=1e-9)
    return problem, scores.max()


class QuestionsJudge(Judge):
    """Scores each question of a plan without the kernel. The scenario must have no results."""

    def purchases(self, plan):
        return [
            Purchase(name, size) if self.studies[name].se else Purchase(name, 1, size)
            for name, size in plan.items()
            if size
        ]

    def precisions(self, plan):
        return [dense_precision(self._design(plan, name)) for name in self.scenario.questions]

    def score(self, plan, objective):
        """The net value, or minus the weighted variance."""
        total = -float(self.cost(plan)) if objective == "value" else 0.0
        for name, precision in zip(self.scenario.questions, self.precisions(plan), strict=True):
            decision = self.scenario.decision(name)
            known = decision.sd**-2 + precision
            if objective != "value":
                total -= decision.weight / known if known else math.inf
            elif precision:
                s = math.sqrt(decision.sd**2 - 1 / known)
                z = abs(decision.mean - decision.threshold) / s
                total += decision.stake * s * (stats.norm.pdf(z) - z * stats.norm.sf(z))
        return total

    def _design(self, plan, target):
        scenario = self.scenario
        labels = [target, *(name for name in scenario.questions if name != target)]
        families, rows = list(scenario.families), []
        for name, copies in self.copies(plan).items():
            study = self.studies[name]
            if study.kind == "calibration" and not self._counts_for(study, target):
                continue
            se = study.se or study.unit_sd / math.sqrt(plan[name])
            answers = se if isinstance(se, dict) else {study.question or target: se}
            family = families.index(study.family) if study.family else 0
            for question, noise in answers.items():
                label = -1 if study.kind == "calibration" else labels.index(question)
                rows.append((name, study.kind, noise, family, copies, label, study.pairs_with))
        names, kind, se, family, count, label, partner = (
            zip(*rows, strict=True) if rows else [()] * 7
        )
        return Design(
            kind=list(kind),
            se=se,
            family=family,
            partner=[names.index(name) if name else -1 for name in partner],
            count=count,
            families=[scenario.families[name].bias_model() for name in families],
            experiment_sd=scenario.experiment_sd,
            question=label,
            bias_correlation=scenario.bias_correlation,
        )

    def _counts_for(self, control, target):
        """A control serves the question that it names, or all if no other uses its family."""
        if control.pairs_with or control.question in (None, target):
            return True
        studies = [s for s in self.studies.values() if s.kind == "observational"]
        asked = [self.scenario.questions_of(s) for s in studies if s.family == control.family]
        return set().union(*asked) <= {control.question}

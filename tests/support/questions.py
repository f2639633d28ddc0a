"""Small scenarios with several questions, and their figures by dense linear algebra."""

import math

import numpy as np
from scipy import stats

from estimators import Design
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


class QuestionsJudge(Judge):
    """Scores each question of a plan without the kernel. The scenario must have no results."""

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

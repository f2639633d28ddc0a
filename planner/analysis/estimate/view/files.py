"""The JSON and the saved table of `estimate`, on the analysis scale."""

from typing import Any

from estimators.design import Kind
from planner.analysis.estimate.answers import Answer
from planner.analysis.estimate.diagnostics import Evidence, HeldOut
from planner.analysis.estimate.result import EstimatesData, Explanation
from planner.analysis.estimate.view.words import weightiest
from planner.analysis.groups.view import common_payload, flat_row

STUDIES_LISTED = 100_000
_NOT_SAVED = ("group", "scale", "families", "decision")
_OF_A_FAMILY = ("bias_mean", "bias_sd", "mismatch_sd")


def payload(data: EstimatesData, explanation: Explanation | None = None) -> dict[str, Any]:
    explanation, methods = explanation or Explanation(), len(data.assumptions.methods)
    results = [
        vars(answer)
        | {
            "families": {name: family._asdict() for name, family in answer.families.items()},
            "decision": answer.decision and answer.decision._asdict(),
        }
        for answer in data.results
    ]
    if data.focus is None:
        for question, bias in explanation.missed_bias.items():
            results[question * methods]["tipping_missed_bias"] = bias
    elif explanation.evidence:
        results[data.focus * methods]["diagnostics"] = _diagnostics(explanation.evidence)
    return {
        "results": results,
        "on_belief": {name: verdict._asdict() for name, verdict in data.on_belief.items()},
        "held_out_coverage": _share(explanation.held_out),
        "next_round": explanation.next_round and explanation.next_round._asdict(),
    } | common_payload(data)


def _share(held_out: HeldOut | None) -> float | None:
    return held_out.covered / held_out.tried if held_out and held_out.tried else None


def _diagnostics(evidence: Evidence) -> dict[str, Any]:
    listed = weightiest(evidence, evidence.by_study, evidence.design.kind >= 0, STUDIES_LISTED)
    studies, kinds = evidence.studies.take(listed), [kind.name.lower() for kind in Kind]
    columns = {
        "name": [studies.label(row) for row in range(len(studies))],
        "kind": [kinds[kind] for kind in studies.kind.tolist()],
        "family": [family or None for family in studies.family],
        "question": [question or None for question in studies.question],
        "estimate": studies.estimate.tolist(),
        "se": studies.se.tolist(),
    }
    if evidence.by_study:
        columns |= {name: v[listed].tolist() for name, v in evidence.by_study._asdict().items()}
    return {
        "tipping_missed_bias": evidence.tipping_missed_bias,
        "tipping_mismatch_sd": evidence.tipping_mismatch_sd,
        "worth_se": evidence.worth_se,
        "worth_experiments": evidence.worth_experiments,
        "held_out_coverage": _share(evidence.held_out),
        "held_out_pooled": evidence.held_out.pooled,
        "studies_not_listed": len(evidence.studies) - len(studies),
        "studies": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }


def rows(data: EstimatesData) -> list[dict[str, Any]]:
    """Return a row for each answer. Under `pool`, a row for each database follows it."""
    if data.questions.account.ratio_questions:
        return [flat_row(a, {"scale": a.scale} | _figures(a)) for a in data.results]
    if not data.pool:
        return [flat_row(answer, _figures(answer)) for answer in data.results]
    table = []
    for answer in data.results:
        figures = _figures(answer)
        table.append(flat_row(answer, {data.pool: None} | figures))
        for name, family in answer.families.items():
            own = {key: value for key, value in family._asdict().items() if key in figures}
            own |= {key: getattr(family, key) for key in (*_OF_A_FAMILY, "weight")}
            labels = {data.pool: name, "method": answer.method, "error": family.caveat or None}
            table.append(flat_row(answer, labels | own))
    blank = dict.fromkeys(key for row in table for key in row)
    return [blank | row for row in table]


def _figures(answer: Answer) -> dict[str, Any]:
    figures = {name: value for name, value in vars(answer).items() if name not in _NOT_SAVED}
    if len(answer.families) == 1:
        [family] = answer.families.values()
        figures |= {name: getattr(family, name) for name in _OF_A_FAMILY}
    if answer.decision:
        figures |= {
            key: getattr(answer.decision, key) for key in ("act", "p_wrong", "expected_loss")
        }
    return figures

"""What a scenario's completed results mean for its candidates."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from estimators.design import KIND_CODES, Kind
from scenarios.evidence.copies import Declared, Fault
from scenarios.evidence.resolver import resolve
from scenarios.readers.results.studies import Studies, Texts, repeated, texts

if TYPE_CHECKING:
    from scenarios.parts import Result


@dataclass(frozen=True)
class Progress:
    """What has come in so far.

    Attributes
    ----------
    results
        The completed studies in their order, with family, question and partner filled in.
    returned
        How many copies of each candidate have come in.
    done
        The names that count as met in `requires`, and as funded in `excludes`.
    faults
        What is wrong with a result, by its index.
    """

    results: tuple[Result, ...] = ()
    returned: Counter[str] = field(default_factory=Counter)
    done: frozenset[str] = frozenset()
    faults: Sequence[Fault] = ()
    _result_names: dict[str, str] = field(default_factory=dict)

    def result_name(self, name: str) -> str:
        """Return the name under which a single-copy candidate came in, or else the name itself."""
        return self._result_names.get(name, name)

    @classmethod
    def of(cls, results: Sequence[Result], declared: Declared) -> Progress:
        if not results:
            return cls()
        resolved = resolve(as_studies(results), np.zeros(len(results), np.int64), declared)
        given = resolved.given
        filled = tuple(
            result.model_copy(
                update={
                    "family": given.family[row] or None,
                    "pairs_with": given.pairs_with[row] or None,
                    "question": given.question[row] or None,
                }
            )
            for row, result in enumerate(results)
        )
        rows = np.flatnonzero(resolved.copy_of != "").tolist()
        returned = _copies(resolved.copy_of[rows], given.question[rows], declared)
        return cls(
            results=filled,
            returned=returned,
            done=frozenset(returned) | {result.name for result in results},
            faults=resolved.faults,
            _result_names={resolved.copy_of[row]: given.name[row] for row in rows},
        )


def _copies(names: Texts, questions: Texts, declared: Declared) -> Counter[str]:
    """Count the copies of each candidate. One that answers several questions has a row for each."""
    rows = Counter(
        (name, question if isinstance(declared.candidates[name].se, dict) else "")
        for name, question in zip(names, questions, strict=True)
    )
    copies: Counter[str] = Counter()
    for (name, _), count in rows.items():
        copies[name] = max(copies[name], count)
    return copies


def as_studies(results: Sequence[Result], source: str = "") -> Studies:
    """Return a scenario's results by column, as a table's rows are held."""
    size = len(results)
    return Studies(
        name=texts(result.name for result in results),
        kind=np.array([KIND_CODES[result.kind] for result in results], dtype=np.int64),
        estimate=np.array([result.estimate for result in results], dtype=float),
        se=np.array([result.se for result in results], dtype=float),
        family=texts("" if r.kind == "experiment" else r.family or "" for r in results),
        pairs_with=texts(result.pairs_with or "" for result in results),
        alone=np.zeros(size, bool),
        source=repeated(source or "the scenario", size),
        line=np.zeros(size, np.int64),
        question=texts(result.question or "" for result in results),
        dof=np.array([result.dof or math.inf for result in results], dtype=float),
    )


def result_fields(studies: Studies) -> dict[int, dict[str, Any]]:
    """Return the fields of a `Result` for each row that has one, by its index."""
    return {
        row: {
            "name": studies.name[row]
            or f"{PurePath(studies.source[row]).name} (row {studies.line[row]})",
            "kind": Kind(studies.kind[row]).name.lower(),
            "estimate": float(studies.estimate[row]),
            "se": float(studies.se[row]),
            "family": studies.family[row] or None,
            "pairs_with": studies.pairs_with[row] or None,
            "question": studies.question[row] or None,
            "dof": float(studies.dof[row]) if math.isfinite(studies.dof[row]) else None,
        }
        for row in np.flatnonzero(np.isfinite(studies.se)).tolist()
    }

"""Match completed studies to the candidates that they are copies of."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from scenarios.parts import Result, Study

DEFAULT_FAMILY = "default"


def candidate_name(name: str, candidates: Container[str]) -> str | None:
    """The candidate that `name` or `name#2` is a copy of, if any."""
    if name in candidates:
        return name
    stem, mark, number = name.rpartition("#")
    return stem.rstrip() if mark and number.isdigit() and stem.rstrip() in candidates else None


@dataclass(frozen=True)
class Progress:
    """What has come in so far.

    Attributes
    ----------
    results
        The completed studies, with the family and partner of their candidate filled in.
    returned
        How many copies of each candidate have come in.
    done
        The names that count as met in `requires`, and as funded in `excludes`.
    """

    results: tuple[Result, ...]
    returned: Counter[str]
    done: frozenset[str]
    _result_names: dict[str, str]

    def result_name(self, name: str) -> str:
        """The name under which a single-copy candidate came in, or else the name itself."""
        return self._result_names.get(name, name)

    @classmethod
    def of(
        cls,
        studies: Sequence[Study],
        given: Sequence[Result],
        family_of: Callable[[Study | Result], str | None],
    ) -> "Progress":
        if not given:
            return cls((), Counter(), frozenset(), {})
        candidates = {study.name: study for study in studies}
        matches = [candidate_name(result.name, candidates) for result in given]
        row_name = {m: r.name for m, r in zip(matches, given, strict=True) if m}
        results = []
        for result, match in zip(given, matches, strict=True):
            model = candidates[match] if match else result
            partner = result.pairs_with or model.pairs_with
            partner = partner and (candidate_name(partner, candidates) or partner)
            filled = {
                "family": family_of(result if result.family else model),
                "pairs_with": partner and row_name.get(partner, partner),
            }
            results.append(result.model_copy(update=filled))
        returned = Counter(match for match in matches if match)
        done = frozenset(returned) | {result.name for result in results}
        return cls(tuple(results), returned, done, row_name)

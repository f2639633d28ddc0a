"""The three kinds of study, from the words that users have for them."""

import re
from functools import lru_cache
from typing import Literal

from estimators.errors import option
from scenarios.tables.labels import word_key

KindName = Literal["experiment", "observational", "calibration"]

# A bare "control" is a negative control here: a table of studies has no control arms.
_WORDS: dict[KindName, str] = {
    "experiment": "experiment, experimental, exp, rct, trial, randomized, randomized controlled, "
    "randomized control, randomized clinical, clinical trial, cluster randomized, cluster rct, "
    "randomized experiment, field experiment, ab, ab test, split test, holdout, lift test, "
    "geo experiment",
    "observational": "observational, observation, obs, nonrandomized, nonexperimental, nrs, nrsi, "
    "cohort, case control, cross sectional, sccs, registry, quasi experiment, "
    "quasi experimental, real world, real world evidence, rwe",
    "calibration": "calibration, calib, cal, control, negative control, neg control, negative, "
    "negative control outcome, negative control exposure, nc, nco, placebo test, "
    "placebo outcome, falsification, falsification test, aa, aa test",
}


def _key(text: str) -> str:
    letters = word_key(text).replace("randomised", "randomized")
    return re.sub(r"(?<=.)(?:study|studies|trials?)$", "", letters).removesuffix("s")


_KINDS = {_key(word): kind for kind, words in _WORDS.items() for word in words.split(", ")}


@lru_cache(maxsize=1024)
def parse_kind(text: str) -> KindName | None:
    """Return the kind that a word such as "RCT" or "Negative control" means, or None."""
    return _KINDS.get(_key(text))


def kind_hint(word: str) -> str:
    """Return the remedy for a word of a table that is no kind.

    It offers no kind by spelling: "attribution" is nearest to "calibration", and means otherwise.
    """
    choice = option("columns", {"kind.KIND": " ".join(word[:100].split())})
    return (
        f"Say what it means with {choice}, where KIND is experiment, observational or calibration."
    )

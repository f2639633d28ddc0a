"""The cells of a table of survey responses, checked so that all faults are reported at once."""

import re
from collections.abc import Callable

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError
from scenarios.tables import InputTable
from scenarios.tables.labels import label_key

MAX_ANSWERS = 100
MAX_COUNT = 1e9
MAX_WEIGHT = 1e100
_SILENCE = re.compile(
    r"\(?(?:non?[- ]?(?:response|respondents?|answer|reply|contact)|not reached|missing)\)?"
)


class ResponseCells:
    """Reads columns, and keeps each row's first fault: later ones often only follow from it."""

    def __init__(self, table: InputTable) -> None:
        self.table = table
        self.faults: dict[int, str] = {}

    def raise_faults(self) -> None:
        if self.faults:
            raise InputError(*(fault for _, fault in sorted(self.faults.items())))

    def copies(self) -> Floats:
        """Return how many people each row stands for."""
        return self.counts("count") if "count" in self.table else np.ones(len(self.table))

    def responded_and_yes(self, sampled: Floats | None) -> tuple[Floats, Floats]:
        responded = self.counts("responded")
        yes = self.counts("yes", may_be_empty=responded == 0)
        if sampled is not None:
            self.at_most("responded", responded, "sampled", sampled)
        self.at_most("yes", yes, "responded", responded)
        return responded, yes

    def answers(self, name: str) -> tuple[Ints, list[str]]:
        """Return each row's answer, or -1, and the answers. Case and spacing are ignored."""
        codes, levels = self.table.categories(name)
        spellings: dict[str, str] = {}
        for level in levels:
            if not _SILENCE.fullmatch(label_key(level)):
                spellings.setdefault(label_key(level), level)
        if len(spellings) > MAX_ANSWERS:
            raise InputError(
                f"{self.table.source} has {len(spellings):,} different answers. Group them into "
                f"at most {MAX_ANSWERS} categories."
            )
        position = {folded: index for index, folded in enumerate(spellings)}
        merged = np.array([*(position.get(label_key(level), -1) for level in levels), -1])
        return merged[codes], list(spellings.values())

    def counts(self, name: str, may_be_empty: Bools | bool = False) -> Floats:
        """Return whole numbers. A faulty cell becomes 0, so that later checks can run."""
        values, header = self.table.numbers(name), self.table.header(name)
        empty = np.isnan(values)
        self.refuse(empty & np.logical_not(may_be_empty), lambda _: f"{header} is empty")
        sound = (values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values))
        rule = f"give a whole number from 0 to {MAX_COUNT:,.0f}"
        self.refuse(~sound & ~empty, lambda i: f"{header} is {values[i]:g}; {rule}")
        return np.where(sound, values, 0.0)

    def weights(self) -> Floats:
        """Return the weights as fractions of the greatest."""
        if "weight" not in self.table:
            return np.ones(len(self.table))
        values = self.table.numbers("weight")
        sound = (values >= 0) & (values <= MAX_WEIGHT)
        self.refuse(~sound, lambda _: "the weight must be a finite number, 0 or more")
        return np.where(sound, values, 0.0) / (values[sound].max(initial=0.0) or 1.0)

    def at_most(self, name: str, values: Floats, whole: str, limits: Floats) -> None:
        self.refuse(
            values > limits,
            lambda i: f"{name} ({values[i]:,.0f}) is more than {whole} ({limits[i]:,.0f})",
        )

    def refuse(self, wrong: Bools, describe: Callable[[int], str]) -> None:
        for row in wrong.nonzero()[0].tolist():
            self.faults.setdefault(row, f"{self.table.where(row)}: {describe(row)}.")

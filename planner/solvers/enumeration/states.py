"""Lists of partial plans, in which none is both dearer and worse than another."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints


class Check(NamedTuple):
    """A rule over tagged columns, and the price of its slack."""

    terms: dict[int, float]
    limit: float
    price: float


@dataclass(frozen=True)
class States:
    """Partial plans. Without tags they are in rising order of both cost and value.

    Each is a row of `counts` over `columns`, or else one state of each of two `parts`.

    Attributes
    ----------
    tags
        What else a later step must know, so that only states with equal tags can replace each
        other. A key from 0 up is a column, and holds its count. A negative key holds a sum.
    """

    cost: Floats
    value: Floats
    loss: Floats
    tags: dict[int, Floats] = field(default_factory=dict)
    parts: tuple[tuple["States", Ints], ...] = ()
    columns: Ints | None = None
    counts: Floats | None = None

    def __len__(self) -> int:
        return len(self.cost)

    def write(self, state: int, plan: Floats) -> None:
        """Put one state's counts into a plan."""
        waiting = [(self, state)]
        while waiting:
            states, state = waiting.pop()
            if states.counts is not None:
                plan[states.columns] = states.counts[state]
            waiting += [(part, int(index[state])) for part, index in states.parts]

    def best(self, allowance: float, budget: float) -> "States":
        """Return the undominated states within the allowance of loss and the budget."""
        kept = np.flatnonzero((self.loss <= allowance) & (self.cost <= budget))
        if len(kept) > 1:
            tags = [tag[kept] for tag in self.tags.values()]
            kept = kept[undominated(self.cost[kept], self.value[kept], tags)]
        return States(
            self.cost[kept],
            self.value[kept],
            self.loss[kept],
            {key: tag[kept] for key, tag in self.tags.items()},
            tuple((part, index[kept]) for part, index in self.parts),
            self.columns,
            None if self.counts is None else self.counts[kept],
        )


NOTHING = States(np.zeros(1), np.zeros(1), np.zeros(1))


def combined(
    first: States,
    second: States,
    allowance: float,
    checks: Sequence[Check] = (),
    forgotten: Collection[int] = (),
) -> States:
    """Return each pair that agrees on its columns, passes the checks and keeps the allowance."""
    first_loss, second_loss, uses = first.loss, second.loss, []
    for terms, limit, price in checks:
        room, use = np.full(len(first), limit), np.zeros(len(second))
        for column, value in terms.items():
            if column in first.tags:
                room -= value * first.tags[column]
            else:
                use += value * second.tags[column]
        uses.append((room, use))
        if price:
            first_loss, second_loss = first_loss + price * room, second_loss - price * use
    possible = second_loss[:, None] <= allowance - first_loss
    for room, use in uses:
        possible &= use[:, None] <= room
    for column in first.tags.keys() & second.tags.keys():
        if column >= 0:
            possible &= second.tags[column][:, None] == first.tags[column]
    right, left = np.nonzero(possible)
    tags = {key: tag[left] for key, tag in first.tags.items() if key not in forgotten}
    for key, tag in second.tags.items():
        if key < 0 or not (key in tags or key in forgotten):
            tags[key] = tags.get(key, 0.0) + tag[right]
    return States(
        first.cost[left] + second.cost[right],
        first.value[left] + second.value[right],
        first_loss[left] + second_loss[right],
        tags,
        ((first, left), (second, right)),
    )


def undominated(cost: Floats, value: Floats, tags: Sequence[Floats] = ()) -> Ints:
    """Return the states that no other with the same tags matches in value for less money."""
    if tags:
        order = np.lexsort((cost, *tags))
        ordered = np.array(tags)[:, order]
        run = np.append(0, np.cumsum((ordered[:, 1:] != ordered[:, :-1]).any(axis=0)))
        # Complex numbers compare by their real part first, which restarts the maximum in each run.
        score = run + 1j * value[order]
    else:
        order = cost.argsort(kind="stable")
        score = value[order]
    keep = np.ones(len(order), dtype=bool)
    np.greater(score[1:], np.maximum.accumulate(score)[:-1], out=keep[1:])
    order = order[keep]
    if tags:
        return order
    ordered = cost[order]
    keep = np.ones(len(order), dtype=bool)
    np.greater(ordered[1:], ordered[:-1], out=keep[:-1])
    return order[keep]

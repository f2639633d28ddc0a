"""The precision of several effects at once, from one array of sums.

Questions meet only in the mean biases of the families that they share. Each question has a block
of groups: first the linked families of its component, then the families that it has to itself,
and last its experiments. After all the blocks come the control sums of the linked families.
"""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.design import Design
from estimators.kernel.benchmarks import MeanInformation
from estimators.kernel.effect import Kernel
from estimators.kernel.reduction import mean_information
from estimators.kernel.sums import CONTROL, group_sums, lone_controls, study_sums

ALL_QUESTIONS = -1


@dataclass(frozen=True)
class QuestionsKernel:
    """A kernel for each question, whose sums have shape (4, ..., cells).

    Attributes
    ----------
    kernel
        The spreads of every question's groups: shape (questions, groups).
    component
        For each question, the set of questions that its linked families tie it to.
    coupling
        For each component, what completed studies of other questions say about its L linked
        means: shape (components, L, L).
    """

    kernel: Kernel
    component: Ints
    coupling: Floats

    @property
    def questions(self) -> int:
        return len(self.component)

    @property
    def groups(self) -> int:
        return self.kernel.bias.shape[-1]

    @property
    def linked(self) -> int:
        return self.coupling.shape[-1]

    @property
    def cells(self) -> int:
        """The number of sums of each kind. The last cell takes the studies that count nowhere."""
        return self.questions * self.groups + len(self.coupling) * self.linked + 1

    def of(self, questions: Ints) -> Kernel:
        """Return the kernels of these questions, without coupling."""
        every = self.kernel
        return Kernel(
            bias=every.bias[questions],
            mismatch=every.mismatch[questions],
            own_bias=every.own_bias[questions],
            own_mismatch=every.own_mismatch[questions],
        )

    def blocks(self, sums: Floats) -> Floats:
        """Return each question's own sums: shape (4, ..., questions, groups)."""
        own = sums[..., : self.questions * self.groups]
        return own.reshape(*sums.shape[:-1], self.questions, self.groups)

    def shared_controls(self, sums: Floats) -> Floats:
        """Return the control sums of the linked families: shape (..., components, L)."""
        shared = sums[CONTROL, ..., self.questions * self.groups : -1]
        return shared.reshape(*shared.shape[:-1], len(self.coupling), self.linked)

    def seen_by_each(self, sums: Floats) -> Kernel:
        """Return the kernels, each coupled by all that lies outside its question's block."""
        if not self.linked:
            return self.kernel
        own = MeanInformation(self.kernel, self.blocks(sums), self.linked).matrices()
        members = self.component == np.arange(len(self.coupling))[:, None]
        bought = members @ own.reshape(*own.shape[:-2], -1)
        total = self.coupling + bought.reshape(*bought.shape[:-1], self.linked, self.linked)
        others = total[..., self.component, :, :] - own
        controls = self.shared_controls(sums)[..., self.component, :, None]
        return self.kernel.with_coupling(others + controls * np.eye(self.linked))

    def precisions(self, sums: Floats) -> Floats:
        """Return the precision of each question: shape (..., questions)."""
        return self.seen_by_each(sums).precision(self.blocks(sums))

    def means(self, sums: Floats) -> Floats:
        """Return the y at which each question's tangent holds the linked means: (questions, L)."""
        pooled = self.seen_by_each(sums).pooled(self.blocks(sums))
        return (pooled.shift - self.kernel.bias * pooled.s[..., None])[..., : self.linked]

    def tangents(self, sums: Floats, asked: Ints) -> tuple[Floats, Floats]:
        """Return the linear bounds that touch these questions' precisions at sums (4, cells).

        The constants have shape (asked,), and the slopes (asked, 4, cells).
        """
        kernel, blocks, each = self.seen_by_each(sums), self.blocks(sums), np.arange(len(asked))
        own = kernel.tangent(blocks)
        constants = own.constant[asked]
        slopes = np.zeros((4, len(asked), self.cells))
        in_blocks = np.zeros((4, len(asked), self.questions, self.groups))
        if kernel.coupling is not None:
            # The own tangent holds the coupling constant; here its parts get their own slopes.
            means, component = self.means(sums)[asked], self.component[asked]
            bought = kernel.coupling[asked] - self.coupling[component]
            constants -= np.einsum("qi,qij,qj->q", means, bought, means)
            others = MeanInformation(self.kernel, blocks, self.linked).tangent(means[:, None])
            tied = self.component == component[:, None]
            tied[each, asked] = False
            constants += (others.constant * tied).sum(axis=1)
            in_blocks += others.slopes * tied[..., None]
            first = self.questions * self.groups + component * self.linked
            slopes[CONTROL, each[:, None], first[:, None] + np.arange(self.linked)] = means**2
        in_blocks[:, each, asked] = own.slopes[:, asked]
        slopes[..., : self.questions * self.groups] = in_blocks.reshape(4, len(asked), -1)
        return constants, slopes.swapaxes(0, 1)


def reduced_by_question(
    design: Design, questions: int, serves: Ints
) -> tuple[QuestionsKernel, Ints, Floats]:
    """Return the kernel of questions 0 to `questions` − 1, each row's cell, and the sums.

    Rows with a count of 0 get their cell too. `serves` gives the one question for which a lone
    control counts, or `ALL_QUESTIONS`. Rows of other questions are taken at their present counts.
    """
    families = len(design.families)
    lone = lone_controls(design)
    asked = ~lone & (design.question < questions)
    added = study_sums(design) * design.count
    control, coupling = mean_information(design, added, ~lone & ~asked)
    if coupling is None:
        coupling = np.zeros((families, families))

    uses = np.zeros((questions, families + 1), dtype=bool)
    uses[design.question[asked], design.family[asked]] = True
    uses = uses[:, :families]
    linked = ((uses.sum(axis=0) > 1) | coupling.any(axis=0)) & np.isfinite(control)
    members, component = _components(uses & linked, (coupling != 0) | np.diag(linked))
    linked_families = _padded(members)
    experiments = np.full((questions, 1), -1)
    family = np.hstack([linked_families[component], _padded(uses & ~linked), experiments])
    kernel = QuestionsKernel(
        kernel=Kernel.of(design).at(family),
        component=component,
        coupling=np.pad(coupling, (0, 1))[linked_families[:, :, None], linked_families[:, None, :]],
    )

    # The cell of each family's studies by question, and in the last row of its controls for all.
    nowhere = kernel.cells - 1
    cell_of = np.full((questions + 1, families + 1), nowhere)
    own_cells = np.arange(family.size).reshape(family.shape)
    cell_of[np.arange(questions)[:, None], family] = own_cells
    cell_of[:questions, -1] = own_cells[:, -1]
    is_private = (family >= 0) & (np.arange(kernel.groups) >= kernel.linked)
    cell_of[ALL_QUESTIONS, family[is_private]] = own_cells[is_private]
    present = linked_families >= 0
    cell_of[ALL_QUESTIONS, linked_families[present]] = family.size + np.flatnonzero(present)
    cell = cell_of[np.where(asked, design.question, np.where(lone, serves, 0)), design.family]
    # Where a mean is known, a lone control adds nothing.
    cell[(~lone & ~asked) | (lone & np.isinf(np.append(control, 0.0))[design.family])] = nowhere

    sums = group_sums(added, cell, kernel.cells)
    sums[CONTROL, own_cells[is_private]] += control[family[is_private]]
    sums[CONTROL, cell_of[ALL_QUESTIONS, linked_families[present]]] += control[
        linked_families[present]
    ]
    sums[:, nowhere] = 0.0
    return kernel, cell, sums


def _components(uses: Bools, tied: Bools) -> tuple[Bools, Ints]:
    """Return the linked families of each component, and each question's component.

    The first component is empty, and is that of the questions that use no linked family.
    """
    reach = tied | (uses.T @ uses)
    while ((further := reach @ reach) != reach).any():
        reach = further
    members, component = np.unique(
        np.vstack([uses @ reach, np.zeros(len(reach), dtype=bool)]), axis=0, return_inverse=True
    )
    return members, component.ravel()[:-1]


def _padded(members: Bools) -> Ints:
    """Return the indices of each row's true entries, padded with -1 to the longest row."""
    width = int(members.sum(axis=1).max(initial=0))
    order = np.argsort(~members, axis=1, kind="stable")[:, :width]
    return np.where(np.take_along_axis(members, order, axis=1), order, -1)

"""The dual form of precision, as the flows and conductors of an electrical network.

An estimate that gives the weight z to a family has a variance of Σ flow²/conductance, where the
conductances are the kernel's sums. So

    precision = experiments + max over flows of  2·Σz − Σ flow²/conductance,   with z ≥ 0.

A family's z passes its own mismatch, and then splits between the direct and the observed sum. What
is observed splits again, between the paired sum and the family's own bias, which leads on to its
controls. All families' flows meet in the shared bias and in the shared mismatch.
"""

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import CONTROL, DIRECT, OBSERVED, PAIRED, Kernel
from planner.solvers.milp.cones import Conductors
from planner.solvers.milp.linear import SPAN, LinearModel

# A family's conductors are its four sums, and then these two.
OWN_BIAS, OWN_MISMATCH = 4, 5


class FlowNetwork:
    """Adds a column to a model for each flow, and lists the conductors that they pass.

    Flows and conductances are in multiples of `unit`, and no loss exceeds `most_loss`.

    Attributes
    ----------
    conductors
        First the families', in the order of `present`; then one for each of `modes`; and last one
        for each shared factor that has a loading.
    present
        Of shape (6, families): which of its conductors each family has.
    is_signed
        For each conductor, whether its flow may be negative.
    weights
        The columns of the families' weights.
    modes
        Of shape (families, modes): the eigenvectors of what benchmarks say of the mean biases.
    top_loadings
        The greatest loading on the shared bias, and on the shared mismatch.
    """

    def __init__(
        self,
        model: LinearModel,
        kernel: Kernel,
        sums: Ints,
        reach: Floats,
        gates: Ints,
        unit: float,
        most_loss: float,
    ) -> None:
        """`sums` are the columns of the (4, families) sums, where SPAN stands for their `reach`.

        A family's gate is a column without which it says nothing, or -1.
        """
        self._model = model
        self._unit = unit
        self._most_loss = most_loss
        self._zero, self._one = model.add_columns([0.0, 1.0], lower=[0.0, 1.0]).tolist()
        linked = np.zeros(len(gates), dtype=bool)
        if kernel.coupling is not None:
            linked |= kernel.coupling.any(axis=0)
        is_known = np.isinf(reach[CONTROL])
        reach = np.where(np.isinf(reach), 0.0, reach)
        weight, observed, biased, controlled = self._add_flows(reach, is_known, linked)

        nothing = np.full(len(gates), self._zero)
        plus = np.array([observed, controlled, weight, observed, biased, weight])
        minus = np.array([nothing, nothing, observed, biased, nothing, nothing])
        # A fraction of a licence buys that fraction of the steep start of a family's curve.
        gate = np.where(gates >= 0, gates, self._one)
        source = np.vstack([sums, gate, gate])
        variances = np.array([kernel.own_bias[:-1], kernel.own_mismatch[:-1]])
        conductance = np.vstack([reach / SPAN, np.zeros(variances.shape)]) / unit
        conductance[OWN_BIAS:] = _conductance(variances * unit) * (variances > 0)
        self.present = present = (conductance > 0) & (plus != minus)
        parts = [Conductors(plus[present], minus[present], source[present], conductance[present])]

        self.modes = np.zeros((len(gates), 0))
        if kernel.coupling is not None:
            parts.append(self._add_modes(kernel.coupling, linked, biased, controlled))
        self.top_loadings = float(kernel.bias.max()), float(kernel.mismatch.max())
        for flows, loadings in ((biased, kernel.bias), (weight, kernel.mismatch)):
            if loadings.any():
                parts.append(self._add_shared(flows, loadings[:-1]))
        self.conductors = Conductors(*map(np.concatenate, zip(*parts, strict=True)))
        self.weights = weight[weight != self._zero]

        splits = (reach[PAIRED] > 0) | (reach[DIRECT] > 0) | linked
        own = np.broadcast_to(splits, present.shape)[present]
        self.is_signed = np.zeros(len(self.conductors.unit), dtype=bool)
        self.is_signed[: len(own)] = own
        self.is_signed[len(own) :][: self.modes.shape[1]] = True

    def _add_flows(self, reach: Floats, is_known: Bools, linked: Bools) -> tuple[Ints, ...]:
        """Return each family's columns of weight, and of flow into observed, bias and controls.

        A flow has a column of its own only where it can differ from the one before it.
        """
        live, zero = reach > 0, self._zero
        has_mean = live[CONTROL] | is_known | linked
        observes = live[OBSERVED] & (has_mean | live[PAIRED])
        most = np.sqrt(reach / self._unit * self._most_loss)

        weight = np.full(len(linked), zero)
        weighs = observes | live[DIRECT]
        weight[weighs] = self._model.add_columns(np.full(weighs.sum(), self._most_loss))
        observed = np.where(observes, weight, zero)
        self._split(observed, observes & live[DIRECT], most[OBSERVED])
        biased = np.where(has_mean, observed, zero)
        self._split(biased, has_mean & live[PAIRED], most[OBSERVED] + most[PAIRED])
        controlled = np.where(linked, zero, biased)
        self._split(controlled, linked & live[CONTROL], most[CONTROL])
        return weight, observed, biased, controlled

    def _split(self, flows: Ints, families: Bools, most: Floats) -> None:
        """Give these families' flows new columns, of either sign."""
        if families.any():
            flows[families] = self._model.add_columns(most[families], lower=-most[families])

    def _add_modes(
        self, coupling: Floats, linked: Bools, biased: Ints, controlled: Ints
    ) -> Conductors:
        """Let the flow of bias leave through the benchmarks, as well as through the controls."""
        strengths, modes = np.linalg.eigh(coupling[np.ix_(linked, linked)])
        kept = strengths > 1e-13 * strengths.max()
        strengths, modes = strengths[kept] / self._unit, modes[:, kept]
        most = np.sqrt(strengths * self._most_loss)
        flows = self._model.add_columns(most, lower=-most)
        # Flow is conserved in each family: an equality, stated as two rows.
        own = np.column_stack([biased[linked], controlled[linked]])
        columns = np.hstack([own, np.tile(flows, (len(own), 1))])
        values = np.hstack([(own != self._zero) * [-1.0, 1.0], modes])
        self._model.add_dense(np.vstack([columns, columns]), np.vstack([values, -values]), 0.0)
        self.modes = np.zeros((len(linked), len(flows)))
        self.modes[linked] = modes
        return self._constant(flows, strengths)

    def _add_shared(self, flows: Ints, loadings: Floats) -> Conductors:
        """Add a flow that is at least the size of the families' flows, each times its loading."""
        model, top = self._model, loadings.max()
        loaded = (flows != self._zero) & (loadings > 0)
        flows, shares = flows[loaded], loadings[loaded] / top
        pooled = model.add_columns([shares @ model.upper[flows]])
        signs = [1.0, -1.0] if (model.lower[flows] < 0).any() else [1.0]
        model.add_dense([[*pooled, *flows]], [[-1.0, *(sign * shares)] for sign in signs], 0.0)
        return self._constant(pooled, _conductance(np.array([top**2 * self._unit])))

    def _constant(self, flows: Ints, conductances: Floats) -> Conductors:
        zero, one = np.full(len(flows), self._zero), np.full(len(flows), self._one)
        return Conductors(plus=flows, minus=zero, source=one, unit=conductances)


def _conductance(variance: Floats) -> Floats:
    """Return 1/variance. One too small to matter counts as the least that is safe to invert."""
    return 1.0 / np.maximum(variance, 1e-100)

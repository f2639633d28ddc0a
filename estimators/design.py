"""The studies and the assumptions about their biases, checked once and then held as arrays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, suggestion

# The correlation of two studies' biases on one question, where nothing says otherwise.
# docs/methods/model.md gives the evidence.
DEFAULT_CORRELATION = 0.9

# The value of `Design.question` for a control that shares its question with no other study.
OWN_QUESTION = -1

CorrelationUse = Literal["learnt", "stated", "fixed"]


class Kind(IntEnum):
    """What a study estimates: the effect θ, θ plus a bias, or a bias alone."""

    EXPERIMENT = 0
    OBSERVATIONAL = 1
    CALIBRATION = 2


KIND_CODES = {kind.name.lower(): int(kind) for kind in Kind}


@dataclass(frozen=True)
class BiasModel:
    """What is assumed about one family, whose biases are drawn from N(μ, γ²).

    Attributes
    ----------
    bias_sd
        γ. Forecasts take it as the truth; an estimate uses it only if `bias_sd_known`.
    mismatch_sd
        τ, the spread of the bias that the family's controls miss.
    bias_mean, bias_mean_se
        The normal prior on μ. An infinite SE is no prior, and 0 makes μ known.
    bias_correlation
        The correlation of two biases on one question within this family. It is at least the
        design's, and equals it by default.
    """

    bias_sd: float = 0.0
    bias_sd_known: bool = False
    mismatch_sd: float = 0.0
    bias_mean: float = 0.0
    bias_mean_se: float = math.inf
    bias_correlation: float | None = None

    @property
    def prior_weight(self) -> float:
        """The prior's information about μ: infinite when μ is known."""
        return self.bias_mean_se**-2 if self.bias_mean_se else math.inf


@dataclass(frozen=True, init=False)
class Design:
    """A set of studies without their results, one array element a study.

    The constructor takes lists, and a single value stands for every study. It raises `InputError`
    for a design that makes no sense. `replace` and `take` copy without checking again.

    Attributes
    ----------
    kind
        Values of `Kind`, or their names.
    se
        Each study's own standard error. An infinite one leaves the study out.
    family
        Indices into `families`, from 0; -1 for an experiment. With one family it may be left out.
    partner
        For a paired control, the index of its observational study; otherwise -1. Both are
        single copies, and no two controls that are present share a partner.
    count
        Copies of each study; 0 leaves it out. Each copy has its own noise and own part of the bias.
    experiment_sd
        The spread of the true effect among the experiments' settings.
    question
        What each study asks. 0 is the effect being estimated, and -1 is a control that is a
        question of its own; these are the defaults. Any k ≥ 1 labels another question: a control
        that repeats, or another effect, such as a benchmark. A paired control asks its partner's.
    dof
        The degrees of freedom on which each study's SE is estimated; infinite by default.
    bias_correlation
        ρ, the correlation of two studies' biases on one question. If None, forecasts take
        `DEFAULT_CORRELATION` and the estimator learns it.
    correlation_use
        How the estimator treats a given ρ: "stated" stands unless repeated controls reject it,
        "fixed" always stands, and "learnt" serves forecasts only.
    """

    kind: Ints
    se: Floats
    family: Ints
    partner: Ints
    count: Floats
    families: tuple[BiasModel, ...]
    experiment_sd: float
    question: Ints
    dof: Floats
    bias_correlation: float | None
    correlation_use: CorrelationUse

    def __init__(
        self,
        kind: ArrayLike,
        se: ArrayLike,
        family: ArrayLike | None = None,
        partner: ArrayLike = -1,
        count: ArrayLike = 1.0,
        families: Iterable[BiasModel] = (),
        experiment_sd: float = 0.0,
        question: ArrayLike = 0,
        dof: ArrayLike = math.inf,
        bias_correlation: float | None = None,
        correlation_use: CorrelationUse = "stated",
    ) -> None:
        kinds = _kinds(kind)
        size = len(kinds)
        models = (families,) if isinstance(families, BiasModel) else tuple(families)
        if family is None and len(models) > 1:
            raise InputError("Design: with several families, give each study's `family`.")
        members = _integers("family", 0 if family is None else family, size)
        vars(self).update(
            kind=kinds,
            se=_numbers("se", se, size),
            family=np.where(kinds == Kind.EXPERIMENT, -1, members),
            partner=_integers("partner", partner, size),
            count=_numbers("count", count, size),
            families=models,
            experiment_sd=experiment_sd,
            question=_integers("question", question, size),
            dof=_numbers("dof", dof, size),
            bias_correlation=bias_correlation,
            correlation_use=correlation_use,
        )
        _check_assumptions(self)
        _check_studies(self)
        _check_pairs(self)
        self.question[(kinds == Kind.CALIBRATION) & (self.question <= 0)] = OWN_QUESTION
        paired = self.partner >= 0
        self.question[paired] = self.question[self.partner[paired]]
        _check_questions(self)

    @property
    def correlation(self) -> float:
        """The ρ at which precision is worked out and data are drawn."""
        return DEFAULT_CORRELATION if self.bias_correlation is None else self.bias_correlation

    @property
    def family_correlations(self) -> Floats:
        """The correlation within each family, which is never below `correlation`."""
        stated = [model.bias_correlation or 0.0 for model in self.families]
        return np.maximum(stated, self.correlation)

    @property
    def learns_correlation(self) -> bool:
        """Whether the estimator integrates over ρ."""
        return self.bias_correlation is None or self.correlation_use == "learnt"

    def replace(self, **changes: Any) -> "Design":
        """A changed copy, unchecked: arrays must be arrays of the right type and length."""
        copy = object.__new__(Design)
        vars(copy).update(vars(self), **changes)
        return copy

    def take(self, rows: Ints) -> "Design":
        """These rows alone. A paired control whose partner is not among them is left unpaired."""
        position = np.full(len(self.kind) + 1, -1)
        position[rows] = np.arange(len(rows))
        partner = position[self.partner[rows]]
        parted = (partner < 0) & (self.partner[rows] >= 0)
        return self.replace(
            kind=self.kind[rows],
            se=self.se[rows],
            family=self.family[rows],
            partner=partner,
            count=self.count[rows],
            question=np.where(parted, OWN_QUESTION, self.question[rows]),
            dof=self.dof[rows],
        )


def _numbers(name: str, values: ArrayLike, size: int) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"Design: `{name}` must hold numbers, one for each study.") from None
    if array.ndim == 0:
        return np.full(size, array)
    if array.shape != (size,):
        raise InputError(
            f"Design: `{name}` has shape {array.shape}, and there are {size:,} studies. "
            "Give one value for each."
        )
    return array


def _integers(name: str, values: ArrayLike, size: int) -> Ints:
    array = _numbers(name, values, size)
    _refuse(~(np.abs(array) < 2.0**53) | (array != np.rint(array)), name, "must be a whole number")
    return array.astype(np.int64)


def _kinds(values: ArrayLike) -> Ints:
    given = values if isinstance(values, np.ndarray) else np.asarray(values, dtype=object)
    if given.ndim != 1:
        raise InputError("Design: `kind` must be a list, with one entry for each study.")
    if given.dtype.kind in "OU":
        codes = [KIND_CODES.get(k.lower(), k) if isinstance(k, str) else k for k in given]
        if unknown := [code for code in codes if isinstance(code, str)]:
            raise InputError(f"Design: '{unknown[0]}' is no kind. {suggestion('', KIND_CODES)}")
        given = np.array(codes)
    kinds = _integers("kind", given, len(given))
    _refuse((kinds < 0) | (kinds >= len(Kind)), "kind", "must be a `Kind` or the name of one")
    return kinds


def _refuse(wrong: Bools, name: str, remedy: str) -> None:
    """Raise for the first study at which `wrong` is true."""
    if wrong.any():
        raise InputError(f"Design: {name}[{wrong.argmax()}] {remedy}.")


def _check_range(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not isinstance(value, int | float | np.number) or not low <= float(value) <= high:
        allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of at least {low:g}"
        raise InputError(f"Design: {name} must be a number {allowed}, not {value!r}.")


def _check_assumptions(design: Design) -> None:
    _check_range("experiment_sd", design.experiment_sd, 0.0)
    _check_range("bias_correlation", design.correlation, 0.0, 1.0)
    if design.correlation_use not in get_args(CorrelationUse):
        raise InputError('Design: correlation_use must be "learnt", "stated" or "fixed".')
    lowest = 0.0 if design.learns_correlation else design.correlation
    for index, model in enumerate(design.families):
        if not isinstance(model, BiasModel):
            raise InputError(f"Design: families[{index}] must be a BiasModel.")
        for key in ("bias_sd", "mismatch_sd", "bias_mean_se"):
            _check_range(f"families[{index}].{key}", getattr(model, key), 0.0)
        _check_range(f"families[{index}].bias_mean", model.bias_mean, -math.inf)
        if model.bias_correlation is not None:
            _check_range(f"families[{index}].bias_correlation", model.bias_correlation, lowest, 1.0)


def _check_studies(design: Design) -> None:
    _refuse(~(design.count >= 0) | np.isinf(design.count), "count", "must be 0 or more")
    _refuse(~(design.se > 0) & (design.count > 0), "se", "must be above 0")
    _refuse(~(design.dof > 0), "dof", "must be above 0")
    known = (design.family >= 0) & (design.family < len(design.families))
    _refuse(
        ~known & (design.kind != Kind.EXPERIMENT),
        "family",
        f"is no index into the {len(design.families)} `families`. Number them from 0, "
        "and give a BiasModel for each",
    )


def _check_pairs(design: Design) -> None:
    partner, paired = design.partner, design.partner != -1
    if not paired.any():
        return
    outside = (partner < -1) | (partner >= len(partner))
    _refuse(outside, "partner", "must be the index of a study, from 0, or -1 for none")
    _refuse(paired & (design.kind != Kind.CALIBRATION), "partner", "must be -1: it is no control")
    suits = (design.kind[partner] == Kind.OBSERVATIONAL) & (design.family[partner] == design.family)
    _refuse(paired & ~suits, "partner", "must be an observational study of the same family")
    present = paired & (design.count > 0)
    copies = np.maximum(design.count, design.count[partner])
    _refuse(present & (copies > 1), "partner", "pairs single studies, so both counts must be 1")
    controls = np.bincount(partner[present], minlength=len(partner))
    _refuse(present & (controls[partner] > 1), "partner", "has another control too. Pool the two")


def _check_questions(design: Design) -> None:
    question = design.question
    control = design.kind == Kind.CALIBRATION
    unpaired = control & (design.partner < 0)
    _refuse(~control & (question < 0), "question", "must be 0 for the effect, or a label from 1")
    repeated = unpaired & (question > 0)
    if repeated.any():
        mixed = repeated & np.isin(question, question[~control])
        _refuse(mixed, "question", "labels both a control and an effect. Give each its own label")

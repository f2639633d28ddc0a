"""Faults that no single value shows: entries that disagree with themselves or each other."""

import math
from collections.abc import Collection, Iterator

from estimators.design import DEFAULT_CORRELATION
from estimators.errors import MAX_FAULTS_SHOWN, suggestion
from scenarios.draft import Draft
from scenarios.parts import Setup, Study
from scenarios.prerequisites import Prerequisites
from scenarios.tables.labels import usual_spellings, word_key
from scenarios.validation.designs import size_faults
from scenarios.validation.faults import STAND_IN, Origin
from scenarios.validation.fields import KINDS, MAX_CHAIN, MAX_FAMILIES
from scenarios.validation.questions import question_faults


def cross_faults(scenario: Draft, origin: Origin) -> list[str]:
    """Every such fault, each with its place and its remedy."""
    return list(_Checker(scenario, origin).faults())


def _loosely(resource: str) -> str:
    return word_key(resource).removesuffix("s")


def _is_free(study: Study) -> bool:
    return not (study.cost or study.unit_cost or study.cluster_cost)


class _Checker:
    def __init__(self, scenario: Draft, origin: Origin) -> None:
        self.scenario, self.origin = scenario, origin
        self.studies = {study.name: study for study in scenario.studies}
        self.results = {result.name: result for result in scenario.progress.results}
        self.known = {*self.studies, *self.results, *(setup.name for setup in scenario.setups)}
        self.suggestions_left = MAX_FAULTS_SHOWN

    def faults(self) -> Iterator[str]:
        scenario, place = self.scenario, self.origin.place
        yield from self._repeated_names()
        for index, study in enumerate(scenario.studies):
            for fault in self._study(study):
                yield f"{place('studies', index, study.name)}: {fault}"
        for index, setup in enumerate(scenario.setups):
            for fault in self._references("requires", setup.requires, setup):
                yield f"{place('setups', index, setup.name)}: {fault}"
        for found in scenario.progress.faults:
            name = scenario.results[found.row].name
            if found.about not in self.origin.excused and not name.startswith(STAND_IN):
                yield f"{place('results', found.row, name)}: {found.text}"
        yield from self._limits()
        yield from self._correlations()
        yield from question_faults(scenario, self.origin)
        yield from map(self.origin.fault, self._whole())

    def _whole(self) -> Iterator[str]:
        if len(self.scenario.all_families) > MAX_FAMILIES:
            yield f"the studies name more than {MAX_FAMILIES} families. Merge some."
        for name, usual in usual_spellings(list(self.scenario.all_families)).items():
            if name != usual:
                yield f"a table would take family '{name}' for '{usual}'. Merge or rename them."
        prerequisites = Prerequisites(self.scenario)
        if ring := [f"'{name}'" for name in prerequisites.cycle()]:
            if len(ring) > MAX_FAULTS_SHOWN:
                ring[MAX_FAULTS_SHOWN:] = ["..."]
            chain = " needs ".join([*ring, ring[0]])
            yield f"the prerequisites form a cycle: {chain}. Remove one of these."
        elif (depth := prerequisites.depth) > MAX_CHAIN:
            yield f"{depth:,} prerequisites form a chain. Merge some: the limit is {MAX_CHAIN:,}."

    def _repeated_names(self) -> Iterator[str]:
        scenario = self.scenario
        for collections in (("studies", "setups"), ("variants",)):
            names = [entry.name for each in collections for entry in getattr(scenario, each)]
            if len(set(names)) == len(names):
                continue
            first: dict[str, tuple[str, int]] = {}
            for collection in collections:
                for index, entry in enumerate(getattr(scenario, collection)):
                    earlier = first.setdefault(entry.name, (collection, index))
                    if earlier != (collection, index):
                        yield (
                            f"{self.origin.place(collection, index)}: the name '{entry.name}' is "
                            f"also that of {self.origin.place(*earlier)}. Rename one."
                        )

    def _study(self, study: Study) -> Iterator[str]:
        yield from size_faults(self.scenario, study)
        if study.max_count is not None:
            if study.min_count > study.max_count:
                yield f"min_count {study.min_count} is above max_count {study.max_count}. Fix one."
            if study.max_count == math.inf and _is_free(study) and not self._capped(study):
                yield "it is free and has unlimited copies. Give it a cost or a max_count."
        yield from self._family(study)
        if study.requires or study.excludes:
            yield from self._references("requires", study.requires, study)
            yield from self._references("excludes", study.excludes, study)
        if study.pairs_with:
            yield from self._pair(study)
            if study.most_copies > 1 or study.is_sized:
                yield "a paired control is one unsized copy. List each as a study of its own."

    def _capped(self, study: Study) -> bool:
        names = [study.kind, *(resource for resource, amount in study.uses.items() if amount)]
        limits = self.scenario.limits
        return any(name in limits and limits[name].max < math.inf for name in names)

    def _family(self, entry: Study) -> Iterator[str]:
        families = self.scenario.all_families
        if entry.kind == "experiment":
            if entry.family and entry.family not in families:
                yield "an experiment has no family. Remove it, or correct the kind."
        elif entry.family is None:
            if len(families) > 1:
                yield f"family is missing. Choose from: {', '.join(families)}."
        elif entry.family not in families and entry.family not in self.origin.excused:
            yield f"there is no family '{entry.family}'. {self._hint(entry.family, families)}"

    def _references(self, key: str, names: tuple[str, ...], by: Study | Setup) -> Iterator[str]:
        for name in names:
            if name == by.name and key == "excludes":
                yield "it excludes itself. Use max_count to limit its copies."
            elif name not in self.known and name not in self.origin.excused:
                hint = self._hint(name, self.known)
                yield f"{key} names '{name}', which is no study or set-up. {hint}"

    def _pair(self, control: Study) -> Iterator[str]:
        name, others = control.pairs_with or "", self.studies
        partner = others.get(name) or self.results.get(name)
        if control.kind != "calibration":
            yield "only a calibration study has pairs_with. Put it on the control."
        elif partner is None:
            if name not in self.origin.excused:
                hint = self._hint(name, {*others, *self.results})
                yield f"pairs_with names '{name}', which is no study here. {hint}"
        elif partner.kind != "observational":
            yield f"pairs_with names '{name}', which is not observational. Name one that is."
        elif self.scenario.family_of(partner) != self.scenario.family_of(control):
            yield f"it pairs with '{name}' of another family. Give both the same family."
        elif name in others and (others[name].most_copies > 1 or others[name].is_sized):
            yield f"it pairs with '{name}', which must then be one unsized copy. Make it so."

    def _correlations(self) -> Iterator[str]:
        between = self.scenario.bias_correlation
        for name, family in self.scenario.families.items():
            within = family.bias_correlation
            if within is not None and between is not None and within < between:
                yield (
                    f"{self.origin.place('families', name)}: bias_correlation {within:g} is below "
                    f"the scenario's {between:g}. Raise it, or lower the scenario's."
                )
            elif within is not None and between is None and within < DEFAULT_CORRELATION:
                yield (
                    f"{self.origin.place('families', name)}: bias_correlation {within:g} is below "
                    f"the {DEFAULT_CORRELATION:g} that is assumed between families. Also give "
                    f"bias_correlation above the first [heading], at {within:g} or less."
                )

    def _limits(self) -> Iterator[str]:
        limits = self.scenario.limits
        if not limits:
            return
        used = {resource for study in self.scenario.studies for resource in study.uses}
        spellings = {_loosely(name): name for name in limits}
        for name, limit in limits.items():
            place = self.origin.place("limits", name)
            if limit.min > limit.max:
                yield f"{place}: min {limit.min:g} is above max {limit.max:g}. Fix one."
            if name not in used and name in ("budget", "deadline_months"):
                yield f"{place}: it is a key of its own. Move it above the first [heading]."
            elif name not in used and name not in KINDS and not self.origin.excused:
                hint = suggestion(name, [*sorted(used), *KINDS])
                yield f"{place}: it is no kind, and no study uses it. {hint}"
            if name in used and name in KINDS:
                yield f"{place}: it is both a kind and a resource of `uses`. Rename the resource."
        for resource in sorted(used - set(limits)):
            if (near := spellings.get(_loosely(resource))) in used:
                yield self.origin.fault(f"uses has both '{resource}' and '{near}'. Spell it once.")

    def _hint(self, name: str, known: Collection[str]) -> str:
        """The nearest name, for as many faults as are shown: each is a search of all names."""
        self.suggestions_left -= 1 + len(known) // 10_000
        if self.suggestions_left < 0:
            return "Correct it."
        return suggestion(name, sorted(n for n in known if not n.startswith(STAND_IN)))

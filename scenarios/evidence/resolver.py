"""The one resolver of results, for `estimate`, `bias` and a scenario's `results` alike."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators.arrays import Ints
from scenarios.evidence import copies, pairs, repeats
from scenarios.evidence.copies import Declared, Fault
from scenarios.readers.results.studies import Dropped, Studies, Texts


class Resolved(NamedTuple):
    """Rows with everything filled in. Every array has an element for each row that was given.

    Attributes
    ----------
    given
        The rows with their own numbers.
    studies
        The rows to analyse. One that is merged into another has an infinite SE.
    partner
        For a paired control, the row of its study; otherwise -1.
    copy_of
        The candidate that a row is a new copy of, or "".
    """

    given: Studies
    studies: Studies
    partner: Ints
    copy_of: Texts
    dropped: list[Dropped]
    warnings: list[str]
    faults: list[Fault]


def resolve(studies: Studies, setting: Ints, declared: Declared) -> Resolved:
    """Settle each row's candidate, family, question and partner, and count each study once.

    `setting` numbers the parts of a table that are analysed apart, within which names are looked
    up first. Faults are returned and not raised, so that the caller can say where each row is.
    """
    studies = replace(
        studies,
        family=copies.respelt(studies.family, declared.families),
        question=copies.respelt(studies.question, declared.questions),
    )
    studies, copy_of, copy_faults = copies.match_copies(studies, declared)
    studies, family_faults = copies.fill_families(studies, declared)
    given, question_faults = copies.fill_questions(studies, declared)

    repeated = repeats.find_repeats(given, setting)
    studies, dropped, clashes = repeats.drop_duplicates(given, repeated)
    repeated = repeats.of_one_study(given, repeated)
    # Rows named after a candidate that has several copies are those copies.
    is_copy = [bool(c) and declared.candidates[c].most_copies > 1 for c in copy_of[repeated.later]]
    repeated = repeated.where(~np.array(is_copy, bool) & np.isfinite(studies.se[repeated.later]))
    studies, warnings = repeats.merge(studies, repeated)
    copy_of[np.isinf(studies.se)] = ""

    studies, partner, pair_faults = pairs.find_partners(studies, setting, declared)
    return Resolved(
        given=replace(given, family=studies.family, pairs_with=studies.pairs_with),
        studies=pairs.pool_pairs(studies, setting, partner),
        partner=partner,
        copy_of=copy_of,
        dropped=dropped,
        warnings=warnings,
        faults=sorted([*copy_faults, *family_faults, *question_faults, *clashes, *pair_faults]),
    )

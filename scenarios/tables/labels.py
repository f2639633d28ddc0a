"""Labels that people type in several ways."""

import unicodedata
from collections import Counter
from collections.abc import Iterable


def label_key(label: str) -> str:
    """The same for Claims, claims., and ｃｌａｉｍｓ. Other punctuation counts: A+ is not A-."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return " ".join(words).removesuffix(".") or label


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each of these labels, the commonest way in which it is written."""
    usual: dict[str, str] = {}
    return {
        label: usual.setdefault(label_key(label), label)
        for label, _ in Counter(labels).most_common()
    }

"""When two spellings are the same name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from scenarios.tables.numbers import CURRENCY

# A percent sign counts, since "yes %" is not "yes", except in "95% CI".
_IGNORED = re.compile(rf"[(\[]\s*(?:in )?(?:{CURRENCY})\s*[)\]]|(?<=\d) ?%|[^\w%]|_", re.IGNORECASE)


def label_key(label: str) -> str:
    """Return a key for a name that the user chose, such as a family or a question.

    It is the same for Claims, claims., and ｃｌａｉｍｓ. Other punctuation counts: A+ is not A-.
    """
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return " ".join(words).removesuffix(".") or label


@lru_cache(maxsize=2048)
def word_key(word: str) -> str:
    """Return a key for a word of our own vocabulary, such as a header or a kind.

    It is `label_key` without spaces, punctuation or a currency in brackets.
    """
    return _IGNORED.sub("", label_key(word)) or word.strip()


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each of these labels to the commonest way in which it is written."""
    usual: dict[str, str] = {}
    return {
        label: usual.setdefault(label_key(label), label)
        for label, _ in Counter(labels).most_common()
    }

"""Users' text, made safe to display in any medium."""

import re

# Control characters could move a terminal's cursor, and direction overrides could reorder a row.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAKS = re.compile("\r\n|[\t\n\r\u2028\u2029]")


def one_line(text: str) -> str:
    """The text on one line, with its control characters spelt out."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], _BREAKS.sub(" ", text))


def lines(text: str) -> list[str]:
    """As `one_line`, but line breaks are kept."""
    return [one_line(line) for line in text.split("\n")]

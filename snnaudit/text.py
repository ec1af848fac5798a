"""Users' text, made safe to show."""

import re

# Control characters other than the newline, marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or that XML forbids."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)

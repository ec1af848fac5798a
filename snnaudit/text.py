"""Names and lists as they stand in a sentence, and users' text made safe to show."""

import difflib
import re
from collections.abc import Iterable

# Control characters other than the newline, marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey or that XML forbids."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint to follow a misspelt name, or nothing."""
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""


def words(name: str | None) -> str:
    return (name or "").replace("_", " ")


def sentence_case(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]

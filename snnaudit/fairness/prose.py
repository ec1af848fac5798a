"""Figures and lists as they stand in a sentence."""

import math
from collections.abc import Iterable

from snnaudit.schema.measures import FLOAT, ORIGINAL, RunKey
from snnaudit.schema.result import Check


def points(difference: float) -> str:
    return f"{100 * difference:z.1f}"


def span(low: float, high: float) -> str:
    return f"{points(low)} to {points(high)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def roughly(count: float) -> int:
    """Round up to two significant figures."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return math.ceil(count / step) * step


def under(run: RunKey) -> str:
    """Such as 'On fairface under grayscale, on loihi2'."""
    condition = "" if run.condition == ORIGINAL else f" under {run.condition}"
    hardware = "" if run.hardware == FLOAT else f", on {run.hardware}"
    return f"On {run.dataset}{condition}{hardware}"


def told(check: Check) -> str:
    """A check's finding, with its run."""
    return f"{under(check.run)}, {check.detail[0].lower()}{check.detail[1:]}"


def words(name: str | None) -> str:
    return (name or "").replace("_", " ")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."

"""Figures and runs as they stand in a sentence."""

import math

from snnaudit.schema.measures import FLOAT, ORIGINAL, RunKey
from snnaudit.schema.result import Check
from snnaudit.text import sentence_case


def points(difference: float) -> str:
    return f"{100 * difference:z.1f}"


def in_points(value: float, low: float, high: float) -> str:
    return f"{points(value)} points ({points(low)} to {points(high)})"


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


def sentence(text: str) -> str:
    return sentence_case(text.rstrip(".")) + "."

"""How figures and names are written, the same in every format. Each function is a page filter."""

import json
from collections import Counter
from collections.abc import Callable, Iterable

from snnaudit.fairness import prose
from snnaudit.schema.measures import ORIGINAL, Estimate, RunKey
from snnaudit.schema.result import Check, Reason
from snnaudit.text import printable, words

UNDEFINED = "undefined"

SYMBOLS = {
    "fail": "✗",
    "inconclusive": "?",
    "pass": "✓",
    "waived": "~",
    "inherited": "=",
    "not_applicable": "–",
}

Writer = Callable[[float | None], str]


def number(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def percent(rate: float | None) -> str:
    return UNDEFINED if rate is None else f"{rate:.1%}"


def points(difference: float | None) -> str:
    """A difference of two rates, in percentage points."""
    return UNDEFINED if difference is None else prose.points(difference).replace("-", "−")


def change(difference: float | None) -> str:
    rose = difference is not None and round(100 * difference, 1) > 0
    return "+" * rose + points(difference)


def ratio(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.2f}"


def bounds(estimate: Estimate, write: Writer = points) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{write(estimate.low)} to {write(estimate.high)}"


def with_bounds(estimate: Estimate, write: Writer = points) -> str:
    span = bounds(estimate, write)
    return f"{write(estimate.value)} ({span})" if span else write(estimate.value)


def writer(check: Check) -> Writer:
    """How this check's value, bounds and tolerance are written."""
    if check.kind == "parity_ratio":
        return ratio
    is_rate = check.kind in ("accuracy_floor", "group_accuracy_floor", "on_chip")
    return percent if is_rate else points


def limit(check: Check) -> str:
    if check.tolerance is None:
        return ""
    sign = "≤" if check.must_be == "at_most" else "≥"
    if writer(check) is ratio:
        return f"{sign}{check.tolerance:g}"
    return f"{sign}{100 * check.tolerance:g}" + "%" * (writer(check) is percent)


def tally(checks: Iterable[Check | Reason], *, symbols: bool = False) -> str:
    """How many checks had each outcome. With `symbols`, it is also the key to a table."""
    counts: Counter[str] = Counter(check.outcome for check in checks)
    return ", ".join(
        f"{counts[name]} {words(name)}" + f" ({symbol})" * symbols
        for name, symbol in SYMBOLS.items()
        if counts[name]
    )


def run_name(run: RunKey) -> str:
    condition = "" if run.condition == ORIGINAL else f" under {run.condition}"
    return f"{run.dataset}{condition} ({run.hardware})"


def literal(value: object) -> str:
    """A setting, as report.json has it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def one_line(users_text: str) -> str:
    """Text that can neither steer a terminal nor start a line of its own."""
    return printable(users_text).replace("\n", "\\n")

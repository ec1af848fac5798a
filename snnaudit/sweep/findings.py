"""A sweep in plain sentences. They hold users' names, so escape them."""

from collections.abc import Iterator, Sequence

from snnaudit.fairness.prose import listed
from snnaudit.hardware import Profile
from snnaudit.report.wording import change, with_bounds
from snnaudit.schema.measures import Estimate
from snnaudit.schema.result import Result
from snnaudit.sweep.records import Curve, Setting

_VERBS = {"fail": "fails", "inconclusive": "is inconclusive"}


def conclusions(
    result: Result, profile: Profile, unlimited: Setting, curves: Sequence[Curve]
) -> Iterator[str]:
    if unlimited.verdict != "pass":
        yield f"No setting passes, since in float the model {_why_not(result, unlimited)}"
        return
    for curve in curves:
        blocked = next((s for s in curve.settings if s.verdict != "pass"), None)
        if curve.cheapest is None:
            found = f"No value of {curve.limit} is safe on {profile.name}."
        else:
            found = f"The cheapest setting that passes is {curve.limit} = {curve.cheapest}."
        yield f"{found} At {blocked.name}, it {_why_not(result, blocked)}" if blocked else found
    if any(curve.cheapest is not None for curve in curves):
        conditions = listed(dict.fromkeys(run.condition for run in result.runs))
        yield (
            f"Each limit was varied alone, under {conditions}. Before release, set your choices "
            f"under [limits] in a profile that extends {profile.name}, and run snnaudit check."
        )


def _why_not(result: Result, setting: Setting) -> str:
    hardware = next(iter(setting.runs.values())).hardware
    own = [check for check in result.checks if check.run.hardware == hardware]
    blocking = [check for check in own if check.outcome == setting.verdict]
    blocking = blocking or [check for check in own if check.outcome == "inconclusive"]
    detail = f": {blocking[0].title}. {blocking[0].detail}" if blocking else "."
    return _VERBS[setting.verdict or "fail"] + detail


def attribution(parts: Sequence[Setting], gated: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Only what the paired tests support."""
    several = len({dataset for dataset, _ in gated}) > 1
    for part in parts:
        for dataset, attribute in gated:
            effect = part.runs[dataset].effect("hardware")
            if effect is None or attribute not in effect.attributes:
                continue
            by_group, where = effect.attributes[attribute], f" on {dataset}" * several
            overall = with_bounds(effect.accuracy_change, change)
            if shows_loss(effect.accuracy_change):
                found = f"accuracy{where} changes by {overall} points"
            else:
                found = f"no loss of accuracy{where} shows, at {overall} points"
            if (by_group.uneven.low or 0) > 0:
                whom = f"{by_group.uneven.lowest} fares worse than {by_group.uneven.highest}"
            else:
                whom = f"no difference by {attribute} shows"
            yield f"With only its {part.name}, {found}; {whom}."


def shows_loss(accuracy_change: Estimate) -> bool:
    return accuracy_change.high is not None and accuracy_change.high < 0

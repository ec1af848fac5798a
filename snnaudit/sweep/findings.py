"""A sweep in plain sentences. They hold users' names, so escape them."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from snnaudit.hardware import Profile
from snnaudit.report.wording import change, percent, with_bounds
from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import METRIC_NAMES, Estimate
from snnaudit.schema.result import Check, Result
from snnaudit.sweep.records import Curve, Setting
from snnaudit.text import listed, words

_VERBS = {"fail": "fails", "inconclusive": "is inconclusive"}


def conclusions(
    result: Result,
    profile: Profile,
    unlimited: Setting,
    curves: Sequence[Curve],
    gated: Sequence[tuple[str, str]],
) -> Iterator[str]:
    if unlimited.verdict != "pass":
        yield f"No setting passes, since in float the model {_why_not(result, unlimited)}"
    for curve in curves:
        tell = _cheapest if unlimited.verdict == "pass" else _affordable
        yield from tell(result, curve)
        yield from _widened(curve, gated)
    yield _scope(next(d for d in result.deployments if d.hardware == profile.name))
    if any(curve.cheapest is not None for curve in curves):
        conditions = listed(dict.fromkeys(run.condition for run in result.runs))
        yield (
            f"Each limit was varied alone, under {conditions}. Before release, set your choices "
            f"under [limits] in a profile that extends {profile.name}, and run snnaudit check."
        )


def _scope(deployment: Deployment) -> str:
    """What the limits did not touch."""
    opening = (
        f"Every setting is a what-if on {deployment.hardware} (evidence: {deployment.evidence})"
    )
    if not deployment.neurons_reached:
        return f"{opening}, which could round the weights but not reach the neurons."
    rows = deployment.layers
    names = list(dict.fromkeys(row.layer for row in rows if row.place == "host"))
    named = listed(names, 4)
    on_host = f" The host computes {named}, in float." if names else ""
    share = percent(deployment.chip_share)
    return f"{opening}, which runs {share} of the synaptic operations.{on_host}"


def _cheapest(result: Result, curve: Curve) -> Iterator[str]:
    blocked = next((s for s in curve.settings if s.verdict != "pass"), None)
    if curve.cheapest is None:
        found = f"Even the dearest {curve.limit} does not pass."
    else:
        found = f"The cheapest setting that passes is {curve.limit} = {curve.cheapest}."
    yield f"{found} At {blocked.name}, it {_why_not(result, blocked)}" if blocked else found


def _affordable(result: Result, curve: Curve) -> Iterator[str]:
    """What can still be said of a model that does not pass in float."""

    def is_affordable(setting: Setting) -> bool:
        costs = [check for check in _own_checks(result, setting) if check.kind == "chip_cost"]
        return {check.outcome for check in costs} == {"pass"}

    if kept := list(takewhile(is_affordable, curve.settings)):
        yield f"The accuracy lost is within the policy as far as {curve.limit} = {kept[-1].name}."


def _widened(curve: Curve, gated: Sequence[tuple[str, str]]) -> Iterator[str]:
    for dataset, attribute in gated:
        for metric, name in METRIC_NAMES.items():
            values = [
                setting.name
                for setting in curve.settings
                if (effect := setting.runs[dataset].effect("hardware"))
                and (found := effect.attributes[attribute].gap_changes.get(metric))
                and found.direction == "widened"
            ]
            if values and metric != "statistical_parity":
                yield (
                    f"On {dataset}, the {name} gap by {words(attribute)} is wider than in float "
                    f"at {curve.limit} = {listed(values)}."
                )


def _own_checks(result: Result, setting: Setting) -> list[Check]:
    hardware = next(iter(setting.runs.values())).hardware
    return [check for check in result.checks if check.run.hardware == hardware]


def _why_not(result: Result, setting: Setting) -> str:
    own = _own_checks(result, setting)
    blocking = [check for check in own if check.outcome == setting.verdict]
    blocking = blocking or [check for check in own if check.outcome == "inconclusive"]
    detail = f" on “{blocking[0].title}”. {blocking[0].detail}" if blocking else "."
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
                whom = (
                    f"the {by_group.uneven.lowest} group fares worse than {by_group.uneven.highest}"
                )
            else:
                whom = f"no difference by {words(attribute)} shows"
            yield f"With {part.name} alone, {found}; {whom}."


def shows_loss(accuracy_change: Estimate) -> bool:
    return accuracy_change.high is not None and accuracy_change.high < 0

"""What the evidence shows outside the gate. Nothing is named on a point value alone."""

from collections.abc import Iterator

from snnaudit.fairness.prose import in_points, points, under
from snnaudit.schema.measures import FLOAT, METRIC_NAMES, ORIGINAL, Estimate, Run
from snnaudit.schema.policy import Tolerances
from snnaudit.schema.result import Notice, Result
from snnaudit.text import listed, words

MOST_OF_A_KIND = 3
NOTABLE_GAP = float(Tolerances().accuracy_gap)

Seen = tuple[str, float, str]
"""A kind, the least size that the evidence allows, and the sentence."""


def observe(result: Result) -> Iterator[Notice]:
    gated = {(one.dataset, one.attribute) for one in result.coverage if one.gated}
    seen: list[Seen] = []
    for run in result.runs:
        seen += _changes(run)
        if (run.condition, run.hardware) == (ORIGINAL, FLOAT):
            seen += _subgroups(run)
            seen += _gaps(run, {attribute for name, attribute in gated if name == run.dataset})
    seen.sort(key=lambda one: -one[1])
    for kind in ("widened", "narrowed", "ungated_gap", "subgroup", "flips", "parity"):
        texts = [text for one, _, text in seen if one == kind]
        yield from (Notice(kind=kind, text=text) for text in texts[:MOST_OF_A_KIND])


def _size(estimate: Estimate, sign: int = 1) -> str:
    assert estimate.value is not None and estimate.low is not None and estimate.high is not None
    low, high = sorted((sign * estimate.low, sign * estimate.high))
    return in_points(sign * estimate.value, low, high)


def _changes(run: Run) -> Iterator[Seen]:
    for effect in run.effects:
        other = "the baseline" if effect.of == "baseline" else getattr(effect.against, effect.of)
        for attribute, by in effect.attributes.items():
            for metric, change in by.gap_changes.items():
                widened = change.direction == "widened"
                # A damaged model's gaps narrow too, so only a new release gets credit for that.
                if widened or (change.direction == "narrowed" and effect.of == "baseline"):
                    yield (
                        change.direction,
                        abs((change.low if widened else change.high) or 0),
                        f"{under(run)}, the {METRIC_NAMES[metric]} gap by {words(attribute)} "
                        f"{change.direction} by {_size(change, 1 if widened else -1)} "
                        f"against {other}.",
                    )
            if effect.of != "baseline" and (low := by.flip_gap.low):
                groups = {group.name: group for group in by.groups}
                most, least = groups[str(by.flip_gap.highest)], groups[str(by.flip_gap.lowest)]
                move = most.moves[0]
                flips = f"{most.flip_rate.value:.1%} of predictions in the {most.name} group"
                yield (
                    "flips",
                    low,
                    f"{under(run)}, {flips} differ from {other}, and "
                    f"{least.flip_rate.value:.1%} in the {least.name} group; {move.share:.1%} of "
                    f"the {most.name} group went from {move.before} to {move.after}.",
                )


def _subgroups(run: Run) -> Iterator[Seen]:
    for one in run.intersections:
        rates = {subgroup.groups: subgroup.accuracy.value for subgroup in one.subgroups}
        by = " × ".join(map(words, one.attributes))
        named = [f"{' × '.join(pair)} ({rates[pair]:.1%})" for pair in one.behind]
        if one.worst:
            text = f"is lowest in {' × '.join(one.worst)} ({rates[one.worst]:.1%})"
        elif named:
            text = f"is below the rest in {listed(named, 4)}; the evidence singles out no worst one"
        else:
            continue
        yield "subgroup", one.gap.low or 0, f"{under(run)}, accuracy by {by} {text}."


def _gaps(run: Run, gated: set[str]) -> Iterator[Seen]:
    for attribute, gaps in run.gaps.items():
        for metric, gap in gaps.items():
            if gap.low is None or gap.low <= NOTABLE_GAP:
                continue
            text = (
                f"{under(run)}, the {METRIC_NAMES[metric]} gap by {words(attribute)} is "
                f"{_size(gap)}, from {gap.lowest} up to {gap.highest}"
            )
            own = run.label_gaps[attribute].value
            if metric != "statistical_parity":
                if attribute not in gated:
                    yield (
                        "ungated_gap",
                        gap.low,
                        f"{text}. The policy does not gate {words(attribute)}.",
                    )
            elif attribute in gated and own is not None:
                yield "parity", gap.low, f"{text}. The labels' own gap is {points(own)} points."

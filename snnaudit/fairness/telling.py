"""Each kind of check in words: its title, and what it found."""

import math

from snnaudit.fairness.evidence import Evidence
from snnaudit.fairness.images import Images
from snnaudit.fairness.intervals import Bounds
from snnaudit.fairness.policy import GAP_METRICS, Demand
from snnaudit.fairness.prose import in_points
from snnaudit.schema.measures import METRIC_NAMES, RATE_NAMES
from snnaudit.text import sentence_case, words


def title(demand: Demand) -> str:
    metric, by = demand.metric or "accuracy", f"by {words(demand.attribute)}"
    text = {
        "parity_ratio": f"selection-rate ratio {by}",
        "above_chance": "balanced accuracy above chance",
        "accuracy_floor": "overall accuracy",
        "group_accuracy_floor": f"lowest accuracy {by}",
        "chip_cost": "accuracy lost on the chip",
        "uneven_effect": f"uneven effect {by}",
        "regression": f"{RATE_NAMES[metric]} regression {by}",
        "fit": "model fits the chip",
        "on_chip": "synapses run on the chip",
    }.get(demand.kind, f"{METRIC_NAMES[metric]} gap {by}")
    return sentence_case(text)


def finding(demand: Demand, images: Images, evidence: Evidence, bounds: Bounds) -> str:
    """The figures of a check, ending in its tolerance."""
    assert demand.metric is not None
    tally = evidence.tallies[bounds.part]
    values: dict[str | None, float] = dict(zip(tally.names, tally.values, strict=True))
    rate = RATE_NAMES[demand.metric]
    if demand.metric != "accuracy":
        rate = f"the {rate} for {images.classes[images.targets(demand.metric)[bounds.part]]}"
    size = in_points(bounds.value, bounds.low, bounds.high)
    share = f"{bounds.value:.1%} ({bounds.low:.1%} to {bounds.high:.1%})"
    limit = f"{100 * evidence.tolerance:g}"
    first, second = _ends(demand, bounds)
    by = f"by {words(demand.attribute)}"
    # The clearest pair of groups is named, and a noisier group or another class may go further.
    named = abs(values.get(first, 0) - values.get(second, 0))
    widest = "" if math.isclose(named, bounds.value) else "widest "

    match demand.kind:
        case "above_chance":
            balanced = tally.occupied().values.mean()
            return (
                f"balanced accuracy is {balanced:.1%} where chance is {balanced - bounds.value:.1%}"
                f": a lead of {size}, and at least {limit} is required"
            )
        case "accuracy_floor":
            return f"accuracy is {share}, and at least {limit}% is required"
        case "group_accuracy_floor":
            return (
                f"accuracy is {values[first]:.1%} in the {first} group. The lowest {by} "
                f"is {share}, and at least {limit}% is required"
            )
        case "chip_cost":
            return f"the chip costs {size} of accuracy, and the limit is {limit}"
        case "uneven_effect":
            return (
                f"accuracy changes by {100 * values[first]:+z.1f} points in the {first} group "
                f"and by {100 * values[second]:+z.1f} in the {second} group. "
                f"The {widest}difference {by} is {size}, and the limit is {limit}"
            )
        case "regression":
            sign = -1 if demand.metric == "false_positive_rate" else 1
            return (
                f"{rate} moves by {100 * sign * values[first]:+z.1f} points from the baseline in "
                f"the {first} group. The largest worsening {by} is {size}, and the "
                f"limit is {limit}"
            )
    rates = (
        f"{rate} is {values[first]:.1%} in the {first} group "
        f"and {values[second]:.1%} in the {second} group"
    )
    if demand.kind in GAP_METRICS:
        return f"{rates}. The {widest}gap {by} is {size}, and the limit is {limit}"
    return (
        f"{rates}. The lowest ratio {by} is {bounds.value:.2f} ({bounds.low:.2f} to "
        f"{bounds.high:.2f}), and at least {evidence.tolerance:g} is required"
    )


def harmed(demand: Demand, evidence: Evidence, bounds: Bounds) -> str | None:
    """The worst-off group, unless noise alone could have singled it out."""
    shown = {
        "parity_ratio": bounds.high < 1,
        "group_accuracy_floor": bounds.high < evidence.tolerance,
    }.get(demand.kind, bounds.low > 0)
    return _ends(demand, bounds)[0] if shown and demand.attribute else None


def _ends(demand: Demand, bounds: Bounds) -> tuple[str | None, str | None]:
    """The worse-off group, then the better-off."""
    if demand.kind == "false_positive_rate_gap":
        return bounds.above, bounds.below
    return bounds.below, bounds.above

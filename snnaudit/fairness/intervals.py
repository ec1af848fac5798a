"""Closed-form intervals on tallies. docs/verdict.md gives the formulas and their coverage.

Each statistic takes a tally in which every group has images. The bound that could raise an alarm
is at level `alpha`, and ignores open images. The bound that could clear the model is at the plain
level, since every part must clear on its own, and takes the open images' worst case.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from snnaudit.fairness.tally import ALPHA, UP, Normal, Tally, Z


@dataclass(frozen=True)
class Bounds:
    value: float
    low: float
    high: float
    below: str | None = None
    """The group that the evidence puts lowest, which a noisy small group may not be."""
    above: str | None = None
    part: int = 0
    """Which of several tallies those groups are from."""

    def __post_init__(self) -> None:
        # An interval always holds its estimate.
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "low", float(min(self.low, self.value)))
        object.__setattr__(self, "high", float(max(self.high, self.value)))


Statistic = Callable[[Tally, float], Bounds | None]


def figures(bounds: Bounds | None) -> dict[str, float]:
    """The fields of an Estimate."""
    return {"value": bounds.value, "low": bounds.low, "high": bounds.high} if bounds else {}


@cache
def tukey(groups: int, alpha: float) -> float:
    """The upper `alpha` point of the range of `groups` standard normals, over √2.

    scipy.stats has it too, but takes longer to import than an audit takes to judge.
    """
    z, step = np.linspace(-9, 9, 361, retstep=True)
    density = groups * step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    low, high = 0.0, 16.0
    for _ in range(36):
        middle = (low + high) / 2
        inside = density @ (ndtr(z) - ndtr(z - middle)) ** (groups - 1)
        low, high = (middle, high) if inside < 1 - alpha else (low, middle)
    return high / 2**0.5


def differences(upper: Normal, lower: Normal, critical: float) -> np.ndarray:
    """[i, j]: a bound on group i minus group j; an upper one if `critical` is positive."""
    error = np.sqrt(upper.variance[..., :, None] + lower.variance[..., None, :])
    slack = upper.slack[..., :, None] + lower.slack[..., None, :]
    bound = upper.centre[..., :, None] - lower.centre[..., None, :]
    bound = bound + critical * error + np.sign(critical) * slack
    return np.where(np.eye(bound.shape[-1], dtype=bool), -np.inf, bound)


def _range(
    tally: Tally, alpha: float, normal: Callable[[Tally], Normal]
) -> tuple[float, float, str, str]:
    seen = normal(tally)
    lows = differences(seen, seen, -tukey(len(tally.names), alpha))
    above, below = np.unravel_index(lows.argmax(), lows.shape)
    if lows.max() <= 0:
        below, above = tally.values.argsort(kind="stable")[[0, -1]]
    at_worst = differences(normal(tally.highest()), normal(tally.lowest()), Z)
    high = max(differences(seen, seen, Z).max(), at_worst.max())
    return max(0.0, lows.max()), high, tally.names[below], tally.names[above]


def gap(tally: Tally, alpha: float = ALPHA) -> Bounds | None:
    """The highest group's mean minus the lowest's."""
    if len(tally.names) < 2:
        return None
    low, high, below, above = _range(tally, alpha, Tally.normal)
    return Bounds(np.ptp(tally.values), low, min(high, 2 if tally.paired else 1), below, above)


def ratio(tally: Tally, alpha: float = ALPHA) -> Bounds | None:
    """The lowest group's rate over the highest's."""

    def logarithm(tally: Tally) -> Normal:
        centre, variance, slack = tally.normal()
        return Normal(np.log(centre), variance / centre**2, slack / centre)

    if len(tally.names) < 2 or tally.values.max() == 0:
        return None
    low, high, below, above = _range(tally, alpha, logarithm)
    value = tally.values.min() / tally.values.max()
    return Bounds(value, np.exp(-high), np.exp(-low), below, above)


def each(tally: Tally, alpha: float = ALPHA) -> tuple[np.ndarray, np.ndarray]:
    """Every group's own interval: Wilson's for a rate, Bonett and Price's for a change."""
    z = ndtri(1 - alpha / 2)
    if tally.paired:
        centre, variance, slack = tally.normal()
        half = z * np.sqrt(variance) + slack
    else:
        n, x = tally.total / tally.design, tally.counts[:, UP] / tally.design
        centre = (x + z**2 / 2) / (n + z**2)
        half = z * np.sqrt(x * (1 - np.nan_to_num(tally.values)) + z**2 / 4) / (n + z**2)
    low = np.fmin(np.maximum(centre - half, -1 if tally.paired else 0), tally.values)
    return low, np.fmax(np.minimum(centre + half, 1), tally.values)


def least(tally: Tally, alpha: float = ALPHA) -> Bounds | None:
    """The lowest group's mean."""
    if not tally.names:
        return None
    highs = each(tally, alpha / len(tally.names))[1]
    low = min(each(tally)[0].min(), each(tally.lowest())[0].min())
    return Bounds(tally.values.min(), low, highs.min(), tally.names[highs.argmin()])


def loss(tally: Tally, alpha: float = ALPHA) -> Bounds | None:
    """The largest fall in any group."""
    found = least(tally, alpha)
    return found and Bounds(0.0 - found.value, -found.high, -found.low, found.below)


def mean(tally: Tally, alpha: float = ALPHA) -> Bounds | None:
    """The unweighted mean of the groups' rates, after Price and Bonett."""
    groups = len(tally.names)
    if groups < 2:
        return None

    def bound(tally: Tally, critical: float) -> float:
        # A whole pseudo-count for each of many small classes would lift a broken model.
        centre, variance, slack = tally.normal(pseudo=2 / groups)
        margin = critical * np.sqrt(variance.sum()) + np.sign(critical) * slack.sum()
        return float(np.clip((centre.sum() + margin) / groups, 0, 1))

    low = min(bound(tally, -Z), bound(tally.lowest(), -Z))
    return Bounds(tally.values.mean(), low, bound(tally, ndtri(1 - alpha / 2)))


def worst_of(
    statistic: Statistic, tallies: Sequence[Tally], alpha: float = ALPHA, *, at_most: bool = True
) -> Bounds | None:
    """The worst value of a statistic over several tallies, such as one for each class."""
    found = [
        replace(bounds, part=part)
        for part, tally in enumerate(tallies)
        if (bounds := statistic(tally.occupied(), alpha / len(tallies)))
    ]
    if not found:
        return None
    worst = max if at_most else min
    clearest = worst(found, key=lambda one: (one.low if at_most else one.high, one.value))
    return replace(
        clearest,
        value=worst(one.value for one in found),
        low=worst(one.low for one in found),
        high=worst(one.high for one in found),
    )


def gap_change(before: Tally, after: Tally, change: Tally, alpha: float = ALPHA) -> Bounds | None:
    """The gap in `after` minus the gap in `before`, where `change` pairs their images."""
    groups = len(change.names)
    if groups < 2:
        return None
    value = np.ptp(after.values) - np.ptp(before.values)
    design = np.max([before.design, after.design, change.design], axis=0)
    # Beyond 30 groups the pairs of pairs outgrow both memory and any use.
    if groups > 30 or np.isinf(design).any():
        return Bounds(value, -1, 1)
    n = change.total / design + 2
    p0, p1 = ((tally.counts[:, UP] / design + 1) / n for tally in (before, after))
    kept = ((after.counts[:, UP] - change.counts[:, UP]) / design + 0.5) / n
    identity = np.eye(groups)
    pairs = (identity[:, None] - identity)[identity == 0]
    shift = (pairs @ p1)[:, None] - pairs @ p0
    variance = (pairs**2 @ (p1 * (1 - p1) / n))[:, None] + pairs**2 @ (p0 * (1 - p0) / n)
    variance -= 2 * (pairs * (kept - p0 * p1) / n) @ pairs.T
    margin = tukey(groups, alpha) * np.sqrt(variance)
    low, high = ((shift + sign * margin).min(axis=1).max() for sign in (-1, 1))
    return Bounds(value, max(low, -1), min(high, 1))

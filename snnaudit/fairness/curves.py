"""Trouble in the groups' learning curves, named only where sampling noise cannot explain it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.special import ndtri

from snnaudit.fairness.tally import ALPHA, Tally
from snnaudit.schema.model import Epoch

MIN_EPOCHS = 3
COLLAPSE = 0.10
"""The least fall from a group's best accuracy that is called a collapse."""
MAX_IMAGES = 10**6


@dataclass(frozen=True)
class Change:
    """A difference of accuracies, with its variance and continuity term.

    Every epoch is measured on the same images, which the variance ignores: it errs on the large
    side.
    """

    centre: float
    variance: float
    slack: float

    @classmethod
    def of(cls, curve: Sequence[float], start: int, end: int) -> "Change":
        images = np.full(2, _images_behind(curve))
        centres, variances, slacks = Tally.of_rates(
            images * [curve[start], curve[end]], images
        ).normal()
        return cls(centres[1] - centres[0], variances.sum(), slacks.sum())

    def __sub__(self, other: "Change") -> "Change":
        variance, slack = self.variance + other.variance, self.slack + other.slack
        return Change(self.centre - other.centre, variance, slack)

    def is_positive(self, alpha: float) -> bool:
        return self.centre + ndtri(alpha) * math.sqrt(self.variance) > self.slack


def training_troubles(history: Sequence[Epoch]) -> Iterator[tuple[str, str]]:
    """Each notice's kind and text. All groups and both kinds share one chance of a false alarm."""
    if len(history) < MIN_EPOCHS:
        return
    curves = {
        group: [value for epoch in history if (value := epoch.by_group.get(group)) is not None]
        for group in history[-1].by_group
    }
    curves = {group: curve for group, curve in curves.items() if len(curve) == len(history)}
    overall, early = [epoch.accuracy for epoch in history], len(history) // 3 - 1
    for group, curve in curves.items():
        alpha, peak = ALPHA / 2 / len(curves), int(np.argmax(curve))
        subject = f"In training, accuracy in the {group} group"
        # The peak was chosen for its height, so the test pays for every epoch.
        if curve[peak] - curve[-1] >= COLLAPSE and Change.of(curve, -1, peak).is_positive(
            alpha / len(curve)
        ):
            yield (
                "collapse",
                f"{subject} fell from {curve[peak]:.1%} at epoch {history[peak].epoch} to "
                f"{curve[-1]:.1%} at the end, which may be a collapse.",
            )
        elif _left_behind(curve, overall, early, alpha):
            yield (
                "early_saturation",
                f"{subject} levelled off: it was {curve[early]:.1%} at epoch "
                f"{history[early].epoch} and {curve[-1]:.1%} at the end, while overall accuracy "
                f"rose from {overall[early]:.1%} to {overall[-1]:.1%}.",
            )


def _left_behind(
    curve: Sequence[float], overall: Sequence[float], early: int, alpha: float
) -> bool:
    """Whether the group gained far less than all images did after `early`, and ends below them."""
    own, common = Change.of(curve, early, -1), Change.of(overall, early, -1)
    lags = curve[-1] < overall[-1] and own.centre < common.centre / 2
    return lags and common.is_positive(alpha) and (common - own).is_positive(alpha)


def _images_behind(curve: Sequence[float]) -> int:
    """The fewest images that can give these accuracies. A checkpoint keeps no counts.

    It divides the true number, so a test that rests on it can only be too cautious.
    """
    fractions = (Fraction(accuracy).limit_denominator(MAX_IMAGES) for accuracy in curve)
    images = math.lcm(*(fraction.denominator for fraction in fractions))
    return images if images <= MAX_IMAGES else 1

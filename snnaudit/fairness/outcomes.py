"""The metrics, as what each image contributes to them."""

from dataclasses import dataclass, replace

import numpy as np

from snnaudit.fairness.tally import Outcomes
from snnaudit.schema.measures import Metric

UNKNOWN = -1


@dataclass(frozen=True)
class Answers:
    """One run, with an entry for each image of the data set. Classes are numbers or UNKNOWN."""

    listed: np.ndarray
    """Whether the image belongs to the run, usable or not."""
    label: np.ndarray
    prediction: np.ndarray
    tied: np.ndarray
    unreadable: np.ndarray

    @property
    def answered(self) -> np.ndarray:
        return self.listed & (self.prediction != UNKNOWN)

    def shared_with(self, other: "Answers") -> "Answers":
        """Keep only the predictions that `other` has too."""
        prediction = np.where(other.answered, self.prediction, UNKNOWN)
        return replace(self, listed=self.listed & other.listed, prediction=prediction)

    def reordered(self, order: np.ndarray) -> "Answers":
        return Answers(**{name: values[order] for name, values in vars(self).items()})


def rate(run: Answers, metric: Metric, positive: int = 0) -> Outcomes:
    """Accuracy: right, of all. Parity: called positive, of all. Opportunity: called positive, of
    the actual positives. False positives: called positive, of the actual negatives."""
    unlabelled = (run.label == UNKNOWN) & (metric != "statistical_parity")
    eligible = run.listed
    if metric == "equal_opportunity":
        eligible = eligible & (unlabelled | (run.label == positive))
    elif metric == "false_positive_rate":
        eligible = eligible & (run.label != positive)
    if metric == "accuracy":
        success, unsure = run.prediction == run.label, ~run.answered | unlabelled
    else:
        success, unsure = run.prediction == positive, ~run.answered
    counted = eligible & run.answered & ~unlabelled
    worst, best = (success & ~unsure).view(np.int8), (success | unsure).view(np.int8)
    return Outcomes(counted, eligible & ~counted, worst, best)


def change(before: Answers, after: Answers, metric: Metric, positive: int = 0) -> Outcomes:
    """An image's outcome in `after` minus its outcome in `before`."""
    old, new = rate(before, metric, positive), rate(after, metric, positive)
    counted = old.counted & new.counted
    eligible = (old.counted | old.open) & (new.counted | new.open)
    # Whatever its label, an image whose prediction stayed cannot have gained or lost.
    moved = ~after.answered | (before.prediction != after.prediction)
    worst, best = (new.worst - old.best) * moved, (new.best - old.worst) * moved
    return Outcomes(counted, eligible & ~counted, worst, best, paired=True)


def improvement(before: Answers, after: Answers, metric: Metric, positive: int = 0) -> Outcomes:
    """`change`, signed so that a fall is a worsening."""
    if metric == "false_positive_rate":
        before, after = after, before
    return change(before, after, metric, positive)


def certain(counted: np.ndarray, success: np.ndarray) -> Outcomes:
    """A rate that is reported but never gated, and so has no open images."""
    return Outcomes(counted, np.zeros_like(counted), success.view(np.int8), success.view(np.int8))

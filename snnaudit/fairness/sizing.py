"""Whether a data set is large enough for a fair model to pass, known before any model runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from snnaudit.fairness import intervals
from snnaudit.fairness.evidence import MIN_IMAGES, are_small, least_factor
from snnaudit.fairness.images import Images
from snnaudit.fairness.outcomes import UNKNOWN
from snnaudit.fairness.policy import GAP_METRICS, Demand, demands, same
from snnaudit.fairness.prose import roughly
from snnaudit.fairness.tally import Tally, Z
from snnaudit.schema.data import DatasetInfo
from snnaudit.schema.measures import FLOAT, ORIGINAL, RunKey
from snnaudit.schema.policy import Policy
from snnaudit.text import listed

TYPICAL_ACCURACY = 0.85
WITHIN_PERSON_CORRELATION = 0.3
TRIALS = 400
TOO_SMALL, ENOUGH = 0.5, 0.8
"""Chances of passing."""
MAX_GROWTH = 10_000


def size_warning(
    samples: pd.DataFrame,
    info: DatasetInfo,
    policy: Policy,
    *,
    classes: Sequence[str],
    positive: str | None = None,
    accuracy: float | None = None,
) -> str | None:
    """Say so if a perfectly fair model of `accuracy` would usually not pass on `samples`."""
    if info.target is None:
        return None
    accuracy = TYPICAL_ACCURACY if accuracy is None else accuracy
    trial = FairModel(Images(samples, info, classes, positive or classes[-1]), policy, accuracy)
    chance = trial.passes(1)
    if chance >= TOO_SMALL:
        return None
    if trial.passes(MAX_GROWTH) < ENOUGH:
        lacking = listed(trial.incomplete_groups()) or "some groups"
        return (
            f"{info.name} cannot pass as it is: it has no images of some class in {lacking}. "
            "Add them, or waive those groups in a policy. The audit can still find bias."
        )
    factor = least_factor(lambda factor: trial.passes(factor) >= ENOUGH, MAX_GROWTH)
    often = f"about {chance:.0%}" if chance >= 0.01 else "under 1%"
    return (
        f"{info.name} is probably too small to prove a model fair, though the audit can still find "
        f"bias. On its {len(samples):,} images, even a perfectly fair model of {accuracy:.0%} "
        f"accuracy would pass {often} of the time; for {ENOUGH:.0%} it takes about "
        f"{roughly(factor * len(samples)):,} images."
    )


class FairModel:
    """Seeded audits of a model that is equally accurate on every group and class."""

    def __init__(self, images: Images, policy: Policy, accuracy: float):
        self._images, self._policy, self._accuracy = images, policy, accuracy
        run = RunKey(dataset=images.info.name, condition=ORIGINAL, hardware=FLOAT)
        self._demands = [
            demand
            for demand in demands(policy, images.info, run)
            # A fair model's parity gap is the labels' own, which more images do not shrink.
            if demand.kind in GAP_METRICS
            and demand.metric not in (None, "statistical_parity")
            and images.applies(GAP_METRICS[demand.kind], str(demand.attribute))
            and all(waiver.group for waiver in demand.waivers(policy))
        ]
        self._labels = {}
        labelled = images.label != UNKNOWN
        for name, grouping in images.groupings.items():
            self._labels[name] = grouping.table(labelled, images.label, len(images.classes))[:-1]
        repeats = 1.0
        if images.people is not None:
            repeats = (np.bincount(images.people) ** 2).sum() / len(images.people)
        self._repeats = 1 + WITHIN_PERSON_CORRELATION * (repeats - 1)

    def passes(self, factor: float) -> float:
        """The chance of passing every gap check with `factor` times the images."""
        random = np.random.default_rng(0)
        passed = np.ones(TRIALS, dtype=bool)
        for attribute, labels in self._labels.items():
            cases = np.round(labels * factor / self._repeats).astype(int)
            right = random.binomial(cases, self._accuracy, (TRIALS, *cases.shape))
            for demand in self._demands:
                if demand.attribute == attribute:
                    kept = self._kept(demand)
                    passed &= self._clears(demand, right[:, kept], cases[kept])
        return float(passed.mean())

    def incomplete_groups(self) -> list[str]:
        found = []
        for demand in self._demands:
            labels = self._labels[str(demand.attribute)]
            present = labels.any(axis=1) if demand.metric == "accuracy" else labels.all(axis=1)
            names = self._images.groupings[str(demand.attribute)].names
            found += [names[index] for index in np.flatnonzero(self._kept(demand) & ~present)]
        return list(dict.fromkeys(found))

    def _kept(self, demand: Demand) -> np.ndarray:
        waivers = demand.waivers(self._policy)
        names = self._images.groupings[str(demand.attribute)].names
        small = are_small(self._labels[str(demand.attribute)])
        waived = [
            any(same(name, waiver.group) and (waiver.check or few.any()) for waiver in waivers)
            for name, few in zip(names, small, strict=True)
        ]
        return ~np.array(waived, dtype=bool)

    def _clears(self, demand: Demand, right: np.ndarray, cases: np.ndarray) -> np.ndarray:
        assert demand.metric is not None
        cleared = np.ones(TRIALS, dtype=bool)
        wrong = cases - right
        for target in self._images.targets(demand.metric):
            if demand.metric == "accuracy":
                count, total = right.sum(axis=-1), cases.sum(axis=-1)
            elif demand.metric == "equal_opportunity":
                count, total = right[..., target], cases[:, target]
            else:
                # Errors are taken to spread evenly over the wrong classes.
                count = (wrong.sum(axis=-1) - wrong[..., target]) / (cases.shape[1] - 1)
                total = cases.sum(axis=-1) - cases[:, target]
            if len(total) < 2 or total.min() * self._repeats < MIN_IMAGES:
                return ~np.ones(TRIALS, dtype=bool)
            normal = Tally.of_rates(count, total).normal()
            cleared &= intervals.differences(normal, normal, Z).max(axis=(1, 2)) <= demand.tolerance
        return cleared

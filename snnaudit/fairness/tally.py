"""Outcomes counted by group: all that an interval needs to know of the images."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))

DOWN, LEVEL, UP = range(3)
"""The columns that count the outcomes -1, 0 and 1."""


class Outcomes(NamedTuple):
    """For each image, 1 or 0 in a rate; in a paired change, 1 (gained), 0 or -1 (lost).

    An image whose outcome is unknown is `open`, and could be anything from `worst` to `best`.
    For a `counted` image the two are equal.
    """

    counted: np.ndarray
    open: np.ndarray
    worst: np.ndarray
    best: np.ndarray
    paired: bool = False


class Normal(NamedTuple):
    """Each group's estimate as a normal variable, with a continuity term."""

    centre: np.ndarray
    variance: np.ndarray
    slack: np.ndarray


@dataclass(frozen=True)
class Tally:
    names: tuple[str, ...]
    counts: np.ndarray
    """[group, outcome]."""
    design: np.ndarray
    """How many images weigh as one independent case; infinite for a group of one person."""
    worst: np.ndarray
    """Like `counts`, for the images that might belong to a group, each at its lowest outcome."""
    best: np.ndarray
    missing: np.ndarray
    """How many of those are known to be the group's own."""
    paired: bool = False

    @classmethod
    def of_rates(cls, successes: np.ndarray, totals: np.ndarray) -> "Tally":
        """Independent images, none of them open."""
        counts = np.stack([0.0 * successes, totals - successes, successes], axis=-1)
        names = tuple(map(str, range(counts.shape[-2])))
        return cls(names, counts, np.ones(len(names)), 0 * counts, 0 * counts, 0 * totals)

    @property
    def total(self) -> np.ndarray:
        return self.counts.sum(axis=-1)

    @property
    def values(self) -> np.ndarray:
        """Each group's mean outcome; NaN where it has no image."""
        with np.errstate(invalid="ignore"):
            return (self.counts[..., UP] - self.counts[..., DOWN]) / self.total

    def take(self, kept: np.ndarray) -> "Tally":
        names = tuple(name for name, keep in zip(self.names, kept, strict=True) if keep)
        parts = (self.counts, self.design, self.worst, self.best, self.missing)
        counts, design, worst, best, missing = (part[kept] for part in parts)
        return Tally(names, counts, design, worst, best, missing, self.paired)

    def occupied(self) -> "Tally":
        return self.take(self.total > 0)

    def known(self) -> "Tally":
        """Forget the open images."""
        return replace(self, worst=0 * self.worst, best=0 * self.best)

    def scaled(self, factor: float) -> "Tally":
        """The same rates in `factor` times as many images, of as many times more people."""
        counts, worst, best = (part * factor for part in (self.counts, self.worst, self.best))
        return replace(self, counts=counts, worst=worst, best=best)

    def highest(self) -> "Tally":
        """With the open images settled so that each group's mean is as high as it can be."""
        return self._settled(self.best, UP)

    def lowest(self) -> "Tally":
        return self._settled(self.worst, DOWN)

    def _settled(self, outcomes: np.ndarray, way: int) -> "Tally":
        counts = self.counts.copy()
        counts[:, way] += outcomes[:, way]
        # Zeros pull a mean towards 0, so they help only where it lies on the other side.
        counts[:, LEVEL] += outcomes[:, LEVEL] * (counts[:, UP - way] > counts[:, way])
        return replace(self, counts=counts)

    def normal(self, pseudo: float = 1.0) -> Normal:
        """Agresti and Caffo's adjusted rate, or Bonett and Price's adjusted paired change."""
        cases = self.total / self.design
        padded = cases + 2 * pseudo
        up = (self.counts[..., UP] / self.design + pseudo) / padded
        down = (self.counts[..., DOWN] / self.design + pseudo) / padded if self.paired else 0
        centre = up - down
        with np.errstate(divide="ignore"):
            return Normal(centre, (up + down - centre**2) / padded, 1 / (4 * cases))


class Grouping:
    """Each image's group (-1 if unknown) and, where some images are not independent, person."""

    def __init__(self, names: tuple[str, ...], codes: np.ndarray, people: np.ndarray | None):
        self.names = names
        self.codes = codes.astype(np.intp)
        self._cells: tuple[np.ndarray, np.ndarray] | None = None
        if people is not None:
            rows = len(names) + 1
            keys, cells = np.unique(people * rows + self.codes + 1, return_inverse=True)
            self._cells = cells, keys % rows

    def table(self, among: np.ndarray, columns: np.ndarray | int = 0, width: int = 1) -> np.ndarray:
        """Count the images `among` by group and column. The last row is the unknown group's."""
        rows = len(self.names) + 1
        keys = ((self.codes + 1) * width + columns)[among]
        return np.roll(np.bincount(keys, minlength=rows * width).reshape(rows, width), -1, axis=0)

    def count(self, among: np.ndarray) -> np.ndarray:
        return self.table(among)[:, 0]

    def tally(self, outcomes: Outcomes) -> Tally:
        counted = self.table(outcomes.counted, outcomes.best + 1, 3).astype(float)

        def possible(outcome: np.ndarray) -> np.ndarray:
            if not outcomes.open.any():
                return np.tile(counted[-1], (len(self.names), 1))
            table = self.table(outcomes.open, outcome + 1, 3)
            # An image of unknown group could be in any of them.
            return table[:-1] + table[-1] + counted[-1]

        design = self._design(outcomes, counted[:-1])
        worst, best = possible(outcomes.worst), possible(outcomes.best)
        missing = self.count(outcomes.open)[:-1]
        return Tally(self.names, counted[:-1], design, worst, best, missing, outcomes.paired)

    def _design(self, outcomes: Outcomes, counts: np.ndarray) -> np.ndarray:
        """The cluster-robust variance over the binomial one, with a small-sample t factor."""
        if self._cells is None:
            return np.ones(len(self.names))
        cells, groups = self._cells
        sizes = np.bincount(cells, outcomes.counted, len(groups))
        sums = np.bincount(cells, outcomes.best * outcomes.counted, len(groups))

        def by_group(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values, len(self.names) + 1)[1:]

        n, people, squares = counts.sum(axis=1), by_group(sizes > 0), by_group(sizes**2)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = (counts[:, UP] - counts[:, DOWN]) / n
            spread = (counts[:, UP] + counts[:, DOWN]) / n - mean**2
            residuals = by_group(sums**2) - 2 * mean * by_group(sums * sizes) + mean**2 * squares
            ratio = people / (people - 1) * residuals / (n * spread)
            design = np.where(spread > 0, np.clip(ratio, 1, squares / n), squares / n)
            design *= (stdtrit(people - 1, 1 - ALPHA / 2) / Z) ** 2
        return np.where(people == n, 1.0, np.where(people < 2, np.inf, design))

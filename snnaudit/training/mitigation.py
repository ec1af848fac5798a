"""Four ways to narrow the gaps between groups. Only training reads the groups.

A *cell* is the images of one group that have one label.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from snnaudit.conditions import EVERYDAY_RANGES, GRAYSCALE, Condition
from snnaudit.schema.measures import ORIGINAL
from snnaudit.training.losses import TaskLoss

REWEIGHT, CONSTRAIN, BALANCE, COLOUR = MITIGATIONS = ("reweight", "constrain", "balance", "colour")
NEED_GROUPS = frozenset({REWEIGHT, CONSTRAIN, BALANCE})

GAPS = ("statistical_parity", "equal_opportunity", "false_positive_rate")
TOLERANCES = {"equal_opportunity": 0.02, "false_positive_rate": 0.02}
"""Parity is left free, since a perfect classifier breaks it wherever the labels do."""

MAX_REPEATS = 25
WINDOW, MIN_CELL = 1000, 3
"""Running figures remember about WINDOW images, and need MIN_CELL of them in a cell."""
DUAL_RATE, BALANCE_RATE = 2e-5, 3e-4
"""For each image seen, so that they do not depend on the batch size."""


def cells_of(labels: Tensor, groups: Tensor, classes: int) -> Tensor:
    """Each image's cell, which is negative where its group is not known."""
    return groups * classes + labels


def even_draw(cells: Tensor) -> Tensor:
    """One epoch's rows, in which every cell is equally common.

    Drawing an image more often, unlike weighting its loss, also evens out BatchNorm's statistics.
    """
    known = cells >= 0
    _, place, sizes = cells[known].unique(return_inverse=True, return_counts=True)
    weights = torch.ones(len(cells), dtype=torch.float64)
    weights[known] = (sizes.double().mean() / sizes).clamp(max=MAX_REPEATS)[place]
    # Evenly spaced marks draw each image as nearly as often as its weight asks.
    order = torch.randperm(len(cells))
    ends = weights[order].cumsum(0)
    marks = (torch.arange(len(cells)) + torch.rand((), dtype=ends.dtype)) * ends[-1] / len(cells)
    return order[torch.searchsorted(ends[:-1], marks)][torch.randperm(len(cells))]


def recoloured(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Give each image one change of colour or light, or none, by chance."""
    changes = [Condition(ORIGINAL), Condition(GRAYSCALE)] + [
        Condition(kind, low + (high - low) * float(torch.rand(())))
        for kind, (low, high) in EVERYDAY_RANGES.items()
    ]
    chosen, changed = torch.randint(len(changes), (len(pixels),)).numpy(), np.empty_like(pixels)
    for index, change in enumerate(changes):
        changed[chosen == index] = change.apply(pixels[chosen == index], ())
    return changed


class Running(nn.Module):
    """The recent mean of a value in each of several sets of images."""

    counts: Tensor
    sums: Tensor
    images: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        for name, size in (("counts", shape), ("sums", shape), ("images", ())):
            self.register_buffer(name, torch.zeros(size))

    def add(self, members: Tensor, values: Tensor) -> None:
        """`members` is [..., B], with 1 where an image is in a set; `values` broadcasts to it."""
        images = members.shape[-1]
        kept = (1 - 1 / WINDOW) ** images
        self.counts.mul_(kept).add_(members.sum(-1))
        self.sums.mul_(kept).add_((members * values.detach()).sum(-1))
        self.images.mul_(kept).add_(images)

    @property
    def means(self) -> Tensor:
        """NaN where a set has too few images to tell."""
        return (self.sums / self.counts).where(self.counts >= MIN_CELL, torch.nan)

    @property
    def shares(self) -> Tensor:
        return self.counts.clamp(min=MIN_CELL) / self.images


class Constraints(nn.Module):
    """The paper's equation 4, as a Lagrangian: Σ λ[gap, g, h]·(rate[gap, g] − rate[gap, h] − τ).

    The multipliers ascend on the true rates. The weights descend on a smooth stand-in for them,
    the probability of the positive class (Cotter et al., 2019). Each of `positives` takes a turn as
    that class, with multipliers of its own.
    """

    positives: Tensor
    tolerances: Tensor
    multipliers: Tensor

    def __init__(
        self, tolerances: Mapping[str, float], groups: int, positives: Sequence[int]
    ) -> None:
        super().__init__()
        limits = torch.tensor([tolerances.get(gap, 1.0) for gap in GAPS])
        shape = (len(GAPS), len(positives), groups)
        self.register_buffer("positives", torch.tensor(positives).view(-1, 1, 1))
        self.register_buffer("tolerances", limits.view(-1, 1, 1, 1))
        self.register_buffer("multipliers", torch.zeros(*shape, groups))
        self.rates = Running(*shape)

    def forward(self, scores: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        positive = labels == self.positives
        counted = torch.stack([torch.ones_like(positive), positive, ~positive])
        members = counted * _members(groups, self.multipliers.shape[-1])  # [gap, class, group, B]
        self.rates.add(members, scores.argmax(1) == self.positives)
        rates = self.rates.means
        excess = (rates[..., :, None] - rates[..., None, :] - self.tolerances).nan_to_num()
        self.multipliers.add_(DUAL_RATE * len(labels) * excess).clamp_(min=0)

        probabilities = scores.softmax(1).T[self.positives[:, 0]]
        smooth = (members * probabilities).mean(-1) / self.rates.shares
        return ((self.multipliers.sum(-1) - self.multipliers.sum(-2)) * smooth).sum()


class Balance(nn.Module):
    """Moves weight from the cells that are learnt to those that lag (Sagawa et al., 2020)."""

    lag: Tensor

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.register_buffer("lag", torch.zeros(cells))
        self.losses = Running(cells)

    def forward(self, losses: Tensor, cells: Tensor) -> Tensor:
        """Each image's weight."""
        members = _members(cells, len(self.lag))
        self.losses.add(members, losses)
        recent = self.losses.means
        self.lag += BALANCE_RATE * len(cells) * (recent - recent.nanmean()).nan_to_num()
        wanted = self.lag.where(self.losses.counts > 0, -torch.inf).softmax(0).nan_to_num()
        weights = (wanted / self.losses.shares).clamp(max=MAX_REPEATS)
        return (weights @ members).where(cells >= 0, 1)


class FairLoss(TaskLoss):
    """The task's loss, under whichever of `balance` and `constrain` are among `mitigations`."""

    def __init__(
        self,
        mitigations: Sequence[str],
        tolerances: Mapping[str, float],
        *,
        tet: bool,
        groups: int,
        classes: int,
        positive: int,
    ) -> None:
        super().__init__(tet=tet)
        self.balance = Balance(groups * classes) if BALANCE in mitigations else None
        self.constraints = None
        if CONSTRAIN in mitigations:
            # As in the audit, which gates every class of more than two.
            positives = [positive] if classes == 2 else range(classes)
            self.constraints = Constraints({**TOLERANCES, **tolerances}, groups, positives)

    def forward(self, step_scores: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        losses = self.by_image(step_scores, labels)
        if self.balance is not None:
            losses = losses * self.balance(losses, cells_of(labels, groups, step_scores.shape[2]))
        if self.constraints is None:
            return losses.mean()
        return losses.mean() + self.constraints(step_scores.mean(0), labels, groups)


def _members(places: Tensor, count: int) -> Tensor:
    return (places == torch.arange(count, device=places.device)[:, None]).float()

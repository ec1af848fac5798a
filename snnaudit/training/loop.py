"""The paper's protocol: AdamW under a cosine schedule, one epoch at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from snnaudit.errors import SnnauditError
from snnaudit.schema.model import Epoch
from snnaudit.training.baselines import Preset
from snnaudit.training.examples import Examples
from snnaudit.zoo import Model

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.05


def learning_rate_share(done: float) -> float:
    """The schedule, from the share of all steps that is done."""
    return min(done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2


class Loop:
    """A run in progress. Each epoch draws its chance from the seed and its own number, so
    `state_dict()` between two epochs is all that is needed to go on exactly."""

    def __init__(
        self, model: Model, objective: nn.Module, plan: Preset, seed: int, device: torch.device
    ) -> None:
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.objective = objective.to(device)
        self.plan, self.seed, self.device = plan, seed, device
        weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
        others = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
        self.optimiser = torch.optim.AdamW(
            [{"params": weights}, {"params": others, "weight_decay": 0.0}],
            weight_decay=WEIGHT_DECAY,
            fused=True,
        )
        self.history: list[Epoch] = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def best(self) -> Epoch:
        return max(self.history, key=lambda epoch: (epoch.accuracy, epoch.epoch))

    def run_epoch(
        self, learning: Examples, validation: Examples, advance: Callable[[int], None]
    ) -> Epoch:
        number = len(self.history) + 1
        with torch.random.fork_rng([] if self.device.type == "cpu" else [self.device]):
            torch.manual_seed(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
            with torch.backends.cudnn.flags(enabled=True, deterministic=True):
                loss = self._learn(learning, advance)
                correct = self._predict(validation, advance) == validation.labels
        by_group = {
            name: _share(correct[validation.groups == index])
            for index, name in enumerate(validation.group_names)
        }
        epoch = Epoch(epoch=number, loss=loss, accuracy=_share(correct) or 0, by_group=by_group)
        self.history.append(epoch)
        if self.best is epoch:
            weights = self.model.state_dict()
            self.best_weights = {
                key: tensor.to("cpu", copy=True) for key, tensor in weights.items()
            }
        return epoch

    def step(self, images: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        self.optimiser.zero_grad()
        loss = self.objective(self.model.step_scores(images), labels, groups)
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def _learn(self, examples: Examples, advance: Callable[[int], None]) -> float:
        self.model.train()
        batches = torch.randperm(len(examples)).tensor_split(self._batches(examples))
        total = torch.zeros((), device=self.device)
        for index, rows in enumerate(batches):
            done = (len(self.history) + (index + 0.5) / len(batches)) / self.plan.epochs
            for group in self.optimiser.param_groups:
                group["lr"] = self.plan.learning_rate * learning_rate_share(done)
            images = examples.images(rows, self.device, mirrored=torch.rand(len(rows)) < 0.5)
            labels, groups = (x[rows].to(self.device) for x in (examples.labels, examples.groups))
            total += self.step(images, labels, groups)
            advance(len(rows))
        if not total.isfinite():
            raise SnnauditError("Training diverged: the loss is not finite. Lower --learning-rate.")
        return float(total) / len(batches)

    @torch.no_grad()
    def _predict(self, examples: Examples, advance: Callable[[int], None]) -> Tensor:
        self.model.eval()
        predictions = []
        for rows in torch.arange(len(examples)).tensor_split(self._batches(examples)):
            predictions.append(self.model(examples.images(rows, self.device)).argmax(1).cpu())
            advance(len(rows))
        return torch.cat(predictions)

    def _batches(self, examples: Examples) -> int:
        return math.ceil(len(examples) / self.plan.batch_size)

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "objective": self.objective.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": [epoch.model_dump() for epoch in self.history],
            "best_weights": self.best_weights,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.objective.load_state_dict(state["objective"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.history = [Epoch(**epoch) for epoch in state["history"]]
        self.best_weights = state["best_weights"]


def _share(flags: Tensor) -> float | None:
    return int(flags.sum()) / len(flags) if len(flags) else None

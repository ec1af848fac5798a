"""The paper's protocol: AdamW under a cosine schedule, one epoch at a time."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from snnaudit import zoo
from snnaudit.errors import SnnauditError
from snnaudit.hardware import Profile
from snnaudit.processes import ALONE, Processes
from snnaudit.schema.model import Epoch
from snnaudit.training.baselines import Preset
from snnaudit.training.chip import ChipModel
from snnaudit.training.examples import Examples, mirrored, shifted
from snnaudit.training.mitigation import COLOUR, NEED_GROUPS, REWEIGHT, even_draw, recoloured

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.05
MIN_SHARE = 2
"""Images of a batch for each process: BatchNorm needs as many."""

Forward = Callable[[Tensor], Tensor]
"""Images to scores, [T, B, K]."""


class Diverged(SnnauditError):
    """The run cannot go on, now or when resumed."""


def learning_rate_share(done: float) -> float:
    """The schedule, from the share of all steps that is done."""
    return min(done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2


class Loop:
    """A run in progress. Each epoch draws its chance from the seed and its own number, so
    `state_dict()` between two epochs is all that is needed to go on exactly."""

    def __init__(
        self,
        model: nn.Module,
        objective: nn.Module,
        plan: Preset,
        seed: int,
        device: torch.device,
        *,
        mitigations: Sequence[str] = (),
        profile: Profile | None = None,
        float_epochs: int = 0,
        processes: Processes = ALONE,
    ) -> None:
        """With a `profile`, every epoch is judged on it, and learns on it after `float_epochs`."""
        # Others' code may view() a tensor, which the faster layout does not allow.
        ours = isinstance(model, zoo.Model)
        self.layout = torch.channels_last if ours else torch.contiguous_format
        self.model = model.to(device, memory_format=self.layout) if ours else model.to(device)  # type: ignore[call-overload]
        self.mitigations, self.profile, self.float_epochs = mitigations, profile, float_epochs
        self.forward: Forward = partial(step_scores, model)
        self.objective = objective.to(device)
        self.plan, self.seed, self.device = plan, seed, device
        self.processes = processes
        weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
        others = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [{"params": weights}, {"params": others, "weight_decay": 0}]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
        self.history: list[Epoch] = []
        self.merits: list[float] = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def best(self) -> Epoch:
        return max(self.history, key=lambda epoch: (self.merits[epoch.epoch - 1], epoch.epoch))

    def run_epoch(
        self, learning: Examples, validation: Examples, advance: Callable[[int], None]
    ) -> Epoch:
        number = len(self.history) + 1
        with torch.random.fork_rng([] if self.device.type == "cpu" else [self.device]):
            torch.manual_seed(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
            with torch.backends.cudnn.flags(enabled=True, deterministic=True):
                if number > self.float_epochs:
                    self._move_to_chip(learning)
                loss = self._learn(learning, advance)
                self._move_to_chip(learning)
                correct = self._predict(validation, advance) == validation.labels
        by_group = {
            name: _share(correct[validation.groups == index])
            for index, name in enumerate(validation.group_names)
        }
        epoch = Epoch(epoch=number, loss=loss, accuracy=_share(correct) or 0, by_group=by_group)
        self.forward = partial(step_scores, self.model)
        self.history.append(epoch)
        self.merits.append(self._merit(correct, validation))
        if self.best is epoch:
            weights = self.model.state_dict()
            self.best_weights = {
                key: tensor.to("cpu", copy=True) for key, tensor in weights.items()
            }
        return epoch

    def step(self, images: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """`images` is this process's share of the batch. The labels and groups are all of it."""
        self.optimiser.zero_grad()
        loss = self.objective(self._whole_batch(self.forward(images), len(labels)), labels, groups)
        loss.backward()
        self._add_up_gradients()
        self.optimiser.step()
        return loss.detach()

    def _add_up_gradients(self) -> None:
        """A model that skips layers by chance reaches other parameters in each process."""
        parameters = list(self.model.parameters())
        reached = np.any(self.processes.gather([p.grad is not None for p in parameters]), axis=0)
        gradients = []
        for parameter in compress(parameters, reached):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        self.processes.add_up(gradients)

    def _whole_batch(self, scores: Tensor, size: int) -> Tensor:
        """Add the other processes' scores as constants: a gap between groups is no sum over
        images, so each process computes the whole batch's loss, and its own part of the gradient.
        """
        if self.processes.count == 1:
            return scores
        share = self.processes.share(size)
        ours = functional.pad(scores, (0, 0, share.start, size - share.stop))
        everyones = ours.detach().clone()
        self.processes.add_up([everyones])
        return everyones + (ours - ours.detach())

    def _move_to_chip(self, examples: Examples) -> None:
        if self.profile is not None:
            size = math.ceil(self.plan.batch_size / self.processes.count)
            rows = torch.linspace(0, len(examples) - 1, size).long()
            images = examples.images(rows, self.device)
            self.forward = ChipModel(self.model, self.profile, examples.spec, images)

    def _merit(self, correct: Tensor, validation: Examples) -> float:
        """Plain accuracy on biased images would prefer the epoch that kept the bias."""
        cells = validation.cells
        if NEED_GROUPS.isdisjoint(self.mitigations) or (cells < 0).all():
            return _share(correct) or 0
        return fmean(_share(correct[cells == cell]) or 0 for cell in cells[cells >= 0].unique())

    def _learn(self, examples: Examples, advance: Callable[[int], None]) -> float:
        self.model.train()
        evenly = REWEIGHT in self.mitigations
        order = even_draw(examples.cells) if evenly else torch.randperm(len(examples))
        batches = order.tensor_split(self._batches(examples))
        if self.processes.count > 1:
            self._part_ways(len(batches[-1]))
        changes = [mirrored, recoloured] if COLOUR in self.mitigations else [mirrored]
        if self.plan.shift:
            changes.append(partial(shifted, most=self.plan.shift))
        total = torch.zeros((), device=self.device)
        for index, rows in enumerate(batches):
            done = (len(self.history) + (index + 0.5) / len(batches)) / self.plan.epochs
            for group in self.optimiser.param_groups:
                group["lr"] = self.plan.learning_rate * learning_rate_share(done)
            ours = rows[self.processes.share(len(rows))]
            images = examples.images(ours, self.device, changes)
            images = images.contiguous(memory_format=self.layout)
            labels, groups = (x[rows].to(self.device) for x in (examples.labels, examples.groups))
            total += self.step(images, labels, groups)
            advance(len(rows))
        self._pool_statistics()
        # A neuron that is fed NaN merely stays silent, so the loss alone can hide it.
        if not all(values.isfinite().all() for values in (total, *self.model.parameters())):
            raise Diverged("Training diverged to NaN or infinity. Lower --learning-rate.")
        return float(total) / len(batches)

    def _part_ways(self, smallest_batch: int) -> None:
        """The processes have drawn the same order. From here on each draws its own chance."""
        count = self.processes.count
        if smallest_batch < MIN_SHARE * count:
            raise SnnauditError(
                f"A batch of {smallest_batch} images is too small to share among {count} "
                f"processes, which need {MIN_SHARE} each. Raise --batch-size, or start fewer."
            )
        torch.manual_seed(int(torch.randint(1 << 31, ())) + self.processes.rank)

    def _pool_statistics(self) -> None:
        """Each process's BatchNorm has seen only its own shares."""
        running = [
            buffer for name, buffer in self.model.named_buffers() if _is_running(name, buffer)
        ]
        self.processes.add_up(running)
        for buffer in running:
            buffer /= self.processes.count

    @torch.no_grad()
    def _predict(self, examples: Examples, advance: Callable[[int], None]) -> Tensor:
        self.model.eval()
        predictions = torch.zeros(len(examples), dtype=torch.int64)
        batches = torch.arange(len(examples)).tensor_split(self._batches(examples))
        for rows in batches[self.processes.share(len(batches))]:
            images = examples.images(rows, self.device).contiguous(memory_format=self.layout)
            predictions[rows] = self.forward(images).mean(0).argmax(1).cpu()
            advance(len(rows) * self.processes.count)
        self.processes.add_up([predictions])
        return predictions

    def _batches(self, examples: Examples) -> int:
        return math.ceil(len(examples) / self.plan.batch_size)

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "objective": self.objective.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": [epoch.model_dump() for epoch in self.history],
            "merits": self.merits,
            "best_weights": self.best_weights,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.objective.load_state_dict(state["objective"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.history = [Epoch(**epoch) for epoch in state["history"]]
        self.merits, self.best_weights = state["merits"], state["best_weights"]


def step_scores(model: nn.Module, images: Tensor) -> Tensor:
    """[T, B, K]. A user's model gives only its final scores, so there T is 1."""
    if isinstance(model, zoo.Model):
        return model.step_scores(images)
    advice = "Give --source the class as it was trained, or train through a chip with --hw."
    try:
        scores = model(images)
    except Exception as error:
        raise SnnauditError(
            f"The forward pass fails in training ({type(error).__name__}: {error}). {advice}"
        ) from error
    if torch.is_grad_enabled() and not scores.requires_grad:
        raise SnnauditError(f"No gradient reaches the model's weights from its scores. {advice}")
    return scores[None]


def _is_running(name: str, buffer: Tensor) -> bool:
    return "running_" in name and buffer.is_floating_point()


def _share(flags: Tensor) -> float | None:
    return int(flags.sum()) / len(flags) if len(flags) else None

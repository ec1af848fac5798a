"""What the architectures have in common."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from snnaudit.schema.record import Record
from snnaudit.zoo.blocks import Unit

Width = Annotated[int, Field(ge=1, le=16384)]
Count = Annotated[int, Field(ge=1, le=256)]
Ratio = Annotated[float, Field(ge=1, le=16)]

EDGE_FILTER_NORM = 2.5
LIVELY_BIAS = 0.5


class Settings(Record):
    """An architecture's options, which a card holds under `[settings]`."""

    start: Literal["official", "edges"] = "official"
    """Which first weights training draws. It has no effect on a trained model."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a model takes and gives, whatever its architecture."""

    classes: int
    timesteps: int = 4
    channels: int = 3
    size: tuple[int, int] = (32, 32)


class Model(nn.Module):
    """Normalised images [B, C, H, W] to class scores [B, K].

    Inside, time is folded into the batch axis, time first: [T·B, C, H, W].
    """

    settings_type: ClassVar[Any]

    def __init__(self, settings: Any, task: Task) -> None:
        super().__init__()
        self.settings, self.timesteps = settings, task.timesteps

    def scores(self, images: Tensor) -> Tensor:
        """[T·B, K]."""
        raise NotImplementedError

    def step_scores(self, images: Tensor) -> Tensor:
        """[T, B, K]."""
        return self.scores(images).reshape(self.timesteps, images.shape[0], -1)

    def forward(self, images: Tensor) -> Tensor:
        return self.step_scores(images).mean(0)

    def initialise(self) -> None:
        """Draw a new model's first weights."""
        self._start_officially()
        if self.settings.start == "edges":
            self._start_from_edges()

    def _start_officially(self) -> None:
        """Draw the authors' first weights, where those are not torch's."""

    @torch.no_grad()
    def _start_from_edges(self) -> None:
        """Spare a short run the epochs in which random filters pass on little but brightness.

        The first filters sum to zero, and are large enough that Adam does not soon undo that.
        Neurons start nearer to their threshold, where their gradient is.
        """
        units = [unit for unit in self.modules() if isinstance(unit, Unit)]
        filters = units[0].conv.weight
        if filters.shape[-1] > 3:  # these have a stride, which would alias their finest detail
            filters.copy_(nn.functional.avg_pool2d(filters, 3, stride=1, padding=1))
        filters -= filters.mean((2, 3), keepdim=True)
        filters *= EDGE_FILTER_NORM / torch.linalg.vector_norm(filters, dim=(1, 2, 3), keepdim=True)
        for unit in units:
            if unit.neuron is not None:
                unit.norm.bias.fill_(LIVELY_BIAS)


def draw(part: nn.Module, kind: type[nn.Conv2d | nn.Linear], std: float | None = None) -> None:
    """Give layers of a kind normal weights and zero biases; with no `std`, Kaiming's by fan-out."""
    for layer in part.modules():
        if not isinstance(layer, kind):
            continue
        if std is None:
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        else:
            nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def require_multiple(name: str, value: int, factor: int, of: str) -> None:
    if value % factor:
        raise ValueError(f"{name} {value} must be a multiple of {of} ({factor})")

"""What the architectures have in common."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor, nn

from snnaudit.schema.record import Record

Width = Annotated[int, Field(ge=1, le=16384)]
Count = Annotated[int, Field(ge=1, le=256)]
Ratio = Annotated[float, Field(ge=1, le=16)]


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

    Settings: ClassVar[type[Record]]
    """The architecture's options, which a card holds under `[settings]`."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.timesteps = task.timesteps

    def scores(self, images: Tensor) -> Tensor:
        """[T·B, K]."""
        raise NotImplementedError

    def step_scores(self, images: Tensor) -> Tensor:
        """[T, B, K]."""
        return self.scores(images).reshape(self.timesteps, images.shape[0], -1)

    def forward(self, images: Tensor) -> Tensor:
        return self.step_scores(images).mean(0)

    def initialise(self) -> None:
        """Give a new model its authors' starting weights, where those are not torch's."""

    def _draw(self, kind: type[nn.Conv2d | nn.Linear], std: float | None = None) -> None:
        """Draw normal weights with zero biases; with no `std`, Kaiming's by fan-out."""
        for layer in self.modules():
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

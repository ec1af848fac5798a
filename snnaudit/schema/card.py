"""The card: what weights alone do not say about a model."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from snnaudit.schema.record import Record


class Geometry(Record):
    """How a decoded image becomes the 8-bit RGB picture that the model is shown."""

    size: PositiveInt | tuple[PositiveInt, PositiveInt]
    """The side of a square, or (height, width)."""
    resize: Literal["nearest", "bilinear", "bicubic", "lanczos", "box"] = "bilinear"
    shorter_side: PositiveInt | None = None
    """If set, scale the shorter side to this and cut `size` from the centre."""

    @property
    def height_width(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else self.size


class Input(Geometry):
    """The model receives (pixel / 255 - mean) / std, channel by channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    channels: Literal["rgb", "bgr", "gray"] = "rgb"
    encoding: Literal["direct", "rate", "latency"] = "direct"


class Card(Record):
    """A complete card, with every open question answered."""

    version: Literal[1] = 1
    timesteps: PositiveInt
    target: str
    classes: tuple[str, ...] = Field(min_length=2)
    positive: str | None = None
    trained_on: tuple[str, ...] | None = None
    expected_accuracy: float | None = Field(default=None, ge=0, le=1)
    architecture: str | None = None
    settings: dict[str, Any] = {}
    input: Input

    @property
    def positive_class(self) -> str:
        return self.positive or self.classes[-1]

"""The card: what weights alone do not say about a model."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from snnaudit.limits import MAX_INPUT_VALUES, MAX_SIDE, MAX_TIMESTEPS
from snnaudit.schema.record import Name, Record, lowered

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Layout = Literal["inside", "loop", "time-first", "batch-first", "batch-merged"]
Readout = Literal["sum", "mean", "last", "max"]


class _Table(Record):
    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_a_number(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and "bool" not in str(
            cls.model_fields[info.field_name].annotation
        ):
            raise ValueError("cannot be true or false")
        return value


class Geometry(_Table):
    """How a decoded image becomes the 8-bit RGB picture that the model is shown."""

    size: Side | tuple[Side, Side]
    """The side of a square, or (height, width)."""
    resize: Literal["nearest", "bilinear", "bicubic", "lanczos", "box"] = "bilinear"
    shorter_side: Side | None = None
    """If set, scale the shorter side to this and cut `size` from the centre."""

    @property
    def height_width(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @field_validator("size", mode="wrap")
    @classmethod
    def _one_message(cls, size: Any, check: Any) -> Any:
        try:
            return check(size)
        except ValueError:
            raise ValueError(f"must be a side or [height, width], from 1 to {MAX_SIDE}") from None

    @field_validator("resize", "channels", "encoding", mode="before", check_fields=False)
    @classmethod
    def _any_letter_case(cls, word: Any) -> Any:
        return lowered(word).replace("grey", "gray") if isinstance(word, str) else word

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.shorter_side is not None and self.shorter_side < max(self.height_width):
            raise ValueError("shorter_side is smaller than the size that is cut from it")
        return self


class Input(Geometry):
    """The model receives (pixel / 255 - mean) / std, channel by channel, in its own order."""

    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    channels: Literal["rgb", "bgr", "gray"] = "rgb"
    encoding: Literal["direct", "rate", "latency"] = "direct"

    @property
    def shape(self) -> tuple[int, int, int]:
        """One image, as the model takes it."""
        return (1 if self.channels == "gray" else 3, *self.height_width)

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _one_for_all(cls, value: Any) -> Any:
        return (value,) if type(value) in (int, float) else value

    @model_validator(mode="after")
    def _one_value_per_channel(self) -> Self:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.shape[0]):
                wanted = "1" if self.channels == "gray" else "1 or 3"
                raise ValueError(f"{name} has {len(values)} values; {self.channels} takes {wanted}")
        if max(self.mean) > 1:
            raise ValueError("mean applies to pixels scaled to 0…1, so divide mean and std by 255")
        return self


class Forward(_Table):
    """How to call a model that snnaudit did not build. None: as a trial run shows."""

    time: Layout | None = None
    flatten: bool | None = None
    """Whether the model takes each image as one vector."""
    output: Annotated[int, Field(ge=0)] | str | None = None
    """Which item of a returned tuple or dict holds the class scores."""
    time_axis: Literal[1, 2] | None = None
    """For batch-first scores with as many time steps as classes, which axis is time."""
    readout: Readout | None = None
    """How the scores of the time steps become one."""
    threshold: float | None = None
    """With one output for two classes, the score above which the second is predicted."""

    @field_validator("output", mode="before")
    @classmethod
    def _digits_are_a_place(cls, output: Any) -> Any:
        return int(output) if isinstance(output, str) and output.isdecimal() else output


class Equation(_Table):
    """A hand-written neuron class, in the terms of `network.neuron.Dynamics`.

    A string stands for the neuron's attribute of that name.
    """

    time: Literal["step", "time-first", "batch-first", "time-last"] = "step"
    decay: float | str
    gain: float | str = 1.0
    current_decay: float | str | None = None
    threshold: float | str
    fires: Literal[">", ">=", "floor", "round"]
    max_spikes: Annotated[int, Field(ge=1)] | None = None
    reset: Literal["value", "subtract", "none"]
    reset_value: float | str = 0.0
    reset_timing: Literal["now", "before_leak", "after_input"] = "now"
    initial: float | str = 0.0


class Card(_Table):
    """A complete card, with every open question answered."""

    version: Literal[1] = 1
    timesteps: int = Field(ge=1, le=MAX_TIMESTEPS)
    target: Name
    classes: tuple[Name, ...] = Field(min_length=2)
    positive: Name | None = None
    trained_on: tuple[Name, ...] | None = None
    expected_accuracy: float | None = Field(default=None, ge=0, le=1)
    architecture: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    """The architecture's options, the arguments of `--source`, or a NIR graph's dt and reset."""
    weights: str | None = None
    """Which entry to load, in a file that holds several sets of weights."""
    overrides: tuple[Name, ...] | None = None
    """The keys of this card that are meant to differ from the file's saved training arguments."""
    input: Input
    forward: Forward = Forward()
    neurons: dict[str, Equation] = Field(default_factory=dict)
    """By class name."""

    @property
    def positive_class(self) -> str:
        return self.positive or self.classes[-1]

    @field_validator("trained_on", "overrides", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names

    @field_validator("classes", "positive", mode="before")
    @classmethod
    def _numbers_are_names(cls, names: Any) -> Any:
        if isinstance(names, list | tuple):
            return [str(name) if type(name) is int else name for name in names]
        return str(names) if type(names) is int else names

    @field_validator("positive")
    @classmethod
    def _spelt_as_its_class(cls, name: str | None, info: Any) -> str | None:
        classes = info.data.get("classes", ())
        return next((one for one in classes if name and one.casefold() == name.casefold()), name)

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        counts = Counter(name.casefold() for name in self.classes)
        if twice := [name for name in self.classes if counts[name.casefold()] > 1]:
            raise ValueError(f"'classes' names '{twice[0]}' twice")
        if self.positive is not None and self.positive not in self.classes:
            raise ValueError(f"'positive' is '{self.positive}', which is not among 'classes'")
        return self

    @model_validator(mode="after")
    def _input_is_bounded(self) -> Self:
        if self.timesteps * math.prod(self.input.shape) > MAX_INPUT_VALUES:
            raise ValueError(
                f"{self.timesteps} steps at the size {self.input.size} are over "
                f"{MAX_INPUT_VALUES:,} input values for one image, which is the limit"
            )
        return self

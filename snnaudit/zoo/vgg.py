"""VGGSNN (Deng et al., 2022), for images."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from snnaudit.errors import SnnauditError
from snnaudit.zoo.blocks import Unit
from snnaudit.zoo.model import Model, Settings, Task, Width, draw
from snnaudit.zoo.neurons import TLIF


class VGGSettings(Settings):
    widths: tuple[Width, ...] = Field(
        default=(64, 128, 256, 256, 512, 512, 512, 512), min_length=1, max_length=32
    )
    downsampling: Literal["avgpool", "stride"] = "avgpool"
    """How every second layer halves the picture."""
    features: PositiveInt | None = None
    """The classifier's inputs, where the size of the images is not known."""


class VGGSNN(Model):
    settings_type = VGGSettings

    def __init__(self, settings: VGGSettings, task: Task) -> None:
        super().__init__(settings, task)
        steps, inputs, (height, width) = task.timesteps, task.channels, task.size
        self.features = nn.Sequential()
        for index, outputs in enumerate(settings.widths):
            halving = settings.downsampling if index % 2 else None
            stride, repeats = 2 if halving == "stride" else 1, 1 if index else steps
            self.features.append(
                Unit(inputs, outputs, 3, TLIF(steps), stride=stride, bias=True, repeats=repeats)
            )
            inputs, height, width = outputs, -(-height // stride), -(-width // stride)
            if halving == "avgpool":
                self.features.append(nn.AvgPool2d(2))
                height, width = height // 2, width // 2
        if not (features := settings.features or inputs * height * width):
            raise SnnauditError(
                f"{len(settings.widths)} layers of VGGSNN halve images of size {task.size[0]} to "
                "nothing. Use fewer layers, or a larger --size."
            )
        self.classifier = nn.Linear(features, task.classes)

    def _start_officially(self) -> None:
        draw(self, nn.Conv2d)

    def scores(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images).flatten(1))

"""Spikformer (Zhou et al., 2023) and QKFormer (Zhou et al., 2024): shortcuts that add spikes."""

from functools import partial
from typing import Any, Literal, Self

from pydantic import model_validator
from torch import Tensor, nn

from snnaudit.zoo.attention import Attention, DotProduct, TokenGate
from snnaudit.zoo.blocks import Unit, chain, global_average, max_pool, residual
from snnaudit.zoo.model import Count, Model, Ratio, Settings, Task, Width, draw, require_multiple
from snnaudit.zoo.neurons import LIF


class TransformerSettings(Settings):
    width: Width = 512
    depth: Count = 8
    heads: Count = 8
    mlp_ratio: Ratio = 4

    @model_validator(mode="after")
    def _divides(self) -> Self:
        require_multiple("width", self.width, 8, "the embedding's widening")
        require_multiple("width", self.width, self.heads, "the heads")
        return self


class SpikformerSettings(TransformerSettings):
    variant: Literal["cifar", "imagenet"] = "imagenet"
    """The embedding shrinks the picture 4 times or 16 times."""


class QKFormerSettings(SpikformerSettings):
    width: Width = 384
    depth: Count = 10
    heads: Count = 6

    @property
    def depths(self) -> tuple[int, int, int]:
        middle = 1 if self.variant == "cifar" else 2
        return 1, middle, self.depth - 1 - middle

    @model_validator(mode="after")
    def _fills_the_stages(self) -> Self:
        require_multiple("the first stage's width", self.width // 4, self.heads, "the heads")
        if self.depths[-1] < 1:
            raise ValueError(f"depth {self.depth} leaves no block for the third stage")
        return self


class _SpikeShortcuts(Model):
    features: nn.Module

    def __init__(self, settings: SpikformerSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.head = nn.Linear(settings.width, task.classes)

    def _start_officially(self) -> None:
        draw(self, nn.Linear, 0.02)

    def scores(self, images: Tensor) -> Tensor:
        return self.head(global_average(self.features(images)))

    def _unit(self, inputs: int, outputs: int, kernel: int = 1, **options: Any) -> Unit:
        return Unit(inputs, outputs, kernel, LIF(self.timesteps), **options)

    def _block(self, width: int, *, gated: bool = False, bias: bool = False) -> nn.Module:
        square, hidden = partial(self._unit, width, width), int(width * self.settings.mlp_ratio)
        mixer = TokenGate if gated else DotProduct
        return chain(
            attn=Attention(
                q=square(bias=bias),
                k=square(bias=bias),
                v=None if gated else square(bias=bias),
                mix=mixer(self.settings.heads, LIF(self.timesteps, threshold=0.5)),
                proj=square(bias=True),
            ),
            mlp=residual(
                fc1=self._unit(width, hidden, bias=True), fc2=self._unit(hidden, width, bias=True)
            ),
        )


class Spikformer(_SpikeShortcuts):
    settings_type = SpikformerSettings

    def __init__(self, settings: SpikformerSettings, task: Task) -> None:
        super().__init__(settings, task)
        width, cifar = settings.width, settings.variant == "cifar"
        embedding = chain(
            proj=self._unit(task.channels, width // 8, 3, repeats=task.timesteps),
            pool=max_pool(not cifar),
            proj1=self._unit(width // 8, width // 4, 3),
            pool1=max_pool(not cifar),
            proj2=self._unit(width // 4, width // 2, 3),
            pool2=max_pool(),
            proj3=self._unit(width // 2, width, 3),
            pool3=max_pool(),
            position=residual(rpe=self._unit(width, width, 3)),
        )
        blocks = (self._block(width, bias=cifar) for _ in range(settings.depth))
        self.features = chain(patch_embed=embedding, block=nn.Sequential(*blocks))

    def _start_officially(self) -> None:
        super()._start_officially()
        if self.settings.variant == "cifar":  # its blocks' 1×1 convolutions are linear layers there
            draw(self.get_submodule("features.block"), nn.Conv2d, 0.02)


class _Embedding(nn.Module):
    def __init__(self, proj_res: Unit, **main: Unit | None) -> None:
        super().__init__()
        self.main, self.proj_res = chain(**main), proj_res

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.proj_res(x)


class QKFormer(_SpikeShortcuts):
    """Each image has its own membranes, which the official code gives only in a batch of one."""

    settings_type = QKFormerSettings

    def __init__(self, settings: QKFormerSettings, task: Task) -> None:
        super().__init__(settings, task)
        width, large, unit = settings.width // 8, settings.variant == "imagenet", self._unit
        self.features = chain(
            stem=unit(task.channels, width, 3, pool=large, repeats=task.timesteps)
        )
        for stage, depth in enumerate(settings.depths, 1):
            inputs, width = width, 2 * width
            if stage == 1:
                embedding = _Embedding(
                    unit(inputs, width, stride=2 if large else 1),
                    proj1=unit(inputs, width, 3, pool=large),
                    proj2=unit(width, width, 3) if large else None,
                )
            else:
                embedding = _Embedding(
                    unit(inputs, width, stride=2),
                    proj3=unit(inputs, width, 3, pool=large),
                    proj4=unit(width, width, 3, pool=not large),
                )
            blocks = (self._block(width, gated=stage < 3) for _ in range(depth))
            self.features.add_module(f"patch_embed{stage}", embedding)
            self.features.add_module(f"stage{stage}", nn.Sequential(*blocks))

"""Spike-driven Transformer V1 (Yao et al., 2023) and STAtten (Lee et al., 2025).

Their shortcuts carry membrane input, so every branch begins with neurons.
"""

from typing import Annotated, Literal

from pydantic import StringConstraints
from torch import Tensor, nn

from snnaudit.errors import SnnauditError
from snnaudit.zoo.attention import Attention, ChannelGate, Mixer, SpaceTime
from snnaudit.zoo.blocks import Unit, chain, global_average, max_pool, membrane_mlp, residual
from snnaudit.zoo.model import Count, Model, Task, draw
from snnaudit.zoo.neurons import LIF, PLIF, Spiking
from snnaudit.zoo.spikformer import TransformerSettings


class SDTSettings(TransformerSettings):
    pooling: Annotated[str, StringConstraints(pattern="^[01]{4}$")] = "1111"
    """Which of the embedding's four stages halve the picture."""
    neuron: Literal["lif", "plif"] = "lif"


class STAttenSettings(SDTSettings):
    chunk_size: Count = 2
    """How many steps attend to each other."""


class SpikeDrivenTransformer(Model):
    settings_type = SDTSettings

    def __init__(self, settings: SDTSettings, task: Task) -> None:
        super().__init__(settings, task)
        width, pools = settings.width, [flag == "1" for flag in settings.pooling]
        embedding = chain(
            proj=Unit(task.channels, width // 8, 3, self._neuron(), repeats=task.timesteps),
            pool=max_pool(pools[0]),
            proj1=Unit(width // 8, width // 4, 3, self._neuron()),
            pool1=max_pool(pools[1]),
            proj2=Unit(width // 4, width // 2, 3, self._neuron()),
            pool2=max_pool(pools[2]),
            proj3=Unit(width // 2, width, 3, pool=pools[3]),
            position=residual(entry=self._neuron(), rpe=Unit(width, width, 3)),
        )
        blocks = (chain(attn=self._attention(), mlp=self._mlp()) for _ in range(settings.depth))
        self.features = chain(patch_embed=embedding, block=nn.Sequential(*blocks))
        self.head_neuron = self._chosen_neuron()
        self.head = nn.Linear(width, task.classes)

    def _start_officially(self) -> None:
        draw(self, nn.Conv2d, 0.02)

    def scores(self, images: Tensor) -> Tensor:
        return self.head(self.head_neuron(global_average(self.features(images))))

    def _chosen_neuron(self, threshold: float = 1.0) -> Spiking:
        return (PLIF if self.settings.neuron == "plif" else LIF)(self.timesteps, threshold)

    def _neuron(self, threshold: float = 1.0) -> Spiking:
        """A neuron of the embedding or the attention."""
        return self._chosen_neuron(threshold)

    def _mixer(self) -> Mixer:
        return ChannelGate(self.settings.heads, self._neuron(0.5))

    def _attention(self) -> Attention:
        width = self.settings.width
        q, k, v = (Unit(width, width, 1, self._neuron()) for _ in "qkv")
        proj = Unit(width, width, bias=True)
        return Attention(entry=self._neuron(), q=q, k=k, v=v, mix=self._mixer(), proj=proj)

    def _mlp(self) -> nn.Module:
        width = self.settings.width
        if self.settings.mlp_ratio > 1:
            return membrane_mlp(width, self.settings.mlp_ratio, self._chosen_neuron)
        return chain(
            first=residual(entry=self._chosen_neuron(), fc1=Unit(width, width, bias=True)),
            second=residual(entry=self._chosen_neuron(), fc2=Unit(width, width, bias=True)),
        )


class STAtten(SpikeDrivenTransformer):
    settings_type = STAttenSettings
    settings: STAttenSettings

    def _neuron(self, threshold: float = 1.0) -> Spiking:
        return LIF(self.timesteps, threshold)

    def _mixer(self) -> Mixer:
        chunk = self.settings.chunk_size
        if self.timesteps % chunk:
            raise SnnauditError(
                f"STAtten attends to {chunk} steps at a time, so it cannot run {self.timesteps}. "
                "Make timesteps a multiple of chunk_size."
            )
        return SpaceTime(self.settings.heads, self._neuron(0.5), chunk)

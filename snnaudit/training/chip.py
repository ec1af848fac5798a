"""A model as a chip would compute it, with gradients that reach the model's own parameters."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from snnaudit.errors import SnnauditError
from snnaudit.hardware import Profile, lower
from snnaudit.hardware.rounding import straight_through, with_surrogate
from snnaudit.network import (
    Dynamics,
    Neuron,
    Runner,
    filled_batches,
)
from snnaudit.schema.card import Input
from snnaudit.training.live import LiveGraph


class ChipModel:
    """Images to [1, B, K] scores, through the lowering that `check` replays. It runs on the CPU."""

    def __init__(self, model: nn.Module, profile: Profile, spec: Input, images: Tensor) -> None:
        """`images` is one training batch. It sets the batch size, and calibrates the chip."""
        self.profile, self.spec, self.images = profile, spec, images.cpu().contiguous()
        self.graph = LiveGraph(model, self.images)
        if unreached := self.graph.captured.unreached:
            raise SnnauditError(
                f"--hw {profile.name}: no chip can take the layer '{unreached[0]}'. If its neurons "
                "are hand-written, describe them under [neurons] in the card."
            )
        if not self.graph.learns:
            raise SnnauditError(
                f"--hw {profile.name}: this model has no linear or convolution layer with weights "
                "to learn, so nothing can learn through the chip. Leave out --hw."
            )

    def __call__(self, images: Tensor) -> Tensor:
        graph = lower(
            self.graph(),
            self.profile,
            calibration=[self.images],
            normalisation=(self.spec.mean, self.spec.std),
        ).graph
        graph.outputs = {"scores": graph.outputs["scores"]}
        for node in graph.nodes:
            if type(node.op) is Neuron:
                node.op = replace(node.op, dynamics=_Learning(**vars(node.op.dynamics)))
        return torch.cat([*_scores(Runner(graph), images.cpu())])[None].to(images.device)


class _Learning(Dynamics):
    """Gives float neurons the surrogate gradient that the chips' own have."""

    def count_spikes(self, v: Tensor) -> Tensor:
        spikes = super().count_spikes(v)
        if self.fires in (">", ">="):
            return with_surrogate(spikes, v, self.threshold)
        if self.fires == "never":
            return spikes
        return straight_through(spikes, (v / self.threshold).clamp(0, self.max_spikes))


def _scores(runner: Runner, images: Tensor) -> Iterator[Tensor]:
    size = runner.graph.batch_size
    for rows in filled_batches(len(images), size):
        scores = runner(images[rows].contiguous(), torch.randint(1 << 62, (size,)).tolist())[
            "scores"
        ]
        yield scores[: len(images) - rows[0]]

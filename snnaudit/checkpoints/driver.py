"""Make anyone's network a function from a batch of images to class scores."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from snnaudit.network import frameworks
from snnaudit.schema.card import Layout, Readout


@dataclass(frozen=True, kw_only=True)
class Feed:
    """How images become the network's input."""

    layout: Layout
    timesteps: int
    encoding: str = "direct"
    flatten: bool = False

    def run(self, network: nn.Module, images: Tensor) -> dict[Any, Tensor]:
        """The tensors that the network returns, by their place in its result."""
        x = images.flatten(1) if self.flatten else images
        if self.layout == "inside":
            return _outputs(network(x))
        if self.layout == "loop":
            return self._loop(network, x)
        sequence = self._encoded(x)
        if self.layout != "time-first":
            sequence = sequence.transpose(0, 1).contiguous()
        return _outputs(
            network(sequence.flatten(0, 1) if self.layout == "batch-merged" else sequence)
        )

    def _loop(self, network: nn.Module, x: Tensor) -> dict[Any, Tensor]:
        # In Norse's convention the caller carries the state.
        carries = list(inspect.signature(network.forward).parameters)[1:2] in (
            ["state"],
            ["states"],
        )
        steps, state = [], None
        for now in [x] * self.timesteps if self.encoding == "direct" else self._encoded(x).unbind():
            if carries:
                *result, state = network(now, state)
                steps.append(_outputs(tuple(result)))
            else:
                steps.append(_outputs(network(now)))
        return {place: torch.stack([step[place] for step in steps]) for place in steps[0]}

    def _encoded(self, x: Tensor) -> Tensor:
        """[T, B, ...]."""
        if self.encoding == "latency":
            when = ((self.timesteps - 1) * (1 - x.clamp(0, 1))).round()
            return torch.stack([when == step for step in range(self.timesteps)]).to(x.dtype)
        sequence = x.unsqueeze(0).repeat(self.timesteps, *[1] * x.ndim)
        if self.encoding == "rate":
            return (torch.rand_like(sequence) < sequence).to(x.dtype)
        return sequence


def _outputs(result: Any) -> dict[Any, Tensor]:
    if isinstance(result, dict):
        items = result
    elif isinstance(result, tuple) or (isinstance(result, list) and not _is_per_step(result)):
        items = dict(enumerate(result))
    else:
        items = {0: result}
    items = {at: torch.stack(item) if _is_per_step(item) else item for at, item in items.items()}
    return {place: item for place, item in items.items() if isinstance(item, Tensor)}


def _is_per_step(item: Any) -> bool:
    """Whether this is a list with one [B, K] tensor for each step."""
    if not isinstance(item, list) or not all(isinstance(part, Tensor) for part in item):
        return False
    return len({part.shape for part in item}) == 1 and item[0].ndim <= 2


@dataclass(frozen=True)
class Scores:
    """The shape of an output that holds class scores."""

    axes: Literal["bk", "tbk", "btk", "bkt"]
    """The order of its batch, class and time axes."""
    steps: int | None
    width: int

    def by_step(self, output: Tensor, batch: int) -> Tensor:
        """[T, B, K], where T is 1 for an output without a time axis."""
        if self.axes == "btk":
            return output.reshape(batch, -1, self.width).transpose(0, 1)
        if self.axes == "bkt":
            return output.permute(2, 0, 1)
        return output.reshape(-1, batch, self.width)


class Driver(nn.Module):
    """Normalised images [B, C, H, W] to class scores [B, K], from a fresh state each time."""

    def __init__(
        self,
        wrapped: nn.Module,
        feed: Feed,
        *,
        output: Any,
        scores: Scores,
        readout: Readout | None,
        threshold: float | None,
    ) -> None:
        super().__init__()
        self.wrapped = wrapped
        self.feed = feed
        self.output = output
        self.scores = scores
        self.readout = readout
        self.threshold = threshold

    def forward(self, images: Tensor) -> Tensor:
        batch = images.shape[0]
        with frameworks.one_pass(self.wrapped, batch):
            output = self.feed.run(self.wrapped, images)[self.output]
        if self.readout is None:
            scores = output.reshape(batch, -1)
        else:
            steps = self.scores.by_step(output, batch)
            scores = steps[-1] if self.readout == "last" else _READOUTS[self.readout](steps, 0)
        if self.threshold is None:
            return scores
        return torch.cat([self.threshold - scores, scores - self.threshold], 1)


_READOUTS: dict[Any, Any] = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}

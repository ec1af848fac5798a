"""Move a graph's constants to an accelerator."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.network import BlackBox, Graph, Synapse, ops
from snnaudit.network.graph import Node


def on_device(graph: Graph, device: torch.device) -> None:
    if graph.find(BlackBox):
        raise SnnauditError("A model of this format runs on the CPU only. Use --device cpu.")
    copies: dict[int, tuple[Any, Any]] = {}

    def moved(part: Any) -> Any:
        if id(part) not in copies:
            copies[id(part)] = part, _moved(part)
        return copies[id(part)][1]

    def _moved(part: Any) -> Any:
        if isinstance(part, Tensor):
            return part.to(device)
        if isinstance(part, ops.Draw):
            return DrawOn(**vars(part), device=device)
        if isinstance(part, dict):
            return {key: moved(item) for key, item in part.items()}
        if type(part) in (list, tuple):
            return type(part)(map(moved, part))
        if is_dataclass(part) and not isinstance(part, type | Node):
            given = {f.name: moved(getattr(part, f.name)) for f in fields(part) if f.init}
            return replace(part, **given)
        return part

    for node in graph.nodes:
        if isinstance(node.op, Synapse) and torch.equal(node.op.weight, node.op.weight.round()):
            node.op = WholeSynapse(**vars(node.op))
        node.op, node.args, node.kwargs = moved(node.op), moved(node.args), moved(node.kwargs)


@dataclass(frozen=True)
class DrawOn(ops.Draw):
    """Drawn on the CPU, so that every device sees the same numbers."""

    device: torch.device | None = None

    def __call__(self, seeds: Sequence[int]) -> Tensor:
        return super().__call__(seeds).to(self.device)


@dataclass(frozen=True, eq=False)
class WholeSynapse(Synapse):
    """Whole weights on spikes. cuDNN may choose a transform that rounds, so it is not used."""

    def __call__(self, x: Tensor) -> Tensor:
        with torch.backends.cudnn.flags(enabled=False):
            return super().__call__(x)

"""Spikes as bytes that count them, which are a quarter of the memory to move."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from snnaudit.engine.kernels.pooling import FastPool
from snnaudit.hardware.wiring import SpikeCount
from snnaudit.network import Node, Spikes, ops
from snnaudit.network.graph import map_leaves

MOST = 255


def fit_in_bytes(spikes: Spikes | None) -> bool:
    return spikes is not None and spikes.peak is not None and spikes.peak <= MOST


@dataclass(frozen=True)
class ToBytes:
    spikes: Spikes

    def __call__(self, x: Tensor) -> Tensor:
        is_whole = self.spikes.unit == 1 and self.spikes.exact
        return (x if is_whole else (x / self.spikes.unit).round_()).to(torch.uint8)


@dataclass(frozen=True)
class FromBytes:
    unit: float

    def __call__(self, counts: Tensor) -> Tensor:
        return counts.float() if self.unit == 1 else counts.float().mul_(self.unit)


class Counts(dict[Node, Node]):
    """For a node of spikes, its twin in bytes. Whichever of the two nothing reads is not run."""

    def __missing__(self, node: Node) -> Node:
        assert node.spikes is not None
        return _in_bytes(node, ToBytes(node.spikes), node)

    def fired(self, pick: Node) -> None:
        """`pick` takes the spikes of a neuron that now gives bytes."""
        assert pick.spikes is not None
        self[pick] = _in_bytes(pick, pick.op, *pick.args)
        pick.become(FromBytes(pick.spikes.unit), self[pick])

    def follow(self, node: Node) -> None:
        """Give the node a twin if it only moves, adds, gates or pools spikes that have twins."""
        sources = node.inputs
        if not (fit_in_bytes(node.spikes) and sources and all(s in self for s in sources)):
            return
        assert node.spikes is not None
        rescales = len(sources) == 1 and node.name in ("mul", "rmul", "div", "truediv")
        if rescales or isinstance(node.op, SpikeCount):
            self[node] = self[sources[0]]
        elif ops.only_moves(node) or (node.name in ("add", "mul") and len(sources) == 2):
            args, kwargs = map_leaves((node.args, node.kwargs), Node, self.__getitem__)
            self[node] = _in_bytes(node, node.op, *args, **kwargs)
        elif pool := FastPool.of(node):
            self[node] = _in_bytes(node, pool, self[sources[0]])
        # A float operation that rounds does so in its own way, and stays.
        if node in self and node.spikes.exact:
            node.become(FromBytes(node.spikes.unit), self[node])


def _in_bytes(node: Node, op: Any, /, *args: Any, **kwargs: Any) -> Node:
    return replace(node, op=op, args=args, kwargs=kwargs, dtype=torch.uint8)

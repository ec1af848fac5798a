"""Tensors that share memory, so that a write through one shows in the others."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from snnaudit.network.graph import Node


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


@dataclass(frozen=True)
class Window:
    """Where a view's elements lie in its base. Called on the base, it reads them."""

    base: Layout
    view: Layout

    def __call__(self, base: Tensor) -> Tensor:
        return self.memory(base).as_strided(*self.view)

    def memory(self, base: Tensor) -> Tensor:
        """A copy of `base` that lies as it did in the model."""
        shape, strides, offset = self.base
        extent = offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        return base.new_empty(extent).as_strided(*self.base).copy_(base)

    @property
    def slot(self) -> tuple[int, int] | None:
        """The arguments with which `base.select` gives the view, if it can."""
        shape, strides, offset = self.base
        for dim, stride in enumerate(strides):
            index = (self.view.offset - offset) // (stride or 1)
            rest = (sizes[:dim] + sizes[dim + 1 :] for sizes in (shape, strides))
            if 0 <= index < shape[dim] and self.view == (*rest, offset + index * stride):
                return dim, index
        return None


@dataclass(frozen=True)
class Write:
    """The base, with new values in one window."""

    window: Window

    def __call__(self, base: Tensor, values: Tensor) -> Tensor:
        memory = self.window.memory(base)
        memory.as_strided(*self.window.view).copy_(values)
        return memory


def stack_if_filled(node: Node) -> None:
    """A table whose every row has been written, as by `out[t] = spikes`, is a stack of them."""
    rows: dict[tuple[int, int], Node] = {}
    table = node
    while isinstance(table, Node) and isinstance(table.op, Write):
        slot = table.op.window.slot
        if slot is None or any(slot[0] != dim for dim, _ in rows):
            return
        rows.setdefault(slot, table.args[1])
        if len(rows) == node.shape[slot[0]]:
            node.become(torch.stack, [rows[place] for place in sorted(rows)], slot[0])
            return
        table = table.args[0]

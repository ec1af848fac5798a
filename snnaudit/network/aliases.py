"""Views of a tensor, so that a write through one shows in the others."""

from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor

Layout = tuple[tuple[int, ...], tuple[int, ...], int]


@dataclass(frozen=True)
class Window:
    """Where a view's elements lie in its base."""

    base: Layout
    view: Layout

    @classmethod
    def of(cls, view: Tensor, base: Tensor) -> "Window":
        return cls(*((tuple(t.shape), t.stride(), int(t.storage_offset())) for t in (base, view)))

    def read(self, base: Tensor) -> Tensor:
        return torch.take(base, self._positions())

    def write(self, base: Tensor, values: Tensor) -> Tensor:
        return base.flatten().index_put((self._positions(),), values).view(base.shape)

    def _positions(self) -> Tensor:
        shape, strides, offset = self.base
        extent = offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        storage = torch.zeros(extent, dtype=torch.long)
        storage.as_strided(*self.base).copy_(torch.arange(prod(shape)).view(shape))
        return storage.as_strided(*self.view)

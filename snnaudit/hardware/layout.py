"""Any activation as [steps, images, neurons], without a copy where memory allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from snnaudit.network.graph import Axis, Node


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    step_shape: tuple[int, ...]
    factors: tuple[int, ...]
    """`shape`, split so that steps and images each have an axis of their own."""
    order: tuple[int, ...]
    """The axes of `factors`: steps, images, then those that number the neurons."""

    @classmethod
    def of(cls, node: Node) -> "Layout":
        return cls.split(node.shape, node.time, node.batch)

    @classmethod
    def split(cls, shape: Sequence[int], time: Axis | None, batch: Axis | None) -> "Layout":
        axes = [axis or Axis(0, 1, shape[0]) for axis in (time, batch)]
        outermost_first = sorted(range(2), key=lambda n: (-axes[n].inner, -axes[n].size))
        factors: list[int] = []
        leading = [0, 0]
        for dim, size in enumerate(shape):
            for n in outermost_first:
                if axes[n].dim == dim:
                    factors += [size // (axes[n].size * axes[n].inner), axes[n].size]
                    leading[n], size = len(factors) - 1, axes[n].inner
            factors.append(size)
        step_shape = list(shape)
        step_shape[axes[0].dim] //= axes[0].size
        order = leading + [n for n in range(len(factors)) if n not in leading]
        return cls(tuple(shape), tuple(step_shape), tuple(factors), tuple(order))

    @cached_property
    def steps(self) -> int:
        return self.factors[self.order[0]]

    @cached_property
    def images(self) -> int:
        return self.factors[self.order[1]]

    @cached_property
    def neurons(self) -> int:
        return math.prod(self.shape) // (self.steps * self.images)

    def following(self, value: Tensor) -> "Layout":
        """Number the neurons in the order in which `value` holds them in memory."""
        strides = self._factored(value).stride()
        neurons = sorted(self.order[2:], key=lambda axis: -strides[axis])
        return replace(self, order=(*self.order[:2], *neurons))

    def rows(self, value: Tensor) -> Tensor:
        """`value` is whole or broadcasts against one step; an axis that it lacks has length 1."""
        rows = self._factored(value).permute(self.order)
        return (rows if rows.stride(1) else rows[:, :1]).flatten(2).contiguous()

    def cycle(self, value: Tensor) -> Tensor:
        """`rows`, but only as far as the place from which the neurons' values repeat."""
        rows = self._factored(value).permute(self.order)
        while rows.ndim > 2 and (rows.shape[2] == 1 or not rows.stride(2)):
            rows = rows[:, :, 0]
        rows = rows if rows.stride(1) else rows[:, :1]
        return rows.reshape(*rows.shape[:2], -1).contiguous()

    def restore(self, rows: Tensor) -> Tensor:
        back = sorted(range(len(self.order)), key=self.order.__getitem__)
        sizes = [self.factors[axis] for axis in self.order]
        return rows.reshape(sizes).permute(back).reshape(self.shape)

    def _factored(self, value: Tensor) -> Tensor:
        if value.shape == self.shape:
            return value.reshape(self.factors)
        factors = list(self.factors)
        factors[self.order[0]] = 1
        return value.expand(self.step_shape).reshape(factors)

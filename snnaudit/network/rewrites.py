"""Calls restated as the plainer ones that passes and chips know. None leaves a call as it is."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from snnaudit.network.ops import per_axis


def _unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(x.select(dim, index) for index in range(x.shape[dim]))


def _split(x: Tensor, sizes: Any, dim: int = 0) -> tuple[Tensor, ...] | None:
    if not isinstance(sizes, int):
        return None
    length = x.shape[dim]
    return tuple(x.narrow(dim, at, min(sizes, length - at)) for at in range(0, length, sizes))


def _chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...] | None:
    return _split(x, -(-x.shape[dim] // chunks), dim)


def _einsum(equation: str, *operands: Any) -> Tensor | None:
    """A product of two tensors, as a matrix product with any weight on the right."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    if len(tensors) != 2 or not arrow:
        return None
    terms = given.split(",")
    hidden = [x.ndim - len(t.replace("...", "")) for x, t in zip(tensors, terms, strict=True)]
    digits = "0123456789"[: max(hidden)]
    terms = [
        t.replace("...", digits[len(digits) - n :]) for t, n in zip(terms, hidden, strict=True)
    ]
    result = result.replace("...", digits)
    (x, left), (y, right) = sorted(zip(tensors, terms, strict=True), key=lambda p: -len(p[1]))
    sizes = dict(zip(left + right, x.shape + y.shape, strict=True))
    shared = [axis for axis in result if axis in left and axis in right]
    summed = [axis for axis in left if axis not in result]
    rows = [axis for axis in left if axis not in right]
    columns = [axis for axis in right if axis not in left]
    plain = all(len(set(term)) == len(term) for term in terms) and summed
    if not plain or sorted(shared + rows + columns) != sorted(result):
        return None
    if x.shape != tuple(sizes[axis] for axis in left):
        return None

    def matrices(z: Tensor, term: str, first: list[str], second: list[str]) -> Tensor:
        sides = [prod(sizes[axis] for axis in axes) for axes in (first, second)]
        z = z.permute([term.index(axis) for axis in shared + first + second])
        return z.reshape(*z.shape[: len(shared)], *sides)

    product = matrices(x, left, rows, summed) @ matrices(y, right, summed, columns)
    order = shared + rows + columns
    return product.reshape([sizes[axis] for axis in order]).permute([*map(order.index, result)])


def _matmul(left: Tensor, right: Tensor) -> Tensor | None:
    """Puts a single matrix, such as the weight in `W @ x`, on the right."""
    return (right.mT @ left.T).mT if left.ndim == 2 < right.ndim else None


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor | None:
    return None if factors else left @ right + bias


def _by_frame(x: Tensor, flat: Callable[..., Tensor], *geometry: Any) -> Tensor | None:
    """A window that is one frame deep acts on each frame alone. `flat` takes the frames' axis."""
    kernel, stride, padding, *_ = sizes = [per_axis(size, 3) for size in geometry]
    thin = [axis for axis in (0, 2) if (kernel[axis], stride[axis], padding[axis]) == (1, 1, 0)]
    if x.ndim != 5 or not thin:
        return None
    # If both would do, time is the one that is unlike the picture's sides.
    axis = min(thin, key=lambda axis: x.shape[2:].count(x.shape[2 + axis]))
    frames = x.movedim(2 + axis, 0)
    out = flat(frames.flatten(0, 1), axis, *(size[:axis] + size[axis + 1 :] for size in sizes))
    return out.unflatten(0, frames.shape[:2]).movedim(0, 2 + axis).contiguous()


def _conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    def flat(frames: Tensor, axis: int, _: Any, *geometry: Any) -> Tensor:
        return functional.conv2d(frames, weight.squeeze(2 + axis), bias, *(*geometry, groups))

    if isinstance(padding, str):
        return None
    return _by_frame(x, flat, weight.shape[2:], stride, padding, dilation)


def _pool3d(
    pool: Callable[..., Tensor],
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    *rest: Any,
    **options: Any,
) -> Tensor | None:
    def flat(frames: Tensor, _: int, *geometry: Any) -> Tensor:
        return pool(frames, *geometry, *rest, **options)

    if options.get("dilation", 1) != 1:
        return None
    return _by_frame(x, flat, kernel_size, stride or kernel_size, padding)


REWRITES: dict[Any, Callable[..., Any]] = {
    torch._assert: lambda condition, message: bool(condition) or None,
    torch.unbind: _unbind,
    Tensor.unbind: _unbind,
    torch.split: _split,
    Tensor.split: _split,
    torch.chunk: _chunk,
    Tensor.chunk: _chunk,
    torch.einsum: _einsum,
    **dict.fromkeys((torch.matmul, Tensor.matmul, Tensor.__matmul__), _matmul),
    torch.addmm: _addmm,
    torch.conv3d: _conv3d,
    functional.avg_pool3d: partial(_pool3d, functional.avg_pool2d),
    functional.max_pool3d: partial(_pool3d, functional.max_pool2d),
}

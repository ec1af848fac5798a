"""Quicker float64 forms of the two calls in which a pass spends its time.

Each gives the call's own values, up to the order of sums, in the same layout. None leaves the call
to torch. Shapes alone choose the form, so that a model and its graph round alike.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from snnaudit.network.graph import leaves
from snnaudit.network.neuron import Firing, Neuron
from snnaudit.network.ops import per_axis

MANY_PRODUCTS = 1 << 15
"""With fewer for each frame, a convolution is not worth compiling a kernel for."""
BLOCK = 1 << 14
"""A few tensors of this many values stay in the cache."""


class Quick(TorchFunctionMode):
    """For running a float64 graph just as its model was run."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return compute(func, args, kwargs or {})


def compute(func: Any, args: Any, kwargs: Any) -> Any:
    result = quickly(func, args, kwargs)
    return func(*args, **kwargs) if result is None else result


def quickly(func: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(func, Neuron):
        return _fire_in_blocks(func, *args)
    return _convolve(*args, **kwargs) if func is torch.conv2d else None


def _convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    plain = per_axis(dilation, 2) == (1, 1) and not isinstance(padding, str)
    if not (plain and input.ndim == 4 and len(input) and _are_wide(input, weight, bias)):
        return None
    # With no frames, torch only checks the arguments.
    sizes = torch.conv2d(input[:0], weight, bias, stride, padding, 1, groups).shape[1:]
    by_channel = groups > 1 and weight.shape[:2] == (groups, 1)
    large = groups == 1 and prod(sizes[1:]) * weight.numel() >= MANY_PRODUCTS
    if not ((by_channel or large) and _is_row_major(input) and _is_row_major(weight)):
        return None
    # Zero times an infinite weight is NaN, and must not be skipped.
    if not weight.sum().isfinite():
        return None
    out, bias = _empty((len(input), *sizes)), weight.new_zeros(sizes[0]) if bias is None else bias
    geometry = per_axis(stride, 2), per_axis(padding, 2)
    if by_channel:
        _convolve_by_channel(input, weight, bias, *geometry, out)
    else:
        from snnaudit.network.sparse import convolve  # numba is slow to import

        x, rows, start = (tensor.numpy(force=True) for tensor in (input, weight, bias))
        convolve(x, rows, start, *geometry, out.numpy())
    return out


def _convolve_by_channel(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    out: Tensor,
) -> None:
    """Tap by tap, with the channels last. torch makes a call for each channel of each frame."""
    taps = weight[:, 0].permute(1, 2, 0).contiguous()
    frames = 1 + 2 * BLOCK // prod(out.shape[1:])
    margins = (0, 0, padding[1], padding[1], padding[0], padding[0])
    for block, result in zip(x.split(frames), out.split(frames), strict=True):
        pixels = functional.pad(block.permute(0, 2, 3, 1), margins).contiguous()
        windows = pixels.unfold(1, len(taps), stride[0]).unfold(2, taps.shape[1], stride[1])
        sums = bias.repeat(*windows.shape[:3], 1)
        for line, line_taps in zip(windows.unbind(-2), taps, strict=True):
            for values, tap in zip(line.unbind(-1), line_taps, strict=True):
                sums.addcmul_(values, tap)
        result.copy_(sums.permute(0, 3, 1, 2))


def _fire_in_blocks(neuron: Neuron, x: Tensor, v: Tensor | None, i: Tensor | None) -> Firing | None:
    size = x.numel() // neuron.steps
    if size < 2 * BLOCK or len(x) % neuron.steps or not _are_wide(x, v, i):
        return None
    step = (len(x) // neuron.steps, *x.shape[1:])
    alike = not any(constant.ndim for constant in leaves(vars(neuron.dynamics), Tensor))
    fits = all(state.shape == step and _is_row_major(state) for state in leaves((v, i), Tensor))
    if not (alike and fits and _is_row_major(x)):
        return None
    traces: list[Any] = []
    for start in range(0, size, BLOCK):
        block = slice(start, start + BLOCK)
        given: list[Any] = [None if t is None else t.view(-1, size)[:, block] for t in (x, v, i)]
        firing = neuron.run(*given)
        traces = traces or [None if part is None else _empty(x.shape) for part in firing]
        for trace, part in zip(traces, firing, strict=True):
            if trace is not None:
                trace.view(-1, size)[:, block] = part
    return Firing(*traces)


def _are_wide(*tensors: Tensor | None) -> bool:
    return all(tensor.dtype == torch.float64 for tensor in leaves(tensors, Tensor))


def _is_row_major(x: Tensor) -> bool:
    """Stricter than `is_contiguous`: torch also lays out a result by the strides of short axes."""
    return x.stride() == tuple(prod(x.shape[dim + 1 :]) for dim in range(x.ndim))


def _empty(shape: Sequence[int]) -> Tensor:
    """NumPy asks the system for huge pages, which cost far less to touch for the first time."""
    return torch.from_numpy(np.empty(shape))

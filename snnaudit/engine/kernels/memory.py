"""Tensors as they lie in memory."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

CACHE_LINE = 64

_rooms = threading.local()


def aligned(size: int, dtype: Any) -> np.ndarray:
    """Room that starts on a cache line, since a load across two lines costs double."""
    length = size * np.dtype(dtype).itemsize
    room = np.empty(length + CACHE_LINE, np.uint8)
    first = -room.__array_interface__["data"][0] % CACHE_LINE
    return room[first : first + length].view(dtype)


def scratch(purpose: str, size: int, dtype: Any) -> np.ndarray:
    """This thread's room for a purpose, until its next call. Unwritten pages take no memory."""
    rooms = vars(_rooms)
    if len(rooms.get(purpose, ())) < size:
        rooms[purpose] = aligned(size, dtype)
    return rooms[purpose][:size]


def as_tensor(values: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Not torch's own view, which gives up the interpreter's lock and must wait to get it back."""
    in_bytes = [stride * values.itemsize for stride in strides]
    return torch.from_numpy(np.ndarray(shape, values.dtype, values, strides=in_bytes))


def in_memory_order(x: Tensor, kept: int) -> tuple[Tensor, list[int]]:
    """`x` with all but its first `kept` axes sorted from slowest to fastest, and that order."""
    strides = x.stride()
    order = [*range(kept), *sorted(range(kept, x.ndim), key=lambda dim: -strides[dim])]
    return x.permute(order), order


def keep_freed_memory() -> None:
    """After freeing one large block, glibc reuses smaller ones instead of faulting in new pages."""
    np.empty(31 << 20, np.uint8)

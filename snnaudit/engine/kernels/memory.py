"""Tensors as they lie in memory."""

import numpy as np
from torch import Tensor


def in_memory_order(x: Tensor, kept: int) -> tuple[Tensor, list[int]]:
    """`x` with all but its first `kept` axes sorted from slowest to fastest, and that order."""
    strides = x.stride()
    order = [*range(kept), *sorted(range(kept, x.ndim), key=lambda dim: -strides[dim])]
    return x.permute(order), order


def keep_freed_memory() -> None:
    """After freeing one large block, glibc reuses smaller ones instead of faulting in new pages."""
    np.empty(31 << 20, np.uint8)

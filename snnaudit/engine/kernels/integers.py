"""Whole weights, such as a chip's, as 16-bit integers: half as much to load."""

import numpy as np
from numpy import ndarray


def as_int16(weight: ndarray) -> tuple[ndarray, int] | None:
    """In multiples of the largest power of two that divides them, and that power."""
    if (weight[0] % 1).any() or not np.abs(weight).max() < 2**24:
        return None
    whole = weight.astype(np.int32)
    bits = int(np.bitwise_or.reduce(whole, axis=None)) or 1
    step = bits & -bits
    narrow = (whole // step).astype(np.int16)
    return (narrow, step) if np.array_equal(narrow * np.float32(step), weight) else None


def sums_fit(rows: ndarray, peak: int) -> bool:
    """Whether counts up to `peak` keep every sum along the second axis within 16 bits."""
    sums = (half(rows, 0).sum(1, dtype=np.int64) for half in (np.maximum, np.minimum))
    return peak * max(int(np.abs(total).max()) for total in sums) < 2**15

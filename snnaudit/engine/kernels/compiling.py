"""How every kernel is compiled: once for each machine, and free of the interpreter's lock."""

from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
compiled_sums = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "nnan", "nsz"}
)
"""For sums of whole numbers, which are the same in any order."""

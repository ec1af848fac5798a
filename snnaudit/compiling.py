"""How every kernel is compiled: once for each machine, and free of the interpreter's lock.

Kernels take plain tuples, not named ones: numba's cache pickles their classes, and an upgrade that
renames one would leave a cache that cannot be read.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit, uintp

unsigned: Any = uintp
"""An index of this type skips the test for a negative one, which stops a loop vectorising."""


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    compile_it = partial(njit, function, nogil=True, error_model="numpy", **options)
    try:
        return compile_it(cache=True)
    except RuntimeError:  # There is nowhere to write, so each process compiles for itself.
        return compile_it()


compiled_in_place = partial(compiled, _nrt=False)
"""For a kernel that allocates nothing. Its slices are free, as it counts no references."""

inlined = partial(compiled_in_place, inline="always")
"""For a part of a kernel that returns a slice, or vectors that must stay in registers."""

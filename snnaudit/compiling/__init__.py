"""How every kernel is compiled: once for each machine, and free of the interpreter's lock.

Kernels take plain tuples, not named ones: numba's cache pickles their classes, and an upgrade that
renames one would leave a cache that cannot be read.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numba import extending, njit, typeof, uintp
from numba.core.caching import IndexDataCacheFile

unsigned: Any = uintp
"""An index of this type skips the test for a negative one, which stops a loop vectorising."""


class _CheckedCache(IndexDataCacheFile):
    """A full or damaged cache costs only time, and never gives another kernel's code.

    numba numbers its files, and lists one before it writes it. So after a kill, a full disk or a
    race between processes, its index can lead to code for other types or from an older release.
    """

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):
            super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            stamp, saved_key, data = super().load(key)
            if (stamp, saved_key) == (self._source_stamp, key):
                return data
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    compile_it = partial(njit, function, nogil=True, error_model="numpy", **options)
    try:
        kernel: Any = compile_it(cache=True)
    except RuntimeError:  # There is nowhere to write, so each process compiles for itself.
        return compile_it()
    with suppress(AttributeError):  # NUMBA_DISABLE_JIT gives a plain function
        files = kernel._cache._cache_file
        files.__class__ = _CheckedCache
        for path in (function.__code__.co_filename, __file__):
            files._version += _sources_in(Path(path).parent)
    return kernel


@cache
def _sources_in(folder: Path) -> str:
    """numba watches a kernel's own file, but not the others whose code it takes in."""
    return sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).hexdigest()


compiled_in_place = partial(compiled, _nrt=False)
"""For a kernel that allocates nothing. Its slices are free, as it counts no references."""

inlined = partial(compiled_in_place, inline="always")
"""For a part of a kernel that returns a slice, or vectors that must stay in registers."""

helper: Any = partial(
    njit, _nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True
)
"""For a function of vectors. It is typed once for all its callers, and becomes part of each."""


@cache
def named(name: str, size: int = 1) -> Any:
    """A value whose type carries a name and a size, so that numba compiles once for each.

    Only Python, or `inlined` code, may pass one on: numba gives such types a number in each
    process, so that two cached functions which take them can have the same symbol.
    """
    return np.zeros((), [(name, np.uint8, (size,))])[()]


def named_among(**helpers: Any) -> Any:
    """A function for kernels, from `named(name)` to that helper. A kernel that took the helper as
    an argument could not be cached.
    """

    def choose(typing: Any, label: Any) -> Any:
        (name,) = label.fields
        return typeof(helpers[name])(label), lambda context, *_: context.get_dummy_value()

    return extending.intrinsic(choose)

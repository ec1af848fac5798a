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

from numba import njit, uintp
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
        files._version += _sources_in(Path(function.__code__.co_filename).parent)
    return kernel


@cache
def _sources_in(folder: Path) -> str:
    """numba watches a kernel's own file, but not those beside it, whose code it takes in."""
    return sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).hexdigest()


compiled_in_place = partial(compiled, _nrt=False)
"""For a kernel that allocates nothing. Its slices are free, as it counts no references."""

inlined = partial(compiled_in_place, inline="always")
"""For a part of a kernel that returns a slice, or vectors that must stay in registers."""

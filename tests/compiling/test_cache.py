"""The cache of compiled kernels may be full, damaged or out of step, and changes no result."""

import sys
import types

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from snnaudit.compiling import _sources_in, compiled


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Return a function from a kernel's body to that kernel, as a new process would have it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "kernels", module := types.ModuleType("kernels"))

    def build(body):
        path, source = tmp_path / "kernels.py", f"def kernel(x):\n    return {body}\n"
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        _sources_in.cache_clear()
        exec(compile(source, path, "exec"), vars(module))
        return compiled(module.kernel)

    return build


def full_disk(*_):
    raise OSError(28, "No space left on device")


def test_a_kernel_is_compiled_once(kernel):
    assert kernel("x + 1")(1) == (again := kernel("x + 1"))(1) == 2
    assert sum(again.stats.cache_hits.values()) == 1


def test_a_kernel_is_compiled_again_when_a_file_beside_it_changes(kernel, tmp_path):
    kernel("x + 1")(1)
    (tmp_path / "vectors.py").write_text("LANES = 8")
    assert ((again := kernel("x + 1"))(1), sum(again.stats.cache_hits.values())) == (2, 0)


def test_an_upgrade_on_a_full_disk_never_runs_the_old_code(kernel, monkeypatch):
    assert kernel("x + 1")(1) == 2
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", full_disk)
    assert [kernel("x + 100")(1) for _ in range(2)] == [101, 101]


def test_code_for_other_types_under_the_same_number_is_not_used(kernel, tmp_path):
    both = kernel("x + x")
    assert (both(1), both(0.25)) == (2, 0.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert kernel("x + x")(0.25) == 0.5


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_file_that_a_power_cut_emptied_is_made_again(kernel, tmp_path, pattern):
    kernel("x + 1")(1)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(b"")
    assert (kernel("x + 1")(1), path.stat().st_size > 0) == (2, True)

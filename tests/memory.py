"""Lets a test of a limit fail without taking the machine's memory with it."""

import sys
from pathlib import Path

import pytest


@pytest.fixture
def bounded_memory():
    """On Linux, allow 4 GiB more address space. Arrow alone reserves one at a time."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (4 << 30), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)

"""Where the work runs: the device, and one batch on each core."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from snnaudit.errors import SnnauditError

Task = TypeVar("Task")
Done = TypeVar("Done")
CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name := name.strip().lower()):
        raise SnnauditError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SnnauditError(f"torch finds no device '{name}' here. Use --device cpu.")
    return device


def in_parallel(
    work: Callable[[Task], Done], tasks: Iterable[Task], device: torch.device = CPU
) -> Iterator[Done]:
    """Yield results in order, with a thread for each that torch would have used.

    Each task runs on a single thread, so its sums do not depend on how many there are.
    """
    threads = torch.get_num_threads()
    workers = threads if device.type == "cpu" else 1
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    pending: deque[Future[Done]] = deque()
    try:
        with _true_float32():
            for task in tasks:
                pending.append(pool.submit(work, task))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


@contextmanager
def _true_float32() -> Iterator[None]:
    """The caller may have allowed TF32 or bfloat16 products, and cuDNN allows TF32 by default."""
    backends: Any = torch.backends
    switches = [
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    ]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision

"""Run a network without its state outliving the pass or reaching other networks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from snnaudit.network.frameworks.adapter import framework_of


@contextmanager
def one_pass(network: nn.Module, batch_size: int) -> Iterator[None]:
    """Afterwards, every attribute and buffer is bound to what it was bound to before."""
    modules: list[Any] = list(network.modules())
    stores = [vars(module) for module in modules]
    stores += [own[name] for own in stores for name in ("_buffers", "_memories") if name in own]
    before = [(store, dict(store)) for store in stores if isinstance(store, dict)]

    # `snntorch.utils.reset` resets whichever neurons the class has listed, and no copy is listed.
    listed = [m for m in modules if framework_of(m) == "snnTorch" and hasattr(m, "instances")]
    register = listed[0].instances if listed else []
    registered, register[:] = register[:], listed
    for module in modules:
        # Sinabs splits [B·T, ...] by the batch size that it was built for.
        if framework_of(module) == "Sinabs" and vars(module).get("batch_size", -1) > 0:
            module.batch_size = batch_size
    try:
        yield
    finally:
        register[:] = registered
        for store, contents in before:
            store.clear()
            store.update(contents)

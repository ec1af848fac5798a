"""Run a network without its state outliving the pass or reaching other networks."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from snnaudit.network.frameworks.adapter import framework_of

_TORCHS_OWN = vars(nn.Module()).keys() - {"_buffers"}
"""Hooks and parameters are no state: a lazy layer changes them for good in its first pass."""


@contextmanager
def one_pass(network: nn.Module, batch_size: int) -> Iterator[None]:
    """Afterwards, every attribute, and every item of one that is a dict or list, is as before."""
    modules: list[Any] = list(network.modules())
    stores: list[Any] = [vars(module) for module in modules]
    stores += [
        value
        for own in stores
        for name, value in own.items()
        if type(value) in (dict, OrderedDict, list) and name not in _TORCHS_OWN
    ]
    before = [(store, store.copy()) for store in stores]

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
            (store.extend if isinstance(store, list) else store.update)(contents)

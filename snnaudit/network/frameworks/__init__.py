"""Each framework's neuron modules, restated as calls of `Neuron`. No framework is imported."""

from collections.abc import Iterator

from torch import nn

from snnaudit.network.frameworks import handwritten, own
from snnaudit.network.frameworks.adapter import (
    Adapter,
    Forward,
    framework_named,
    framework_of,
    known_frameworks,
)
from snnaudit.network.frameworks.copying import clone
from snnaudit.network.frameworks.isolation import one_pass

__all__ = [
    "Adapter",
    "Forward",
    "adapt",
    "adapters",
    "clone",
    "framework_named",
    "framework_of",
    "one_pass",
    "reset",
]


def adapt(module: nn.Module) -> Adapter | None:
    """Return a replacement for the module's `forward`, or None if none would be exact."""
    for framework in (own, handwritten, *known_frameworks().values()):
        if adapter := framework.adapt(module):
            return adapter
    return None


def adapters(network: nn.Module) -> Iterator[tuple[str, Adapter]]:
    """The name and adapter of every neuron layer that has one."""
    for name, module in network.named_modules():
        if adapter := adapt(module):
            yield name, adapter


def reset(module: nn.Module) -> None:
    """Forget the state that this module, not counting its children, kept from earlier calls."""
    for framework in known_frameworks().values():
        if hasattr(framework, "reset"):
            framework.reset(module)

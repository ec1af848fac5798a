"""The tensors that a network's code makes and no state dict holds, such as a fixed reservoir."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.layouts import Fit
from snnaudit.checkpoints.trial import Bench
from snnaudit.errors import SnnauditError
from snnaudit.network.graph import leaves
from snnaudit.network.precision import widened
from snnaudit.text import listed


def unsaved_tensors(network: nn.Module) -> dict[str, Tensor]:
    """By name. Those with one value throughout are left out, as fresh state is."""
    saved = set(map(id, network.state_dict(keep_vars=True).values()))
    found = {}
    for layer, module in network.named_modules():
        for name, value in (*vars(module).items(), *module._buffers.items()):
            tensors = leaves(value, Tensor) if name != "_buffers" else []
            for index, tensor in enumerate(tensors):
                if id(tensor) not in saved and tensor.numel() > 1 and _varies(tensor):
                    item = "" if tensor is value else f"[{index}]"
                    found[f"{layer}.{name}{item}".lstrip(".")] = tensor
    return found


def _varies(tensor: Tensor) -> bool:
    values = tensor.to_dense().flatten()
    return bool((values != values[0]).any())


def refuse_chance(network: nn.Module, other: Mapping[str, Tensor], fit: Fit, model: str) -> None:
    """Refuse a network that gives other results with the unsaved tensors of an `other` build.

    Many make no difference, such as the `weight` that pruning computes anew in each pass.
    """
    own = unsaved_tensors(network)
    drawn = [n for n in own if n in other and not own[n].to_dense().equal(other[n].to_dense())]
    if not drawn:
        return
    bench = Bench(network)
    copies = unsaved_tensors(bench.network)
    for name in drawn:
        copies[name].data = widened(other[name].detach())
    first, second = fit.trial, bench.run(fit.feed, fit.images)
    outputs = map(torch.equal, first.outputs.values(), second.outputs.values())
    if first.activity != second.activity or not all(outputs):
        raise SnnauditError(
            f"{model}: lacks {listed(map(repr, drawn), 3)}, which the code draws anew each time, "
            "so this is not the network that was trained. Save such tensors with register_buffer, "
            "or have the code seed them as in training."
        )

"""Settings that were saved inside a dict, a list, a namespace or a dataclass."""

import copy
from argparse import Namespace
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from torch import Tensor, nn

from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.saved import NOT_THE_NETWORKS, is_plain
from snnaudit.network.graph import leaves

_NO_SETTINGS = ("pathlib.", "torch.device")


@dataclass(frozen=True)
class Configuration:
    """By layer and attribute, the code's value and a pickle's. Some of the latter are old state."""

    network: nn.Module
    values: Mapping[tuple[str, str], tuple[Any, Any]]

    def try_out(self) -> None:
        """For a trial run, which another batch's state would break."""
        for (layer, name), (own, saved) in self.values.items():
            if [t.shape for t in leaves(own, Tensor)] == [t.shape for t in leaves(saved, Tensor)]:
                setattr(self.network.get_submodule(layer), name, saved)

    def settle(self, state: Collection[tuple[str, str, Any]] = ()) -> list[str]:
        """Load all but the `entries` that are state, and name the attributes that this changes."""
        changed = []
        for (layer, name), (own, saved) in self.values.items():
            written = [key for key in entries(saved) if (layer, name, key) in state]
            value = own if (layer, name, None) in state else saved
            for key in written if value is saved else ():
                if key in entries(own):
                    entries(value)[key] = entries(own)[key]
                else:
                    del entries(value)[key]
            setattr(self.network.get_submodule(layer), name, value)
            if repr(own) != repr(value):
                changed.append(f"{layer}.{name}".lstrip("."))
        return changed


def entries(value: Any) -> dict[Any, Any]:
    """A dict's items or an object's attributes. Anything else is its own entry, under None."""
    if isinstance(value, dict):
        return value
    is_holder = hasattr(value, "__dict__") and not (callable(value) or isinstance(value, Tensor))
    return vars(value) if is_holder else {None: value}


def restored(saved: Any, own: Any, depth: int = 6) -> Any:
    """A copy of what the code made, `own`, with the numbers, texts and tensors that were saved.

    Where the file cannot say, as of a function, the code's value stays.
    """
    if saved is None or is_plain(saved):
        return saved
    if isinstance(saved, Tensor):
        if isinstance(own, Tensor):
            return own if own.requires_grad else saved.to(own.dtype, copy=True)
        return saved.detach().clone() if isinstance(own, int | float | None) else own
    if not depth or callable(own) or isinstance(own, Enum):
        return own
    if isinstance(saved, list | tuple) and type(own) is type(saved) and len(own) == len(saved):
        return type(own)(restored(a, b, depth - 1) for a, b in zip(saved, own, strict=True))
    if isinstance(saved, dict) and isinstance(own, dict | None):
        table = {} if own is None else copy.copy(own)
        table.update(_items(saved, table, depth))
        return table or own
    if isinstance(saved, StandIn) and saved.attributes:
        kind = saved.origin.rpartition(".")[2]
        holder = Namespace() if own is None else own
        if kind == type(holder).__name__ and hasattr(holder, "__dict__"):
            holder = copy.copy(holder)
            vars(holder).update(items := _items(saved.attributes, vars(holder), depth))
            if isinstance(holder, dict):  # An EasyDict holds each value twice.
                holder.update(items)
            return holder
    return own


def _items(saved: dict[Any, Any], own: dict[Any, Any], depth: int) -> dict[str, Any]:
    items = {}
    for key, value in saved.items():
        if type(key) is not str or (key in NOT_THE_NETWORKS and key in own):
            continue
        # Only the code's own values lead into objects, which a file may share without bound.
        if own.get(key) is not None or not isinstance(value, StandIn):
            item = restored(value, own.get(key), depth - 1)
            if item is not None or value is None:
                items[key] = item
    return items


def is_whole(saved: Any, made: Any) -> bool:
    """Whether `restored` left nothing out, where the code had no value of its own."""
    if isinstance(made, Namespace):
        saved, made = saved.attributes, vars(made)
    if isinstance(made, dict):
        return all(is_whole(v, made.get(k)) for k, v in saved.items() if k not in NOT_THE_NETWORKS)
    is_idle = isinstance(saved, StandIn) and saved.origin.startswith(_NO_SETTINGS)
    return made is not None or saved is None or is_idle

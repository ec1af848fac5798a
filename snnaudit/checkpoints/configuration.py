"""Settings that were saved inside a dict, a list, a namespace or a dataclass."""

import copy
from argparse import Namespace
from enum import Enum
from typing import Any

from torch import Tensor

from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.saved import NOT_THE_NETWORKS, is_plain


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
        return all(key in made and is_whole(value, made[key]) for key, value in saved.items())
    return made is not None or saved is None

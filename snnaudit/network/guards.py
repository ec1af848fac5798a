"""What Python learns from a tensor may steer the pass, so every image must teach it the same."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from snnaudit.errors import SnnauditError
from snnaudit.network import ops
from snnaudit.network.graph import Node

_SIZED_BY_VALUES = frozenset(
    {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount", "one_hot"}
)


@dataclass(frozen=True)
class Expect:
    """Raises unless `read` gives what it gave in the recorded pass."""

    read: Callable[..., Any]
    value: Any
    line: str

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        if self.read(*args, **kwargs) != self.value:
            cause = "reads a tensor's value or size into Python, and gets another for some image"
            raise unfollowable(cause, self.line)


def is_sized_by_values(node: Node) -> bool:
    """Whether the node may have another shape for other images, as `v[v > 1]` has."""
    if node.name == "where" and len(node.args) + len(node.kwargs) == 1:
        return True
    if not node.shape or node.name in ops.ELEMENTWISE | {"OnCopy", "Write", "stack"}:
        return False
    if node.name in _SIZED_BY_VALUES or any(map(_is_a_count, node.inputs)):
        return True
    others = [source for source in node.inputs if not node.args or source is not node.args[0]]
    if node.name == "getitem":
        return any(source.dtype in (torch.bool, torch.uint8) for source in others)
    return node.name == "repeat_interleave" and bool(others)


def _is_a_count(node: Node) -> bool:
    return not node.shape and not (node.dtype and node.dtype.is_floating_point)


def users_line() -> str:
    """The innermost line being run that is not in torch, numpy or this package."""
    ours = [Path(file).parent for file in (torch.__file__, np.__file__, __file__)]
    frames = traceback.walk_stack(None)
    places = ((frame.f_code.co_filename, line) for frame, line in frames)
    file, line = next(p for p in places if not any(map(Path(p[0]).is_relative_to, ours)))
    return f"{file}, line {line}"


def unfollowable(cause: str, line: str | None = None) -> SnnauditError:
    return SnnauditError(
        f"{line or users_line()}: the forward pass {cause}, so one recorded pass cannot stand for "
        "every image. Skip that line in evaluation mode, or write it with tensor operations such "
        "as torch.where."
    )

"""Sums and curves that round alike for every image.

torch computes most of a tensor in vectors and its last few values one by one, and the two ways
round differently. So an image's place in its batch would decide a tie between two classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from snnaudit.network import Graph, Node, ops
from snnaudit.network.graph import leaves, map_leaves, name_of
from snnaudit.network.precision import widened

UNEVEN = frozenset(
    {
        *("sum", "mean", "nansum", "nanmean", "prod", "var", "std"),
        *("norm", "linalg_norm", "linalg_vector_norm", "normalize"),
        *("softmax", "log_softmax", "softmin", "logsumexp", "logaddexp"),
        *("sigmoid", "special_expit", "log_sigmoid", "logit", "silu", "glu", "softplus", "mish"),
        *("elu", "celu", "selu", "gelu", "pow", "rpow", "exp2", "special_exp2", "logaddexp2"),
        *("sinh", "cosh", "atanh", "arctanh", "atan2", "arctan2"),
    }
)


@dataclass(frozen=True)
class InDouble:
    """In float64, the two ways differ by far less than float32 can tell."""

    op: Callable[..., Tensor]

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        args, kwargs = map_leaves((args, kwargs), Tensor, widened)
        return self.op(*args, **kwargs).float()


def round_alike(graph: Graph) -> None:
    """Sums of spikes are left as they are, if they are exact in any order."""
    for node in graph.nodes:
        name = name_of(node.op.write if isinstance(node.op, ops.OnCopy) else node.op)
        exact = node.spikes and node.spikes.exact
        has_vector = any(len(x.shape) == 1 for x in leaves(node.args[:2], Node | Tensor))
        uneven = name.removesuffix("_") in UNEVEN or (name in ops.WEIGHTED and has_vector)
        if uneven and node.dtype == torch.float32 and not exact:
            node.op, node.kwargs = InDouble(node.op), node.kwargs.copy()
            node.kwargs.pop("dtype", None)

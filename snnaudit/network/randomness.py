"""torch's random calls, restated on numbers that each image's seed decides."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from snnaudit.network.graph import leaves

Source = Callable[[Tensor | Sequence[int], bool], Tensor]
"""Takes a shape or a tensor that has it. Gives standard normal numbers if told, else uniform."""


def _plain(normal: bool, source: Source, *args: Any, **options: Any) -> Tensor:
    like = args[0] if args and isinstance(args[0], Tensor) else None
    values = source(leaves(options.get("size", args), int) if like is None else like, normal)
    return values if options.get("out") is None else options["out"].copy_(values)


def _bernoulli(source: Source, x: Tensor, p: Any = None, **_: Any) -> Tensor:
    return (source(x, False) < (x if p is None else p)).to(x.dtype)


def _bernoulli_(source: Source, x: Tensor, p: Any = 0.5, **_: Any) -> Tensor:
    return x.copy_(_bernoulli(source, x, p))


def _uniform_(source: Source, x: Tensor, low: float = 0, to: float = 1, **options: Any) -> Tensor:
    low = options.get("from", low)
    return x.copy_(source(x, False) * (to - low) + low)


def _normal_(source: Source, x: Tensor, mean: float = 0, std: float = 1, **_: Any) -> Tensor:
    return x.copy_(source(x, True) * std + mean)


def _normal(source: Source, mean: Any, std: Any = 1, size: Any = None, **_: Any) -> Tensor:
    like = max(leaves((mean, std), Tensor), key=Tensor.numel) if size is None else size
    return source(like, True) * std + mean


def _dropout(
    source: Source,
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    **alias: Any,
) -> Tensor | None:
    """`functional.dropout(x)` drops in evaluation mode too."""
    if not (alias.get("train", training) and 0 < p < 1):
        return None
    kept = x * (source(x, False) >= p) / (1 - p)
    return x.copy_(kept) if inplace else kept


SEEDED: dict[str, Callable[..., Tensor | None]] = {
    "rand": partial(_plain, False),
    "rand_like": partial(_plain, False),
    "randn": partial(_plain, True),
    "randn_like": partial(_plain, True),
    "bernoulli": _bernoulli,
    "bernoulli_": _bernoulli_,
    "uniform_": _uniform_,
    "normal_": _normal_,
    "normal": _normal,
    "dropout": _dropout,
}

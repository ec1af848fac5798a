"""The graph's own small operations, and the families of torch operations that passes know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snnaudit.network.graph import Axis, Node

COMPARISONS = frozenset(
    {"gt", "ge", "lt", "le", "eq", "ne", "greater", "greater_equal", "less", "less_equal"}
)
DISCONTINUOUS = COMPARISONS | {
    *("heaviside", "sign", "sgn", "floor", "ceil", "round", "trunc", "fix", "frac"),
    *("floordiv", "floor_divide", "mod", "fmod", "remainder", "threshold", "_threshold"),
    *("hardshrink", "copysign", "fake_quantize_per_tensor_affine"),
}
ELEMENTWISE = DISCONTINUOUS | {
    *("add", "radd", "sub", "rsub", "mul", "rmul", "div", "truediv", "rdiv", "neg", "pow", "abs"),
    *("relu", "sigmoid", "tanh", "exp", "clamp", "clip", "where", "masked_fill", "Cast"),
    *("and", "or", "invert", "logical_and", "logical_or", "logical_not", "maximum", "minimum"),
}
TRANSPOSES = frozenset({"permute", "transpose", "movedim", "moveaxis", "swapaxes", "t", "T", "mT"})
MOVES = TRANSPOSES | {
    *("Reshape", "Repeat", "Step", "Join", "repeat", "repeat_interleave", "tile", "expand"),
    *("broadcast_to", "stack", "cat", "concat", "concatenate", "getitem", "select", "narrow"),
    *("flip", "roll", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
}
"""Operations that only copy values around."""
POOLS = frozenset(
    f"{kind}_pool{rank}d"
    for kind in ("max", "avg", "adaptive_max", "adaptive_avg")
    for rank in "12"
)
PRODUCTS = frozenset({"matmul", "bmm", "mm"})
WEIGHTED = PRODUCTS | {
    *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in "123"),
    *("linear", "bilinear", "einsum", "tensordot", "addmm", "baddbmm", "rmatmul", "mv"),
    *("lstm", "gru", "lstm_cell", "gru_cell", "multi_head_attention_forward"),
    *("rnn_tanh", "rnn_relu", "rnn_tanh_cell", "rnn_relu_cell"),
}
"""Operations that apply weights, in those of their forms that are no Synapse."""


def images() -> Tensor:
    """The op of a graph's input."""
    raise LookupError("the images are given, not computed")


def constant(value: Tensor) -> Tensor:
    """A fixed batch that feeds a leaf, such as the zeros that start a recurrent layer."""
    return value


@dataclass(frozen=True)
class Pick:
    """One item of a tuple. Of a Neuron: 0 the spikes, 1 the membrane, 2 the current."""

    index: int

    def __call__(self, items: Sequence[Any]) -> Any:
        return items[self.index]


@dataclass(frozen=True)
class Reshape:
    shape: tuple[int, ...]

    def __call__(self, x: Tensor) -> Tensor:
        return x.reshape(self.shape)


@dataclass(frozen=True)
class Cast:
    dtype: torch.dtype

    def __call__(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)


@dataclass(frozen=True)
class Repeat:
    """[B, ...] → [T·B, ...], the same at every step; or [B·T, ...] if interleaved."""

    steps: int
    interleaved: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        if self.interleaved:
            return x.repeat_interleave(self.steps, 0)
        return torch.cat([x] * self.steps)


@dataclass(frozen=True)
class Step:
    """[T·B, ...] → [B, ...] at one step."""

    index: int
    steps: int

    def __call__(self, x: Tensor) -> Tensor:
        return x.chunk(self.steps)[self.index]


@dataclass(frozen=True)
class Join:
    """One [B, ...] for each step → [T·B, ...]."""

    def __call__(self, *steps: Tensor) -> Tensor:
        return torch.cat(steps)


@dataclass(frozen=True)
class Draw:
    """Random numbers that depend only on `key` and on each image's seed.

    Its node has no arguments: the runner passes the seeds. Capture counts keys up from 0.
    """

    key: int
    shape: tuple[int, ...]
    batch: Axis | None = None
    dtype: torch.dtype = torch.float32
    normal: bool = False
    """Standard normal, rather than uniform in [0, 1)."""

    def __call__(self, seeds: Sequence[int]) -> Tensor:
        axis = self.batch or Axis(0, 1)
        size = prod(self.shape) // axis.size
        rows = []
        for seed in seeds[: axis.size]:
            stream = np.random.default_rng([int(seed), self.key])
            draw = stream.standard_normal if self.normal else stream.random
            rows.append(draw(size, dtype=np.float32))
        inner = prod(self.shape[axis.dim + 1 :]) * axis.inner if self.batch else size
        values = torch.from_numpy(np.stack(rows)).view(axis.size, -1, inner).transpose(0, 1)
        return values.reshape(self.shape).to(self.dtype)


@dataclass(frozen=True)
class OnCopy:
    """An operation that writes into its first argument, made to leave it alone."""

    write: Callable[..., Any]

    def __call__(self, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        target = target.clone()
        self.write(target, *args, **kwargs)
        return target


def reshaped(node: Node, shape: Sequence[int]) -> Node:
    shape = tuple(shape)
    return node if node.shape == shape else node.then(Reshape(shape), shape)


def with_rows(shape: tuple[int, ...], rows: int) -> tuple[int, ...]:
    return (rows, *shape[1:])


def repeated(node: Node, repeat: Repeat) -> Node:
    return node.then(repeat, with_rows(node.shape, node.shape[0] * repeat.steps))


def only_moves(node: Node) -> bool:
    """Whether the node's values are its inputs' values, placed in a way that no data decides."""
    if node.name == "getitem":
        return node.inputs == [node.args[0]]
    return node.name in MOVES


def slot(node: Node) -> tuple[int, int] | None:
    """The axis and the place along it, both counted from 0, of a node that selects one."""
    if node.name != "select" or [type(argument) for argument in node.args] != [Node, int, int]:
        return None
    source, dim, index = node.args
    return dim % len(source.shape), index % source.shape[dim]


def stacking_dim(node: Node) -> int:
    dim = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", node.kwargs.get("axis", 0))
    return int(dim) % len(node.shape)


def per_axis(value: Any, axes: int) -> tuple[int, ...]:
    values = tuple(np.ravel(value).tolist())
    return values * axes if len(values) == 1 else values


@dataclass(frozen=True)
class PoolOptions:
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    divisor: int | None
    """Of an average; None if it is smaller at the edges."""


def pool_options(node: Node) -> PoolOptions:
    """The options of a max_pool or avg_pool node, however they were passed."""
    rest = ("ceil_mode", "count_include_pad", "divisor_override")
    names = ("kernel_size", "stride", "padding", *(("dilation",) if "max" in node.name else rest))
    given = dict(zip(names, node.args[1:], strict=False)) | node.kwargs
    sizes = [given["kernel_size"], given.get("stride") or given["kernel_size"]]
    sizes += [given.get("padding", 0), given.get("dilation", 1)]
    kernel, stride, padding, dilation = (per_axis(size, int(node.name[-2])) for size in sizes)
    varies = given.get("ceil_mode") or (any(padding) and not given.get("count_include_pad", True))
    divisor = given.get("divisor_override") or (None if varies else prod(kernel))
    return PoolOptions(kernel, stride, padding, dilation, divisor)

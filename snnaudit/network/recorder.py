"""Record the torch calls of one forward pass as graph nodes."""

import traceback
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from snnaudit.errors import SnnauditError
from snnaudit.network import ops
from snnaudit.network.aliases import Window
from snnaudit.network.canonical import Canon
from snnaudit.network.graph import Node, leaves, map_leaves, name_of
from snnaudit.network.neuron import Neuron
from snnaudit.network.precision import Float64
from snnaudit.network.synapse import Synapse

_SHAPED_LIKE = frozenset(
    {
        *("zeros_like", "ones_like", "full_like", "empty_like"),
        *("new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"),
    }
)
_VALUE_READS = frozenset(
    {
        *("item", "tolist", "numpy", "array", "dlpack", "bool", "int", "float", "index"),
        *("equal", "allclose", "is_nonzero", "contains"),
    }
)


class Recorder(Float64):
    """Follows each tensor that derives from the images. All others are constants."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.layers = [""]
        """The modules being run, innermost last."""
        self.input = Node(ops.images, shape=tuple(images.shape), dtype=images.dtype)
        self._canon = Canon()
        self._followed = WeakTensorKeyDictionary()
        self._follow(images, self.input)

    def value_of(self, tensor: Tensor) -> Node | Tensor:
        """The node that computes the tensor's present contents, or a snapshot of them."""
        version, node = self._followed.get(tensor, (None, None))
        if version == tensor._version:
            return node
        base = tensor._base
        if base is not None and base in self._followed:
            read = self._node(Window.of(tensor, base).read, (self.value_of(base),), {}, tensor)
            return self._follow(tensor, read)
        if node is not None:
            raise _unfollowable("changes a tensor outside torch")
        return self._canon.constant(tensor)

    def draw(self, draw: ops.Draw, like: Tensor | None) -> Tensor:
        values = super().draw(draw, like)
        # The argument only lends its batch axis, and is dropped once that is known.
        args = (self.value_of(like),) if like is not None and self._is_followed(like) else ()
        self._follow(values, self._node(draw, args, {}, values))
        return values

    def apply(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = name_of(func)
        tensors = leaves((args, kwargs), Tensor)
        followed = any(map(self._is_followed, tensors))
        is_leaf = isinstance(func, Neuron) or name in ("linear", "conv1d", "conv2d")
        if name in _SHAPED_LIKE or not (followed or is_leaf):
            return func(*args, **kwargs)
        if isinstance(func, Neuron) and any(
            map(self._is_followed, leaves(vars(func.dynamics), Tensor))
        ):
            raise _unfollowable("computes a neuron's constants from the image")

        target = kwargs.get("out", tensors[0])
        base, version = target._base, target._version
        may_write = (
            name.endswith("_") or name in _AUGMENTED or "out" in kwargs or "inplace" in kwargs
        )
        old_base = self.value_of(base) if base is not None and may_write else None
        operands, options = map_leaves((args, kwargs), Tensor, self.value_of)
        result = func(*args, **kwargs)

        if target._version != version:
            self._record_write(func, operands, options, target, old_base)
        elif not leaves(result, Tensor):
            if name in _VALUE_READS:
                raise _unfollowable(f"reads a tensor's value into Python ({name})")
        elif name in ("clone", "contiguous"):
            self._follow(result, operands[0])
        elif not any(result is tensor for tensor in tensors):
            self._record_call(func, operands, options, result)
        return result

    def _record_call(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        first = leaves(result, Tensor)[0]
        op, args, kwargs = self._canon.call(func, args, kwargs, first)
        if isinstance(op, Synapse | Neuron) and isinstance(args[0], Tensor):
            args = (self._node(ops.constant, args[:1], {}, args[0]), *args[1:])
        if leaves((args, kwargs), Node):
            self._follow_items(result, self._node(op, args, kwargs, first))

    def _record_write(self, func: Any, args: Any, kwargs: Any, target: Tensor, old: Any) -> None:
        name = name_of(func)
        plain = _AUGMENTED.get(name) or name.removesuffix("_")
        if kwargs.pop("out", None) is not None:
            op = func
        elif plain != name and plain in _FUNCTIONAL and target.is_floating_point():
            op = getattr(Tensor, plain)
        else:
            op = ops.OnCopy(func)
        node = self._follow(target, self._node(*self._canon.call(op, args, kwargs, target), target))
        base = target._base
        if base is not None:
            if old is None:
                raise _unfollowable(f"writes into a view with {name}")
            self._follow(base, self._node(Window.of(target, base).write, (old, node), {}, base))

    def _node(self, op: Any, args: Any, kwargs: Any, value: Tensor) -> Node:
        return Node(op, tuple(args), kwargs, self.layers[-1], tuple(value.shape), value.dtype)

    def _follow(self, tensor: Tensor, node: Node) -> Node:
        self._followed[tensor] = (tensor._version, node)
        return node

    def _follow_items(self, result: Any, node: Node) -> None:
        if isinstance(result, Tensor):
            self._follow(result, node)
            return
        for index, item in enumerate(result):
            if tensors := leaves(item, Tensor):
                self._follow_items(item, self._node(ops.Pick(index), (node,), {}, tensors[0]))

    def _is_followed(self, tensor: Tensor) -> bool:
        base = tensor._base
        return tensor in self._followed or (base is not None and base in self._followed)


_AUGMENTED = {"setitem": "setitem", "ior": "or", "iand": "and", "ipow": "pow"} | {
    f"i{name}": name for name in ("add", "sub", "mul", "div")
}
_FUNCTIONAL = frozenset({"add", "sub", "mul", "div", "relu", "clamp", "squeeze", "unsqueeze"})


def _unfollowable(cause: str) -> SnnauditError:
    ours = (Path(torch.__file__).parent, Path(__file__).parent)
    frames = traceback.extract_stack()
    theirs = [f for f in frames if not any(map(Path(f.filename).is_relative_to, ours))][-1]
    return SnnauditError(
        f"{theirs.filename}, line {theirs.lineno}: the forward pass {cause}, so one recorded pass "
        "cannot stand for every image. Skip that line in evaluation mode, or write it with "
        "tensor operations such as torch.where."
    )

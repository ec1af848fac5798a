"""Record the torch calls of one forward pass as graph nodes."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from snnaudit.network import ops
from snnaudit.network.aliases import Layout, Window, Write, stack_if_filled
from snnaudit.network.canonical import Canon
from snnaudit.network.graph import Node, leaves, map_leaves, name_of
from snnaudit.network.guards import Expect, is_sized_by_values, unfollowable, users_line
from snnaudit.network.neuron import Neuron
from snnaudit.network.precision import Float64
from snnaudit.network.quick import compute
from snnaudit.network.rewrites import REWRITES
from snnaudit.network.synapse import Synapse

_SHAPED_LIKE = frozenset(
    {
        *("zeros_like", "ones_like", "full_like", "empty_like"),
        *("new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"),
    }
)
_COPIES = frozenset({"clone", "contiguous", "deepcopy", "alias"})
_TESTS = frozenset({"bool", "int", "index", "equal", "allclose", "is_nonzero", "contains"})
_EXPORTS = frozenset({"float", "complex", "tolist", "numpy", "array", "dlpack", "reduce_ex"})
_FUNCTIONAL = frozenset({"add", "sub", "mul", "div", "relu", "clamp", "squeeze", "unsqueeze"})


class Contents(NamedTuple):
    """The node whose value a block of memory holds, and how that value lies there."""

    node: Node
    layout: Layout


class Recorder(Float64):
    """Follows each tensor that derives from the images. All others are constants."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.layers = [""]
        """The modules being run, innermost last."""
        self.input = Node(ops.images, shape=tuple(images.shape), dtype=images.dtype)
        self.guards: list[Node] = []
        """What the pass has read into Python, as nodes that expect the same."""
        self._canon = Canon()
        self._memory: WeakKeyDictionary[Any, Contents] = WeakKeyDictionary()
        self._followed = WeakTensorKeyDictionary()
        self._ragged: set[Node] = set()
        """The nodes whose shape depends on the images."""
        self._follow(images, self.input)

    def value_of(self, tensor: Tensor) -> Node | Tensor:
        """The node that computes the tensor's present contents, or a snapshot of them."""
        contents, layout = self._contents(tensor), Layout.of(tensor)
        place, version, node = self._followed.get(tensor, (None, None, None))
        if place == (contents, layout):
            if version != tensor._version:
                raise unfollowable("changes a tensor outside torch")
            return node
        if contents is None:
            return self._canon.constant(tensor)
        if contents.layout == layout:
            return self._follow(tensor, contents.node)
        window = Window(contents.layout, layout)
        return self._follow(tensor, self._node(window, (contents.node,), {}, tensor))

    def draw(self, draw: ops.Draw, like: Tensor | None) -> Tensor:
        values = super().draw(draw, like)
        # The argument only lends its batch axis, and is dropped once that is known.
        args = (self.value_of(like),) if like is not None and self._is_followed(like) else ()
        self._fix_shapes(args)
        self._follow(values, self._node(draw, args, {}, values))
        return values

    def apply(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = name_of(func)
        for part in leaves(args, slice):
            for bound in leaves((part.start, part.stop, part.step), Tensor):
                self.apply(Tensor.__index__, (bound,), {})
        tensors = leaves((args, kwargs), Tensor)
        is_leaf = isinstance(func, Neuron) or name in ("linear", "conv1d", "conv2d")
        # `value_of` finds a strided view by its place in memory, and so a tensor given new `data`.
        if not (is_leaf or any(map(self._is_followed, tensors))) or name in ("as_strided", "set"):
            return _repeatable(func, args, kwargs)
        if name in _EXPORTS:
            raise unfollowable(f"reads a tensor's value into Python ({name})")
        if name == "item":
            # As a tensor, the number can be logged or computed with, and is still followed.
            with self:
                return args[0].reshape(()) * 1
        if func in REWRITES and "out" not in kwargs:
            with self:
                if (result := REWRITES[func](*args, **kwargs)) is not None:
                    return result
        if isinstance(func, Neuron) and any(
            map(self._is_followed, leaves(vars(func.dynamics), Tensor))
        ):
            raise unfollowable("computes a neuron's constants from the image")
        return self._record(func, args, kwargs, tensors)

    def _record(self, func: Any, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        name = name_of(func)
        target = leaves(kwargs.get("out"), Tensor)[0] if "out" in kwargs else tensors[0]
        if name == "setitem" and (row := self._row(*args)) is not None:
            func, args, target = Tensor.copy_, (row, args[2]), row
        version = target._version
        old = self._contents(target) or self._constant_contents(target)
        operands, options = map_leaves((args, kwargs), Tensor, self.value_of)
        result = _repeatable(func, args, kwargs)

        if target._version != version:
            self._write(target, self._written(func, operands, options, target), old)
        elif name in _TESTS:
            self._guard(func, result, operands, options)
        elif not leaves(result, Tensor) or (
            name in _SHAPED_LIKE and not leaves((operands[1:], options), Node)
        ):
            self._fix_shapes(operands)
        elif name in _COPIES:
            is_new = result.untyped_storage() is not target.untyped_storage()
            self._follow(result, operands[0], owns=is_new)
        elif not any(result is tensor for tensor in tensors):
            self._record_call(func, operands, options, result, tensors)
        return result

    def _record_call(
        self, func: Any, args: Any, kwargs: Any, result: Any, tensors: list[Tensor]
    ) -> None:
        first = leaves(result, Tensor)[0]
        shares = [t for t in tensors if t.untyped_storage() is first.untyped_storage()]
        is_view = shares and name_of(func) == "getitem" and len(tensors) == 1
        if is_view and (slot := Window(Layout.of(shares[0]), Layout.of(first)).slot):
            func, args = torch.select, (args[0], *slot)
        op, args, kwargs = self._canon.call(func, args, kwargs, first)
        # Of fixed inputs, a synapse needs only the silence that starts a feedback loop.
        if isinstance(op, Synapse | Neuron) and isinstance(args[0], Tensor):
            if isinstance(op, Synapse) and args[0].any():
                return
            args = (self._node(ops.constant, args[:1], {}, args[0]), *args[1:])
        if not leaves((args, kwargs), Node):
            return
        node = self._node(op, args, kwargs, first)
        from_numbers = not any(t.is_floating_point() and t.ndim for t in tensors)
        if from_numbers and first is result and result.is_floating_point() and node.name != "Cast":
            # The type of `fired * 1.0` is whatever torch's default is when it runs.
            node = self._node(ops.Cast(result.dtype), (node,), {}, result)
        self._follow_items(result, node, owns=not shares)

    def _row(self, table: Tensor, index: Any, value: Any) -> Tensor | None:
        """The view that `table[index] = value` fills with just those values."""
        if leaves(index, Tensor) or not (isinstance(value, Tensor) and self._is_followed(value)):
            return None
        row = table[index]
        is_view = row.untyped_storage() is table.untyped_storage()
        return row if is_view and row.shape == value.shape else None

    def _written(self, func: Any, args: Any, kwargs: Any, target: Tensor) -> Node:
        name, source = name_of(func), args[-1] if args else None
        if name == "copy_" and isinstance(source, Node) and source.shape == target.shape:
            self._fix_shapes(args)
            cast = self._node(ops.Cast(target.dtype), (source,), {}, target)
            return source if source.dtype == target.dtype else cast
        plain = name.removesuffix("_")
        if kwargs.pop("out", None) is not None:
            op = func
        elif plain != name and plain in _FUNCTIONAL and target.is_floating_point():
            op = getattr(Tensor, plain)
        else:
            op = ops.OnCopy(func)
        return self._node(*self._canon.call(op, args, kwargs, target), target)

    def _write(self, target: Tensor, node: Node, old: tuple[Any, Layout]) -> None:
        before, layout = old
        whole = node
        if Layout.of(target) != layout:
            write = Write(Window(layout, Layout.of(target)))
            whole = Node(write, (before, node), {}, node.layer, layout.shape, node.dtype)
            self._fix_shapes(whole.args)
            stack_if_filled(whole)
        self._memory[target.untyped_storage()] = Contents(whole, layout)
        self._follow(target, node)

    def _constant_contents(self, tensor: Tensor) -> tuple[Node | Tensor, Layout]:
        base = tensor if tensor._base is None else tensor._base
        return self.value_of(base), Layout.of(base)

    def _guard(self, read: Callable[..., Any], value: Any, args: Any, kwargs: Any) -> None:
        self.guards.append(Node(Expect(read, value, users_line()), tuple(args), kwargs))

    def _fix_shapes(self, arguments: Any) -> None:
        """The pass is about to rely on these nodes' shapes."""
        for node in leaves(arguments, Node):
            if node in self._ragged:
                self._ragged.remove(node)
                self._guard(Tensor.size, node.shape, (node,), {})

    def _node(self, op: Any, args: Any, kwargs: Any, value: Tensor) -> Node:
        node = Node(op, tuple(args), kwargs, self.layers[-1], tuple(value.shape), value.dtype)
        ragged = [source for source in node.inputs if source in self._ragged]
        takes_any_size = node.name in ops.ELEMENTWISE | {"Pick"} or (
            node.name == "getitem" and len(node.inputs) > 1
        )
        if node.name == "OnCopy":
            ragged = [source for source in ragged if source is args[0]]
        elif node.shape and not takes_any_size:
            self._fix_shapes(ragged)
            ragged = []
        if is_sized_by_values(node) or (ragged and node.shape):
            self._ragged.add(node)
        return node

    def _follow(self, tensor: Tensor, node: Node, *, owns: bool = True) -> Node:
        layout = Layout.of(tensor)
        if owns:
            self._memory.setdefault(tensor.untyped_storage(), Contents(node, layout))
        self._followed[tensor] = ((self._contents(tensor), layout), tensor._version, node)
        return node

    def _follow_items(self, result: Any, node: Node, *, owns: bool) -> None:
        if isinstance(result, Tensor):
            self._follow(result, node, owns=owns)
            return
        for index, item in enumerate(result):
            if tensors := leaves(item, Tensor):
                pick = self._node(ops.Pick(index), (node,), {}, tensors[0])
                self._follow_items(item, pick, owns=owns)

    def _contents(self, tensor: Tensor) -> Contents | None:
        return self._memory.get(tensor.untyped_storage())

    def _is_followed(self, tensor: Tensor) -> bool:
        return tensor in self._followed or self._contents(tensor) is not None


def _repeatable(func: Any, args: Any, kwargs: Any) -> Any:
    state = torch.get_rng_state()
    result = compute(func, args, kwargs)
    if not torch.equal(state, torch.get_rng_state()):
        raise unfollowable(f"draws numbers that cannot be seeded by image ({name_of(func)})")
    return result

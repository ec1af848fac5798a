"""The graph: nodes that know their layer, their axes and whether they hold spikes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch


@dataclass(frozen=True)
class Axis:
    """Index k along `dim` belongs to image (or step) number (k // inner) % size."""

    dim: int
    size: int
    inner: int = 1


@dataclass(frozen=True)
class Spikes:
    """Every value is n·unit for a whole n in 0…peak (None: no known bound).

    Each value adds up the output of `lines` neurons: 4 after 2×2 average pooling, 2 after one
    sum of spikes. On a chip, each of those lines is a synapse of its own.
    """

    unit: float = 1.0
    peak: int | None = 1
    lines: int = 1
    exact: bool = field(default=True, compare=False)
    """Whether floats hold n·unit with no rounding, which (n / 9) · 9 need not."""


@dataclass(eq=False)
class Node:
    """One call, `op(*args, **kwargs)`, in which each Node among the arguments stands for its value.

    `op` is a torch function, a Synapse, a Neuron, or one of `network.ops`. Where it returns a
    tuple, as a Neuron does, the fields describe the first item and `ops.Pick` nodes take it apart.
    """

    op: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    layer: str = ""
    shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None
    batch: Axis | None = None
    """None in a batch of one."""
    time: Axis | None = None
    step: int | None = None
    """In a time loop that is not rolled, such as one with feedback, the step."""
    spikes: Spikes | None = None

    @property
    def inputs(self) -> list["Node"]:
        return leaves((self.args, self.kwargs), Node)

    @property
    def name(self) -> str:
        return name_of(self.op)

    def call(self, value_of: Callable[["Node"], Any]) -> Any:
        # Most arguments are nodes, and a small network spends much of its time here.
        args = [
            value_of(a) if type(a) is Node else map_leaves(a, Node, value_of) for a in self.args
        ]
        return self.op(*args, **(self.kwargs and map_leaves(self.kwargs, Node, value_of)))

    def then(self, op: Callable[..., Any], shape: Sequence[int] | None = None) -> "Node":
        """A new node of the same layer that applies `op` to this one."""
        shape = self.shape if shape is None else tuple(shape)
        return Node(op, (self,), layer=self.layer, shape=shape, dtype=self.dtype)

    def become(self, op: Callable[..., Any], *args: Any) -> None:
        """Compute this node's value another way; its users are untouched."""
        self.op, self.args, self.kwargs = op, args, {}

    def __repr__(self) -> str:
        return f"<{self.name} {self.layer} {list(self.shape)}>"


def name_of(op: Any) -> str:
    """One name for the forms of an operation: "add" for torch.add, Tensor.add and `+`."""
    name = getattr(op, "__name__", type(op).__name__)
    if name == "__get__":
        return str(op.__self__.__name__)
    return name[2:-2] if name.startswith("__") else name


def map_leaves(tree: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Rebuild nested arguments with `change` applied to each leaf of type `kind`."""
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(item, kind, change) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [map_leaves(item, kind, change) for item in tree]
        if isinstance(tree, list):
            return items
        return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)
    return tree


def leaves(tree: Any, kind: Any) -> list[Any]:
    """The leaves of type `kind` in nested arguments, in order."""
    if isinstance(tree, kind):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in leaves(item, kind)]
    return []


@dataclass(eq=False)
class Graph:
    """A stateless function from a batch of fixed size to named outputs, "scores" among them.

    Passes edit nodes in place; whoever needs the original too edits a `copy()`.
    """

    input: Node
    outputs: dict[str, Node]
    timesteps: int = 1
    unreached: tuple[str, ...] = ()
    """Layers that no chip can take: hand-written neurons, unusual weights, or a BlackBox."""

    @property
    def batch_size(self) -> int:
        return self.input.shape[0]

    @property
    def nodes(self) -> list[Node]:
        """The nodes that the outputs need, each after its inputs."""
        order: dict[Node, None] = {self.input: None}
        # Not recursive: a long unrolled loop is deeper than Python's stack.
        stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(self.outputs.values()))]
        while stack:
            node, pending = stack[-1]
            missing = next((source for source in pending if source not in order), None)
            if missing is not None:
                stack.append((missing, iter(missing.inputs)))
            elif stack.pop() and node is not None:
                order[node] = None
        return list(order)

    def find(self, kind: Any) -> list[Node]:
        """The nodes whose op is an instance of `kind`, in running order."""
        return [node for node in self.nodes if isinstance(node.op, kind)]

    def users(self) -> dict[Node, list[Node]]:
        users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for source in node.inputs:
                users[source].append(node)
        return users

    def substitute(self, swaps: Mapping[Node, Node]) -> None:
        """Make everything that reads a key of `swaps` read its value instead."""

        def swap(node: Node) -> Node:
            while node in swaps:
                node = swaps[node]
            return node

        self.outputs = {name: swap(node) for name, node in self.outputs.items()}
        seen: set[Node] = set()
        pending = list(self.outputs.values())
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                node.args, node.kwargs = map_leaves((node.args, node.kwargs), Node, swap)
                pending += node.inputs

    def copy(self) -> "Graph":
        """New nodes that share the old ones' ops and constants."""
        twins: dict[Node, Node] = {}
        for node in self.nodes:
            args, kwargs = map_leaves((node.args, node.kwargs), Node, twins.__getitem__)
            twins[node] = replace(node, args=args, kwargs=kwargs)
        outputs = {name: twins[node] for name, node in self.outputs.items()}
        return replace(self, input=twins[self.input], outputs=outputs)

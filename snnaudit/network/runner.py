"""Evaluate a graph on one batch."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from snnaudit.network import ops
from snnaudit.network.graph import Graph, Node

Observer = Callable[[Node, Any], None]


class Runner:
    """A graph put in running order once. Calls share no state, so threads may share a Runner."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._order = graph.nodes[1:]
        last_user = {source: node for node in self._order for source in node.inputs}
        kept = set(graph.outputs.values())
        self._spent: dict[Node, list[Node]] = {node: [] for node in self._order}
        for source, node in last_user.items():
            if source not in kept:
                self._spent[node].append(source)

    def __call__(
        self, images: Tensor, seeds: Sequence[int] | None = None, observe: Observer | None = None
    ) -> dict[str, Tensor]:
        """`seeds` has one integer for each image; `observe` is shown each node's value."""
        graph = self.graph
        if images.shape != graph.input.shape:
            raise ValueError(f"the graph takes {graph.input.shape}, not {tuple(images.shape)}")
        seeds = range(len(images)) if seeds is None else seeds
        if isinstance(graph.input.op, Guards):
            graph.input.op(images, seeds)
        values: dict[Node, Any] = {graph.input: images}
        if observe:
            observe(graph.input, images)
        for node in self._order:
            drawn = isinstance(node.op, ops.Draw)
            values[node] = node.op(seeds) if drawn else node.call(values.__getitem__)
            if observe:
                observe(node, values[node])
            for source in self._spent[node]:
                del values[source]
        return {name: values[node] for name, node in graph.outputs.items()}


def filled_batches(count: int, size: int) -> list[list[int]]:
    """The numbers of `count` images in batches of `size`. The last image fills the last batch."""
    starts = range(0, count, size)
    return [[min(number, count - 1) for number in range(at, at + size)] for at in starts]


class Guards:
    """The op of an input whose images must each, alone, take the recorded path through the model.

    `graph` takes one image, and its outputs are `Expect` nodes. As the input's op, the guards go
    with every graph that is made from this one.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._runner = Runner(graph)

    @property
    def path(self) -> list[Any]:
        return [node.op for node in self.graph.outputs.values()]

    def __call__(self, images: Tensor, seeds: Sequence[int]) -> None:
        for image, seed in zip(images.detach().cpu(), seeds, strict=False):
            self._runner(image[None], [seed])


def run(
    graph: Graph,
    images: Tensor,
    seeds: Sequence[int] | None = None,
    observe: Observer | None = None,
) -> dict[str, Tensor]:
    return Runner(graph)(images, seeds, observe)

"""Rewrites that keep a graph's results. None knows an architecture's name."""

from snnaudit.network.axes import find_axes
from snnaudit.network.graph import Graph
from snnaudit.network.passes.fold import fold_scales
from snnaudit.network.passes.hoist import hoist_invariants
from snnaudit.network.passes.roll import roll_loops
from snnaudit.network.passes.share import share_repeats
from snnaudit.network.passes.views import cancel_views


def optimise(graph: Graph) -> None:
    """Bring a recorded graph, whose axes are known, into the form that all later work expects."""
    share_repeats(graph)
    fold_scales(graph)
    roll_loops(graph)
    hoist_invariants(graph)
    cancel_views(graph)
    find_axes(graph)

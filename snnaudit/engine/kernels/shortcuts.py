"""Sums of a branch and its shortcut, without a pass over memory for either."""

from typing import Any

import torch
from torch import Tensor

from snnaudit.engine.kernels.counts import Counts, FromBytes
from snnaudit.engine.kernels.elementwise import AddCounts
from snnaudit.engine.kernels.event_synapse import EventSynapse
from snnaudit.network import Node


def add_in_synapse(node: Node, users: dict[Node, list[Node]], counts: Counts) -> bool:
    """Let a synapse add the shortcut itself, if nothing else reads its sums."""
    for branch, shortcut in _summands(node):
        if not isinstance(synapse := branch.op, EventSynapse) or len(branch.args) > 1:
            continue
        if users[branch] == [node] and synapse.fuses:
            in_bytes = shortcut in counts and shortcut.op == FromBytes(1)
            node.become(synapse, *branch.args, counts[shortcut] if in_bytes else shortcut)
            return True
    return False


def add_from_bytes(node: Node) -> None:
    """Add a shortcut of spikes, which a chip also weighs, straight from their bytes."""
    for branch, shortcut in _summands(node):
        weight: Any = 1
        if shortcut.op is torch.mul and len(shortcut.args) == 2 and not shortcut.kwargs:
            shortcut, weight = shortcut.args
        is_number = isinstance(weight, int) or (isinstance(weight, Tensor) and not weight.ndim)
        if is_number and isinstance(shortcut, Node) and shortcut.op == FromBytes(1):
            node.become(AddCounts(float(weight)), branch, shortcut.args[0])
            return


def _summands(node: Node) -> list[list[Node]]:
    """If the node adds two tensors like itself, those in either order."""
    terms = node.inputs
    alike = all((term.shape, term.dtype) == (node.shape, node.dtype) for term in terms)
    is_sum = node.name == "add" and not node.kwargs and len(terms) == 2 and alike
    return [terms, terms[::-1]] if is_sum else []

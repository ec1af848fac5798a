"""Fast forms of a graph's float32 operations on the CPU. Images stay channels-last between them."""

from functools import cache

import torch

from snnaudit.engine.kernels.firing import FastNeuron
from snnaudit.engine.kernels.memory import keep_freed_memory
from snnaudit.engine.kernels.pooling import FastPool
from snnaudit.engine.kernels.synapse import DenseSynapse, EventSynapse
from snnaudit.network import Graph, Neuron, Synapse, ops

MAX_SUMMED_LINES = 8
"""A sum of more spike trains than this is rarely zero."""


def choose_kernels(graph: Graph) -> None:
    """Replace ops in place. The graph then only runs: passes no longer know its leaves."""
    keep_freed_memory()
    event_driven, dense = cache(EventSynapse), cache(DenseSynapse)
    for node in graph.nodes:
        op = node.op
        if node.dtype != torch.float32 or not node.inputs:
            continue
        source = node.inputs[0]
        if type(op) is Synapse:
            sparse = source.spikes is not None and source.spikes.lines <= MAX_SUMMED_LINES
            if sparse and EventSynapse.takes(op):
                node.op = event_driven(op, source.shape)
            elif op.weight.ndim == len(source.shape) == 4:
                node.op = dense(op)
        elif type(op) is Neuron and FastNeuron.takes(op) and all(s is None for s in node.args[1:]):
            constant = source.op == ops.Repeat(op.steps)
            node.become(
                FastNeuron(op, constant_input=constant), source.args[0] if constant else source
            )
        elif pool := FastPool.of(node):
            node.become(pool, source)

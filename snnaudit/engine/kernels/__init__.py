"""Fast forms of a graph's float32 operations on the CPU. Images stay channels-last between them."""

from dataclasses import replace
from functools import cache

import torch

from snnaudit.engine.kernels.counts import Counts, fit_in_bytes
from snnaudit.engine.kernels.dense_synapse import DenseSynapse, GroupedSynapse
from snnaudit.engine.kernels.elementwise import FastReadout
from snnaudit.engine.kernels.event_synapse import EventSynapse, FiringSynapse
from snnaudit.engine.kernels.firing import FastNeuron
from snnaudit.engine.kernels.geometry import Geometry
from snnaudit.engine.kernels.memory import keep_freed_memory
from snnaudit.engine.kernels.pooling import FastPool
from snnaudit.engine.kernels.products import SpikeProduct
from snnaudit.engine.kernels.shortcuts import add_from_bytes, add_in_synapse
from snnaudit.engine.kernels.table_synapse import TableSynapse
from snnaudit.hardware.neuron import ChipNeuron, Readout
from snnaudit.hardware.wiring import divided
from snnaudit.network import Graph, Neuron, Node, Spikes, Synapse, ops
from snnaudit.network.graph import leaves


def choose_kernels(graph: Graph) -> None:
    """Replace ops in place. The graph then only runs: passes no longer know its leaves."""
    keep_freed_memory()
    counts, users = Counts(), graph.users()
    weighing = cache(_weighing)
    for node in graph.nodes:
        op = node.op
        if node.dtype != torch.float32 or not node.inputs or node in counts:
            continue
        source = node.inputs[0]
        if 0 in source.shape + node.shape:
            continue
        if type(op) is Synapse and DenseSynapse.takes(op):
            spikes = source.spikes if fit_in_bytes(source.spikes) else None
            fast, in_bytes = weighing(op, source.shape, spikes, _steps(node), source in counts)
            node.become(fast, counts[source] if in_bytes else source)
        elif type(op) is Synapse:
            node.op = GroupedSynapse(op)
        elif source in counts and SpikeProduct.takes(node):
            assert source.spikes is not None
            node.become(SpikeProduct(source.spikes.unit), counts[source], node.args[1])
        elif isinstance(op, Neuron):
            _fire_fast(node, op, users, counts)
        elif isinstance(op, Readout) and op.lossless and source.dtype == torch.float32:
            sums, divisor = source.args if source.op is divided else (source, 1)
            node.become(FastReadout(op, divisor), sums)
        elif not add_in_synapse(node, users, counts):
            counts.follow(node)
            if pool := FastPool.of(node):
                node.become(pool, source)
            elif node not in counts:
                add_from_bytes(node)


def _weighing(
    synapse: Synapse, shape: tuple[int, ...], spikes: Spikes | None, steps: int, has_bytes: bool
) -> tuple[EventSynapse | TableSynapse | DenseSynapse, bool]:
    """The cheapest form, and whether it takes bytes."""
    geometry = Geometry(synapse, shape)
    if spikes:
        events = EventSynapse.cycles(geometry, spikes, steps)
        tables, dense = TableSynapse.cycles(geometry, spikes), DenseSynapse.cycles(geometry)
        if tables < min(events, dense):
            return TableSynapse(geometry, spikes), True
        if events < dense:
            return EventSynapse(geometry, spikes, steps), True
    return DenseSynapse(geometry, spikes.unit if spikes and has_bytes else 1), has_bytes


def _steps(node: Node) -> int:
    """How many a synapse takes at once, if time is the slowest part of its first axis.

    A synapse that sums over time has no such axis, though its input does.
    """
    time = node.time
    return time.size if time and (time.dim, time.size * time.inner) == (0, node.shape[0]) else 1


def _fire_fast(node: Node, neuron: Neuron, users: dict[Node, list[Node]], counts: Counts) -> None:
    picks = [user for user in users[node] if user.op == ops.Pick(0)]
    in_bytes = all(fit_in_bytes(pick.spikes) for pick in picks)
    drive, *state = node.args
    if isinstance(neuron, ChipNeuron):
        node.op = replace(neuron, in_bytes=in_bytes)
    elif FastNeuron.takes(neuron, node.shape) and all(before is None for before in state):
        constant = drive.op == ops.Repeat(neuron.steps)
        fast = FastNeuron(neuron, constant_input=constant, in_bytes=in_bytes)
        alike = not leaves(vars(neuron.dynamics), torch.Tensor)
        alone = isinstance(drive.op, EventSynapse) and drive.op.fuses and users[drive] == [node]
        if in_bytes and alike and alone and drive.op.steps == neuron.steps:
            node.become(FiringSynapse(drive.op, fast.constants()), *drive.args)
        else:
            node.become(fast, drive.args[0] if constant else drive)
    else:
        return
    for pick in picks if in_bytes else ():
        counts.fired(pick)

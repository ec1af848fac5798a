"""Each image's spikes: firing rates, first spikes and synaptic operations, layer by layer."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled
from snnaudit.engine.kernels.memory import in_memory_order
from snnaudit.hardware.wiring import INHIBITORY
from snnaudit.network import Graph, Neuron, Node, OperationCounter, has_operations
from snnaudit.network.axes import split

FIRING_RATE, FIRST_SPIKE, OPERATIONS = "firing rate", "first spike", "operations"


class Meter:
    """What to watch in a graph. Make it before kernels are chosen."""

    def __init__(self, graph: Graph) -> None:
        self.images = graph.batch_size
        self.neurons: dict[Node, Neuron] = {}
        self._synapses: dict[Node, OperationCounter] = {}
        for node in graph.nodes:
            if isinstance(node.op, Neuron) and node.op.dynamics.fires != "never":
                self.neurons[node] = node.op
            # A synapse that a chip splits by sign is still one synapse.
            elif has_operations(node) and not node.layer.endswith(INHIBITORY):
                self._synapses[node] = OperationCounter(node, self.images)
        self.neuron_layers = tuple(dict.fromkeys(node.layer for node in self.neurons))
        self.synapse_layers = tuple(dict.fromkeys(node.layer for node in self._synapses))

    @cached_property
    def counters(self) -> dict[Node, list[tuple[str, OperationCounter]]]:
        """By the node that each synapse reads, which its kernel may have changed."""
        counters = defaultdict(list)
        for node, counter in self._synapses.items():
            counters[node.inputs[0]].append((node.layer, counter))
        return counters

    def start(self) -> "Reading":
        return Reading(self)


class Reading:
    """The tallies of one batch."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._operations: dict[str, Any] = defaultdict(int)
        self._layers = {layer: _Tally(meter.images) for layer in meter.neuron_layers}

    def observe(self, node: Node, value: Any) -> None:
        for layer, counter in self._meter.counters.get(node, ()):
            in_bytes = value.dtype == torch.uint8
            found = counter.of_counts(_summed(value, counter.dim)) if in_bytes else counter(value)
            self._operations[layer] = self._operations[layer] + found
        if neuron := self._meter.neurons.get(node):
            spikes, size = value[0], neuron.dynamics.spike_size
            if spikes.dtype != torch.uint8:
                spikes = (spikes / size).round_().int()
            by_step = split(spikes, node.batch).unflatten(1, (neuron.steps, -1))
            # Steps that come in separate calls must number their neurons alike.
            if node.step is None:
                by_step = in_memory_order(by_step, kept=2)[0]
            rows = by_step.transpose(0, 1).flatten(2).contiguous().cpu().numpy()
            self._layers[node.layer].add(rows, first_step=node.step or 0)

    def values(self) -> dict[str, Tensor]:
        """[images, layers] each. A layer that never fires has no first spike: NaN."""
        meter = self._meter
        sums = [(torch.from_numpy(tally.sums), tally.chances) for tally in self._layers.values()]
        columns = {
            FIRING_RATE: [spikes / chances for (spikes, _, _), chances in sums],
            FIRST_SPIKE: [first_steps / active for (_, active, first_steps), _ in sums],
            OPERATIONS: [self._operations[layer] for layer in meter.synapse_layers],
        }
        empty = torch.empty(meter.images, 0)
        return {
            name: torch.stack(row, 1).float() if row else empty for name, row in columns.items()
        }


class _Tally:
    """One layer."""

    def __init__(self, images: int) -> None:
        self.sums = np.zeros((3, images))
        """For each image: spikes, neurons that fired, and the sum of their first spikes' steps."""
        self.chances = 0
        """Neurons times steps."""
        self._fired: ndarray = np.zeros((images, 0), np.uint8)

    def add(self, spikes: ndarray, first_step: int) -> None:
        """`spikes` is [steps, images, neurons]."""
        if not first_step or self._fired.shape != spikes.shape[1:]:
            self._fired = np.zeros(spikes.shape[1:], np.uint8)
        self.chances += spikes.shape[0] * spikes.shape[2]
        _tally(spikes, first_step, self._fired, self.sums)


@compiled
def _tally(spikes: ndarray, first_step: int, fired: ndarray, sums: ndarray) -> None:
    for image in range(spikes.shape[1]):
        before = fired[image]
        for step in range(len(spikes)):
            now = spikes[step, image]
            count = new = np.uint32(0)
            for n in range(len(now)):
                after = np.uint8(before[n] | (now[n] != 0))
                count, new = (
                    np.uint32(count + np.uint32(now[n])),
                    np.uint32(new + (after ^ before[n])),
                )
                before[n] = after
            sums[0, image] += count
            sums[1, image] += new
            sums[2, image] += new * (first_step + step + 1)


def _summed(counts: Tensor, dim: int) -> Tensor:
    """torch is slow to sum bytes."""
    rows = counts.movedim(dim, -1).contiguous()
    totals = torch.empty(rows.shape[:-1], dtype=torch.float64)
    _sum_rows(rows.view(-1, rows.shape[-1]).numpy(), totals.view(-1).numpy())
    return totals


@compiled
def _sum_rows(rows: ndarray, totals: ndarray) -> None:
    for number in range(len(rows)):
        total = np.uint32(0)
        for n in range(rows.shape[1]):
            total = np.uint32(total + rows[number, n])
        totals[number] = total

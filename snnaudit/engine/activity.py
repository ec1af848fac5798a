"""Each image's spikes: firing rates, first spikes and synaptic operations, layer by layer."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from snnaudit.network import Axis, Graph, Neuron, Node, count_operations, has_operations
from snnaudit.network.axes import split

FIRING_RATE, FIRST_SPIKE, OPERATIONS = "firing rate", "first spike", "operations"


class Meter:
    """What to watch in a graph. It holds the nodes as they were before kernels were chosen."""

    def __init__(self, graph: Graph) -> None:
        self.images = graph.batch_size
        twins = dict(zip(graph.nodes, graph.copy().nodes, strict=True))
        self.neurons = {
            node: twin.op
            for node, twin in twins.items()
            if isinstance(twin.op, Neuron) and twin.op.dynamics.fires != "never"
        }
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node, twin in twins.items():
            if has_operations(node):
                self.readers[node.inputs[0]].append(twin)
        self.neuron_layers = tuple(dict.fromkeys(node.layer for node in self.neurons))
        self.synapse_layers = tuple(dict.fromkeys(n.layer for n in twins if has_operations(n)))

    def start(self) -> "Reading":
        return Reading(self)


class Reading:
    """The tallies of one batch."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._operations: dict[str, Any] = defaultdict(int)
        self._layers: dict[str, _Tally] = defaultdict(_Tally)

    def observe(self, node: Node, value: Any) -> None:
        meter = self._meter
        for reader in meter.readers.get(node, ()):
            counts = count_operations(reader, value, meter.images)
            self._operations[reader.layer] += counts.cpu()
        if neuron := meter.neurons.get(node):
            spikes = value[0]
            if isinstance(size := neuron.dynamics.spike_size, Tensor) or size != 1:
                spikes = spikes / size
            steps = spikes.chunk(neuron.steps)
            self._layers[node.layer].add(steps, node.batch, fresh=node.step in (None, 0))

    def values(self) -> dict[str, Tensor]:
        """[images, layers] each."""
        meter = self._meter
        tallies = [self._layers[layer] for layer in meter.neuron_layers]
        columns = {
            FIRING_RATE: [tally.spikes / tally.chances for tally in tallies],
            FIRST_SPIKE: [tally.first_steps / tally.active for tally in tallies],
            OPERATIONS: [self._operations[layer] for layer in meter.synapse_layers],
        }
        empty = torch.empty(meter.images, 0)
        return {name: torch.stack(row, 1) if row else empty for name, row in columns.items()}


class _Tally:
    """One layer, by image."""

    def __init__(self) -> None:
        self.spikes: Any = 0
        self.chances = 0
        """Neurons times steps."""
        self.active: Any = 0
        """Neurons that have fired."""
        self.first_steps: Any = 0
        """The sum of their first spikes' steps."""
        self._step = 0
        self._fired: Tensor | None = None
        self._count: Any = 0

    def add(self, steps: tuple[Tensor, ...], batch: Axis | None, *, fresh: bool) -> None:
        if fresh or self._fired is None or self._fired.shape != split(steps[0], batch).shape:
            self._step, self._fired, self._count = 0, None, 0
        for spikes in (split(step, batch) for step in steps):
            neurons = tuple(range(1, spikes.ndim))
            self._step += 1
            self.spikes += spikes.sum(neurons)
            self.chances += spikes[0].numel()
            fired = spikes.clamp(max=1)
            self._fired = (
                fired if self._fired is None else torch.maximum(fired, self._fired, out=fired)
            )
            newly = self._fired.sum(neurons) - self._count
            self._count += newly
            self.active += newly
            self.first_steps += self._step * newly

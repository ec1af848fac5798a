"""The one intermediate form: a graph of torch operations, synapses and neurons."""

from snnaudit.network.axes import find_axes, sum_by_image
from snnaudit.network.capturing import capture
from snnaudit.network.graph import Axis, Graph, Node, Spikes
from snnaudit.network.neuron import Dynamics, Firing, Neuron, NeuronLayer
from snnaudit.network.operations import OperationCounter, has_operations
from snnaudit.network.runner import Runner, filled_batches, run
from snnaudit.network.spikes import find_spikes
from snnaudit.network.steps import first_steps, scores_after
from snnaudit.network.synapse import BlackBox, Synapse

__all__ = [
    "Axis",
    "BlackBox",
    "Dynamics",
    "Firing",
    "Graph",
    "Neuron",
    "NeuronLayer",
    "Node",
    "OperationCounter",
    "Runner",
    "Spikes",
    "Synapse",
    "capture",
    "filled_batches",
    "find_axes",
    "find_spikes",
    "first_steps",
    "has_operations",
    "run",
    "scores_after",
    "sum_by_image",
]

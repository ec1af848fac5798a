"""Time a training step against the same network made of SpikingJelly's neurons.

    python benchmarks/training_step.py [BASELINE]...

Both sides have the same weights, batch, loss and optimiser, and compute the first convolution
once. SpikingJelly runs in multi-step mode, in both memory formats; the faster one counts.
"""

import copy
import sys
import time
from functools import partial

import torch
from spikingjelly.activation_based import neuron, surrogate

from snnaudit import zoo
from snnaudit.training import BASELINES
from snnaudit.training.loop import Loop
from snnaudit.training.losses import TaskLoss
from snnaudit.zoo.neurons import IF, LIF, Spiking

ROUNDS = 7
CPU = torch.device("cpu")


class Jelly(Spiking):
    """SpikingJelly's neuron in the place of ours."""

    def __init__(self, ours):
        super().__init__(ours.steps)
        kind, slope = partial(neuron.LIFNode, decay_input=False), surrogate.PiecewiseQuadratic(1.0)
        if isinstance(ours, IF):
            kind, slope = neuron.IFNode, surrogate.ATan(2.0)
        elif isinstance(ours, LIF):
            kind, slope = (
                partial(neuron.LIFNode, v_threshold=ours.threshold),
                surrogate.Sigmoid(4.0),
            )
        self.node = kind(surrogate_function=slope, detach_reset=ours.detaches_reset, step_mode="m")

    def forward(self, x):
        self.node.reset()
        return self.node(x.unflatten(0, (self.steps, -1))).flatten(0, 1)


def in_spikingjelly(model):
    model = copy.deepcopy(model)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Spiking):
            model.set_submodule(name, Jelly(layer))
    return model


def measure(name):
    """Return the least CPU time of our step and of SpikingJelly's, in seconds."""
    baseline, plan = BASELINES[name], BASELINES[name].small
    torch.manual_seed(0)
    task = zoo.Task(classes=2, size=(plan.size, plan.size))
    model = zoo.build(baseline.architecture, plan.settings, task)
    images = torch.randn(plan.batch_size, 3, plan.size, plan.size)
    labels = torch.randint(2, (plan.batch_size,))
    steps = []
    for network, layout in (
        (model, torch.channels_last),
        (in_spikingjelly(model), torch.channels_last),
        (in_spikingjelly(model), torch.contiguous_format),
    ):
        loop = Loop(network, TaskLoss(tet=baseline.tet), plan, 0, CPU)
        network.to(memory_format=layout)
        steps.append(partial(loop.step, images.contiguous(memory_format=layout), labels, labels))
    ours, *theirs = (step() for step in steps)
    # In float32 a few spikes differ, and the difference spreads.
    assert all(abs(loss - ours) < 0.05 for loss in theirs), "the networks are not the same"
    times = [[timed(step) for step in steps] for _ in range(ROUNDS)]
    ours, *theirs = map(min, zip(*times, strict=True))
    return ours, min(theirs)


def timed(step):
    start = time.process_time()
    step()
    return time.process_time() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{'baseline':12}{'snnaudit':>11}{'SpikingJelly':>15}{'ratio':>7}")
    for name in sys.argv[1:] or ("vggsnn", "sew-resnet", "srn19", "spikformer", "sdt-v1"):
        ours, theirs = measure(name)
        print(f"{name:12}{1000 * ours:8.0f} ms{1000 * theirs:12.0f} ms{theirs / ours:7.2f}")

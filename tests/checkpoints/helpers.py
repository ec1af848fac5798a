from dataclasses import dataclass, field

import torch

from snnaudit.checkpoints import load_model
from snnaudit.network import Neuron, capture, run
from snnaudit.network.precision import Float64, float64_copy

STEPS, SIDE, CLASSES = 6, 8, 3
PIXELS = 3 * SIDE * SIDE
LOOP = "tests.checkpoints.styles.snntorch_nets:Loop"


def card(**changes):
    values = {"timesteps": STEPS, "target": "shape", "classes": ["a", "b", "c"]}
    values["input"] = {"size": SIDE, "mean": 0, "std": 1} | changes.pop("input", {})
    return {key: value for key, value in (values | changes).items() if value is not None}


def images(count=5, channels=3):
    seeded = torch.Generator().manual_seed(count)
    return torch.rand(count, channels, SIDE, SIDE, generator=seeded)


def lively(build):
    """A seeded network with weights large enough for every layer to fire."""
    torch.manual_seed(1)
    network = build()
    for name, parameter in network.named_parameters():
        if name.endswith("weight") and parameter.ndim > 1:
            parameter.data = parameter.data * 4 + 0.5 / parameter[0].numel()
    return network.eval()


def repeated(x):
    return x.unsqueeze(0).repeat(STEPS, *[1] * x.ndim)


@dataclass
class Style:
    build: object
    evaluate: object
    """The author's own loop, from a fresh network and images to class scores."""
    time: str
    card: dict = field(default_factory=dict)


def own_scores(style, x):
    network = float64_copy(lively(style.build))
    with Float64().active():
        return style.evaluate(network, x.double())


def assert_captured_exactly(style, batches=(1, 3, STEPS)):
    """Capture itself compares each layer's spikes with the original's, or raises."""
    loaded = load_model(lively(style.build), card=card(**style.card))
    assert loaded.card.forward.time == style.time
    for batch in batches:
        x = images(batch).double()
        graph = capture(loaded.module, x, dtype=torch.float64)
        assert graph.batch_size == batch
        assert graph.find(Neuron) and not graph.unreached
        assert graph.timesteps == STEPS
        expected = own_scores(style, x)
        torch.testing.assert_close(run(graph, x, range(batch))["scores"], expected)
    assert len(expected.unique(dim=0)) > 1, "a silent network would pass any comparison"


def origins(loaded):
    return {setting.name: setting.origin for setting in loaded.info.settings}

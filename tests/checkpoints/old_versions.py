"""Run by test_old_versions with one old framework first on the path."""

import sys
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.network import capture, run
from tests.checkpoints.helpers import (
    PIXELS,
    STEPS,
    Style,
    assert_captured_exactly,
    card,
    images,
    lively,
    own_scores,
    repeated,
)


def dense(first, second):
    return nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, 12), first, nn.Linear(12, 3), second)


def looped(net, x):
    return sum(net(x) for _ in range(STEPS))


def multi_step(backend="torch"):
    if not find_spec("spikingjelly.activation_based"):
        from spikingjelly.clock_driven import layer, neuron

        first = neuron.MultiStepLIFNode(v_reset=None, backend=backend)
        second = neuron.MultiStepParametricLIFNode(backend=backend)
    else:
        from spikingjelly.activation_based import layer, neuron

        first = neuron.LIFNode(v_reset=None, step_mode="m", backend=backend)
        second = neuron.ParametricLIFNode(step_mode="m", backend=backend)
    stem = layer.SeqToANNContainer(nn.Conv2d(3, 4, 3), nn.Flatten())
    return nn.Sequential(stem, first, nn.Linear(144, 3), second)


def on_cupy():
    return multi_step("cupy")


def check(style, folder, pickles=True):
    assert_captured_exactly(style, batches=[4])
    if pickles:
        used = lively(style.build)
        style.evaluate(used, images(4) * 3)
        torch.save(used, folder / "whole.pt")
        check_file(style, folder / "whole.pt")


def check_file(style, path, source=None):
    x = images(4).double()
    graph = capture(load_model(path, card=card(), source=source).module, x, dtype=torch.float64)
    assert not graph.unreached
    torch.testing.assert_close(run(graph, x, range(4))["scores"], own_scores(style, x))


def spikingjelly(folder):
    style = Style(multi_step, lambda net, x: net(repeated(x)).sum(0), "time-first")
    check(style, folder)
    torch.save(lively(multi_step).state_dict(), folder / "weights.pt")
    check_file(style, folder / "weights.pt", source=f"{__file__}:on_cupy")
    neuron = sys.modules[type(multi_step()[1]).__module__]
    check(Style(lambda: dense(neuron.LIFNode(), neuron.IFNode()), looped, "loop"), folder)


def snntorch(folder):
    import snntorch as snn

    from tests.checkpoints.styles.snntorch_nets import Loop

    def restarted(net, x):
        for layer in (net[2], net[4]):
            layer.mem = layer.init_leaky()
        return looped(net, x)

    for reset in ("subtract", "zero"):
        hidden = {"beta": 0.8, "init_hidden": True, "reset_mechanism": reset}
        check(
            Style(lambda o=hidden: dense(snn.Leaky(**o), snn.Leaky(**o)), restarted, "loop"), folder
        )
        by_hand = Style(
            lambda r=reset: Loop(reset_mechanism=r), lambda n, x: n(x)[0].sum(0), "inside"
        )
        check(by_hand, folder, pickles=False)


if __name__ == "__main__":
    name = sys.argv[1].partition("==")[0]
    assert sys.argv[1] in __import__(name).__file__
    {"snntorch": snntorch, "spikingjelly": spikingjelly}[name](Path(sys.argv[2]))

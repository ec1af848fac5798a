"""Small networks of every shape that lowering must handle."""

from functools import cache

import torch
from torch import nn

from snnaudit.hardware import load_profile, lower
from snnaudit.network import Dynamics, capture, run
from tests.network.models import LEAKY, Attention, Lif, Loop, MultiStep, T, built, pictures

UNIT_PIXELS = ((0.0,), (1.0,))


def unit(inputs, outputs, size=3, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):
    """A shortcut of spikes, a projected one, a sum of spikes, and a real-valued shortcut."""

    def __init__(self, dynamics=LEAKY):
        super().__init__()
        self.stem, self.same, self.wide = unit(3, 6), unit(6, 6), unit(6, 8, stride=2)
        self.project, self.sew, self.carried = unit(6, 8, 1, 2), unit(8, 8), unit(8, 8)
        self.branch, self.head = unit(8, 8, 1), nn.Linear(8, 2)
        self.lifs = nn.ModuleList(Lif(dynamics=dynamics) for _ in range(6))

    def forward(self, x):
        x = self.lifs[0](self.stem(torch.cat([x] * T)))
        x = self.lifs[1](self.same(x) + x)
        x = self.lifs[2](self.wide(x) + self.project(x))
        x = self.carried(x + self.lifs[3](self.sew(x)))
        x = self.lifs[5](x + self.branch(self.lifs[4](x)))
        return self.head(x.mean((2, 3))).unflatten(0, (T, -1)).mean(0)


def by_channel(low, high):
    return torch.linspace(low, high, 8).view(8, 1, 1)


class Stack(nn.Module):
    def __init__(self, dynamics):
        super().__init__()
        self.first, self.second, self.head = unit(3, 8), unit(8, 8, stride=2), nn.Linear(128, 2)
        self.lif1, self.lif2 = Lif(dynamics=dynamics), Lif(dynamics=dynamics)

    def forward(self, x):
        x = self.lif2(self.second(self.lif1(self.first(torch.cat([x] * T)))))
        return self.head(x.flatten(1)).unflatten(0, (T, -1)).mean(0)


class Chain(nn.Module):
    def __init__(self, *units):
        super().__init__()
        self.layers = nn.Sequential(*(part for one in units for part in (one, Lif())))

    def forward(self, x):
        return self.layers(torch.cat([x] * T)).unflatten(0, (T, -1)).mean((0, 3, 4))[:, :2]


class Pooled(nn.Module):
    """Thousands of lines with weights of one sign meet in each output."""

    def __init__(self, fires):
        super().__init__()
        self.first, self.lif, self.head = unit(3, 128), Lif(), nn.Linear(128, 2)
        self.last = Lif() if fires else nn.Identity()
        self.head.weight.data.abs_()

    def forward(self, x):
        x = self.lif(self.first(torch.cat([x] * T)))
        return self.last(self.head(x.mean((2, 3)))).unflatten(0, (T, -1)).mean(0)


NEURONS = {
    "no leak": Dynamics(),
    "halved input": Dynamics(decay=0.5, gain=0.5, threshold=0.4),
    "raised rest": Dynamics(decay=0.8, drift=0.06, reset_value=0.3, initial=0.3),
    "current": Dynamics(decay=0.7, current_decay=0.5),
    "by channel": Dynamics(
        decay=by_channel(0.0, 1.0), gain=by_channel(0.5, 1.0), threshold=by_channel(0.4, 0.9)
    ),
    "subtract": Dynamics(decay=0.9, fires=">", reset="subtract", reset_timing="after_input"),
    "several": Dynamics(fires="floor", threshold=0.5, reset="subtract", floor=-1.0),
    "graded": Dynamics(decay=0.0, fires="round", max_spikes=4, spike_size=0.25, reset="none"),
}
SHAPES = {
    "convolutional": lambda: built(MultiStep),
    "residual": lambda: built(Residual),
    "attention": lambda: built(Attention),
    "loop": lambda: built(Loop),
    "recurrent": lambda: built(Loop, feedback=True),
    "membrane readout": lambda: built(Loop, "last_membrane"),
}
MODELS = SHAPES | {name: lambda d=d: built(Stack, d) for name, d in NEURONS.items()}


def images(count=8, seed=0):
    """Whole pixel values, as a decoded picture has."""
    return (pictures(count, seed) * 255).round().float() / 255


@cache
def graph_of(name, batch=8):
    return capture(MODELS[name](), images(batch))


def lowered(name, profile, batch=8, exempt=(), **limits):
    profile = load_profile(profile)
    profile = profile.vary(profile.name, limits=profile.limits.given | limits, exempt=exempt)
    calibration = [images(10, seed=5)]
    return lower(graph_of(name, batch), profile, calibration=calibration, normalisation=UNIT_PIXELS)


def spikes_of(graph, batch=None):
    """Each layer's spikes at all steps."""
    found = {}

    def keep(node, value):
        if hasattr(value, "spikes"):
            found.setdefault(node.layer, []).append(value.spikes.flatten())

    with torch.no_grad():
        run(graph, images() if batch is None else batch, observe=keep)
    return {layer: torch.cat(steps) for layer, steps in found.items()}


def calibrated_in_the_dark():
    """Its first layer fires with brightness, so brighter images overfill the second's buffers."""
    first = nn.Conv2d(3, 8, 1, bias=False)
    nn.init.constant_(first.weight, 0.5)
    graph = capture(built(Chain, first, unit(8, 8)), images())
    return lower(graph, load_profile("spinnaker-calibrated"), calibration=[images(2) * 0.28])


def deployed(replay, operations=None):
    totals = {name: float(v.sum()) for name, v in run(replay.graph, images()).items()}
    return replay.outline.deployment("faces", totals, operations or {}, 8)


def rows(replay):
    return {(row.layer, row.kind): row for row in deployed(replay).layers}

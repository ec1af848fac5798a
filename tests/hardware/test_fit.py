"""Whether a model fits a chip."""

import pytest
import torch
from torch import nn

from snnaudit.hardware import load_profile, lower
from snnaudit.network import capture
from tests.hardware.networks import (
    Chain,
    deployed,
    graph_of,
    images,
    lowered,
    unit,
)
from tests.network.models import built


def test_a_model_beyond_the_capacity_does_not_fit():
    found = deployed(lowered("convolutional", "spinnaker"))
    assert (found.fits, found.fit_detail) == (
        True,
        "642 neurons on 4 of 808 cores, and 37,120 of 1,610,612,736 synapses. "
        "No vendor's mapper was run.",
    )
    profile = load_profile("spinnaker")
    for change in ({"cores": 3}, {"synapses": 37_119}):
        small = profile.model_copy(update={"capacity": profile.capacity.model_copy(update=change)})
        assert not deployed(lower(graph_of("convolutional"), small)).fits


@pytest.mark.parametrize(
    ("sizes", "fits", "detail"),
    [
        ([(4, 4)] * 9, True, "9 of 9 layers"),
        ([(4, 4)] * 10, False, "9 of 10 layers"),
        ([(4, 64), (64, 64), (64, 33), (33, 64)], False, "3 of 4 layers"),
        ([(4, 65), (65, 64)], False, "65 Ki weights"),
        ([(4, 4, 3, 3)], False, "stride"),
    ],
)
def test_specks_cores(sizes, fits, detail):
    model = built(Chain, unit(3, 4), *(unit(*size) for size in sizes))
    found = lower(capture(model, images(2)), load_profile("speck")).outline.deployment(
        "", {}, {}, 2
    )
    assert found.fits == fits
    assert detail in found.fit_detail


@pytest.mark.parametrize(
    ("layers", "fault"),
    [
        ((nn.AvgPool2d(2), unit(4, 4)), None),
        ((nn.ZeroPad2d(1), unit(4, 4)), "padded outside"),
        ((nn.AvgPool2d(3), unit(4, 4)), "pooling"),
        ((nn.AvgPool2d(2, 1), unit(4, 4)), "pooling"),
        ((nn.AvgPool2d(2), nn.Flatten(), nn.Linear(1024, 4), nn.Unflatten(1, (4, 1, 1))), None),
        ((nn.Flatten(), nn.Linear(4096, 4), nn.Unflatten(1, (4, 1, 1))), "at most 16"),
    ],
)
def test_specks_pooling_and_dense_layers(layers, fault):
    graph = capture(Chain(unit(3, 4), nn.Sequential(*layers)).eval(), torch.rand(2, 3, 32, 32))
    found = lower(graph, load_profile("speck")).outline.deployment("", {}, {}, 2)
    assert found.fits == (fault is None)
    assert (fault or "1 of 1") in found.fit_detail


def test_spinnaker2s_neurons_and_synapses_share_its_memory():
    found = deployed(lowered("convolutional", "spinnaker2"))
    assert f"2,560 of {14_548_992 - 4 * 642:,} synapses" in found.fit_detail

"""What the report says of each layer on a chip."""

import pytest
import torch
from torch import nn

from snnaudit import SnnauditError
from snnaudit.engine import Machine
from snnaudit.engine.activity import OPERATIONS
from snnaudit.hardware import load_profile, lower
from snnaudit.network import capture
from snnaudit.zoo.neurons import LIF
from tests.hardware.networks import (
    Chain,
    calibrated_in_the_dark,
    deployed,
    graph_of,
    images,
    lowered,
    rows,
    unit,
)
from tests.network.models import built


def test_the_table_says_what_stays_on_the_host_and_why():
    table = rows(lowered("attention", "loihi2"))
    on_host = {key: row.reason for key, row in table.items() if row.place == "host"}
    assert on_host == {
        ("embed", "synapse"): "its input is real-valued",
        ("model", "product"): "no stock synapse multiplies two activations",
        ("head", "synapse"): "its input is a count that the host makes, not spikes in time",
    }
    assert "the host writes its input" in table["lifs.4", "neuron"].reason
    assert 200 < table["linears.0", "synapse"].weight_levels <= 255

    table = rows(lowered("residual", "loihi2"))
    assert table["carried.0", "synapse"].reason == "the host reads its sums"
    assert table["project.0", "synapse"].reason == ""
    pools = [rows(lowered("loop", chip))["model", "pool"].place for chip in ("loihi2", "speck")]
    assert pools == ["chip", "host"]
    assert rows(lowered("membrane readout", "loihi2"))["cell3", "neuron"].place == "host"


def test_the_share_on_the_chip_follows_the_operations():
    operations = {"first.0": 100.0, "second.1": 250.0, "head": 50.0}
    assert deployed(lowered("convolutional", "loihi2"), operations).chip_share == 0.75
    assert deployed(lowered("convolutional", "speck"), operations).chip_share == 0.625


class OwnWeights(nn.Module):
    """Applies its weights itself, after a first layer of any kind."""

    def __init__(self, first, features):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.one, self.two = first, LIF(2), LIF(2)
        self.hidden, self.out = (nn.Parameter(torch.randn(*s)) for s in ((8, features), (2, 8)))

    def forward(self, x):
        spikes = self.one(4 * self.first(x).flatten(1).repeat(2, 1))
        return (self.two(spikes @ self.hidden.T) @ self.out.T).unflatten(0, (2, -1)).mean(0)


class Rows(nn.LSTM):
    def forward(self, x):
        return super().forward(x.flatten(1, 2))[0]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("first", "features", "products"),
    [
        (lambda: nn.Conv2d(3, 4, 1), 4 * 64, 3 * 4 * 64),
        (lambda: nn.Conv2d(3, 4, 2, padding="same"), 4 * 64, 4 * 3 * 4 * 64),
        (lambda: nn.ConvTranspose2d(3, 4, 2, 2), 4 * 256, 4 * 3 * 4 * 64),
        (lambda: Rows(8, 5, batch_first=True), 24 * 5, 24 * 4 * 5 * (8 + 5)),
    ],
    ids=["synapse", "uneven padding", "transposed", "recurrent"],
)
def test_weights_of_any_kind_count_where_they_run(first, features, products):
    replay = lower(capture(OwnWeights(first(), features), images()), load_profile("loihi2"))
    machine = Machine(replay.graph)
    counted = machine(images(), measure=True)[OPERATIONS].mean(0).tolist()
    found = deployed(replay, dict(zip(machine.meter.synapse_layers, counted, strict=True)))
    synapses = [row for row in found.layers if row.kind == "synapse"]
    places = [("first", "host"), ("model", "chip"), ("model#2", "chip")]
    assert [(row.layer, row.place) for row in synapses] == places
    assert counted[0] == products
    assert found.chip_share == pytest.approx(1 - products / sum(counted))


@pytest.mark.parametrize(
    ("name", "profile", "difference"),
    [
        ("subtract", "loihi2", "resets to rest instead of subtracting"),
        ("subtract", "spinnaker", "fires at its threshold, not only above it"),
        ("subtract", "spinnaker2", "resets at once, not a step later"),
        ("halved input", "loihi2", "fires above its threshold, not at it"),
        ("halved input", "speck", "has no leak"),
        ("no leak", "spinnaker", "must leak, so it has the longest time constant"),
        ("several", "loihi2", "fires at most once a step"),
        ("current", "speck", "has no synaptic current"),
        ("current", "spinnaker", "gets its current from the host"),
    ],
)
def test_a_stock_neuron_that_differs_is_named(name, profile, difference):
    assert any(difference in note for note in deployed(lowered(name, profile)).notes)


def test_calibration_buys_weight_levels_and_counts_what_saturates():
    default, calibrated = (
        lowered("convolutional", p) for p in ("spinnaker", "spinnaker-calibrated")
    )
    levels = [rows(replay)["second.1", "synapse"].weight_levels for replay in (default, calibrated)]
    assert levels[1] > 3 * levels[0]
    wide = capture(built(Chain, unit(3, 64), unit(64, 4)), images())
    assert "spinnaker-calibrated" in deployed(lower(wide, default.profile)).advice
    assert deployed(default).advice is deployed(calibrated).advice is None
    assert rows(calibrated)["lif2", "neuron"].saturations == 0

    assert rows(calibrated_in_the_dark())["layers.3", "neuron"].saturations > 100
    with pytest.raises(SnnauditError, match="--calibration-data"):
        lower(graph_of("convolutional"), calibrated.profile)


def test_with_every_neuron_on_the_host_the_neurons_were_not_reached():
    found = deployed(lowered("graded", "loihi2"))
    assert (found.neurons_reached, found.evidence) == (False, "approximate")
    assert "2 of 2 firing layers ran on the host, in float." in found.notes
    assert deployed(lowered("membrane readout", "loihi2")).neurons_reached

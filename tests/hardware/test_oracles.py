"""The replay against what we did not write: Lava, and sPyNNaker's firmware and board."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from snnaudit.hardware import load_profile, lower
from snnaudit.hardware.chips import loihi2, spinnaker
from snnaudit.hardware.chips.chip import exact
from snnaudit.hardware.chips.spinnaker import ONE, decay_of
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.oracles import recording as recordings
from snnaudit.hardware.oracles.environment import python_in
from snnaudit.hardware.oracles.firmware import DECAY, Core, Firmware
from snnaudit.hardware.oracles.recording import connections
from snnaudit.hardware.oracles.verification import ORACLES, verify
from snnaudit.hardware.rounding import floor, rint
from snnaudit.network import Dynamics, capture
from tests.hardware.cells import Trial
from tests.hardware.networks import MODELS, Pooled, calibrated_in_the_dark, images, lowered
from tests.network.models import Lif, T, built

LAVA = pytest.param("loihi2", marks=pytest.mark.slow)


def mismatches(trial, truth, replay):
    ours = trial.recording(replay).replayed
    return (ours.spikes != truth.spikes).sum() + (ours.state != truth.state).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("chip", [LAVA, "spinnaker"])
def test_random_neurons_match_and_wrong_arithmetic_does_not(chip, seed, oracle_folder, monkeypatch):
    oracle_folder(chip)
    trial = Trial(chip, seed)
    replay = trial.replay()
    truth = ORACLES[chip]()(trial.recording(replay))
    assert mismatches(trial, truth, replay) == mismatches(trial, truth, trial.replay("replay")) == 0
    assert all(map(torch.any, replay.counts[:2])), "something saturated, and something wrapped"

    cell = trial.cell
    if chip == "loihi2":
        other_tie_rule = replace(cell, vth=cell.vth - 1 / 64)
        other_decay = replace(cell, dv=cell.dv + 1)
        monkeypatch.setattr(loihi2, "trunc", floor)
    else:
        other_tie_rule = replace(cell, v_thresh=cell.v_thresh + 1)
        other_decay = replace(cell, tau_m=rint(cell.tau_m * 1.001), cm=rint(cell.cm * 1.001))
        monkeypatch.setattr(spinnaker, "floor", rint)
    assert mismatches(trial, truth, trial.replay("replay"))
    monkeypatch.undo()
    assert mismatches(trial, truth, trial.replay("replay", other_tie_rule))
    assert mismatches(trial, truth, trial.replay("replay", other_decay))


def test_every_decay_is_the_firmwares(oracle_folder):
    oracle_folder("spinnaker")
    arguments = np.arange(1, 16 * ONE + 1)
    for tau_m in np.array_split(np.unique(ONE * ONE // arguments), 4):
        core = Core(Firmware().path, tau_m, tau_m, tau_m)
        assert decay_of(exact(tau_m)).tolist() == core.neurons[:, DECAY].tolist()


class Random(nn.Module):
    """Convolutions of any geometry, with random neurons."""

    def __init__(self, seed):
        super().__init__()
        random = np.random.default_rng(seed)

        def pair(low, high):
            return tuple(map(int, random.integers(low, high, 2)))

        def neuron():
            decay, current, threshold = map(float, random.uniform(0.1, 1, 3))
            current = current if random.random() < 0.5 else None
            return Lif(dynamics=Dynamics(decay=decay, current_decay=current, threshold=threshold))

        geometry = (pair(1, 4), pair(1, 3), pair(0, 3), pair(1, 3), int(random.choice([1, 2, 4])))
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), neuron()),
            *(nn.Conv2d(4, 8, *geometry), nn.BatchNorm2d(8), neuron(), nn.Flatten(2)),
            nn.Conv1d(8, 2, 2, 2, 1),
        )

    def forward(self, x):
        return self.layers(torch.cat([x] * T)).unflatten(0, (T, -1)).mean((0, 3))


def assert_verified(replay):
    found = verify(replay, images(9))
    assert found.mismatches == 0
    assert not found.silent_layers
    assert len(found.layers) == len(replay.layers)
    return found


@pytest.mark.parametrize(
    ("chip", "seed"),
    [pytest.param("loihi2", seed, marks=pytest.mark.slow) for seed in range(3)]
    + [("spinnaker", seed) for seed in range(8)],
)
def test_random_networks_match(chip, seed, oracle_folder):
    oracle_folder(chip)
    assert_verified(lower(capture(built(Random, seed), images(4)), load_profile(chip)))


@pytest.mark.parametrize(
    ("profile", "name"),
    [pytest.param("loihi2", n, marks=pytest.mark.slow) for n in ("residual", "recurrent", "graded")]
    + [("spinnaker-calibrated", name) for name in MODELS],
)
def test_every_kind_of_network_matches(profile, name, oracle_folder):
    oracle_folder(load_profile(profile).chip)
    assert_verified(lowered(name, profile))


@pytest.mark.slow
@pytest.mark.parametrize("fires", [False, True])
def test_lava_scales_a_wide_sum_down_as_we_do(fires, oracle_folder):
    oracle_folder("loihi2")
    found = assert_verified(lower(capture(built(Pooled, fires), images()), load_profile("loihi2")))
    assert bool(found.layers[-1].spikes) == fires


def test_saturated_buffers_and_blocks_of_neurons_match(oracle_folder, monkeypatch):
    oracle_folder("spinnaker")
    replay = calibrated_in_the_dark()
    whole = assert_verified(replay)
    monkeypatch.setattr(recordings, "MAX_CONNECTIONS", 6000)
    assert assert_verified(replay) == whole


@pytest.mark.slow
def test_lava_notices_a_weight_that_the_chip_cannot_hold(oracle_folder):
    oracle_folder("loihi2")
    trial = Trial("loihi2", 0)
    trial.weights[0] += 1
    trial.x = trial.spikes @ trial.weights
    replay = trial.replay()
    assert mismatches(trial, ORACLES["loihi2"]()(trial.recording(replay)), replay)


def listed(layer, weights):
    """For each projection, line and sign: its number of inputs, and [(input, neuron, weight)]."""
    neurons = torch.arange(Layout.of(layer.nodes[0]).neurons)
    for wire in layer.wiring.wires[-1]:
        projection = layer.wiring.projections[wire.projection]
        numbers = torch.arange(1.0, projection.weight.numel() + 1).view_as(projection.weight)
        matrix = connections(layer.nodes[0], wire, projection, numbers, neurons).tocoo()
        values = weights[wire.projection].flatten().numpy()[matrix.data - 1]
        for sign in (1, -1) * projection.lines:
            mine = sign * projection.weight.flatten().numpy()[matrix.data - 1] > 0
            rows = np.stack([matrix.col, matrix.row, sign * values], 1)[mine]
            if len(rows):
                yield sign, matrix.shape[1], sorted(rows.tolist())


@pytest.mark.slow
def test_shifts_and_stored_weights_equal_the_virtual_boards(oracle_folder, tmp_path):
    python = python_in(oracle_folder("spinnaker", needs="pyNN"))
    cases = [
        *(("convolutional", "spinnaker"), ("residual", "spinnaker"), ("no leak", "spinnaker")),
        *(("recurrent", "spinnaker"), ("convolutional", "spinnaker-calibrated")),
    ]
    layers = [
        layer for case in cases for layer in lowered(*case).layers if layer.wiring.projections
    ]
    request = []
    for layer in layers:
        factor = layer.mapped.cell.offset_scale / ONE
        trained = [factor * projection.weight for projection in layer.wiring.projections]
        projections = [
            {"receptor": "excitatory" if sign > 0 else "inhibitory", "inputs": n, "connections": c}
            for sign, n, c in listed(layer, trained)
        ]
        bound = layer.observed and [factor * peak for peak in layer.observed]
        neurons = Layout.of(layer.nodes[0]).neurons
        request.append({"neurons": neurons, "projections": projections, "bound": bound})
    (tmp_path / "request").write_text(json.dumps(request))
    subprocess.run(
        [python, "-I", Path(__file__).with_name("virtual_board.py"), "request", "answer"],
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "PATH": os.defpath},
        check=True,
    )
    answers = json.loads((tmp_path / "answer").read_text())
    for layer, board in zip(layers, answers, strict=True):
        cell = layer.mapped.cell
        assert tuple(board["shifts"]) == cell.shifts
        stored = [weight * cell.unit / ONE for weight in layer.mapped.weights]
        ours = [rows for _, _, rows in listed(layer, stored)]
        assert [sorted(rows) for rows in board["weights"]] == ours

"""Loihi 2 replay against Lava's fixed-point simulator, on the FairFace sample."""

import time

from benchmarks.speed import networks
from benchmarks.speed.inference import fastest, on_all_cores
from snnaudit.checkpoints import load_model
from snnaudit.engine import capture_for_speed
from snnaudit.hardware import load_profile, lower
from snnaudit.hardware.oracles.lava import Lava
from snnaudit.hardware.oracles.recording import record

FEW, MANY = 2, 22
"""The difference between two runs leaves out the time that Lava takes to start."""


def measure(data, seconds):
    model = load_model(networks.SAMPLES / "fairface-gender.pt")
    images = networks.real_images(data, model.card.input.size, 512)
    lowered = lower(capture_for_speed(model.module, images), load_profile("loihi2"))
    _, run = on_all_cores(lowered.graph)
    run(images)
    ours, _ = fastest(run, images, seconds)

    def in_lava(count):
        recordings = [
            recording
            for layer in lowered.layers
            for recording in record(lowered.graph, layer, images[:count], lambda graph: None)
        ]
        start = time.perf_counter()
        for recording in recordings:
            if (Lava()(recording).spikes != recording.replayed.spikes).any():
                raise AssertionError("the replay differs from Lava")
        return time.perf_counter() - start

    return {"snnaudit": ours, "Lava": (MANY - FEW) / (in_lava(MANY) - in_lava(FEW))}

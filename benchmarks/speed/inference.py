"""Time one network in snnaudit and in each peer, on the same images and threads."""

import resource
import time

import torch

from benchmarks.speed import networks
from benchmarks.speed.peers import COMPILERS, FRAMEWORKS
from snnaudit.engine import Machine, capture_for_speed, in_parallel
from snnaudit.engine.activity import FIRING_RATE
from snnaudit.engine.evaluation import task_size
from snnaudit.hardware import load_profile, lower

CHIPS = ("loihi2", "spinnaker")
IMAGES = {"small": (512, 64), "paper": (16, 8), "large": (4, 2)}
"""How many are timed, and the peers' batch."""


def fastest(run, images, seconds):
    """Images per second in the best of several rounds, and the scores."""
    best, end = 0, time.perf_counter() + seconds
    while not best or time.perf_counter() < end:
        start = time.perf_counter()
        scores = run(images)
        best = max(best, len(images) / (time.perf_counter() - start))
    return best, scores


def on_all_cores(graph):
    machine = Machine(graph)

    def run(images):
        size = min(task_size(machine), -(-len(images) // torch.get_num_threads()))
        return torch.cat([part["scores"] for part in in_parallel(machine, images.split(size))])

    return machine, run


@torch.no_grad()
def measure(name, preset, data, peers, seconds):
    model, size = networks.calibrated(name, preset, data)
    count, batch = IMAGES["large" if size > 100 else preset]
    images = networks.real_images(data, size, count)

    start = time.perf_counter()
    graph = capture_for_speed(model, images)
    row = {"model": name, "preset": preset, "size": size, "capture": time.perf_counter() - start}
    machine, run = on_all_cores(graph)
    row["firing"] = machine(images[: machine.batch_size], measure=True)[FIRING_RATE].mean().item()
    speeds, agreement = {}, {}
    speeds["snnaudit"], ours = fastest(run, images, seconds)
    for chip in CHIPS:
        machine, run = on_all_cores(lower(graph, load_profile(chip)).graph)
        machine(images[:1])
        speeds[chip], _ = fastest(run, images, seconds)
    row["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    del graph, machine, run

    example = images[:batch].clone()
    for peer in peers:
        if name == networks.USERS_MODEL and peer == "SpikingJelly":
            continue
        forward = (FRAMEWORKS | COMPILERS)[peer](model, example)
        forward(example)
        speeds[peer], theirs = fastest(
            lambda x, forward=forward: torch.cat([forward(part) for part in x.split(batch)]),
            images,
            seconds,
        )
        agreement[peer] = (ours.argmax(1) == theirs.argmax(1)).float().mean().item()
    return row | {"images": count, "speeds": speeds, "agreement": agreement}

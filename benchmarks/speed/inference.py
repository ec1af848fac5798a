"""Time one network in snnaudit and in each peer, on the same images and threads."""

import resource
import time

import torch

from benchmarks.speed import networks
from benchmarks.speed.peers import COMPILERS, FRAMEWORKS, in_spikingjelly
from snnaudit.checkpoints import load_model
from snnaudit.engine import Machine, capture_for_speed, in_parallel
from snnaudit.engine.activity import FIRING_RATE
from snnaudit.hardware import load_profile, lower

CHIPS = ("loihi2", "spinnaker")
IMAGES = {"small": (1024, 64), "paper": (16, 8), "large": (4, 2)}
"""How many the peers are timed on, and their batch. snnaudit takes more if its batches need it."""
ROUNDS = 2


def fastest(run, images, seconds):
    """Images per second in the best of several rounds, and the scores."""
    speeds, end = [], time.perf_counter() + seconds
    while len(speeds) < ROUNDS or time.perf_counter() < end:
        start = time.perf_counter()
        scores = run(images)
        speeds.append(len(images) / (time.perf_counter() - start))
    return max(speeds), scores


def on_all_cores(graph):
    machine = Machine(graph)

    def run(images):
        tasks = images.split(machine.batch_size)
        return torch.cat([part["scores"] for part in in_parallel(machine, tasks)])

    return machine, run


@torch.no_grad()
def measure(name, preset, data, peers, seconds):
    model, size = networks.calibrated(name, preset, data)
    count, batch = IMAGES["large" if size > 100 else preset]
    images = networks.real_images(data, size, count)

    start = time.perf_counter()
    graph = capture_for_speed(model, images)
    row = {"model": name, "preset": preset, "size": size, "capture": time.perf_counter() - start}
    together = graph.batch_size * torch.get_num_threads()
    images = networks.real_images(data, size, together * max(-(-count // together), 4))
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
        speeds[peer], theirs = fastest(forward, images[:count], seconds)
        agreement[peer] = _agreement(ours[:count], theirs)
    return row | {"images": count, "speeds": speeds, "agreement": agreement}


@torch.no_grad()
def agreement_of(checkpoint, data, count=1000):
    """On how many images a trained model predicts what its framework does."""
    users_own = checkpoint == networks.USERS_MODEL
    model = networks.users_model() if users_own else load_model(checkpoint)
    images = networks.real_images(data, model.card.input, count)
    theirs = (model.module if users_own else in_spikingjelly(model.module)).eval()
    _, run = on_all_cores(capture_for_speed(model.module, images))
    return _agreement(run(images), torch.cat([theirs(part) for part in images.split(50)]))


def _agreement(ours, theirs):
    return int((ours.argmax(1) == theirs.argmax(1)).sum())

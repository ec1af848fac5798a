"""The networks that are timed, with BatchNorm set so that they fire as trained ones do."""

from pathlib import Path

import torch
from torch import nn

from snnaudit import zoo
from snnaudit.auditor.networks import readable_images
from snnaudit.checkpoints import LoadedModel, load_model
from snnaudit.datasets import open_for_training
from snnaudit.network import Neuron, NeuronLayer
from snnaudit.schema.card import Input
from snnaudit.training.baselines import BASELINES
from snnaudit.zoo.attention import Mixer

FIRING_RATE = 0.1
MEAN, STD = (0.5,), (0.5,)
SAMPLES = Path(__file__).parents[2] / "sample_checkpoints"
USERS_MODEL = "snntorch-sample"


def real_images(data: Path | str, size: int | Input, count: int) -> torch.Tensor:
    spec = size if isinstance(size, Input) else Input(size=size, mean=MEAN, std=STD)
    return next(readable_images(open_for_training(data, limit=count), spec, count))


def users_model() -> LoadedModel:
    folder = SAMPLES / "snntorch"
    return load_model(folder / "gender.pt", source=f"{folder / 'net.py'}:Net")


def calibrated(architecture: str, preset: str, data: Path | str) -> tuple[nn.Module, int]:
    """The model with seeded weights, and the side of its images."""
    if architecture == USERS_MODEL:
        trained = users_model()
        return trained.module, trained.card.input.size
    baseline = BASELINES[architecture]
    sizes = getattr(baseline, preset)
    task = zoo.Task(classes=2, timesteps=baseline.timesteps, size=(sizes.size, sizes.size))
    torch.manual_seed(0)
    model = zoo.build(architecture, sizes.settings, task).eval()
    calibrate(model, real_images(data, sizes.size, 2 if sizes.size > 100 else 8))
    return model, sizes.size


def calibrate(model: nn.Module, images: torch.Tensor) -> None:
    """Take each norm's statistics from `images`, then shift it until its neurons fire at 10%."""
    norms = []

    def take_statistics(norm, inputs):
        norm.running_mean, norm.running_var = inputs[0].mean((0, 2, 3)), inputs[0].var((0, 2, 3))
        norms.append(norm)

    def set_rate(layer, inputs):
        if not norms:
            return
        (x,), neuron = inputs, Neuron(layer.dynamics(), layer.steps, keeps_state=False)
        sample = x.reshape(layer.steps, -1)[:, :: max(x.numel() // 40_000, 1) | 1]
        low, high = -50.0, 50.0
        for _ in range(16):
            shift = (low + high) / 2
            rate = neuron(sample + shift).spikes.mean()
            low, high = (shift, high) if rate < FIRING_RATE else (low, shift)
        norms[-1].bias += shift
        norms.clear()
        x += shift

    on_products = {part.neuron for part in model.modules() if isinstance(part, Mixer)}
    hooks = [
        part.register_forward_pre_hook(
            set_rate if isinstance(part, NeuronLayer) else take_statistics
        )
        for part in model.modules()
        if isinstance(part, NeuronLayer | nn.BatchNorm2d) and part not in on_products
    ]
    with torch.no_grad():
        model(images)
    for hook in hooks:
        hook.remove()

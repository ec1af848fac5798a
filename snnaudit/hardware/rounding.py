"""Exact rounding that lets gradients pass straight through, so that training can use it."""

import math

import torch
from torch import Tensor


def straight_through(value: Tensor, like: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `like`."""
    return value.detach() + (like - like.detach()) if like.requires_grad else value


def rint(x: Tensor) -> Tensor:
    """To the nearest whole number, with ties to even."""
    return straight_through(torch.round(x), x)


def floor(x: Tensor) -> Tensor:
    return straight_through(torch.floor(x), x)


def trunc(x: Tensor) -> Tensor:
    return straight_through(torch.trunc(x), x)


def wrap(x: Tensor, bits: int) -> Tensor:
    """What is left of a whole number in a two's complement register."""
    return x - 2**bits * torch.floor(x.detach() / 2**bits + 0.5)


def to_levels(x: Tensor, largest: float, bits: int) -> Tensor:
    """To the nearest of the 2^bits − 1 evenly spaced values from −largest to largest."""
    step = largest / (2 ** (bits - 1) - 1) or 1.0
    return rint(x / step) * step


def with_surrogate(spikes: Tensor, v: Tensor, threshold: Tensor | float) -> Tensor:
    """The spikes, with the gradient of an arctangent that is one threshold wide."""
    spikes = spikes.to(v.dtype)
    if not v.requires_grad:
        return spikes
    width = torch.as_tensor(threshold).detach().abs().clamp(min=1e-6)
    return straight_through(spikes, torch.atan(math.pi * (v - threshold) / width) / math.pi)

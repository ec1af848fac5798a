"""From 8-bit RGB pictures to a model's input."""

import numpy as np
import torch
from torch import Tensor

from snnaudit.schema.card import Input

# Pillow's RGB to L conversion: ITU-R 601 luma in 16-bit fixed point.
_LUMA = (19595, 38470, 7471)


def normalise(pixels: np.ndarray | Tensor, spec: Input) -> Tensor:
    """Turn uint8 [n, H, W, 3] into float32 [n, C, H, W], as ToTensor and Normalize do."""
    planes = (pixels if isinstance(pixels, Tensor) else torch.tensor(pixels)).permute(0, 3, 1, 2)
    if spec.channels == "bgr":
        planes = planes.flip(1)
    elif spec.channels == "gray":
        luma = planes.new_tensor(_LUMA, dtype=torch.int32).view(3, 1, 1)
        planes = ((planes * luma).sum(1, keepdim=True) + 0x8000) >> 16
    images = planes.to(torch.float32, memory_format=torch.contiguous_format).div_(255)
    mean, std = (images.new_tensor(values).view(-1, 1, 1) for values in (spec.mean, spec.std))
    return images.sub_(mean).div_(std)

import numpy as np
import pytest
import torch
from PIL import Image

from snnaudit.checkpoints import normalise
from snnaudit.schema.card import Input

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 40, 50, 3), dtype=np.uint8)


@pytest.mark.parametrize("channels", ["rgb", "bgr", "gray"])
def test_pixels_become_what_pillow_to_tensor_and_normalize_give(channels):
    mean, std = ((0.4,), (0.3,)) if channels == "gray" else ((0.485, 0.456, 0.406), (0.2, 0.3, 0.4))
    grey = np.stack([np.asarray(Image.fromarray(image).convert("L")) for image in PIXELS])
    planes = {"rgb": PIXELS, "bgr": PIXELS[..., ::-1], "gray": grey[..., None]}[channels]
    expected = (planes / np.float32(255) - np.float32(mean)) / np.float32(std)
    found = normalise(PIXELS, Input(size=(40, 50), mean=mean, std=std, channels=channels))
    assert found.is_contiguous()
    assert torch.equal(found, torch.from_numpy(expected).permute(0, 3, 1, 2))

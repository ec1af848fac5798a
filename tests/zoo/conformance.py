"""Conformance vectors: outputs of the authors' code, on weights that a recipe makes again.

Each file in `vectors/` holds a JSON manifest (official keys and shapes, source revision, settings,
checksums, expected logits and firing rates) and the BatchNorm statistics, joined in key order.
"""

import hashlib
import json
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parent / "vectors"
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))

_ARCHITECTURES = {"spiking_resnet": "srn18", "resnet19": "srn19", "sdt_v3_large": "sdt-v3"}
_OPTIONS = ("heads", "pooling", "chunk_size", "connect", "neuron", "levels")
_OFFSETS = {"gain": 1.0, "shift": -0.25, "bias": -0.5}


@dataclass
class Vector:
    manifest: dict
    state: dict
    images: torch.Tensor

    @property
    def logits(self):
        expected = self.manifest["expected"]
        return torch.tensor(expected.get("logits_alone", expected["logits"]), dtype=torch.float64)

    @property
    def firing_rates(self):
        """None for QKFormer, whose official rates depend on the batch."""
        expected = self.manifest["expected"]
        rates = [rate for _, rate in expected["firing_rates"]]
        if self.manifest["architecture"] == "sdt_v3_large" and "head_kd.weight" not in self.state:
            rates.pop()  # the official model runs its last neuron, and ignores it
        return None if "logits_alone" in expected else rates


def given(manifest):
    """What the card of a vector's model would say."""
    family, settings = manifest["architecture"], manifest["settings"]
    return {
        "architecture": _ARCHITECTURES.get(family, family.replace("_", "-")),
        "timesteps": settings.get("T", 1),
        "settings": {name: settings[name] for name in _OPTIONS if name in settings},
    }


def manifest_of(name):
    with np.load(FOLDER / f"{name}.npz") as archive:
        return json.loads(archive["manifest"].tobytes())


def hollow_state(manifest):
    """The right keys and shapes, with no values."""
    return {key: torch.empty(shape, device="meta") for key, shape, *_ in manifest["state_dict"]}


def load(name):
    manifest, state = manifest_of(name), {}
    with np.load(FOLDER / f"{name}.npz") as archive:
        statistics = archive["statistics"]
    for key, shape, _, rule in manifest["state_dict"]:
        if rule == "stored":
            values, statistics = np.split(statistics, [math.prod(shape)])
        elif rule == "counter":
            values = np.zeros(shape, np.int64)
        elif rule == "weight":
            values = (2 * _uniform(key, shape) - 1) * math.sqrt(3 / math.prod(shape[1:]))
        elif rule in _OFFSETS:
            values = _uniform(key, shape) + _OFFSETS[rule]
        else:
            state[key] = state[rule.removeprefix("alias:")]
            continue
        state[key] = torch.tensor(values, dtype=None if rule == "counter" else torch.float32)
    shape = manifest["input"]["shape"]
    offset = 2 * _uniform("input.offset", [*shape[:-2], 1, 1]) - 1
    images = torch.tensor(1.5 * (2 * _uniform("input", shape) - 1) + offset, dtype=torch.float32)
    assert manifest["sha256"] == {"state_dict": _digest(state.values()), "input": _digest([images])}
    return Vector(manifest, state, images.double())


def _uniform(label, shape):
    return np.random.RandomState(zlib.crc32(label.encode())).random_sample(shape)


def _digest(tensors):
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(np.ascontiguousarray(tensor.numpy(), "<f4"))
    return digest.hexdigest()

"""The paper's twelve baselines, each at a published size and at one for a CPU."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Preset:
    size: int
    """The side of the input images."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What differs from the architecture's defaults, which are a published size."""
    epochs: int = 150
    batch_size: int = 64
    learning_rate: float = 1e-3
    shift: int = 0
    """The most pixels by which training moves an image."""


@dataclass(frozen=True)
class Baseline:
    architecture: str
    paper: Preset
    small: Preset
    tet: bool = False
    """Whether it learns with the loss of temporal efficient training."""
    timesteps: int = 4


def _small(size: int, epochs: int, **settings: Any) -> Preset:
    return Preset(size, settings | {"start": "edges"}, epochs, batch_size=32, learning_rate=3e-3)


_RESNET = _small(48, 4, widths=(16, 16, 32, 48))
_TRANSFORMER = replace(_small(32, 4, width=64, depth=1, heads=4), learning_rate=2e-3)
_METAFORMER = {"widths": (8, 8, 16, 32, 32), "depths": (1, 1, 1, 1, 1), "heads": 4}
_SRN19 = Baseline(
    "srn19", Preset(32), _small(24, 5, stem=8, widths=(8, 16, 48), depths=(1, 2, 2), hidden=64)
)
_VGGSNN = Baseline("vggsnn", Preset(48), _small(32, 3, widths=(8, 8, 16, 16, 32, 32, 64, 64)))

BASELINES = {
    "srn18": Baseline(
        "srn18", Preset(224), _small(48, 5, widths=(24, 32, 48, 64), depths=(1,) * 4)
    ),
    "sew-resnet": Baseline("sew-resnet", Preset(224), _RESNET),
    "srn19": _SRN19,
    "srn19-tet": replace(_SRN19, tet=True),
    "vggsnn": _VGGSNN,
    "vggsnn-tet": replace(_VGGSNN, tet=True),
    "spikformer": Baseline("spikformer", Preset(224), replace(_TRANSFORMER, epochs=7)),
    "sdt-v1": Baseline("sdt-v1", Preset(224), _TRANSFORMER),
    "sdt-v2": Baseline("sdt-v2", Preset(224), _small(32, 3, **_METAFORMER)),
    "sdt-v3": Baseline("sdt-v3", Preset(224), _small(48, 5, **_METAFORMER), timesteps=1),
    "qkformer": Baseline("qkformer", Preset(224), _small(32, 4, width=64, depth=4, heads=2)),
    "statten": Baseline("statten", Preset(224), _TRANSFORMER),
}

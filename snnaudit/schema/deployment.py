"""What a report says about a model's replay on one hardware profile."""

from typing import Literal

from snnaudit.schema.record import Record

Evidence = Literal["exact", "documented", "approximate", "what-if"]


class LayerPlacement(Record):
    layer: str
    kind: Literal["synapse", "neuron", "product", "pool"]
    place: Literal["chip", "host"]
    reason: str = ""
    """Why it stays on the host, or how the chip's form differs from the trained one."""
    weight_levels: int | None = None
    saturations: int | None = None
    wraps: int | None = None
    overflows: int | None = None
    """Synaptic sums beyond their declared width, where the chip's behaviour is not public."""
    operations: float | None = None
    """Mean synaptic operations per image."""


class Deployment(Record):
    hardware: str
    dataset: str
    title: str
    evidence: Evidence
    evidence_detail: str
    sources: tuple[str, ...] = ()
    neurons_reached: bool
    """False where the profile applied to the weights alone; such a run cannot pass."""
    fits: bool
    fit_detail: str
    chip_share: float | None
    """The share of synaptic operations that ran on the chip."""
    layers: tuple[LayerPlacement, ...] = ()
    notes: tuple[str, ...] = ()
    advice: str | None = None
    """What to try if this profile's runs fail, such as a calibrated profile."""

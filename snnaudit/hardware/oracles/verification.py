"""Compare the replay with the vendor's simulator, spike by spike."""

from collections import Counter
from collections.abc import Callable

from pydantic import computed_field
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.hardware.lowering import Lowered
from snnaudit.hardware.oracles.firmware import Firmware
from snnaudit.hardware.oracles.lava import Lava
from snnaudit.hardware.oracles.recording import record
from snnaudit.hardware.profile import Profile
from snnaudit.network import Graph
from snnaudit.progress import SILENT, Progress
from snnaudit.schema.record import Record

ORACLES: dict[str, type[Lava | Firmware]] = {"loihi2": Lava, "spinnaker": Firmware}


class LayerComparison(Record):
    layer: str
    readout: bool
    """A readout does not fire: its sums are compared."""
    updates: int
    """Neurons times steps times images."""
    spikes: int
    """How many the oracle fired."""
    mismatches: int
    """Updates whose spike or voltage differs."""


class Verification(Record):
    hardware: str
    oracle: str
    images: int
    layers: tuple[LayerComparison, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def spikes_compared(self) -> int:
        return sum(layer.spikes for layer in self.layers if not layer.readout)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mismatches(self) -> int:
        return sum(layer.mismatches for layer in self.layers)

    @property
    def silent_layers(self) -> list[str]:
        return [layer.layer for layer in self.layers if not layer.readout and not layer.spikes]


def oracle_for(profile: Profile) -> Lava | Firmware:
    if profile.limits.state_bits or "neurons" in profile.exempt:
        raise SnnauditError(
            f"{profile.name} changes the chip's neuron, so no vendor's simulator can check it."
        )
    return ORACLES[profile.chip_with_oracle]()


def verify(
    lowered: Lowered,
    images: Tensor,
    *,
    prepare: Callable[[Graph], None] = lambda graph: None,
    progress: Progress = SILENT,
) -> Verification:
    """Each layer gets the replay's own input, so agreement on all is agreement end to end."""
    oracle = oracle_for(lowered.profile)
    if not lowered.layers:
        raise SnnauditError(
            f"No layer of this model runs on {lowered.profile.name}, so there is nothing to "
            "verify. 'snnaudit check' lists why."
        )
    compared = []
    with progress.task(
        f"Running {len(images)} images in {oracle.title}", len(lowered.layers)
    ) as advance:
        for layer in lowered.layers:
            counts: Counter[str] = Counter()
            for recording in record(lowered.graph, layer, images, prepare):
                ours, theirs = recording.replayed, oracle(recording)
                wrong = (ours.spikes != theirs.spikes) | (ours.state != theirs.state)
                counts.update(
                    updates=wrong.size, spikes=int(theirs.spikes.sum()), mismatches=int(wrong.sum())
                )
            name, readout = layer.nodes[0].layer, layer.stock is None
            compared.append(LayerComparison(layer=name, readout=readout, **counts))
            advance(1)
    return Verification(
        hardware=lowered.profile.name,
        oracle=oracle.title,
        images=len(images),
        layers=tuple(compared),
    )

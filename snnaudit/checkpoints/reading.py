"""What a file or a live module yields, whatever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor, nn

from snnaudit.checkpoints.configuration import Configuration
from snnaudit.checkpoints.native import Native
from snnaudit.schema.model import NeuronInfo


@dataclass
class Reading:
    format: str
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    network: nn.Module | None = None
    rebuilt: Mapping[str, Tensor] = field(default_factory=dict)
    """The tensors that the file lacks, as a second run of the code made them."""
    configuration: Configuration | None = None
    """A pickle's, until a trial has told which of its values are old state."""
    from_zoo: bool = False
    """Whether the network is one of the zoo's, which need no driver."""
    neurons: tuple[NeuronInfo, ...] = ()
    """As far as the file shows them without a network."""
    needs: str | None = None
    """What to add to the command to get past the obstacle. None if nothing would."""
    obstacle: str | None = None
    """Why there is none, and what to do."""
    stored_accuracy: float | None = None
    notes: tuple[str, ...] = ()
    trained: Native | None = None
    training_hashes: frozenset[str] = frozenset()
    data_files: tuple[Path, ...] = ()
    """Further files that hold its weights."""


def not_images(shape: Sequence[object]) -> str | None:
    """The obstacle, if one input of this shape is neither an image nor a flattened one."""
    if len(shape) == 1 or (len(shape) == 3 and shape[0] in (1, 3, None)):
        return None
    sides = " × ".join(map(str, shape))
    return f"takes inputs of {sides}, and snnaudit has only grey or RGB images to give."

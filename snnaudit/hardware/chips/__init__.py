"""One file for each chip's arithmetic."""

from snnaudit.hardware.chips.chip import Chip
from snnaudit.hardware.chips.generic import Generic
from snnaudit.hardware.chips.loihi2 import Loihi2
from snnaudit.hardware.chips.speck import Speck
from snnaudit.hardware.chips.spinnaker import Spinnaker
from snnaudit.hardware.chips.spinnaker2 import Spinnaker2

CHIPS: dict[str, type[Chip]] = {
    chip.__name__.lower(): chip for chip in (Loihi2, Spinnaker, Spinnaker2, Speck, Generic)
}

"""One file for each chip's arithmetic, with a subclass of `Chip` that has the file's name."""

from snnaudit.discovery import modules_with
from snnaudit.hardware.chips.chip import Chip

CHIPS: dict[str, type[Chip]] = {
    name.lower(): chip
    for module in modules_with(__name__)
    for name, chip in vars(module).items()
    if isinstance(chip, type) and issubclass(chip, Chip) and chip is not Chip
}

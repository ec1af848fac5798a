"""From a file, or a live module, to a network and its complete card."""

from snnaudit.checkpoints.inspection import inspect_model
from snnaudit.checkpoints.loader import LoadedModel, load_model
from snnaudit.checkpoints.pixels import normalise

__all__ = ["LoadedModel", "inspect_model", "load_model", "normalise"]

"""Accuracy and gaps along what-if limits, and which of a profile's limits costs whom."""

from snnaudit.sweep.records import Sweep
from snnaudit.sweep.sweeping import sweep

__all__ = ["Sweep", "sweep"]

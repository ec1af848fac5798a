"""Fairness audits for spiking neural networks."""

from snnaudit.errors import SnnauditError

__all__ = ["SnnauditError"]

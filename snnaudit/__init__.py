"""Fairness audits for spiking neural networks."""

from typing import TYPE_CHECKING, Any

from snnaudit.errors import SnnauditError

if TYPE_CHECKING:
    from snnaudit.auditor import audit

__all__ = ["SnnauditError", "audit"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts quickly.
    if name == "audit":
        from snnaudit.auditor import audit

        return audit
    raise AttributeError(f"module 'snnaudit' has no attribute '{name}'")

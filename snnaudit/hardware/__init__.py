"""Replay a network in a chip's own arithmetic."""

from typing import TYPE_CHECKING, Any

from snnaudit.hardware.profile import Limits, Profile, builtin_profiles, load_profile

if TYPE_CHECKING:
    from snnaudit.hardware.lowering import Lowered, lower

__all__ = ["Limits", "Lowered", "Profile", "builtin_profiles", "load_profile", "lower"]


def __getattr__(name: str) -> Any:
    """Reading a profile should not cost the import of torch."""
    if name in ("Lowered", "lower"):
        from snnaudit.hardware import lowering

        return getattr(lowering, name)
    raise AttributeError(name)

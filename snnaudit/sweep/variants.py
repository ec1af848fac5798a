"""The profiles that a sweep runs."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from snnaudit.errors import SnnauditError
from snnaudit.fairness.policy import same
from snnaudit.files import validate
from snnaudit.hardware import Limits, Profile
from snnaudit.schema.policy import Policy
from snnaudit.sweep.records import Value

MAX_SETTINGS = 64

USUAL_VALUES: dict[str, Sequence[Value]] = {
    "weight_bits": (8, 6, 5, 4, 3, 2),
    "state_bits": (16, 12, 8, 6, 4, 2),
    "input_bits": (8, 6, 4, 3, 2, 1),
    "input_coding": ("regular", "rate"),
    "spike_bits": (4, 3, 2, 1),
    "spike_loss": (0.01, 0.02, 0.05, 0.1, 0.2, 0.4),
    "threshold_mismatch": (0.02, 0.05, 0.1, 0.2, 0.4),
}
"""The values for `timesteps` depend on the model."""


def parse_axes(given: Sequence[str], timesteps: Callable[[], int]) -> dict[str, list[Value]]:
    """From `LIMIT` or `LIMIT=V,V,...` to each limit's values, the dearest first."""
    axes: dict[str, list[Value]] = {}
    for text in given or ["weight_bits"]:
        name, _, listed = text.lower().partition("=")
        name = name.strip().replace("-", "_")
        if name not in Limits.model_fields:
            raise SnnauditError(f"--vary {text}: choose among {', '.join(Limits.model_fields)}.")
        values = [_value(word.strip()) for word in listed.split(",") if word.strip()]
        values = [*(values or USUAL_VALUES.get(name) or _fewer(timesteps())), *axes.get(name, ())]
        checked = {validate(Limits, {name: v}, f"--vary {text}").given[name] for v in values}
        axes[name] = sorted(checked, reverse=name not in ("spike_loss", "threshold_mismatch"))
    if (count := sum(map(len, axes.values()))) > MAX_SETTINGS:
        raise SnnauditError(f"--vary gives {count} settings. Choose at most {MAX_SETTINGS}.")
    return axes


def _value(word: str) -> Value:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return word


def _fewer(timesteps: int) -> set[Value]:
    """Up to eight numbers of steps, evenly spread."""
    return {-(-timesteps * eighths // 8) for eighths in range(1, 9)}


def at(profile: Profile, limit: str, value: Value) -> Profile:
    name = f"{profile.name} with {limit} = {value}"
    return profile.vary(name, limits=profile.limits.given | {limit: value}, exempt=profile.exempt)


def one_at_a_time(profile: Profile) -> dict[str, Profile]:
    """Each of the profile's departures from the trained model, alone."""
    limits, name = profile.limits.given, profile.name
    bits = {"weight_bits": limits.pop("weight_bits", None)}
    parts = {}
    if "weights" not in profile.exempt:
        parts["weights"] = profile.vary(f"{name}: weights", limits=bits, exempt=("neurons",))
    if "neurons" not in profile.exempt and profile.chip != "generic":
        parts["neurons"] = profile.vary(f"{name}: neurons", limits={}, exempt=("weights",))
    for limit, value in limits.items():
        parts[f"{limit} = {value}"] = profile.vary(
            f"{name}: {limit}", limits={limit: value}, exempt=("weights", "neurons")
        )
    return parts


def extended(policy: Policy, profile: Profile, variants: Sequence[Profile]) -> Policy:
    """What the policy says of the profile, it also says of each variant."""
    changes = {
        key: tuple(
            entry.model_copy(update={"hardware": name})
            for entry in getattr(policy, key)
            for name in [entry.hardware]
            + [v.name for v in variants if same(profile.name, entry.hardware)]
        )
        for key in ("rules", "waivers")
    }
    return policy.model_copy(update=changes)

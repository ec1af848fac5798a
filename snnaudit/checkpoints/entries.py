"""Find the model's weights among all that a training script saved."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from snnaudit.checkpoints.answers import Answers, spelled
from snnaudit.checkpoints.pickled import is_module
from snnaudit.checkpoints.weights import plain_names, prefixes_of
from snnaudit.errors import SnnauditError
from snnaudit.schema.model import Setting

_USUAL_ENTRIES = {"state_dict", "model", "model_state_dict", "model_state", "net", "net_state_dict"}
_NOT_THE_AVERAGE = "not the moving average, as in timm; it has {}"
_WHICH = "which of {} to audit"


def find_weights(contents: Any, answers: Answers) -> Any:
    """The state dict or pickled module that holds the model."""
    entries = dict(_entries(contents, "", depth=3, seen=set()))
    if not entries:
        raise SnnauditError(
            f"{answers.model}: holds no weights. Save the model's state_dict() with torch.save."
        )
    if list(entries) == [""] and answers["weights"] is None:
        return entries[""]
    names = ", ".join(spelled(name) for name in entries if name)
    plain = [name for name in entries if not _is_average(name)] or [*entries]
    usual = [name for name in plain if name in _USUAL_ENTRIES] or plain
    if len(entries) == 1:
        answers.offer("weights", usual[0], "the file's only weights")
    elif len(plain) == 1 or (len(usual) == 1 and set(plain) == {"", usual[0]}):
        answers.assume("weights", usual[0], _NOT_THE_AVERAGE.format(names))
    chosen = answers.require("weights", _WHICH.format(names))
    if chosen is None:
        return entries[usual[0]]
    if chosen in entries:
        return entries[chosen]
    for name, entry in entries.items():
        is_inside = isinstance(entry, Mapping) and f"{chosen}.".startswith(name and f"{name}.")
        if is_inside and (copy := _copy(entry, chosen.removeprefix(name).lstrip(".") + ".")):
            return copy
    held = f"It has {names}." if names else "Remove that line, since the file has only one set."
    raise SnnauditError(f'{answers.model}: no weights called "{chosen}". {held}')


def choose_copy(network: nn.Module, state: Collection[str], answers: Answers) -> None:
    """Narrow `weights`, where a Lightning module held the network beside its moving average."""
    names = plain_names(network.state_dict())
    prefixes = prefixes_of(names, state) if names.keys().isdisjoint(state) else []
    if len(prefixes) < 2 or answers.is_open("weights"):
        return
    copies = {prefix: f"{answers['weights'] or ''}.{prefix}".strip(".") for prefix in prefixes}
    plain = [name for prefix, name in copies.items() if not _is_average(prefix)]
    held = ", ".join(map(spelled, copies.values()))
    answers.record(
        Setting(
            name="weights", value=plain[0], origin="assumed", detail=_NOT_THE_AVERAGE.format(held)
        )
        if len(plain) == 1
        else Setting(name="weights", origin="missing", detail=_WHICH.format(held))
    )


def _is_average(name: str) -> bool:
    return "ema" in re.split(r"[._]", name.lower())


def _copy(entry: Mapping[Any, Any], prefix: str) -> dict[str, Any]:
    """The values under `prefix`. Other copies of them go; all else stays, to be found surplus."""
    keys = plain_names(key for key in entry if isinstance(key, str))
    inner = plain_names(name.removeprefix(prefix) for name in keys if name.startswith(prefix))
    if not inner:
        return {}
    holders = {other.partition(".")[0] for other in prefixes_of(inner, keys)}
    rest = {name: entry[key] for name, key in keys.items() if name.partition(".")[0] not in holders}
    return rest | {name: entry[keys[prefix + key]] for name, key in inner.items()}


def _entries(value: Any, name: str, depth: int, seen: set[int]) -> Iterable[tuple[str, Any]]:
    if id(value) in seen:
        return
    if is_module(value):
        if not value.origin.startswith("torch.nn.modules.loss."):
            yield name, value
        return
    if isinstance(value, list | tuple) and not name:
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, Mapping) or "param_groups" in value or not depth:
        return
    seen.add(id(value))
    items = {key: item for key, item in value.items() if isinstance(key, str)}
    if any(isinstance(item, Tensor) and item.ndim > 1 for item in items.values()):
        yield name, value
    for key, item in items.items():
        yield from _entries(item, f"{name}.{key}".lstrip("."), depth - 1, seen)

"""What a training script saved beside the weights."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.inert import StandIn

TIMESTEP_NAMES = ("T", "timesteps", "time_steps", "time_step", "num_steps")
NOT_THE_NETWORKS = {"device", "gpu", "cuda", "cupy", "backend", "pretrained", "resume"}
"""Options that describe the training run."""
_ARGUMENT_ENTRIES = ("args", "hyper_parameters", "hparams", "config", "cfg")
_CLASS_ENTRIES = ("class_to_idx", "classes", "class_names")
_ACCURACY_ENTRIES = re.compile(r"((max|best)_)?((test|val|valid)_)?(acc|acc1|accuracy|prec1)")


def is_plain(value: Any) -> bool:
    """Whether a card could state this value."""
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, int | float | str) for item in items)


def plain_values(holder: Any) -> dict[str, Any]:
    """Of a dict, or of a pickled object's attributes."""
    values = holder.attributes if isinstance(holder, StandIn) else holder
    items = values.items() if isinstance(values, Mapping) else ()
    return {name: value for name, value in items if is_plain(value)}


def arguments(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The training script's own options."""
    return next(filter(None, (plain_values(entries.get(key)) for key in _ARGUMENT_ENTRIES)), {})


def exact_arguments(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Lightning's. In a script's other options, None may only mean that nothing was typed."""
    found = entries.get("hyper_parameters")
    items = found.items() if isinstance(found, Mapping) else ()
    return {name: value for name, value in items if isinstance(name, str)}


def accuracy(entries: Mapping[str, Any]) -> float | None:
    for key, value in entries.items():
        by_timm = key == "metric" and arguments(entries).get("eval_metric") == "top1"
        if by_timm or (isinstance(key, str) and _ACCURACY_ENTRIES.fullmatch(key.lower())):
            value = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
            if isinstance(value, int | float) and 0 < value <= 100:
                return value if value <= 1 else value / 100
    return None


def read_timesteps(options: Mapping[str, Any], answers: Answers) -> None:
    for key in TIMESTEP_NAMES:
        if type(options.get(key)) is int and options[key] > 0:
            answers.read_argument("timesteps", options[key], f"the saved argument '{key}'")
            return


def read_normalisation(entries: Mapping[str, Any], answers: Answers) -> None:
    """Only timm's is surely the images'. Another script's could be applied inside the network."""
    options = arguments(entries)
    for key in ("mean", "std"):
        if "eval_metric" in options and key in options:
            answers.read_argument(f"input.{key}", options[key], f"the saved argument '{key}'")


def read_classes(entries: Mapping[str, Any], answers: Answers) -> None:
    """The card may rename the classes, but not move a saved name to another place."""
    for key in _CLASS_ENTRIES:
        names = entries.get(key)
        if isinstance(names, Mapping) and all(type(place) is int for place in names.values()):
            names = sorted(names, key=names.__getitem__)
        if not isinstance(names, list | tuple) or len(names) < 2:
            continue
        if all(isinstance(name, str) for name in names):
            theirs, ours = _places(names), _places(answers["classes"] or ())
            moved = any(theirs.get(name, place) != place for name, place in ours.items())
            if not ours or (moved and len(ours) == len(theirs)):
                answers.read("classes", tuple(names), f"the saved '{key}'")
            return


def _places(names: Iterable[str]) -> dict[str, int]:
    return {re.sub("[ _]", "", name.casefold()): place for place, name in enumerate(names)}

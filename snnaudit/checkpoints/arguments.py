"""The arguments with which the user's class or function is called."""

import re
from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from torch import nn

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.configuration import is_whole, restored
from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.pickled import differences, is_module, is_torch_function, name_of_saved
from snnaudit.checkpoints.saved import NOT_THE_NETWORKS, TIMESTEP_NAMES, is_plain
from snnaudit.checkpoints.weights import check_size
from snnaudit.errors import SnnauditError
from snnaudit.network.frameworks import framework_named
from snnaudit.schema.model import Setting

_SAVED = "the saved arguments"
_FOR_TRAINING = re.compile("loss|criterion|(?<![a-z])metric|surrogate|spike_grad", re.IGNORECASE)


def settle_arguments(
    factory: Any, name: str, saved: Mapping[str, Any], exact: Mapping[str, Any], answers: Answers
) -> dict[str, Any] | None:
    """None while one of them is unknown."""
    complete, beyond_cards = True, dict[str, Any]()
    for key, default in _defaults(factory, exact).items():
        setting = f"settings.{key}"
        _require_same_layer(key, default, exact.get(key), answers)
        # A default of 1 or 0.001 is a temperature, or the length of a step.
        counts_steps = key in TIMESTEP_NAMES and (
            default in (None, Parameter.empty) or (type(default) is int and default > 1)
        )
        follows_card = counts_steps and answers.is_overridden("timesteps")
        if key in saved and key not in NOT_THE_NETWORKS and not follows_card:
            answers.read_argument(setting, saved[key], _SAVED)
        elif counts_steps and answers["timesteps"]:
            answers.assume(setting, answers["timesteps"], "the same as timesteps")
        elif answers[setting] is None and (found := _none_or_table(key, default, exact)):
            beyond_cards |= found
            what = "None" if found[key] is None else "a table"
            answers.record(Setting(name=setting, origin="read", detail=f"{_SAVED}, as {what}"))
        elif is_plain(default) and key not in NOT_THE_NETWORKS:
            answers.assume(setting, default, f"the default of {name}")
        elif default is Parameter.empty and counts_steps:
            complete &= answers[setting] is not None  # timesteps is asked for anyway
        elif default is Parameter.empty:
            complete &= answers.require(setting, f"an argument of {name}") is not None
        elif exact.get(key) is not None and key not in NOT_THE_NETWORKS and not answers[setting]:
            why = f"the default of {name}, since the saved value holds code"
            answers.record(Setting(name=setting, origin="assumed", detail=why))
    return beyond_cards | answers.table("settings") if complete else None


def _defaults(factory: Any, exact: Mapping[str, Any]) -> dict[str, Any]:
    """By parameter. Lightning hands all that it saved to a module that takes **kwargs."""
    defaults: dict[str, Any] = {}
    for key, parameter in signature(factory).parameters.items():
        if parameter.kind is Parameter.VAR_KEYWORD and hasattr(factory, "load_from_checkpoint"):
            defaults |= {k: None for k in exact if k not in defaults and not k.startswith("_")}
        elif parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            defaults[key] = parameter.default
    return defaults


def _require_same_layer(key: str, default: Any, saved: Any, answers: Answers) -> None:
    """A saved class is never imported. A loss, optimiser or surrogate changes no prediction."""
    if not isinstance(saved, StandIn) or _FOR_TRAINING.search(f"{key} {saved.origin}"):
        return
    kind = default if isinstance(default, type) else type(default)
    is_layer = issubclass(kind, nn.Module) or is_torch_function(default)
    if not (is_layer or framework_named(saved.origin) or saved.origin.startswith("torch.nn.")):
        return
    same = name_of_saved(saved) == getattr(default, "__name__", kind.__name__)
    if same and is_module(saved) and isinstance(default, nn.Module):
        check_size(saved)
        same = next(differences(saved, default), None) is None
    if not same:
        raise SnnauditError(
            f"{answers.model}: was trained with {key}={name_of_saved(saved)}, not with the code's "
            "default. Give --source a function that passes it."
        )


def _none_or_table(key: str, default: Any, exact: Mapping[str, Any]) -> dict[str, Any]:
    """The saved argument under its key, where that is None or a table, and else nothing."""
    if key not in exact or key in NOT_THE_NETWORKS or is_plain(exact[key]):
        return {}
    if exact[key] is None:
        return {key: None}
    own = None if default is Parameter.empty else default
    table = restored(exact[key], own)
    return {} if table is own or (own is None and not is_whole(exact[key], table)) else {key: table}

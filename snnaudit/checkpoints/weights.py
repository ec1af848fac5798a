"""Find the weights in what a training script saved, and put them into a network exactly."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.pickled import is_module, state_of
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.network.frameworks.snntorch import RESETS

State = dict[str, Tensor]

_USUAL_ENTRIES = {"state_dict", "model", "model_state_dict", "model_state", "net", "net_state_dict"}
_ARGUMENT_ENTRIES = ("args", "hyper_parameters", "hparams", "config", "cfg")
_ACCURACY_ENTRIES = re.compile(r"((max|best)_)?((test|val|valid)_)?(acc|acc1|accuracy|prec1)")
_NEURON_STATE = {"mem", "syn", "spk", "syn_exc", "syn_inh", "reset", "v_mem", "i_syn"}
# What only some library versions, profilers or loss functions save. None of it affects the output.
_BOOKKEEPING = re.compile(
    r"(^|\.)(num_batches_tracked|n_averaged|total_ops|total_params|surrogate_function\.alpha)$"
    r"|^(loss|loss_fn|loss_func|loss_function|criterion)\.(weight|pos_weight)$"
)


def find_weights(contents: Any, answers: Answers) -> Any:
    """The state dict or pickled module that holds the model, among all that the file has."""
    entries = dict(_entries(contents, "", depth=3))
    if not entries:
        raise SnnauditError(
            f"{answers.model}: holds no weights. Save the model's state_dict() with torch.save."
        )
    if list(entries) == [""] and answers["weights"] is None:
        return entries[""]
    names = ", ".join(f'"{name}"' for name in entries if name)
    plain = [name for name in entries if "ema" not in re.split(r"[._]", name.lower())] or [*entries]
    usual = [name for name in plain if name in _USUAL_ENTRIES] or plain
    if len(entries) == 1:
        answers.offer("weights", usual[0], "the file's only weights")
    elif len(plain) == 1 or (len(usual) == 1 and set(plain) == {"", usual[0]}):
        answers.assume("weights", usual[0], f"not the moving average, as in timm; it has {names}")
    chosen = answers.require("weights", f"which of {names} to audit")
    if chosen is None:
        return entries[usual[0]]
    if chosen not in entries:
        held = f"It has {names}." if names else "Remove that line, since the file has only one set."
        raise SnnauditError(f'{answers.model}: no weights called "{chosen}". {held}')
    return entries[chosen]


def _entries(value: Any, name: str, depth: int) -> Iterable[tuple[str, Any]]:
    if is_module(value):
        yield name, value
        return
    if isinstance(value, list | tuple) and not name:
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, Mapping) or "param_groups" in value or not depth:
        return
    items = {key: item for key, item in value.items() if isinstance(key, str)}
    if any(isinstance(item, Tensor) and item.ndim > 1 for item in items.values()):
        yield name, value
    for key, item in items.items():
        yield from _entries(item, f"{name}.{key}".lstrip("."), depth - 1)


def state_dict(weights: Any, model: str) -> State:
    """The tensors by their plain names, with half precision widened."""
    named = state_of(weights) if is_module(weights) else weights
    for name, value in named.items():
        if isinstance(value, StandIn) and value.origin.startswith("torch._utils."):
            raise SnnauditError(
                f"{model}: '{name}' is a quantised or sparse tensor. Save the model with dense "
                "floating-point weights; a chip profile does the rounding."
            )
    tensors = {str(name): value for name, value in named.items() if isinstance(value, Tensor)}
    halves = (torch.float16, torch.bfloat16)
    return {
        plain: tensors[name].float() if tensors[name].dtype in halves else tensors[name]
        for plain, name in _plain_names(tensors).items()
    }


def _plain_names(names: Iterable[str]) -> dict[str, str]:
    """From each name without the marks of torch.compile and DataParallel to the name itself."""
    plain = {re.sub(r"(^|(?<=\.))_orig_mod\.", "", name): name for name in names}
    plain.pop("n_averaged", None)
    while plain and all(name.startswith("module.") for name in plain):
        plain = {name.removeprefix("module."): full for name, full in plain.items()}
    return plain


def saved_arguments(contents: Any) -> dict[str, Any]:
    """The training script's own options, where it saved them."""
    for key in _ARGUMENT_ENTRIES if isinstance(contents, Mapping) else ():
        saved = contents.get(key)
        saved = saved.attributes if isinstance(saved, StandIn) else saved
        if isinstance(saved, Mapping):
            return {name: value for name, value in saved.items() if _is_plain(value)}
    return {}


def _is_plain(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, int | float | str) for item in items)


def stored_accuracy(contents: Any) -> float | None:
    for key, value in contents.items() if isinstance(contents, Mapping) else ():
        by_timm = key == "metric" and saved_arguments(contents).get("eval_metric") == "top1"
        if by_timm or _ACCURACY_ENTRIES.fullmatch(str(key).lower()):
            value = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
            if isinstance(value, int | float) and 0 < value <= 100:
                return value if value <= 1 else value / 100
    return None


def refuse_non_finite(tensors: Iterable[tuple[str, Tensor]], model: str) -> None:
    for name, tensor in tensors:
        # An infinite threshold or time constant has a meaning.
        may_be_infinite = tensor.ndim < 2 and re.search("thr|tau|min|max|floor", name)
        if (tensor.isnan() if may_be_infinite else ~tensor.isfinite()).any():
            raise SnnauditError(
                f"{model}: '{name}' holds NaN or infinite values, so training diverged. "
                "Audit an earlier checkpoint."
            )


def load_into(network: nn.Module, state: State, model: str, source: str) -> None:
    """Load every weight, and refuse any that is missing, surplus or of another shape."""
    own = {
        n: value
        for n, value in network.state_dict(keep_vars=True).items()
        if hasattr(value, "shape")
    }
    names = _plain_names(own)
    state = _without_attribute_prefix(state, names)
    stale = {
        f"{layer}.{part}".lstrip(".")
        for layer, module in network.named_modules()
        if frameworks.framework_of(module)
        for part in _NEURON_STATE
    }

    def matters(name: str) -> bool:
        return not _BOOKKEEPING.search(name) and names.get(name, name) not in stale

    wanted, held = [*filter(matters, names)], [*filter(matters, state)]
    # snnTorch before 0.6 had no graded spikes.
    missing = [n for n in wanted if n not in state and not n.endswith("graded_spikes_factor")]
    surplus = [name for name in held if name not in names]
    if missing or surplus:
        faults = [f"missing weights {_some(missing)}"] if missing else []
        faults += [f"surplus weights {_some(surplus)}"] if surplus else []
        raise _mismatch(model, source, "; ".join(faults))
    for name in held:
        saved, place = state[name], own[names[name]]
        if isinstance(place, nn.UninitializedParameter | nn.UninitializedBuffer):
            place.materialize(saved.shape)
        if saved.shape != place.shape and not saved.numel() == place.numel() == 1:
            shapes = f"{list(saved.shape)} in the file and {list(place.shape)} in the code"
            raise _mismatch(model, source, f"'{name}' is {shapes}")
        if name.endswith("reset_mechanism_val") and saved != place:
            resets = f'"{RESETS[int(saved)]}" in the file and "{RESETS[int(place)]}" in the code'
            raise _mismatch(model, source, f"'{name}' is {resets}")
        if saved.is_floating_point() != place.is_floating_point() and place.ndim > 1:
            raise _mismatch(model, source, f"'{name}' is {saved.dtype}, not {place.dtype}")
        # Replaced and not overwritten, since Sinabs layers share their default threshold.
        exact = torch.promote_types(saved.dtype, place.dtype)
        place.data = saved.reshape(place.shape).to(exact, copy=True)


def _without_attribute_prefix(state: State, names: Mapping[str, str]) -> State:
    """Strip a prefix such as Lightning's "model.", if the network's names all appear under it."""
    if not names or not names.keys().isdisjoint(state):
        return state
    first = next(iter(names))
    prefixes = [name.removesuffix(first) for name in state if name.endswith(f".{first}")]
    if len(prefixes) != 1:
        return state
    return {name.removeprefix(prefixes[0]): value for name, value in state.items()}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(f"'{name}'" for name in names[:3]) + more


def _mismatch(model: str, source: str, fault: str) -> SnnauditError:
    return SnnauditError(
        f"{model} does not fit {source}: {fault}. "
        "Check the class, and its arguments under [settings] in the card."
    )

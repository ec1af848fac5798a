"""Find the weights in what a training script saved, and put them into a network exactly."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.pickled import differences, is_module, refuse_endless, state_of
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.network.frameworks.snntorch import RESETS

State = dict[str, Tensor]

_USUAL_ENTRIES = {"state_dict", "model", "model_state_dict", "model_state", "net", "net_state_dict"}
_MAX_VALUES = 10**9
_NEURON_STATE = {"mem", "syn", "spk", "syn_exc", "syn_inh", "reset", "v_mem", "i_syn"}
# What only some library versions, profilers or loss functions save. None of it affects the output.
_BOOKKEEPING = re.compile(
    r"(^|\.)(num_batches_tracked|n_averaged|total_ops|total_params|surrogate_function\.alpha)$"
    r"|^(loss|loss_fn|loss_func|loss_function|criterion)\.(weight|pos_weight)$"
)


def find_weights(contents: Any, answers: Answers) -> Any:
    """The state dict or pickled module that holds the model, among all that the file has."""
    entries = dict(_entries(contents, "", depth=3, seen=set()))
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


def _entries(value: Any, name: str, depth: int, seen: set[int]) -> Iterable[tuple[str, Any]]:
    if id(value) in seen:
        return
    if is_module(value):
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


def state_dict(weights: Any, model: str) -> State:
    """The tensors by their plain names, in single precision at least."""
    if is_module(weights):
        refuse_endless(weights, model)
    named = state_of(weights) if is_module(weights) else weights
    for name, value in named.items():
        if isinstance(value, StandIn) and value.origin.startswith("torch._utils."):
            raise SnnauditError(
                f"{model}: '{name}' is a quantised or sparse tensor. Save the model with dense "
                "floating-point weights; a chip profile does the rounding."
            )
    tensors = {k: v for k, v in named.items() if isinstance(k, str) and isinstance(v, Tensor)}
    if sum(map(Tensor.numel, tensors.values())) > _MAX_VALUES:
        raise SnnauditError(f"{model}: holds over a billion values, the limit for a model.")
    return {plain: _widened(tensors[name]) for plain, name in _plain_names(tensors).items()}


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


def _plain_names(names: Iterable[str]) -> dict[str, str]:
    """From each name without the marks of torch.compile and DataParallel to the name itself."""
    plain = {re.sub(r"(^|(?<=\.))_orig_mod\.", "", name): name for name in names}
    plain.pop("n_averaged", None)
    while plain and all(name.startswith("module.") for name in plain):
        plain = {name.removeprefix("module."): full for name, full in plain.items()}
    return plain


def refuse_non_finite(tensors: Iterable[tuple[str, Tensor]], model: str) -> None:
    for name, tensor in tensors:
        # An infinite threshold or time constant has a meaning.
        may_be_infinite = tensor.ndim < 2 and re.search("thr|tau|min|max|floor", name)
        if (tensor.isnan() if may_be_infinite else ~tensor.isfinite()).any():
            raise SnnauditError(
                f"{model}: '{name}' holds NaN or infinite values, so training diverged. "
                "Audit an earlier checkpoint."
            )


class Misfit(Exception):
    """The file and the user's code are not the same network."""


def load_into(network: nn.Module, weights: Any, state: State) -> None:
    """Load every weight, and refuse any that is missing, surplus or of another shape."""
    own = network.state_dict(keep_vars=True)
    if extra := [name for name in own if name.endswith("_extra_state")]:
        raise Misfit(f"snnaudit cannot restore {_some(extra)}; snnaudit.audit takes a live module")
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
        raise Misfit("; ".join(faults))
    for name in held:
        saved, place = state[name], own[names[name]]
        if isinstance(place, nn.UninitializedParameter | nn.UninitializedBuffer):
            place.materialize(saved.shape)
        if saved.shape != place.shape and not saved.numel() == place.numel() == 1:
            raise _differing(name, list(saved.shape), list(place.shape))
        if name.endswith("reset_mechanism_val") and saved != place:
            raise _differing(name, *(f'"{RESETS[int(code)]}"' for code in (saved, place)))
        if saved.is_floating_point() != place.is_floating_point() and place.ndim > 1:
            raise _differing(name, saved.dtype, place.dtype)
        # Replaced and not overwritten, since Sinabs layers share their default threshold.
        exact = torch.promote_types(saved.dtype, place.dtype)
        place.data = saved.reshape(place.shape).to(exact, copy=True)
    if is_module(weights) and (found := next(differences(weights, network), None)):
        raise _differing(*found)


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


def _differing(name: str, saved: object, built: object) -> Misfit:
    return Misfit(f"'{name}' is {saved!s:.60} in the file and {built!s:.60} in the code")

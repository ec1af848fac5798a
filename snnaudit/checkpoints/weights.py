"""Check a file's weights, and put them into a network exactly."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.pickled import differences, is_module, state_of, unsaved_of
from snnaudit.checkpoints.unsaved import unsaved_tensors
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_TENSORS, MAX_VALUES, OverLimit, check_expansion
from snnaudit.network import frameworks
from snnaudit.network.frameworks.snntorch import RESETS

State = dict[str, Tensor]

_NEURON_STATE = {"mem", "syn", "spk", "syn_exc", "syn_inh", "reset", "v_mem", "i_syn"}
# What only some library versions, profilers or loss functions save. None of it affects the output.
_BOOKKEEPING = re.compile(
    r"(^|\.)(num_batches_tracked|n_averaged|total_ops|total_params|surrogate_function\.alpha)$"
    r"|^(loss|loss_fn|loss_func|loss_function|criterion)\.(weight|pos_weight)$"
)


def state_dict(weights: Any, model: str) -> State:
    """The tensors by their plain names, in single precision at least."""
    named = state_of(weights) if is_module(weights) else weights
    for name, value in named.items():
        is_foreign = isinstance(value, StandIn) and value.origin.startswith("torch._utils.")
        if is_foreign or (isinstance(value, Tensor) and value.is_complex()):
            raise SnnauditError(
                f"{model}: '{name}' is a quantised, sparse or complex tensor. Save the model "
                "with dense floating-point weights; a chip profile does the rounding."
            )
    tensors = {k: v for k, v in named.items() if isinstance(k, str) and isinstance(v, Tensor)}
    return {plain: _widened(tensors[name]) for plain, name in plain_names(tensors).items()}


def check_size(weights: Any) -> None:
    """Of a file's weights, before anything is made of them."""
    named = state_of(weights) if is_module(weights) else weights
    tensors = [value for value in named.values() if isinstance(value, Tensor)]
    if len(tensors) > MAX_TENSORS or sum(map(Tensor.numel, tensors)) > MAX_VALUES:
        raise OverLimit(f"holds over {MAX_TENSORS:,} tensors or {MAX_VALUES:,} values")
    stored = {part.data_ptr(): part.nbytes() for part in map(Tensor.untyped_storage, tensors)}
    check_expansion(sum(stored.values()), sum(tensor.nbytes for tensor in tensors))


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


def plain_names(names: Iterable[str]) -> dict[str, str]:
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
    names = plain_names(own)
    state = _without_attribute_prefix(state, names)
    stale = {
        f"{layer}.{part}".lstrip(".")
        for layer, module in network.named_modules()
        if frameworks.framework_of(module)
        for part in (*_NEURON_STATE, *_empty_buffers(module))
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
    if is_module(weights):
        _load_unsaved(network, weights)
        if found := next(differences(weights, network), None):
            raise _differing(*found)


def _empty_buffers(module: nn.Module) -> list[str]:
    """In a framework's own class, these wait for a batch."""
    if not frameworks.framework_named(type(module).__module__):
        return []
    buffers = module.named_buffers(recurse=False)
    return [name for name, each in buffers if not nn.parameter.is_lazy(each) and not each.numel()]


def _load_unsaved(network: nn.Module, module: StandIn) -> None:
    places = unsaved_tensors(network)
    pickled = unsaved_of(module, {name.rpartition(".")[2] for name in places})
    names = plain_names(pickled)
    for name, own in plain_names(places).items():
        if name in names and pickled[names[name]].shape == places[own].shape:
            places[own].data = pickled[names[name]].to(places[own].dtype, copy=True)


def _without_attribute_prefix(state: State, names: Mapping[str, str]) -> State:
    """Strip a prefix such as Lightning's "model.", if the network's names all appear under it."""
    prefixes = prefixes_of(names, state) if names.keys().isdisjoint(state) else []
    if len(prefixes) != 1:
        return state
    return {name.removeprefix(prefixes[0]): value for name, value in state.items()}


def prefixes_of(names: Iterable[str], state: Collection[str]) -> list[str]:
    """Those under which `state` has the first of a network's names."""
    first = next(iter(names), "")
    return [name.removesuffix(first) for name in state if name.endswith(f".{first}")]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(f"'{name}'" for name in names[:3]) + more


def _differing(name: str, saved: object, built: object) -> Misfit:
    return Misfit(f"'{name}' is {saved!s:.60} in the file and {built!s:.60} in the code")

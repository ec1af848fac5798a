"""Build a network with the user's own code. Only `--source` leads here."""

import importlib
import inspect
import sys
import types
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.saved import NOT_THE_NETWORKS, TIMESTEP_NAMES, is_plain
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.network.frameworks.spikingjelly import without_cupy

# The modules and packages that the last source imported from its own folder.
_neighbours: set[str] = set()


def build(source: str, saved: Mapping[str, Any], answers: Answers) -> nn.Module | None:
    """The network that `source` makes, or None while one of its arguments is unknown."""
    where, _, name = source.rpartition(":")
    if not where or not name.isidentifier():
        raise SnnauditError(
            f"--source {source}: name a class or function too, as in net.py:Net or package.net:Net."
        )
    is_file = where.lower().endswith(".py") or Path(where).is_file()
    if is_file and not Path(where).is_file():
        raise SnnauditError(f"{where}: no such file. Check the path given to --source.")
    folder = Path(where).resolve().parent if is_file else Path.cwd()
    with _running(source, folder), _own_neighbours(folder) if is_file else nullcontext():
        module = _import(where, is_file)
        factory = getattr(module, name, None)
        if not callable(factory):
            raise SnnauditError(f"{where}: has no class or function '{name}'.{_offers(module)}")
        if isinstance(factory, nn.Module):
            answers.refuse_unused("settings", f"{name} is built already")
            return frameworks.clone(factory)
        if not _settle_arguments(factory, name, saved, answers):
            return None
        with without_cupy():
            network = factory(**answers.table("settings"))
    if not isinstance(network, nn.Module):
        raise SnnauditError(f"{source}: gives a {type(network).__name__}, not a torch.nn.Module.")
    return network


def _import(where: str, is_file: bool) -> types.ModuleType:
    load = partial(_run_file, Path(where)) if is_file else partial(importlib.import_module, where)
    try:
        return load()
    except (ImportError, AssertionError) as error:
        if "cupy" not in str(error).lower():
            raise
    # The file builds neurons as it is imported. SpikingJelly is loaded now, and can be told.
    with without_cupy():
        return load()


def _run_file(path: Path) -> types.ModuleType:
    module = types.ModuleType(f"snnaudit_source_{uuid.uuid4().hex}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _offers(module: types.ModuleType) -> str:
    networks = [
        name
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, nn.Module)
        if value.__module__ == module.__name__
    ]
    return f" It defines {', '.join(networks)}." if networks else ""


def _settle_arguments(factory: Any, name: str, saved: Mapping[str, Any], answers: Answers) -> bool:
    complete = True
    for key, parameter in inspect.signature(factory).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        setting, default = f"settings.{key}", parameter.default
        # A default of 1 or 0.001 is a temperature, or the length of a step.
        counts_steps = key in TIMESTEP_NAMES and (
            default in (None, parameter.empty) or (type(default) is int and default > 1)
        )
        follows_card = counts_steps and answers.is_overridden("timesteps")
        if key in saved and key not in NOT_THE_NETWORKS and not follows_card:
            answers.read_argument(setting, saved[key], "the saved arguments")
        elif counts_steps and answers["timesteps"]:
            answers.assume(setting, answers["timesteps"], "the same as timesteps")
        elif is_plain(default) and key not in NOT_THE_NETWORKS:
            answers.assume(setting, default, f"the default of {name}")
        elif default is parameter.empty and counts_steps:
            complete &= answers[setting] is not None  # timesteps is asked for anyway
        elif default is parameter.empty:
            complete &= answers.require(setting, f"an argument of {name}") is not None
    return complete


@contextmanager
def _running(source: str, folder: Path) -> Iterator[None]:
    """Run as a script with no arguments would, but on the CPU and off standard output."""
    arguments, sys.argv = sys.argv, [source]
    sys.path.insert(0, str(folder))
    try:
        with redirect_stdout(sys.stderr), torch.random.fork_rng(devices=[]), _OnCpu():
            yield
    except SnnauditError:
        raise
    except (Exception, SystemExit) as error:
        advice = "Check it, and its arguments under [settings] in the card."
        if isinstance(error, ImportError) or "'backend'" in str(error):
            advice = "Install the version of that library with which the model was trained."
        raise SnnauditError(
            f"{source}: raised {type(error).__name__}: {error}. {advice}"
        ) from error
    finally:
        sys.argv = arguments
        sys.path.remove(str(folder))


@contextmanager
def _own_neighbours(folder: Path) -> Iterator[None]:
    """Keep one source's `import layers` from getting another source's."""
    for name in [name for name in sys.modules if name.partition(".")[0] in _neighbours]:
        del sys.modules[name]
    _neighbours.clear()
    known = set(sys.modules)
    try:
        yield
    finally:
        for name in sys.modules.keys() - known:
            package = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            is_local = file == package.with_suffix(".py") or file.is_relative_to(package)
            if is_local and package.name not in known and not frameworks.framework_named(name):
                _neighbours.add(package.name)


class _OnCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.cuda:
            return args[0]
        if func is torch.device:
            return func(*args, **(kwargs or {}))
        return func(*map(_on_cpu, args), **{k: _on_cpu(v) for k, v in (kwargs or {}).items()})


def _on_cpu(value: Any) -> Any:
    is_gpu = isinstance(value, str | torch.device) and str(value).startswith(("cuda", "mps"))
    return "cpu" if is_gpu else value

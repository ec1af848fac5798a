"""Build a network with the user's own code. Only `--source` leads here."""

import copy
import importlib.util
import sys
import types
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.arguments import settle_arguments
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.network.frameworks.spikingjelly import without_cupy

# The modules and packages that the last source imported from its own folder.
_neighbours: set[str] = set()


def builds(
    source: str, saved: Mapping[str, Any], exact: Mapping[str, Any], answers: Answers
) -> Iterator[nn.Module | None]:
    """The network that `source` makes and then, if asked, the one that a second run makes.

    None while an argument is unknown. `saved` are the file's arguments that a card could state,
    and `exact` all those with which Lightning would call the class.
    """
    where, _, name = source.rpartition(":")
    if not where or not name.isidentifier():
        raise SnnauditError(
            f"--source {source}: name a class or function too, as in net.py:Net or package.net:Net."
        )
    is_file = where.lower().endswith(".py") or Path(where).is_file()
    if is_file and not Path(where).is_file():
        raise SnnauditError(f"{where}: no such file. Check the path given to --source.")
    folder = Path(where).resolve().parent if is_file else Path.cwd()
    neighbours = partial(_own_neighbours, folder) if is_file else nullcontext
    load = partial(_run_file, Path(where)) if is_file else partial(importlib.import_module, where)
    with _running(source, folder), neighbours():
        module = _import(load)
        network = _make(module, source, saved, exact, answers)
    yield network

    with _running(source, folder), _keeping_imports(), neighbours():
        torch.rand(1)  # Else it would draw the very same numbers.
        # Some lines, such as set_start_method(), work only once in a process.
        with suppress(Exception):
            module = _import(load if is_file else partial(_run_again, module))
        network = _make(module, source, saved, exact, answers)
    yield network


def _make(
    module: types.ModuleType,
    source: str,
    saved: Mapping[str, Any],
    exact: Mapping[str, Any],
    answers: Answers,
) -> nn.Module | None:
    where, _, name = source.rpartition(":")
    factory = getattr(module, name, None)
    if not callable(factory):
        raise SnnauditError(f"{where}: has no class or function '{name}'.{_offers(module)}")
    if isinstance(factory, nn.Module):
        answers.refuse_unused("settings", f"{name} is built already")
        return frameworks.clone(factory)
    if (arguments := settle_arguments(factory, name, saved, exact, answers)) is None:
        return None
    with without_cupy():
        network = factory(**copy.deepcopy(arguments))  # It may change them, and be called twice.
    if not isinstance(network, nn.Module):
        raise SnnauditError(f"{source}: gives a {type(network).__name__}, not a torch.nn.Module.")
    return network


def _import(load: Callable[[], types.ModuleType]) -> types.ModuleType:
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


def _run_again(module: Any) -> types.ModuleType:
    twin = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(twin)
    return twin


def _offers(module: types.ModuleType) -> str:
    networks = [
        name
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, nn.Module)
        if value.__module__ == module.__name__
    ]
    return f" It defines {', '.join(networks)}." if networks else ""


@contextmanager
def _running(source: str, folder: Path) -> Iterator[None]:
    """Run as a script with no arguments would, but on the CPU and off standard output."""
    arguments, sys.argv = sys.argv, [source]
    sys.path.insert(0, str(folder))
    try:
        with redirect_stdout(sys.stderr), torch.random.fork_rng(devices=[]), OnCpu():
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


@contextmanager
def _keeping_imports() -> Iterator[None]:
    """The audited network is the first run's, and its methods may import its neighbours."""
    modules, neighbours = dict(sys.modules), set(_neighbours)
    try:
        yield
    finally:
        sys.modules.update(modules)
        _neighbours.update(neighbours)


class OnCpu(TorchFunctionMode):
    """Keeps code that asks for a GPU on the CPU."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.cuda:
            return args[0]
        if func is torch.device:
            return func(*args, **(kwargs or {}))
        return func(*map(_on_cpu, args), **{k: _on_cpu(v) for k, v in (kwargs or {}).items()})


def _on_cpu(value: Any) -> Any:
    is_gpu = isinstance(value, str | torch.device) and str(value).startswith(("cuda", "mps"))
    return "cpu" if is_gpu else value

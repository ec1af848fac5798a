"""Finds a package's modules, so that a new chip, framework, data set or condition is one file."""

import importlib
import pkgutil
from types import ModuleType


def modules_with(package: str, *names: str) -> list[ModuleType]:
    """The modules of `package` that have each of `names`, in alphabetical order."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = (importlib.import_module(f"{package}.{module.name}") for module in found)
    return [module for module in modules if all(hasattr(module, name) for name in names)]

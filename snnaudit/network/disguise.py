"""A model's code runs in float64, but is told float32, so that it takes its usual branches."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from snnaudit.network import frameworks

_ASKING_TYPE = (Tensor.dtype.__get__, Tensor.type)  # type: ignore[attr-defined]
_true_default, _TrueFloatTensor = torch.get_default_dtype, torch.FloatTensor


def told_type(func: Any, args: Any, kwargs: Any) -> Any:
    """For a function mode: the answer, if this call asks for the type of a real tensor."""
    asks = func in _ASKING_TYPE and len(args) == 1 and not kwargs and args[0].is_floating_point()
    if asks and not _needs_truth(_caller(depth=2)):
        return func(torch.empty(0, dtype=torch.float32))
    return None


@contextmanager
def told_float32() -> Iterator[None]:
    """For the two ways to ask that no function mode sees."""
    with patch.multiple(torch, get_default_dtype=_told_default, FloatTensor=FloatTensor):
        yield


def _told_default() -> torch.dtype:
    caller = _caller(depth=1)
    return _true_default() if caller == "torch" or _needs_truth(caller) else torch.float32


def _needs_truth(package: str) -> bool:
    """A framework only picks its kernels by the type, and must pick those for float64."""
    return package == "snnaudit" or bool(frameworks.framework_named(package))


class _StandsIn(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.is_floating_point()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _TrueFloatTensor(*args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_TrueFloatTensor, name)


class FloatTensor(metaclass=_StandsIn):
    pass


def _caller(depth: int) -> str:
    """The package of the code so many calls above the function that asks."""
    return sys._getframe(depth + 1).f_globals.get("__name__", "").partition(".")[0]

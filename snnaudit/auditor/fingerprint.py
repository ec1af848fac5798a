"""Digests of all that decides an audit's predictions: work is shared or resumed only on a match."""

import hashlib
import inspect
from dataclasses import fields, is_dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from snnaudit.auditor.plan import Plan
from snnaudit.files import file_sha256
from snnaudit.network import BlackBox, Graph, Node
from snnaudit.network.graph import name_of
from snnaudit.network.guards import Expect
from snnaudit.network.runner import Guards

PACKAGE = Path(__file__).parent.parent
LIBRARIES = ("torch", "numpy", "numba", "pillow")


def fingerprint(plan: Plan, graph: Graph, calibration: Tensor | None) -> dict[str, str]:
    """The captured graph stands for the model, since it is what runs: it differs if a live module
    does. The images' contents are compared where they are used.
    """
    model = plan.model
    return {
        "model": digest(graph, model.card.model_dump(), model.info.sha256, plan.code_digests),
        "data": digest([(dataset.info.name, dataset.table) for dataset in plan.datasets]),
        "settings": digest(
            [condition.name for condition in plan.conditions],
            [profile.model_dump() for profile in plan.profiles],
            calibration,
            plan.device.type,
        ),
        "software": software(),
    }


@cache
def software() -> str:
    """By the code itself: a checkout changes under one version number."""
    code = sorted(map(file_sha256, PACKAGE.rglob("*.py")))
    return digest(code, [version(name) for name in LIBRARIES])


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(_Describer()(parts)).encode()).hexdigest()[:16]


class _Describer:
    """Restates a thing as plain values that are the same in every process.

    An unknown object keeps its repr. If that holds an address, nothing matches, which is safe.
    """

    def __init__(self) -> None:
        self._numbers: dict[Node, int] = {}
        self._tensor = cache(_tensor)

    def __call__(self, part: Any) -> Any:
        match part:
            case Tensor():
                return self._tensor(part)
            case np.ndarray():
                return part.dtype, part.tolist()
            case pd.DataFrame():
                rows = pd.util.hash_pandas_object(part).to_numpy()
                return list(part.columns), hashlib.sha256(rows.tobytes()).hexdigest()
            case Node():
                return "node", self._numbers.setdefault(part, len(self._numbers))
            case Graph():
                return [self._fields(each) for each in (*part.nodes, part)]
            case Guards():
                return self(part.graph)
            case Expect():  # without its line, whose path differs between machines
                return self((part.read, part.value))
            case BlackBox():  # the digest of its file stands for it
                return type(part).__name__
            case dict():
                return sorted((repr(key), self(value)) for key, value in part.items())
            case list() | tuple():
                return [self(item) for item in part]
            case slice():
                return "slice", self((part.start, part.stop, part.step))
            case partial():
                return self((part.func, part.args, part.keywords))
        if is_dataclass(part) and not isinstance(part, type):
            return self._fields(part)
        if inspect.isroutine(part):
            return getattr(part, "__module__", None), part.__qualname__, name_of(part)
        return part

    def _fields(self, part: Any) -> tuple[str, list[Any]]:
        return type(part).__name__, [self(getattr(part, field.name)) for field in fields(part)]


def _tensor(tensor: Tensor) -> tuple[torch.dtype, torch.Size, str]:
    flat = tensor.detach().cpu().to_dense().reshape(-1)
    content = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    return tensor.dtype, tensor.shape, hashlib.sha256(content.data).hexdigest()

"""Read what `torch.save` wrote without importing or calling anything that the file names.

Containers, numbers and tensors come back as themselves. Every other class or function becomes a
`StandIn`, which only remembers what it was given.
"""

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_MAX_EXPANDED = 1 << 24  # values in a tensor that repeats its storage

_STORAGES = {
    "BFloat16": torch.bfloat16,
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "Int": torch.int32,
    "Long": torch.int64,
    "Short": torch.int16,
}


class StandIn:
    """An object of the class, or the result of the function, called `origin`."""

    origin = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> "StandIn":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @property
    def attributes(self) -> dict[str, Any]:
        return self.state if isinstance(self.state, dict) else {}

    def _ignore(self, *arguments: Any) -> "StandIn":
        return self

    # Pickle fills subclasses of dict, list and set through these, and may call a result.
    __setitem__ = append = extend = add = __call__ = _ignore


def origin_of(thing: object) -> str:
    """The qualified name of a class or function, or of an object's class, pickled or live."""
    kind: Any = thing if hasattr(thing, "__qualname__") else type(thing)
    if isinstance(kind, type) and issubclass(kind, StandIn):
        return kind.origin
    return f"{kind.__module__}.{kind.__qualname__}"


def load_zip(archive: zipfile.ZipFile, folder: str) -> Any:
    def storage(key: str, dtype: torch.dtype, count: int) -> Tensor:
        values = torch.empty(count, dtype=dtype)
        with archive.open(f"{folder}/data/{key}") as file:
            _fill(values, file)
        return values

    order = f"{folder}/byteorder"
    if order in archive.namelist() and archive.read(order) != b"little":
        raise pickle.UnpicklingError("it was saved on a big-endian machine")
    return _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), storage).load()


def load_stream(file: IO[bytes]) -> Any:
    """Read a plain pickle, or torch's format before 1.6: pickles, then each storage's bytes."""
    main, keys = _Unpickler(file), []
    contents = main.load()
    if type(contents) is int and contents == _LEGACY_MAGIC:
        _version, _system = _Unpickler(file).load(), _Unpickler(file).load()
        main = _Unpickler(file)
        contents, keys = main.load(), _Unpickler(file).load()
    if set(keys) != set(main.storages):
        raise pickle.UnpicklingError("some tensors have no data")
    for key in keys:
        file.read(8)  # its length
        _fill(main.storages[key], file)
    return contents


def _fill(values: Tensor, file: Any) -> None:
    if values.numel() and file.readinto(values.view(torch.uint8).numpy().data) != values.nbytes:
        raise EOFError


def _unfilled(key: str, dtype: torch.dtype, count: int) -> Tensor:
    return torch.empty(count, dtype=dtype)


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, file: IO[bytes], read: Callable[[str, torch.dtype, int], Tensor] = _unfilled
    ) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, Tensor] = {}
        self._read = read

    def persistent_load(self, record: Any) -> Any:
        if record[0] == "module":  # the old format keeps a class's source beside it
            return record[1]
        _, kind, key, _device, count, *_ = record
        dtype = _STORAGES.get(origin_of(kind).rpartition(".")[2].removesuffix("Storage"))
        if dtype is None:
            return kind()
        if key not in self.storages:
            self.storages[key] = self._read(key, dtype, count)
        return self.storages[key]

    def find_class(self, module: str, name: str) -> Any:
        origin = f"{module}.{name}"
        if origin == "collections.OrderedDict":
            return OrderedDict
        if origin in _BUILDERS:
            # A fresh object each time, since a pickle can set attributes on what it is handed.
            return partial(_BUILDERS[origin])
        return type("StandIn", (StandIn,), {"origin": origin})


def _tensor(storage: Tensor, offset: int, size: Any, stride: Any, *_: Any) -> Tensor:
    if math.prod(size) > max(storage.numel(), _MAX_EXPANDED):
        raise pickle.UnpicklingError("a tensor is far larger than its data")
    return storage.as_strided(size, stride, offset)


def _numpy_scalar(dtype: StandIn, data: Any = b"") -> Any:
    code = dtype.arguments[0]
    return np.frombuffer(data, code)[0].item() if code[0] in "fiub" else dtype


_BUILDERS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),
    "numpy._core.multiarray.scalar": _numpy_scalar,
    "numpy.core.multiarray.scalar": _numpy_scalar,
    "__builtin__.set": lambda items=(): set(items),
    "builtins.set": lambda items=(): set(items),
    "torch.Size": lambda sizes: tuple(sizes),
    "torch._tensor._rebuild_from_type_v2": lambda build, _kind, arguments, _: build(*arguments),
    "torch._utils._rebuild_parameter": lambda data, *_: data,
    "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.storage._load_from_bytes": lambda data: load_stream(io.BytesIO(data)),
}

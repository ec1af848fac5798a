"""The two layouts in which `torch.save` puts a pickle beside its tensors' bytes."""

import io
import re
import zipfile
from pickle import UnpicklingError
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from snnaudit.checkpoints.inert import DEAR, Budget, StandIn, Unpickler, sequence

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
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


def folder_of(archive: zipfile.ZipFile) -> str:
    """Torch keeps every entry in one folder, named as the file first was."""
    return archive.namelist()[0].partition("/")[0]


def load_zip(archive: zipfile.ZipFile, budget: Budget) -> tuple[Any, dict[str, Tensor]]:
    """What was saved, and by their entries' names the storages of which its tensors are views."""
    folder = folder_of(archive)
    order = f"{folder}/byteorder"
    if order in archive.namelist() and read_entry(archive, order) != b"little":
        raise UnpicklingError("it was saved on a big-endian machine")
    contents, found = _load(io.BytesIO(read_entry(archive, f"{folder}/data.pkl")), budget)
    storages = {f"{folder}/data/{key}": values for key, values in found.items()}
    for name, values in storages.items():
        with archive.open(name) as file:
            _fill(values, file, archive.getinfo(name).file_size)
    return contents, storages


def read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    """Given no size, zipfile would inflate more than the entry declares."""
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size)


def load_stream(data: bytes, budget: Budget) -> Any:
    """Read a plain pickle, or torch's format before 1.6: pickles, then each storage's bytes."""
    file, keys = io.BytesIO(data), list[str]()
    contents, storages = _load(file, budget)
    if type(contents) is int and contents == _LEGACY_MAGIC:
        _version, _system, (contents, storages), (keys, _) = (_load(file, budget) for _ in range(4))
    if sorted(sequence(keys)) != sorted(storages):
        raise UnpicklingError("some tensors have no data")
    for values in map(storages.__getitem__, keys):
        _fill(values, file, int.from_bytes(file.read(8), "little") * values.itemsize)
    return contents


def _fill(values: Tensor, file: Any, size: int) -> None:
    if size != values.nbytes or (size and file.readinto(values.view(torch.uint8).numpy()) != size):
        raise UnpicklingError("a tensor's data is not of its declared length")


def _load(file: IO[bytes], budget: Budget) -> tuple[Any, dict[str, Tensor]]:
    """One pickle's value, and by key the storages that are yet to be filled."""
    budget.step(4 * DEAR)
    storages: dict[str, Tensor] = {}

    def storage(record: Any) -> Any:
        if sequence(record)[0] == "module":  # the old format keeps a class's source beside it
            return record[1]
        _, kind, key, _device, count, *view = record
        dtype = _DTYPES.get(kind.origin.rpartition(".")[2].removesuffix("Storage"))
        if dtype is None:
            return kind
        if type(key) is not str or type(count) is not int or any(view):
            raise UnpicklingError("a tensor's data is not described as torch describes it")
        if key not in storages:
            budget.hold(count * dtype.itemsize)
            storages[key] = torch.empty(count, dtype=dtype)
        return storages[key]

    def tensor(data: Any, offset: int, size: Any, stride: Any, *_: Any) -> Any:
        if isinstance(data, StandIn):
            return StandIn("torch._utils._rebuild_tensor")
        budget.step(DEAR)
        view = data.as_strided(size, stride, offset)
        # A stride of 0 repeats values, which any copy would spell out.
        budget.hold(max(view.numel() - data.numel(), 0) * torch.float64.itemsize)
        return view

    builders: dict[str, Any] = {
        "_codecs.encode": lambda text, _: str.encode(text, "latin1"),
        "numpy._core.multiarray.scalar": _numpy_scalar,
        "numpy.core.multiarray.scalar": _numpy_scalar,
        "torch.Size": lambda sizes: tuple(sequence(sizes)),
        "torch._tensor._rebuild_from_type_v2": lambda build, _, args, __: pickle.call(build, args),
        "torch._utils._rebuild_parameter": lambda data, *_: data,
        "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
        "torch._utils._rebuild_tensor": tensor,
        "torch._utils._rebuild_tensor_v2": tensor,
        "torch.storage._load_from_bytes": lambda data: load_stream(data, budget),
    }
    pickle: Unpickler = Unpickler(budget, builders, storage)
    return pickle.load(file), storages


def _numpy_scalar(dtype: StandIn, data: Any = b"") -> Any:
    code = dtype.arguments[0]
    return np.frombuffer(data, code)[0].item() if re.fullmatch(r"[fiub]\d\d?", code) else dtype

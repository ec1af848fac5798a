"""Try an HDF5 file in a process of its own: one wrong byte can make libhdf5 loop for ever.

That process runs this file as a script, so nothing here may import torch.
"""

import faulthandler
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snnaudit.limits import MAX_DEPTH, MAX_TENSORS, MIB, OverLimit, check_model_expansion

PATIENCE = 10
"""The seconds that one entry may take, and one more for each MiB of it."""


def check(path: Path) -> None:
    """Return only if the whole file can be read, and is within the limits."""
    child = subprocess.run(
        [sys.executable, "-P", __file__, path, str(PATIENCE)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        capture_output=True,
        check=False,
    )
    if child.returncode:
        raise ValueError("the HDF5 library hangs or crashes on it")
    if child.stdout:
        is_limit, cause = json.loads(child.stdout)
        raise OverLimit(cause) if is_limit else ValueError(cause)


def datasets(path: Path) -> Iterator[Any]:
    """Follow every link that `nir.read` would, and add up what it would allocate."""
    import h5py

    size, unpacked, entries, seen = path.stat().st_size, 0, 0, set()
    with h5py.File(path) as file:
        groups = [(file, 0)]
        for group, depth in groups:
            if depth > MAX_DEPTH:
                raise OverLimit(f"nests its groups over {MAX_DEPTH} deep")
            for name in group:
                is_here = isinstance(group.get(name, getlink=True), h5py.HardLink)
                item = group[name] if is_here else None
                if isinstance(item, h5py.Group) and item not in seen:
                    seen.add(item)
                    groups.append((item, depth + 1))
                elif isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external):
                    values = max(item.size or 0, math.prod(item.chunks or ()))
                    unpacked += values * max(item.dtype.itemsize, 4)  # as float32 at least
                    entries += values if item.dtype.hasobject else 0
                else:
                    raise ValueError(f"'{name}' is a link, which NIR never writes")
                check_model_expansion(size, unpacked)
                if (entries := entries + 1) > MAX_TENSORS:
                    raise OverLimit(f"holds over {MAX_TENSORS:,} tensors and names")
                if isinstance(item, h5py.Dataset):
                    yield item


def _read_all(path: Path, patience: float) -> None:
    import h5py  # noqa: F401 (before the clock starts)

    faulthandler.dump_traceback_later(patience, exit=True)
    try:
        for dataset in datasets(path):
            seconds = patience + (dataset.size or 0) * dataset.dtype.itemsize / MIB
            faulthandler.dump_traceback_later(seconds, exit=True)
            dataset[()]
    except Exception as error:
        json.dump([isinstance(error, OverLimit), str(error)], sys.stdout)


if __name__ == "__main__":
    _read_all(Path(sys.argv[1]), float(sys.argv[2]))

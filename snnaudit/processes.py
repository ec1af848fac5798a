"""The processes that torchrun started on one command. The first one leads: it prints and writes.

All of them call the same methods in the same order. Alone, the methods do nothing.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from snnaudit.errors import SnnauditError

if TYPE_CHECKING:
    from torch import Tensor

Value = TypeVar("Value")

PATIENCE = timedelta(minutes=30)
"""For a machine that falls silent. A process that dies is missed at once."""
_RUN = "TORCHELASTIC_RUN_ID"


@dataclass(frozen=True)
class _Farewell:
    code: int
    error: str | None


@dataclass
class Processes:
    rank: int = 0
    count: int = 1
    local_rank: int = 0
    lost: bool = False
    """Whether contact has broken down."""

    @classmethod
    def of_torchrun(cls) -> "Processes":
        """This process's place, if torchrun itself started it."""
        if not _is_worker():
            return ALONE
        rank, count, local = (int(os.environ[key]) for key in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        return cls(rank, count, local)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def device(self, name: str) -> str:
        """Plain `cuda` gives each process on a machine its own GPU."""
        spread = self.count > 1 and name.strip().lower() == "cuda"
        return f"cuda:{self.local_rank}" if spread else name

    def share(self, length: int) -> slice:
        """This process's run of that many items."""
        return slice(length * self.rank // self.count, length * (self.rank + 1) // self.count)

    def gather(self, value: Value) -> list[Value]:
        """Every process's value. If one has met an error instead, all raise it."""
        values = self._exchange(value)
        for rank, other in enumerate(values):
            if isinstance(other, _Farewell):
                raise SnnauditError(f"Process {rank}: {other.error or 'it was given other work.'}")
        return values

    def from_leader(self, value: Value | None) -> Value:
        given = self.gather(value if self.leads else None)[0]
        assert given is not None
        return given

    def to_leader(self, values: Sequence[Value]) -> list[Value]:
        """The leader gets every process's values, and the others get none."""
        if self.count == 1:
            return list(values)
        self.gather(None)
        lists: list[Any] = [()] * self.count
        with self._contact() as distributed:
            distributed.gather_object(values, lists if self.leads else None, dst=0)
        return [value for each in lists for value in each]

    def add_up(self, tensors: Sequence["Tensor"]) -> None:
        """Replace each tensor's contents by its sum over the processes."""
        if self.count == 1 or not tensors:
            return
        import torch

        self.gather(None)
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors]).cpu()
        with self._contact() as distributed:
            distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))

    def require_same(self, digests: Mapping[str, str]) -> None:
        first, *others = self.gather(digests)
        for rank, other in enumerate(others, 1):
            if unlike := [name for name in first if other.get(name) != first[name]]:
                raise SnnauditError(
                    f"Processes 0 and {rank} differ in their {' and '.join(unlike)}. Give every "
                    "machine the same command, the same files and the same installation."
                )

    def finish(self, code: int, error: str | None) -> list[int]:
        """Wait until all have ended, and return their exit codes.

        torchrun stops the rest once one exits with an error, so none may go before the leader.
        """
        while True:
            values = self._exchange(_Farewell(code, error))
            if all(isinstance(value, _Farewell) for value in values):
                break
        if self.count > 1:
            with self._contact() as distributed:
                distributed.destroy_process_group()
        return [value.code for value in values]

    def _exchange(self, value: Value) -> list[Value]:
        values = [value] * self.count
        if self.count > 1:
            with self._contact() as distributed:
                distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def _contact(self) -> Iterator[Any]:
        from torch import distributed

        try:
            if not distributed.is_initialized():
                store, _, _ = next(distributed.rendezvous("env://", timeout=PATIENCE))
                # torchrun's store outlives a restart, with the dead processes' addresses in it.
                attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
                store = distributed.PrefixStore(f"snnaudit {attempt}", store)
                distributed.init_process_group(
                    "gloo", store=store, rank=self.rank, world_size=self.count, timeout=PATIENCE
                )
            yield distributed
        except RuntimeError as error:
            self.lost = True
            raise SnnauditError(
                f"Process {self.rank} lost contact with another, so there is no result. Run the "
                f"same command again to go on. ({str(error).splitlines()[0]})"
            ) from error


ALONE = Processes()


def _is_worker() -> bool:
    """What a worker starts inherits its variables, but must not wait for the other ranks.

    torchrun gives each worker a session. So may a worker its child, but on Linux the parent's own
    variables give that away.
    """
    run = os.environ.get(_RUN)
    if run is None or not hasattr(os, "getsid") or os.getsid(0) != os.getpid():
        return False
    try:
        inherited = Path(f"/proc/{os.getppid()}/environ").read_bytes().split(b"\0")
    except OSError:
        return True
    return os.fsencode(f"{_RUN}={run}") not in inherited

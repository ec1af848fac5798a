"""Run the command line in real processes, forked from one that has done the slow imports."""

import json
import multiprocessing
import os
import socket
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from snnaudit.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["snnaudit.auditor.running", "snnaudit.sweep", "snnaudit.training.benchmark", "torch._dynamo"]
)
ROOT = Path(__file__).parents[1]
FAIR, BIASED = (ROOT / "sample_checkpoints" / f"sketch-{name}.pt" for name in ("fair", "biased"))
PATIENCE = 600


@dataclass
class Ended:
    code: int
    """Negative if a signal ended the process."""
    out: str
    err: str


class Launched:
    """`prepare` is called in the new process before the command, to plant a fault."""

    def __init__(self, *arguments, prepare=None, environment=None):
        self._logs = tempfile.TemporaryDirectory()
        given = [*map(str, arguments)], prepare, os.environ | (environment or {}), self._logs.name
        self.process = _FORKS.Process(target=_command, args=given, daemon=True)
        self.process.start()

    def wait(self):
        self.process.join(PATIENCE)
        assert self.process.exitcode is not None, "it hangs"
        with self._logs as logs:
            out, err = (Path(logs, name).read_text(encoding="utf-8") for name in ("1", "2"))
        return Ended(self.process.exitcode, out, err)


def _command(arguments, prepare, environment, logs):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(Path(logs, str(stream)), os.O_WRONLY | os.O_CREAT), stream)
    sys.argv = ["snnaudit", *arguments]
    if prepare:
        prepare()
    main()


def run(*arguments, **options):
    return Launched(*arguments, **options).wait()


@contextmanager
def reserved_port():
    """While it is bound here, the system gives it to no other test. A server may still name it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def job_environment(rank, count, port):
    """What torchrun gives a worker, on loopback."""
    values = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "MASTER_PORT": port}
    values |= {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_RUN_ID": "test"}
    values["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    return {name: str(value) for name, value in values.items()}


def together(*commands, prepare=()):
    """One process for each command, as one job. `prepare` has an entry for the first ranks."""
    plans = dict(enumerate(prepare))
    with reserved_port() as port:
        job = [
            Launched(
                *command,
                prepare=plans.get(rank),
                environment=job_environment(rank, len(commands), port),
            )
            for rank, command in enumerate(commands)
        ]
        return [each.wait() for each in job]


def hurried():
    """Save and exchange after every batch, as a long audit does now and then."""
    from snnaudit.auditor import collecting, saved

    saved.SAVE_SECONDS = collecting.ROUND_SECONDS = 0


def at_call(owner, name, number, action):
    """Take `action` just before that call of a function."""
    original, calls = getattr(owner, name), iter(range(1, sys.maxsize))

    def counted(*args, **kwargs):
        if next(calls) == number:
            action()
        return original(*args, **kwargs)

    setattr(owner, name, counted)


def audit_in(folder):
    """An output folder's contents, but for the times and the command, which names the folder."""
    report = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    for name in ("started", "seconds", "command"):
        del report["provenance"][name]
    return report, (folder / "predictions.parquet").read_bytes()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())

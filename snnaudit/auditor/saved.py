"""A long audit's finished images, kept in its output folder until its report is written.

A file holds row numbers, content hashes and the network's answers: no pixel, name or label.
"""

import json
import shutil
import time
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from snnaudit.engine.evaluation import Evaluation, Span
from snnaudit.errors import SnnauditError
from snnaudit.files import replacing
from snnaudit.progress import Progress

FOLDER = ".snnaudit-unfinished"
SAVE_SECONDS = 10.0
"""Between two savings. An audit that takes less saves nothing."""


class SavedWork:
    """Each audit has its own folder, so a mistyped command costs another's work nothing."""

    def __init__(self, out: Path, fingerprint: Mapping[str, str], progress: Progress) -> None:
        self._fingerprint, self._progress = fingerprint, progress
        self._folder = out / FOLDER / "-".join(fingerprint.values())
        self._started = self._last_saved = time.monotonic()
        self._has_warned = False

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._last_saved >= SAVE_SECONDS

    @property
    def is_long(self) -> bool:
        return time.monotonic() - self._started >= SAVE_SECONDS

    def mention_others(self) -> None:
        if self._folder.exists():
            return
        for other in sorted(self._folder.parent.glob("*-*")):
            parts = zip(self._fingerprint.items(), other.name.split("-"), strict=False)
            unlike = " and ".join(name for (name, ours), theirs in parts if ours != theirs)
            self._progress.say(
                f"An unfinished audit differs from this one in its {unlike}, so it is not "
                f"resumed. If you no longer need it, delete {other}"
            )

    def spans(self, dataset: int) -> Iterator[Span]:
        """A damaged file fails its checksum, and its images are run again."""
        for path in self._files(dataset):
            try:
                span = _read(path)
            except Exception:  # Damage to a zip file's index can raise almost anything.
                continue
            yield span

    def save(self, dataset: int, span: Span) -> bool:
        """The audit goes on if this fails: there may be room again by the time that it ends."""
        self._last_saved = time.monotonic()
        try:
            with replacing(self._folder / f"{dataset}-{uuid.uuid4().hex}.npz") as scratch:
                _write(span, scratch)
        except SnnauditError as error:
            if not self._has_warned:
                self._progress.say(f"Finished work is not being saved. {error}")
            self._has_warned = True
            return False
        return True

    def forget(self, dataset: int) -> None:
        for path in self._files(dataset):
            path.unlink()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            self._folder.parent.rmdir()

    def _files(self, dataset: int) -> list[Path]:
        return sorted(self._folder.glob(f"{dataset}-*.npz"))


def _write(span: Span, path: Path) -> None:
    rows, found = span
    keys = [(*run, name) for run, values in found.runs.items() for name in values]
    arrays = [value for values in found.runs.values() for value in values.values()]
    texts = json.dumps([keys, found.hashes.tolist(), found.removed.tolist()])
    with path.open("wb") as file:
        np.savez(file, *arrays, rows=rows, texts=np.frombuffer(texts.encode(), np.uint8))


def _read(path: Path) -> Span:
    with path.open("rb") as file, np.load(file) as arrays:
        # numpy believes an array's header before its checksum has been reached.
        if arrays.zip.testzip():
            raise zipfile.BadZipFile(path)
        keys, hashes, removed = json.loads(arrays["texts"].tobytes())
        found = Evaluation.empty(len(hashes))
        found.hashes[:], found.removed[:] = hashes, removed
        for number, (hardware, condition, name) in enumerate(keys):
            found.runs.setdefault((hardware, condition), {})[name] = arrays[f"arr_{number}"]
        return Span(arrays["rows"], found)

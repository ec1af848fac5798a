"""One data set's evaluation, put together from saved work and from every process's share."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from snnaudit.auditor.saved import SavedWork
from snnaudit.datasets import Dataset, content_hashes
from snnaudit.engine.evaluation import MIN_TASK_IMAGES, Evaluation, Span
from snnaudit.processes import Processes
from snnaudit.progress import Progress

ROUND_SECONDS = 1.0
"""How long the processes work between two exchanges."""


@dataclass
class Collection:
    """Only the leader keeps results, and only it has `saved`."""

    number: int
    dataset: Dataset
    evaluate: Callable[[np.ndarray], Generator[Span, None, None]]
    processes: Processes
    saved: SavedWork | None
    progress: Progress

    def collect(self, title: str) -> Evaluation:
        found, done = self._recall()
        unsaved = np.zeros_like(done)
        rows = self.processes.from_leader(np.flatnonzero(~done))
        try:
            with (
                self.progress.task(title, len(rows)) as advance,
                closing(self.evaluate(rows[self.processes.share(len(rows))])) as spans,
            ):
                for span in _pooled(spans, self.processes):
                    found.put(span)
                    # An image that could not be read is tried again: it may be back.
                    done[span.rows], unsaved[span.rows] = True, span.found.readable
                    advance(len(span.rows))
                    if self.saved and self.saved.is_due:
                        self._save(found, unsaved)
        finally:
            if self.saved and self.saved.is_long:
                self._save(found, unsaved)
        if self.processes.leads and not done.all():
            raise RuntimeError(f"{(~done).sum()} images were never run")
        return found

    def _save(self, found: Evaluation, unsaved: np.ndarray) -> None:
        rows = np.flatnonzero(unsaved)
        if self.saved and len(rows) and self.saved.save(self.number, Span(rows, found.take(rows))):
            unsaved[rows] = False

    def _recall(self) -> tuple[Evaluation, np.ndarray]:
        """The saved results, and which rows they fill."""
        found, done = Evaluation.empty(len(self.dataset)), np.zeros(len(self.dataset), bool)
        if self.saved is None:
            return found, done
        for span in self.saved.spans(self.number):
            found.put(span)
            done[span.rows] = True
        rows, name = np.flatnonzero(done), self.dataset.info.name
        if not len(rows):
            return found, done
        if doubt := self._doubt(found, rows):
            self.progress.say(f"{name}: starting afresh, since {doubt}.")
            self.saved.forget(self.number)
            return Evaluation.empty(len(done)), np.zeros_like(done)
        self.progress.say(f"{name}: resuming, with {len(rows):,} of {len(done):,} images done.")
        return found, done

    def _doubt(self, found: Evaluation, rows: np.ndarray) -> str | None:
        if content_hashes(self.dataset.take(rows)) != found.hashes[rows].tolist():
            return "its images have changed"
        # This finds what no digest can, such as a processor that rounds otherwise.
        again = list(self.evaluate(rows[:MIN_TASK_IMAGES]))
        if not all(span.found.equals(found.take(span.rows)) for span in again):
            return "this machine does not repeat the saved results"
        return None


def _pooled(spans: Iterator[Span], processes: Processes) -> Iterator[Span]:
    """Give the leader every process's spans, a round at a time, until all have run out."""
    if processes.count == 1:
        yield from spans
        return
    while True:
        ours, end = [], time.monotonic() + ROUND_SECONDS
        for span in spans:
            ours.append(span)
            if time.monotonic() >= end:
                break
        if not any(processes.gather(bool(ours))):
            return
        yield from processes.to_leader(ours)

"""Every run on one data set, from a single reading of its images."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from snnaudit.checkpoints.pixels import normalise
from snnaudit.conditions import Condition
from snnaudit.datasets import Dataset, ImageBatch, read_batches
from snnaudit.engine.machine import STEP_SCORES, Machine
from snnaudit.engine.workers import in_parallel
from snnaudit.errors import SnnauditError
from snnaudit.schema.card import Input
from snnaudit.schema.measures import ORIGINAL

PREDICTION, TIED, ALL_ZERO, STEP_PREDICTIONS = "prediction", "tied", "all zero", "by step"
MIN_TASK_IMAGES = 16

Values = dict[str, np.ndarray]
"""Named arrays with a row for each image."""


@dataclass
class Evaluation:
    """Everything follows the rows of the data set's table. A row with a problem means nothing."""

    hashes: np.ndarray
    problems: np.ndarray
    removed: np.ndarray
    runs: dict[tuple[str, str], Values] = field(default_factory=dict)
    """By hardware and condition. `original` has the spiking activity too."""

    @classmethod
    def empty(cls, images: int) -> "Evaluation":
        return cls(*np.full((3, images), None, dtype=object))

    @property
    def readable(self) -> np.ndarray:
        return are_readable(self.problems)

    def put(self, span: "Span") -> None:
        rows, part = span
        self.hashes[rows], self.problems[rows] = part.hashes, part.problems
        self.removed[rows] = part.removed
        self.put_runs(rows, part.runs)

    def put_runs(self, rows: np.ndarray, runs: Mapping[tuple[str, str], Values]) -> None:
        for key, values in runs.items():
            run = self.runs.setdefault(key, {})
            for name, value in values.items():
                if name not in run:
                    run[name] = np.zeros((len(self.hashes), *value.shape[1:]), value.dtype)
                run[name][rows] = value

    def take(self, rows: np.ndarray) -> "Evaluation":
        runs = {
            key: {name: value[rows] for name, value in values.items()}
            for key, values in self.runs.items()
        }
        return Evaluation(self.hashes[rows], self.problems[rows], self.removed[rows], runs)

    def equals(self, other: "Evaluation") -> bool:
        return self.runs.keys() == other.runs.keys() and all(
            name in other.runs[key] and np.array_equal(value, other.runs[key][name], equal_nan=True)
            for key, values in self.runs.items()
            for name, value in values.items()
        )


class Span(NamedTuple):
    """What was found for some rows of a data set."""

    rows: np.ndarray
    found: Evaluation


def are_readable(problems: Iterable[str | None]) -> np.ndarray:
    return np.array([problem is None for problem in problems])


def task_size(machine: Machine) -> int:
    """Whole batches, and enough images for the work around them to be cheap."""
    return machine.batch_size * -(-MIN_TASK_IMAGES // machine.batch_size)


def evaluate(
    dataset: Dataset,
    rows: np.ndarray,
    *,
    machines: Mapping[str, Machine],
    conditions: Sequence[Condition],
    spec: Input,
) -> Generator[Span, None, None]:
    """`conditions` are those that change pixels; a subset reuses the predictions of `original`."""
    widest = max(machines.values(), key=lambda machine: machine.batch_size)
    work = partial(_evaluate_batch, machines=machines, conditions=conditions, spec=spec)
    with closing(read_batches(dataset.take(rows), spec, task_size(widest))) as batches:
        for places, found in in_parallel(work, batches, widest.device):
            yield Span(rows[places], found)


def _evaluate_batch(
    batch: ImageBatch, machines: Mapping[str, Machine], conditions: Sequence[Condition], spec: Input
) -> Span:
    runs: dict[tuple[str, str], Values] = {}
    readable = are_readable(batch.problems)
    pixels, seeds = batch.pixels[readable], batch.seeds[readable]
    for condition in conditions if len(pixels) else ():
        images = normalise(condition.apply(pixels, seeds), spec)
        for hardware, machine in machines.items():
            values = machine(images, seeds.tolist(), measure=condition.name == ORIGINAL)
            scores = values.pop("scores")
            if not scores.isfinite().all():
                raise SnnauditError(
                    f"The model's scores are NaN or infinite for some images ({condition.name}, on "
                    f"{hardware}). Check its weights, and the card's mean and std."
                )
            values |= _decisions(scores)
            if STEP_SCORES in values:
                values[STEP_PREDICTIONS] = _decisions(values.pop(STEP_SCORES))[PREDICTION]
            runs[hardware, condition.name] = {name: value.numpy() for name, value in values.items()}
    found = Evaluation(*np.array([batch.hashes, batch.problems, batch.removed], dtype=object))
    found.put_runs(np.flatnonzero(readable), runs)
    return Span(batch.rows, found)


def _decisions(scores: Tensor) -> dict[str, Tensor]:
    """A tie goes to the first of its classes, as `argmax` decides it in the user's own code."""
    best = scores.topk(2).values
    return {
        PREDICTION: scores.argmax(-1).int(),
        TIED: best[..., 0] == best[..., 1],
        ALL_ZERO: (scores == 0).all(-1),
    }

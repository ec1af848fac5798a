"""Every run on one data set, from a single reading of its images."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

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

    @property
    def readable(self) -> np.ndarray:
        return are_readable(self.problems)


def are_readable(problems: Iterable[str | None]) -> np.ndarray:
    return np.array([problem is None for problem in problems])


def task_size(machine: Machine) -> int:
    """Whole batches, and enough images for the work around them to be cheap."""
    return machine.batch_size * -(-MIN_TASK_IMAGES // machine.batch_size)


def evaluate(
    dataset: Dataset,
    machines: Mapping[str, Machine],
    conditions: Sequence[Condition],
    spec: Input,
    advance: Callable[[int], None] = lambda images: None,
) -> Evaluation:
    """`conditions` are those that change pixels; a subset reuses the predictions of `original`."""
    first = next(iter(machines.values()))
    found = Evaluation(*np.full((3, len(dataset)), None, dtype=object))
    work = partial(_evaluate_batch, machines=machines, conditions=conditions, spec=spec)
    batches = read_batches(dataset, spec, task_size(first))
    for batch, runs in in_parallel(work, batches, first.device):
        rows = batch.rows
        found.hashes[rows], found.problems[rows] = batch.hashes, batch.problems
        found.removed[rows] = batch.removed
        for key, values in runs.items():
            run = found.runs.setdefault(key, {})
            for name, value in values.items():
                if name not in run:
                    run[name] = np.zeros((len(dataset), *value.shape[1:]), value.dtype)
                run[name][rows[are_readable(batch.problems)]] = value
        advance(len(rows))
    return found


def _evaluate_batch(
    batch: ImageBatch, machines: Mapping[str, Machine], conditions: Sequence[Condition], spec: Input
) -> tuple[ImageBatch, dict[tuple[str, str], Values]]:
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
    return batch, runs


def _decisions(scores: Tensor) -> dict[str, Tensor]:
    """A tie goes to the first of its classes, as `argmax` decides it in the user's own code."""
    best = scores.topk(2).values
    return {
        PREDICTION: scores.argmax(-1).int(),
        TIED: best[..., 0] == best[..., 1],
        ALL_ZERO: (scores == 0).all(-1),
    }

"""From a loaded model to its network in float and on each chip."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import torch
from torch import Tensor

from snnaudit.checkpoints import LoadedModel
from snnaudit.checkpoints.pixels import normalise
from snnaudit.datasets import Dataset, Source, calibration_images, read_batches
from snnaudit.engine import capture_for_speed
from snnaudit.engine.evaluation import are_readable
from snnaudit.engine.machine import MAX_BATCH
from snnaudit.errors import SnnauditError
from snnaudit.files import naming
from snnaudit.hardware import Lowered, Profile, lower
from snnaudit.network import Graph, Neuron, ops
from snnaudit.schema.card import Input


def readable_images(dataset: Dataset, spec: Input, size: int) -> Iterator[Tensor]:
    """Normalised batches of at most `size`, without the images that cannot be read."""
    for batch in read_batches(dataset, spec, size):
        readable = are_readable(batch.problems)
        if readable.any():
            yield normalise(batch.pixels[readable], spec)


def float_network(model: LoadedModel, dataset: Dataset) -> Graph:
    """Capture the model, checking the graph against it on the data set's first images."""
    with closing(readable_images(dataset, model.card.input, MAX_BATCH)) as batches:  # type: ignore[type-var]
        images = next(batches, None)
    if images is None:
        raise SnnauditError(
            f"{dataset.info.name}: none of its images can be read, such as "
            f"'{dataset.table['image'].iloc[0]}'. Check where the images are."
        )
    with naming(model.info.name):
        graph = capture_for_speed(model.module, images)
    fires = any(isinstance(n.op, Neuron) and n.op.dynamics.fires != "never" for n in graph.nodes)
    if not fires and not graph.unreached:
        raise SnnauditError(
            f"{model.info.name}: nothing in this network spikes, so it is not an SNN. If it is "
            "converted after loading, give --source a function that returns the converted model."
        )
    return graph


def calibration_set(
    spec: Input, profiles: Sequence[Profile], audited: Sequence[Dataset], source: Source | None
) -> Tensor | None:
    """Normalised images that are not among the audited ones, if a profile needs them."""
    if any(profile.needs_calibration for profile in profiles):
        other_images = calibration_images(audited, source)
        if other_images and (batches := list(readable_images(other_images, spec, MAX_BATCH))):
            return torch.cat(batches)
    return None


def chip_networks(
    graph: Graph, spec: Input, profiles: Sequence[Profile], calibration: Tensor | None
) -> dict[str, Lowered]:
    graph = graph.copy()
    graph.input.op = ops.images  # The float run makes the model's own truth tests, on these images.
    batches = None if calibration is None else calibration.split(graph.batch_size)
    return {
        profile.name: lower(
            graph, profile, calibration=batches, normalisation=(spec.mean, spec.std)
        )
        for profile in profiles
    }

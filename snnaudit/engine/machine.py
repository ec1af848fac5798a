"""One graph, made ready to answer for any number of images."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from snnaudit.engine.activity import Meter
from snnaudit.engine.devices import on_device
from snnaudit.engine.kernels import choose_kernels
from snnaudit.engine.precise import round_alike
from snnaudit.engine.workers import CPU
from snnaudit.network import Graph, Runner, capture, filled_batches, scores_after
from snnaudit.network.tracing import record

MAX_BATCH = 128
BATCH_VALUES = 1 << 20
"""The largest activation of a batch should stay in a processor's cache."""
NARROW = 1 << 17
"""With fewer values for each image, Python's time is worth a batch four times as large."""
SHARING_BATCH = 4
"""A wide model's weights come from main memory, so even then a few images share each fetch."""
MAX_EARLY_ANSWERS = 32

STEP_SCORES = "scores by step"


def capture_for_speed(module: nn.Module, images: Tensor) -> Graph:
    """Capture at a batch size that depends on the model alone. `images` are real ones."""
    first = record(module, images[:1])
    single = first.graph
    largest = max(
        prod(node.shape) * (1 if node.step is None else single.timesteps) for node in single.nodes
    )
    fewest = min(SHARING_BATCH, 2 * SHARING_BATCH * BATCH_VALUES // largest)
    values = BATCH_VALUES * (4 if largest <= NARROW else 1)
    size = min(max(values // largest, fewest, 1), MAX_BATCH)
    return capture(module, images[torch.arange(size) % len(images)], first=first)


class Machine:
    """Pads each batch to the graph's fixed size, so that no result depends on the batching."""

    def __init__(self, graph: Graph, device: torch.device = CPU) -> None:
        self.batch_size, self.device = graph.batch_size, device
        self.totals = tuple(name for name in graph.outputs if name != "scores")
        """The graph's other outputs, each a count for every image."""
        measured = graph.copy()
        self.meter = Meter(measured)
        steps = range(1, graph.timesteps + 1) if graph.timesteps <= MAX_EARLY_ANSWERS else ()
        early = [scores_after(measured, step) for step in steps]
        self._early = {f"step {n}": node for n, node in enumerate(early) if node and all(early)}
        measured.outputs |= self._early
        round_alike(measured)
        if device.type == "cpu":
            choose_kernels(measured)
        else:
            on_device(measured, device)
        self._measuring = Runner(measured)
        self._plain = Runner(Graph(measured.input, {"scores": measured.outputs["scores"]}))

    def __call__(
        self, images: Tensor, seeds: Sequence[int] | None = None, *, measure: bool = False
    ) -> dict[str, Tensor]:
        """Named values with a row for each image: "scores" and, if measuring, all the others."""
        seeds = list(range(len(images)) if seeds is None else seeds)
        with torch.no_grad():
            parts = [
                self._batch(images, seeds, rows, measure)
                for rows in filled_batches(len(images), self.batch_size)
            ]
        return {n: torch.cat([part[n] for part in parts])[: len(images)].cpu() for n in parts[0]}

    def _batch(
        self, images: Tensor, seeds: list[int], rows: list[int], measure: bool
    ) -> dict[str, Tensor]:
        images = images.index_select(0, torch.tensor(rows)).to(self.device)
        seeds = [seeds[row] for row in rows]
        if not measure:
            return self._plain(images, seeds)
        reading = self.meter.start()
        values = self._measuring(images, seeds, reading.observe) | reading.values()
        if self._early:
            values[STEP_SCORES] = torch.stack([values.pop(name) for name in self._early], 1)
        return values

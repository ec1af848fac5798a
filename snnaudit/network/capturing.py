"""Turn a module into a graph, and prove that the graph is that module."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from snnaudit.errors import SnnauditError
from snnaudit.network import ops
from snnaudit.network.axes import find_axes
from snnaudit.network.graph import Axis, Graph
from snnaudit.network.neuron import Neuron
from snnaudit.network.operations import name_apart
from snnaudit.network.passes import optimise
from snnaudit.network.precision import convert, float64_by_default
from snnaudit.network.quick import Quick
from snnaudit.network.runner import Guards, run
from snnaudit.network.spikes import find_spikes, find_unreached
from snnaudit.network.tracing import IF_SCRIPTED, TAP, Recording, record, run_original


@torch.inference_mode(False)
def capture(
    module: nn.Module,
    images: Tensor,
    *,
    dtype: torch.dtype = torch.float32,
    first: Recording | None = None,
) -> Graph:
    """The optimised graph of `module`, for batches shaped like `images`. `module` is left alone.

    If one image's result could depend on the others, the graph takes one image at a time
    instead: read `batch_size`. The images should be real ones, which make every layer fire.
    A caller that already has `record(module, images[:1])` saves a pass by giving it up as `first`.
    """
    alone = cache(lambda: first or record(module, images[:1]))
    graph = None
    if len(images) > 1:
        graph = _proven(module, images, record(module, images), alone)
    graph = graph or _proven(module, images[:1], alone(), alone)
    assert graph is not None

    graph.outputs = {"scores": graph.outputs["scores"]}
    convert(graph, dtype)
    if isinstance(graph.input.op, Guards):
        convert(graph.input.op.graph, dtype)
    find_spikes(graph)
    graph.unreached = find_unreached(graph)
    name_apart(graph)
    return graph


def _proven(
    module: nn.Module, images: Tensor, recording: Recording, alone: Callable[[], Recording]
) -> Graph | None:
    """The recorded graph, optimised and checked. None if it might mix the images."""
    graph, recorded_scores = recording
    find_axes(graph)
    if not (_knows_each_image(graph) and _guard_each_image(graph, alone)):
        return None
    optimise(graph)
    if not _knows_each_image(graph):
        return None
    _drop_unread_state(graph)

    # Other pixels show what the recording wrongly took for a constant. Half of the images are
    # only moved, which shows whether their neighbours matter.
    kept = len(images) // 2
    probe = torch.cat([images[kept:].flip(-1).roll(1, -2) * 0.9, images[:kept]]).double()
    scores = _check_against_original(graph, module, probe)
    if kept and graph.find(ops.Draw):
        seeds = np.roll(np.arange(len(images)), kept).tolist()
        recorded_scores = _run_wide(graph, images.double(), seeds)["scores"]
    return graph if not kept or _same(scores[-kept:], recorded_scores[:kept]) else None


def _knows_each_image(graph: Graph) -> bool:
    if graph.batch_size == 1:
        return True
    scores = graph.outputs["scores"]
    needed = replace(graph, outputs={"scores": scores}).nodes
    return scores.batch == Axis(0, graph.batch_size) and all(node.batch for node in needed)


def _guard_each_image(graph: Graph, alone: Callable[[], Recording]) -> bool:
    """Take the guards from one image's pass. False if the batch took another path than it did."""
    batch = graph.input.op
    if not isinstance(batch, Guards) or graph.batch_size == 1:
        return True
    graph.input.op = guards = alone().graph.input.op
    return isinstance(guards, Guards) and guards.path == batch.path


def _run_wide(graph: Graph, images: Tensor, seeds: Sequence[int]) -> dict[str, Tensor]:
    with float64_by_default(), Quick():
        return run(graph, images.cpu(), seeds)


def _check_against_original(graph: Graph, module: nn.Module, probe: Tensor) -> Tensor:
    seeds = range(len(probe))
    ours = {node.op.key: node.op for node in graph.nodes if isinstance(node.op, ops.Draw)}
    found = _run_wide(graph, probe, seeds)
    expected = run_original(module, probe, lambda draw: ours.get(draw.key, draw)(seeds))
    if not expected["scores"].isfinite().all():
        raise SnnauditError("The model's scores are NaN or infinite. Check its weights.")
    for name, values in expected.items():
        if name in found and not _same(found[name], values):
            what = f"the spikes of '{name[len(TAP) :]}'" if name != "scores" else "the scores"
            raise SnnauditError(
                f"snnaudit's copy of the model differs from its own forward pass in {what}, "
                "so it cannot be audited. Look for randomness from outside torch, state that "
                f"outlives a call, or neuron constants that change within one. {IF_SCRIPTED} "
                "Otherwise, please report it."
            )
    return found["scores"]


def _same(ours: Tensor, theirs: Tensor) -> bool:
    # A fingerprint can be large, and one spike moves it by 1 or so.
    relative = 1e-9 if ours.ndim else 1e-12
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, relative, 1e-7)


def _drop_unread_state(graph: Graph) -> None:
    spikes_only = cache(lambda neuron: replace(neuron, keeps_state=False))
    users = graph.users()
    for node in graph.find(Neuron):
        in_a_loop = node.step is not None and graph.timesteps > 1
        if not in_a_loop and all(user.op == ops.Pick(0) for user in users[node]):
            node.op = spikes_only(node.op)

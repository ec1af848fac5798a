"""Find the way of feeding images to a network that its code was written for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from snnaudit.checkpoints.answers import Answers, spelled
from snnaudit.checkpoints.driver import Feed, Scores
from snnaudit.checkpoints.stale import held_tensors
from snnaudit.checkpoints.trial import Bench, Trial, noise
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.schema.card import Layout

_TRIAL_STEPS = 4  # while the card gives no number


@dataclass(frozen=True)
class Fit:
    """A way of calling the network that works."""

    feed: Feed
    images: Tensor
    trial: Trial
    scores: dict[Any, Scores]
    steps: int | None
    """As the neurons or the outputs show."""


class _Misfit(Exception):
    """It runs, but not as this way of calling it should."""


def find_fit(bench: Bench, answers: Answers) -> Fit | None:
    faults: list[tuple[float, Exception]] = []
    other_steps = []
    for shape, flatten in _inputs(answers):
        fits: dict[Layout, Fit] = {}
        for layout in _layouts(bench, answers):
            feed = Feed(
                layout=layout,
                timesteps=answers["timesteps"] or _TRIAL_STEPS,
                encoding=answers["input.encoding"] or "direct",
                flatten=flatten,
            )
            try:
                fit = _try(bench, feed, shape, answers)
            except SnnauditError:
                raise
            except Exception as error:  # Most ways are wrong, and the user's code says so.
                faults.append((math.inf if isinstance(error, _Misfit) else bench.progress, error))
                continue
            if answers["timesteps"] and fit.steps not in (None, answers["timesteps"]):
                other_steps.append(fit)
            elif bench.has_neurons:
                return fit
            else:
                fits[layout] = fit
        if "inside" in fits and fits["inside"].steps:
            return fits["inside"]
        if len(fits) == 1:
            return fits.popitem()[1]
        if fits:
            options = " or ".join(map(spelled, fits))
            answers.require("forward.time", f"how the model takes time: {options}")
            return None
    if other_steps:
        answers.read("timesteps", other_steps[0].steps, "the model's own time loop")
    # The way that got furthest is the likeliest to be the right one.
    fault = max(faults, key=lambda fault: fault[0])[1]
    if isinstance(fault, IndexError) and not answers["timesteps"]:
        return None  # Its own loop may be longer than the trial's sequence.
    cause = str(fault).strip().rpartition("\n")[2].rstrip(".")
    cause = cause if isinstance(fault, _Misfit) else f"it raises {type(fault).__name__}: {cause}"
    is_used = any(tensor.any() for tensor in held_tensors(bench.network).values())
    reset = " If it holds the state of an earlier batch, reset that first." if is_used else ""
    raise SnnauditError(
        f"{answers.model}: cannot be run on images of size {spelled(answers['input.size'])}: "
        f"{cause}. Check [input] and [forward] in the card.{reset}"
    ) from fault


def _layouts(bench: Bench, answers: Answers) -> list[Layout]:
    if answers["forward.time"]:
        return [answers["forward.time"]]
    if "Sinabs" in map(frameworks.framework_of, bench.network.modules()):
        return ["inside", "batch-first", "batch-merged", "time-first"]
    return ["inside", "loop", "time-first", "batch-first"]


def _inputs(answers: Answers) -> Iterator[tuple[tuple[int, ...], bool]]:
    size = answers["input.size"]
    sides = (size, size) if isinstance(size, int) else tuple(size)
    channels = [1 if answers["input.channels"] == "gray" else 3]
    if answers["input.channels"] is None and len(answers["input.mean"] or [0]) == 1:
        # Colour first: a grey image may broadcast its way through a colour network.
        channels = [3, 1]
    given = answers["forward.flatten"]
    for flatten in (False, True) if given is None else (given,):
        for count in channels:
            yield (count, *sides), flatten


def _try(bench: Bench, feed: Feed, shape: tuple[int, ...], answers: Answers) -> Fit:
    classes = len(answers["classes"] or ())
    # Two batch sizes, unlike any other axis, tell which axis is the batch.
    sizes = [size for size in (2, 3, 5, 7, 11) if size not in (feed.timesteps, classes, shape[0])]
    mean, std = (answers[name] or [0.5] for name in ("input.mean", "input.std"))
    images = noise(sizes[1], shape, mean[0], std[0])
    small, trial = bench.run(feed, images[: sizes[0]]), bench.run(feed, images)

    steps = trial.timesteps
    if steps != small.timesteps:
        raise _Misfit("it takes the batch for time")
    chosen = answers["forward.time"] is not None
    if feed.layout == "inside" and not chosen:
        if steps == 1 and answers["timesteps"] != 1:
            raise _Misfit(f"it runs one time step, and cannot be made to run {feed.timesteps}")
        if trial.steps_over_features or (
            steps == shape[0] > 1 and _steps_over_channels(bench, feed, images)
        ):
            raise _Misfit("it takes channels or neurons for time")
    if feed.layout == "loop" and (trial.takes_sequences or steps not in (None, feed.timesteps)):
        raise _Misfit("it runs more than one step in a call")
    if feed.layout not in ("inside", "loop") and steps == 1 < feed.timesteps:
        raise _Misfit("it takes time for a part of the batch")
    scores = {}
    for place, output in trial.outputs.items():
        found = _as_scores(output, sizes[1], feed, trial, answers)
        if found and found == _as_scores(small.outputs[place], sizes[0], feed, small, answers):
            scores[place] = found
    if not scores:
        shapes = ", ".join(str(list(output.shape)) for output in trial.outputs.values())
        raise _Misfit(f"for {sizes[1]} images it returns {shapes or 'no tensor'}, not class scores")

    per_step = next((found.steps for found in scores.values() if found.steps), None)
    if feed.layout == "inside" and steps and per_step == answers["timesteps"] is not None:
        # One neuron module may serve every layer, and is then called several times a step.
        steps = per_step if steps % answers["timesteps"] == 0 else steps
    fit = Fit(feed, images, trial, scores, steps or per_step)
    if not chosen and feed.layout == "loop" and not _remembers(bench, fit):
        raise _Misfit("it runs one step and forgets its state between calls")
    # The card's word, counted steps and a plain batch each vouch for the layout; one is too few.
    reasons = chosen + bench.has_neurons + (feed.layout in ("inside", "loop"))
    if reasons < 2 and _mixes_images(bench, fit):
        raise _Misfit("one image changes another's scores")
    return fit


def _as_scores(
    output: Tensor, batch: int, feed: Feed, trial: Trial, answers: Answers
) -> Scores | None:
    classes = len(answers["classes"] or ())
    steps = answers["timesteps"] or trial.timesteps or feed.timesteps
    shape = list(output.shape)
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    if feed.layout == "batch-merged" and shape[:1] == [batch * feed.timesteps]:
        shape = [batch, feed.timesteps, *shape[1:], 1][:3]
    # An export hides its last layer.
    one_output = trial.width == 1 if trial.width else classes == 2 < max(steps, output.ndim)
    if shape == [batch, steps] and steps > 1 and one_output:
        shape.append(1)
    if len(shape) in (2, 3) and shape[1] == batch:
        return Scores("tbk", shape[0], [*shape, 1][2])
    if not 1 <= len(shape) <= 3 or shape[0] != batch or feed.layout == "loop":
        return None
    if len(shape) < 3:
        return Scores("bk", None, [*shape, 1][1])
    if shape[1] != steps and shape[2] > 1 and (shape[2] == steps or shape[1] == classes):
        return Scores("bkt", shape[2], shape[1])
    return Scores("btk", shape[1], shape[2])


def _steps_over_channels(bench: Bench, feed: Feed, images: Tensor) -> bool:
    try:
        return bench.run(feed, images[:, :1]).timesteps == 1
    except Exception:  # It needs its three channels.
        return False


def _remembers(bench: Bench, fit: Fit) -> bool:
    """False if the same input gives the same at every step, and silence is not the reason."""
    direct = replace(fit.feed, encoding="direct")
    trial = fit.trial if direct == fit.feed else bench.run(direct, fit.images)
    if not bench.has_neurons:
        return trial.keeps_state or any((out != out[0]).any() for out in trial.outputs.values())
    if direct.timesteps == 1:
        return True
    if any(len(set(calls)) > 1 for calls in trial.activity.values()):
        return True
    return not any(calls[0] for calls in trial.activity.values())


def _mixes_images(bench: Bench, fit: Fit) -> bool:
    images = fit.images.clone()
    images[:-1] = images[:-1].flip(0, -1) * 1.5
    other = bench.run(fit.feed, images)
    last = [
        found.by_step(trial.outputs[place], len(images))[:, -1]
        for place, found in fit.scores.items()
        for trial in (fit.trial, other)
    ]
    return not all(
        torch.allclose(a, b, 1e-4, 1e-5) for a, b in zip(last[::2], last[1::2], strict=True)
    )

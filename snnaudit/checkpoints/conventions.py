"""Work out from trial runs how a network takes time and where it puts its class scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.answers import REQUIRED, Answers, spelled
from snnaudit.checkpoints.driver import Axes, Driver, Feed, by_step
from snnaudit.checkpoints.trial import Bench, Trial, noise
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.schema.card import Layout

_SEEN = "a trial run"
_TRIAL_STEPS = 4  # while the card gives no number
_UNREACHABLE = 100  # a threshold from here up turns a neuron into an integrator


@dataclass(frozen=True)
class _Scores:
    """An output that is shaped like class scores."""

    axes: Axes
    steps: int | None
    width: int


@dataclass(frozen=True)
class _Fit:
    """A way of calling the network that works."""

    feed: Feed
    images: Tensor
    trial: Trial
    scores: dict[Any, _Scores]
    steps: int | None
    """As the neurons or the outputs show."""


class _Misfit(Exception):
    """It runs, but not as this way of calling it should."""


def drive(network: nn.Module, answers: Answers) -> Driver | None:
    """The network behind its input coding and readout, or None while a question is open."""
    if answers["input.size"] is None or answers.is_open("forward.time"):
        return None
    bench = Bench(network)
    fit = _find_fit(bench, answers)
    if fit is None:
        return None
    if fit.trial.stale:
        # Emptied, old state is either made anew or fails aloud; it cannot leak into the audit.
        for layer, name in fit.trial.stale:
            setattr(network.get_submodule(layer), name, torch.zeros(0))
        return drive(network, answers)
    feed = fit.feed
    answers.offer("forward.time", feed.layout, _SEEN)
    if feed.flatten:
        answers.offer("forward.flatten", True, _SEEN)
    if fit.images.shape[1] == 1:
        answers.offer("input.channels", "gray", "the first layer")
    if feed.layout == "inside":
        answers.read("input.encoding", "direct", "the model, which takes one still image")
        if fit.steps is not None:
            answers.read("timesteps", fit.steps, "the model's own time loop")
    timesteps = answers.require("timesteps", REQUIRED["timesteps"])
    output = _choose_output(fit, answers)
    if output is None:
        return None
    scores = fit.scores[output]
    readout = None if scores.axes == "bk" else _readout(fit, output, answers)
    threshold = _threshold(fit, output, answers) if scores.width == 1 else None
    answers.require_classes(max(scores.width, 2))
    if answers.missing:
        return None
    feed = replace(feed, timesteps=timesteps)
    return Driver(
        network, feed, output=output, axes=scores.axes, readout=readout, threshold=threshold
    ).eval()


def _find_fit(bench: Bench, answers: Answers) -> _Fit | None:
    faults: list[tuple[float, Exception]] = []
    other_steps = []
    for shape, flatten in _inputs(answers):
        fits: dict[Layout, _Fit] = {}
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
    cause = str(fault).strip().rpartition("\n")[2].rstrip(".")
    cause = cause if isinstance(fault, _Misfit) else f"it raises {type(fault).__name__}: {cause}"
    raise SnnauditError(
        f"{answers.model}: cannot be run on images of size {spelled(answers['input.size'])}: "
        f"{cause}. Check [input] and [forward] in the card."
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
        channels = [1, 3]
    given = answers["forward.flatten"]
    for flatten in (False, True) if given is None else (given,):
        for count in channels:
            yield (count, *sides), flatten


def _try(bench: Bench, feed: Feed, shape: tuple[int, ...], answers: Answers) -> _Fit:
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
        if trial.steps_over_features:
            raise _Misfit("it takes a layer's neurons for time")
    if feed.layout == "loop" and (trial.takes_sequences or steps not in (None, feed.timesteps)):
        raise _Misfit("it runs more than one step in a call")
    if feed.layout not in ("inside", "loop") and steps == 1 < feed.timesteps:
        raise _Misfit("it takes time for a part of the batch")
    scores = {}
    for place, output in trial.outputs.items():
        found = _as_scores(output, sizes[1], feed, classes)
        if found and found == _as_scores(small.outputs[place], sizes[0], feed, classes):
            scores[place] = found
    if not scores:
        shapes = ", ".join(str(list(output.shape)) for output in trial.outputs.values())
        raise _Misfit(f"for {sizes[1]} images it returns {shapes or 'no tensor'}, not class scores")

    per_step = next((found.steps for found in scores.values() if found.steps), None)
    fit = _Fit(feed, images, trial, scores, steps or per_step)
    if not chosen and feed.layout == "loop" and not _remembers(bench, fit):
        raise _Misfit("it runs one step and forgets its state between calls")
    is_plain = bench.has_neurons and feed.layout in ("inside", "loop")
    if not chosen and not is_plain and _mixes_images(bench, fit):
        raise _Misfit("one image changes another's scores")
    return fit


def _as_scores(output: Tensor, batch: int, feed: Feed, classes: int) -> _Scores | None:
    shape = list(output.shape)
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    if feed.layout == "batch-merged" and shape[:1] == [batch * feed.timesteps]:
        shape = [batch, feed.timesteps, *shape[1:], 1][:3]
    if len(shape) == 2 and shape[0] == batch and classes == 2 < shape[1] == feed.timesteps:
        shape.append(1)
    if len(shape) in (2, 3) and shape[1] == batch:
        return _Scores("tbk", shape[0], [*shape, 1][2])
    if not 1 <= len(shape) <= 3 or shape[0] != batch or feed.layout == "loop":
        return None
    if len(shape) < 3:
        return _Scores("bk", None, [*shape, 1][1])
    if shape[1] == classes != shape[2] and shape[2] > 1:
        return _Scores("bkt", shape[2], shape[1])
    return _Scores("btk", shape[1], shape[2])


def _remembers(bench: Bench, fit: _Fit) -> bool:
    """False if the same input gives the same at every step, and silence is not the reason."""
    direct = replace(fit.feed, encoding="direct")
    trial = fit.trial if direct == fit.feed else bench.run(direct, fit.images)
    if not bench.has_neurons:
        return (
            not all((steps == steps[0]).all() for steps in trial.outputs.values())
            or trial.keeps_state
        )
    if direct.timesteps == 1:
        return True
    if any(len(set(calls)) > 1 for calls in trial.activity.values()):
        return True
    return not any(calls[0] for calls in trial.activity.values())


def _mixes_images(bench: Bench, fit: _Fit) -> bool:
    images = fit.images.clone()
    images[:-1] = images[:-1].flip(0, -1) * 1.5
    other = bench.run(fit.feed, images)
    last = [
        by_step(trial.outputs[place], found.axes, len(images), found.steps or 1)[:, -1]
        for place, found in fit.scores.items()
        for trial in (fit.trial, other)
    ]
    return not all(
        torch.allclose(a, b, 1e-4, 1e-5) for a, b in zip(last[::2], last[1::2], strict=True)
    )


def _choose_output(fit: _Fit, answers: Answers) -> Any:
    classes = len(answers["classes"] or ())
    widths = {classes, 1} if classes == 2 else {classes}
    places = [at for at, found in fit.scores.items() if not classes or found.width in widths]
    given = answers["forward.output"]
    if given is not None and given not in fit.scores:
        raise SnnauditError(
            f"{answers.card_name}: forward.output is {spelled(given)}, but the model's class "
            f"scores are at {' or '.join(map(spelled, fit.scores))}."
        )
    if not places:
        answers.require_classes(max(next(iter(fit.scores.values())).width, 2))
    if len(fit.trial.outputs) == 1:
        return places[0]
    kinds = fit.trial.kinds
    spikes = [place for place in places if kinds[place] == "spikes"]
    if len(places) == 1:
        answers.offer("forward.output", places[0], "the only one shaped like class scores")
    elif len(spikes) == 1 and "logits" not in map(kinds.get, places) and _meant_to_fire(fit.trial):
        answers.assume("forward.output", spikes[0], "the spikes, as in snnTorch's accuracy_rate")
    options = " or ".join(f"{spelled(at)} ({kinds[at] or 'values'})" for at in places)
    return answers.require("forward.output", f"which result to classify by: {options}")


def _meant_to_fire(trial: Trial) -> bool:
    last = trial.last_neurons
    if last is None:
        return True
    return last.reset != "none" and float(torch.as_tensor(last.threshold).max()) < _UNREACHABLE


def _readout(fit: _Fit, output: Any, answers: Answers) -> Any:
    kind = fit.trial.kinds[output]
    if kind == "spikes":
        answers.assume("forward.readout", "sum", "spike counts, as in every framework's tutorial")
    elif answers["timesteps"] == 1 or (kind == "logits" and fit.trial.last_neurons):
        answers.assume("forward.readout", "mean", "logits averaged over time, as in SpikingJelly")
    return answers.require(
        "forward.readout",
        f'how the {kind or "values"} of the steps become one score: "sum", "mean", "last" or "max"',
    )


def _threshold(fit: _Fit, output: Any, answers: Answers) -> Any:
    kind = fit.trial.kinds[output]
    if kind == "logits" or (kind is None and (fit.trial.outputs[output] < 0).any()):
        answers.assume("forward.threshold", 0.0, "one logit, as in BCEWithLogitsLoss")
    elif kind == "probabilities" and answers["forward.readout"] != "sum":
        answers.assume("forward.threshold", 0.5, "one probability, as in BCELoss")
    return answers.require(
        "forward.threshold", "the score of the one output above which the second class is predicted"
    )

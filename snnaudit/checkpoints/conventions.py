"""Work out from trial runs how a network takes time and where it puts its class scores."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from snnaudit.checkpoints.answers import REQUIRED, Answers, spelled
from snnaudit.checkpoints.driver import Driver, Scores
from snnaudit.checkpoints.layouts import Fit, find_fit
from snnaudit.checkpoints.reading import Reading
from snnaudit.checkpoints.trial import Bench
from snnaudit.checkpoints.unsaved import refuse_chance
from snnaudit.errors import SnnauditError
from snnaudit.network import Dynamics, frameworks
from snnaudit.text import listed

_SEEN = "a trial run"
_HOW_TO_READ = 'how the {} of the steps become one score: "sum", "mean", "last" or "max"'
_UNREACHABLE = 100  # a threshold from here up turns a neuron into an integrator


def drive(network: nn.Module, reading: Reading, answers: Answers) -> Driver | None:
    """The network behind its input coding and readout, or None while a question is open."""
    if answers["input.size"] is None or answers.is_open("forward.time"):
        _foresee_membranes(network, answers)
        return None
    bench = Bench(network)
    fit = find_fit(bench, answers)
    if fit is None:
        return None
    if reading.configuration and reading.configuration.values:
        if changed := listed(map(repr, reading.configuration.settle(fit.trial.rewritten)), 5):
            reading.notes += (f"The file's values of {changed} replace those that the code made.",)
        reading.configuration = None
        return drive(network, reading, answers)
    if fit.trial.stale:
        # Emptied, old state is either made anew or fails aloud; it cannot leak into the audit.
        for layer, name in fit.trial.stale:
            setattr(network.get_submodule(layer), name, torch.zeros(0))
        return drive(network, reading, answers)
    refuse_chance(network, reading.rebuilt, fit, answers.model)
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
    answers.require("timesteps", REQUIRED["timesteps"])
    output = _choose_output(fit, answers)
    if output is None:
        if any(fit.trial.kinds[at] == "membranes" and s.steps for at, s in fit.scores.items()):
            answers.require("forward.readout", _HOW_TO_READ.format("values"))
        return None
    scores = _oriented(fit, output, answers)
    readout = None if scores.axes == "bk" else _readout(fit, output, answers)
    threshold = _threshold(fit, output, answers) if scores.width == 1 else None
    answers.require_classes(max(scores.width, 2))
    for name, used in (("forward.readout", readout), ("forward.threshold", threshold)):
        if used is None:
            answers.refuse_unused(name, "this model's output does not call for it")
    if answers.missing:
        return None
    return Driver(
        network, feed, output=output, scores=scores, readout=readout, threshold=threshold
    ).eval()


def _choose_output(fit: Fit, answers: Answers) -> Any:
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
    elif (
        len(spikes) == 1
        and "logits" not in map(kinds.get, places)
        and _fires(fit.trial.last_neurons)
    ):
        answers.assume("forward.output", spikes[0], "the spikes, as in snnTorch's accuracy_rate")
    options = " or ".join(f"{spelled(at)} ({kinds[at] or 'values'})" for at in places)
    return answers.require("forward.output", f"which result to classify by: {options}")


def _oriented(fit: Fit, output: Any, answers: Answers) -> Scores:
    """[B, T, K] and [B, K, T] look alike where there are as many steps as classes."""
    scores, layout = fit.scores[output], fit.feed.layout
    if scores.axes != "btk" or not scores.steps == scores.width > 1 or layout == "batch-merged":
        answers.refuse_unused("forward.time_axis", "the shape of the scores shows it")
        return scores
    if layout == "batch-first":
        answers.assume("forward.time_axis", 1, "as in its input")
    axis = answers.require("forward.time_axis", "1 if it returns [B, T, K], or 2 if [B, K, T]")
    return replace(scores, axes="bkt") if axis == 2 else scores


def _fires(last: Dynamics | None) -> bool:
    """Whether the last neurons are meant to, or only integrate."""
    if last is None:
        return True
    return last.reset != "none" and float(torch.as_tensor(last.threshold).max()) < _UNREACHABLE


def _foresee_membranes(network: nn.Module, answers: Answers) -> None:
    """Ask now what a trial run would ask later, so that the card is filled in once."""
    layers = [adapter.dynamics for _, adapter in frameworks.adapters(network)]
    if layers and not _fires(layers[-1]):
        answers.require(
            "forward.output", "if it returns a tuple, which item to classify by, from 0"
        )
        answers.require(
            "forward.readout", f"if it returns every step, {_HOW_TO_READ.format('membranes')}"
        )


def _readout(fit: Fit, output: Any, answers: Answers) -> Any:
    kind = fit.trial.kinds[output]
    if kind == "spikes":
        answers.assume("forward.readout", "sum", "spike counts, as in every framework's tutorial")
    elif answers["timesteps"] == 1 or (kind == "logits" and fit.trial.last_neurons):
        answers.assume("forward.readout", "mean", "logits averaged over time, as in SpikingJelly")
    return answers.require("forward.readout", _HOW_TO_READ.format(kind or "values"))


def _threshold(fit: Fit, output: Any, answers: Answers) -> Any:
    kind = fit.trial.kinds[output]
    if kind == "logits" or (kind is None and (fit.trial.outputs[output] < 0).any()):
        answers.assume("forward.threshold", 0.0, "one logit, as in BCEWithLogitsLoss")
    elif kind == "probabilities" and answers["forward.readout"] != "sum":
        answers.assume("forward.threshold", 0.5, "one probability, as in BCELoss")
    return answers.require(
        "forward.threshold", "the score of the one output above which the second class is predicted"
    )

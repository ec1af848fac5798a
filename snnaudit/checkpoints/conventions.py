"""Work out from trial runs how a network takes time and where it puts its class scores."""

from typing import Any

import torch
from torch import nn

from snnaudit.checkpoints.answers import REQUIRED, Answers, spelled
from snnaudit.checkpoints.driver import Driver
from snnaudit.checkpoints.layouts import Fit, find_fit
from snnaudit.checkpoints.trial import Bench, Trial
from snnaudit.errors import SnnauditError

_SEEN = "a trial run"
_UNREACHABLE = 100  # a threshold from here up turns a neuron into an integrator


def drive(network: nn.Module, answers: Answers) -> Driver | None:
    """The network behind its input coding and readout, or None while a question is open."""
    if answers["input.size"] is None or answers.is_open("forward.time"):
        return None
    bench = Bench(network)
    fit = find_fit(bench, answers)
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
    answers.require("timesteps", REQUIRED["timesteps"])
    output = _choose_output(fit, answers)
    if output is None:
        return None
    scores = fit.scores[output]
    readout = None if scores.axes == "bk" else _readout(fit, output, answers)
    threshold = _threshold(fit, output, answers) if scores.width == 1 else None
    answers.require_classes(max(scores.width, 2))
    for name, used in (("forward.readout", readout), ("forward.threshold", threshold)):
        if used is None and answers[name] is not None:
            raise SnnauditError(
                f"{answers.card_name}: {name} has no effect on what this model returns. Remove it."
            )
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
    elif len(spikes) == 1 and "logits" not in map(kinds.get, places) and _meant_to_fire(fit.trial):
        answers.assume("forward.output", spikes[0], "the spikes, as in snnTorch's accuracy_rate")
    options = " or ".join(f"{spelled(at)} ({kinds[at] or 'values'})" for at in places)
    return answers.require("forward.output", f"which result to classify by: {options}")


def _meant_to_fire(trial: Trial) -> bool:
    last = trial.last_neurons
    if last is None:
        return True
    return last.reset != "none" and float(torch.as_tensor(last.threshold).max()) < _UNREACHABLE


def _readout(fit: Fit, output: Any, answers: Answers) -> Any:
    kind = fit.trial.kinds[output]
    if kind == "spikes":
        answers.assume("forward.readout", "sum", "spike counts, as in every framework's tutorial")
    elif answers["timesteps"] == 1 or (kind == "logits" and fit.trial.last_neurons):
        answers.assume("forward.readout", "mean", "logits averaged over time, as in SpikingJelly")
    return answers.require(
        "forward.readout",
        f'how the {kind or "values"} of the steps become one score: "sum", "mean", "last" or "max"',
    )


def _threshold(fit: Fit, output: Any, answers: Answers) -> Any:
    kind = fit.trial.kinds[output]
    if kind == "logits" or (kind is None and (fit.trial.outputs[output] < 0).any()):
        answers.assume("forward.threshold", 0.0, "one logit, as in BCEWithLogitsLoss")
    elif kind == "probabilities" and answers["forward.readout"] != "sum":
        answers.assume("forward.threshold", 0.5, "one probability, as in BCELoss")
    return answers.require(
        "forward.threshold", "the score of the one output above which the second class is predicted"
    )

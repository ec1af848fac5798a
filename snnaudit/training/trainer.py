"""From a recipe to a checkpoint."""

import hashlib
import pickle
from pathlib import Path

import torch

from snnaudit import zoo
from snnaudit.checkpoints import native
from snnaudit.conditions import parse_condition
from snnaudit.engine import choose_device
from snnaudit.errors import SnnauditError
from snnaudit.progress import SILENT, Progress
from snnaudit.schema.card import Card
from snnaudit.schema.model import Epoch
from snnaudit.training.baselines import BASELINES
from snnaudit.training.examples import Examples, choose_images, decode, set_aside
from snnaudit.training.loop import Loop
from snnaudit.training.losses import TaskLoss
from snnaudit.training.recipe import Recipe


def train(
    recipe: Recipe,
    out: Path,
    *,
    device: str = "cpu",
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> native.Native:
    """Train, and write the best epoch to `out`.

    Until then the run is kept in `out` + ".resume", from which the same call goes on exactly.
    """
    if out.is_dir():
        raise SnnauditError(f"{out}: this is a folder. Name the checkpoint's file with --out.")
    if out.exists() and not overwrite:
        raise SnnauditError(f"{out}: exists already. Choose another --out, or pass --overwrite.")
    plan, conditions = recipe.plan, [parse_condition(text) for text in recipe.conditions]
    dataset = choose_images(recipe)
    card = recipe.card(dataset)
    objective = TaskLoss(tet=BASELINES[recipe.baseline].tet)
    loop = Loop(_new_model(card, recipe.seed), objective, plan, recipe.seed, choose_device(device))
    learning, validation = (
        decode(part, card.input, conditions, progress) for part in set_aside(dataset)
    )
    notes = list(dataset.info.notes)
    if unreadable := learning.unreadable + validation.unreadable:
        notes.append(f"Training images left out as missing or unreadable: {unreadable:,}.")
    if conditions:
        notes.append(f"Trained under {', '.join(condition.name for condition in conditions)}.")
    for note in notes:
        progress.say(note)

    command, saved = recipe.command(dataset), out.with_name(f"{out.name}.resume")
    run = _fingerprint(
        repr((plan, card, recipe.seed, recipe.baseline, notes)), learning, validation
    )
    if saved.exists():
        loop.load_state_dict(_read_progress(saved, run))
        progress.say(f"Resuming after epoch {len(loop.history)}.")
    while True:
        native.save_atomically({"run": run, "loop": loop.state_dict()}, saved)
        if len(loop.history) == plan.epochs:
            break
        title = f"Epoch {len(loop.history) + 1} of {plan.epochs}"
        with progress.task(title, len(learning) + len(validation)) as advance:
            epoch = loop.run_epoch(learning, validation, advance)
        progress.say(f"{title}: {_describe(epoch)}")

    training = native.Training(
        baseline=recipe.baseline,
        command=command,
        history=tuple(loop.history),
        best_epoch=loop.best.epoch,
        notes=tuple(notes),
    )
    hashes = frozenset(learning.hashes + validation.hashes)
    checkpoint = native.Native(card, training, loop.best_weights, hashes)
    native.write(checkpoint, out)
    saved.unlink()
    return checkpoint


def _new_model(card: Card, seed: int) -> zoo.Model:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        model = zoo.build(card.architecture, card.settings, zoo.task_of(card))
        model.initialise()
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, *card.input.shape))
    except RuntimeError as error:
        raise SnnauditError(
            f"{card.architecture} cannot take images of size {card.input.size} with these "
            f"settings ({error}). Try a larger --size that is a multiple of 16."
        ) from error
    return model


def _fingerprint(options: str, *parts: Examples) -> str:
    digest = hashlib.sha256(options.encode())
    for part in parts:
        digest.update(repr((part.hashes, part.labels.tolist(), part.groups.tolist())).encode())
    return digest.hexdigest()


def _read_progress(path: Path, run: str) -> dict:
    advice = "Delete it to start afresh, or choose another --out."
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if saved["run"] == run:
            return saved["loop"]
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.PickleError) as error:
        raise SnnauditError(f"{path}: cannot resume from it. {advice}") from error
    raise SnnauditError(f"{path}: holds an unfinished run with other options or images. {advice}")


def _describe(epoch: Epoch) -> str:
    known = {group: value for group, value in epoch.by_group.items() if value is not None}
    summary = f"loss {epoch.loss:.3f}, accuracy {epoch.accuracy:.1%}"
    if not known:
        return summary
    lowest = min(known, key=known.__getitem__)
    return f"{summary}, lowest {known[lowest]:.1%} ({lowest})"

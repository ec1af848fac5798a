"""From a recipe to a checkpoint."""

import hashlib
import pickle
from pathlib import Path

import torch

from snnaudit.auditor.fingerprint import software
from snnaudit.auditor.own_code import code_digests
from snnaudit.auditor.plan import chip_profiles
from snnaudit.checkpoints import native
from snnaudit.conditions import parse_condition
from snnaudit.datasets import Dataset
from snnaudit.engine import choose_device
from snnaudit.errors import SnnauditError
from snnaudit.hardware import Profile
from snnaudit.locks import locked, remove_scratch
from snnaudit.processes import ALONE, Processes
from snnaudit.progress import SILENT, Progress
from snnaudit.schema.card import Card
from snnaudit.schema.measures import FLOAT
from snnaudit.schema.model import Epoch
from snnaudit.training import origins
from snnaudit.training.baselines import BASELINES
from snnaudit.training.examples import Examples, choose_images, decode, set_aside
from snnaudit.training.loop import Diverged, Loop
from snnaudit.training.mitigation import NEED_GROUPS, FairLoss
from snnaudit.training.origins import Parent
from snnaudit.training.recipe import Recipe

FLOAT_SHARE = 2 / 3
"""Of a new model's epochs under --hw. They settle BatchNorm's statistics, which a chip fixes."""


def train(
    recipe: Recipe,
    out: Path,
    *,
    device: str = "cpu",
    overwrite: bool = False,
    progress: Progress = SILENT,
    processes: Processes = ALONE,
) -> native.Native:
    """Train, and write the best epoch to `out`. A user's own model keeps its file's form.

    Until then the run is kept in `out` + ".resume", from which the same call goes on exactly.
    """
    if not processes.leads:
        return _trained(recipe, None, device, progress, processes)[0]
    saved = out.parent / f"{out.name}.resume"
    with locked(out, out.parent / f".{out.name}.lock"):
        origins.check_outputs(recipe, out, overwrite)
        for path in (out, saved):
            remove_scratch(path)
        checkpoint, parent = _trained(recipe, saved, device, progress, processes)
        if parent and parent.original:
            origins.write_users_model(parent.original, checkpoint, out)
        else:
            native.write(checkpoint, out)
        saved.unlink()
    return checkpoint


def _trained(
    recipe: Recipe, saved: Path | None, device: str, progress: Progress, processes: Processes
) -> tuple[native.Native, Parent | None]:
    """Only the leading process has a file `saved`."""
    conditions = [parse_condition(text) for text in recipe.conditions]
    profile = next(iter(chip_profiles([recipe.hardware or FLOAT])), None)
    parent = origins.load_parent(recipe) if recipe.parent else None
    lineage = parent and (
        parent.loaded.info.sha256,
        code_digests(recipe.source, parent.loaded.module),
    )
    recipe = parent.completed(recipe) if parent else recipe
    dataset = choose_images(recipe)
    card = parent.card(dataset, recipe.data_name(dataset)) if parent else recipe.card(dataset)
    loop = Loop(
        parent.loaded.module if parent else origins.new_model(card, recipe.seed),
        _objective(recipe, card, dataset),
        recipe.plan,
        recipe.seed,
        choose_device(processes.device(device)),
        mitigations=recipe.mitigations,
        profile=profile,
        float_epochs=0 if parent else int(FLOAT_SHARE * recipe.plan.epochs),
        processes=processes,
    )
    learning, validation = (
        decode(part, name, card, conditions, progress)
        for name, part in zip(("training", "validation"), set_aside(dataset), strict=True)
    )
    notes = list(dataset.info.notes)
    if unreadable := learning.unreadable + validation.unreadable:
        notes.append(f"Training images left out as missing or unreadable: {unreadable:,}.")
    if conditions:
        notes.append(f"Trained under {', '.join(condition.name for condition in conditions)}.")
    for note in notes:
        progress.say(note)

    options = (recipe.plan, card, recipe.seed, recipe.baseline, notes, lineage, profile)
    run = _fingerprint(repr((options, recipe.mitigations, recipe.tolerances)), learning, validation)
    if processes.count > 1:
        processes.require_same({"options, code or images": run, "software": software()})
    if saved and saved.exists() and (state := _read_progress(saved, run)):
        loop.load_state_dict(state)
        progress.say(f"Resuming after epoch {len(loop.history)}.")
    state = processes.from_leader(loop.state_dict())
    if not processes.leads:
        loop.load_state_dict(state)
    _run(loop, learning, validation, saved, run, progress)

    hashes = frozenset(learning.hashes + validation.hashes)
    if parent:
        hashes |= parent.loaded.training_hashes or frozenset()
        notes = [*parent.loaded.info.notes, *notes]
    training = native.Training(
        baseline=recipe.baseline or "",
        command=recipe.command(dataset),
        history=tuple(loop.history),
        best_epoch=loop.best.epoch,
        notes=tuple(dict.fromkeys([*notes, *_method(recipe, parent, profile)])),
    )
    return native.Native(card, training, loop.best_weights, hashes), parent


def _objective(recipe: Recipe, card: Card, dataset: Dataset) -> FairLoss:
    groups = dataset.info.groups.get(next(iter(dataset.info.gated), ""), ())
    if len(groups) < 2 and (needy := sorted(NEED_GROUPS.intersection(recipe.mitigations))):
        raise SnnauditError(
            f"{dataset.info.name}: --mitigate {needy[0]} needs a column with two or more groups. "
            "Name it with --attribute."
        )
    return FairLoss(
        recipe.mitigations,
        recipe.tolerances,
        tet=recipe.baseline is not None and BASELINES[recipe.baseline].tet,
        groups=len(groups),
        classes=len(card.classes),
        positive=card.classes.index(card.positive_class),
    )


def _run(
    loop: Loop,
    learning: Examples,
    validation: Examples,
    saved: Path | None,
    run: str,
    progress: Progress,
) -> None:
    while True:
        if saved:
            native.save_atomically({"run": run, "loop": loop.state_dict()}, saved)
        if len(loop.history) == loop.plan.epochs:
            return
        title = f"Epoch {len(loop.history) + 1} of {loop.plan.epochs}"
        try:
            with progress.task(title, len(learning) + len(validation)) as advance:
                epoch = loop.run_epoch(learning, validation, advance)
        except SnnauditError as error:
            # A run that diverged would do so again, and stand in the way of other options.
            if saved and (isinstance(error, Diverged) or not loop.history):
                saved.unlink()
            raise
        progress.say(f"{title}: {_describe(epoch)}")


def _method(recipe: Recipe, parent: Parent | None, profile: Profile | None) -> list[str]:
    """The report's note on how this run differs from the paper's protocol."""
    ways = [f"from {parent.path.name}"] if parent else []
    ways += [f"with --mitigate {'+'.join(recipe.mitigations)}"] if recipe.mitigations else []
    ways += [f"through {profile.name}"] if profile else []
    return [f"{'Fine-tuned' if parent else 'Trained'} {', '.join(ways)}."] if ways else []


def _fingerprint(options: str, *parts: Examples) -> str:
    hashed = hashlib.sha256(options.encode())
    for part in parts:
        hashed.update(repr((part.hashes, part.labels.tolist(), part.groups.tolist())).encode())
    return hashed.hexdigest()


def _read_progress(path: Path, run: str) -> dict | None:
    """None where no epoch was finished, so that there is nothing to lose."""
    advice = "Delete it to start afresh, or choose another --out."
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if not saved["loop"]["history"]:
            return None
        if saved["run"] == run:
            return saved["loop"]
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.PickleError) as error:
        raise SnnauditError(f"{path}: cannot resume from it. {advice}") from error
    raise SnnauditError(
        f"{path}: holds an unfinished run with other options, code or images. {advice}"
    )


def _describe(epoch: Epoch) -> str:
    known = {group: value for group, value in epoch.by_group.items() if value is not None}
    summary = f"loss {epoch.loss:.3f}, accuracy {epoch.accuracy:.1%}"
    if not known:
        return summary
    lowest = min(known, key=known.__getitem__)
    return f"{summary}, lowest {known[lowest]:.1%} ({lowest})"

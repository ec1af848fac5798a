"""Where a run's first weights come from, and the file that its last ones go to."""

from dataclasses import dataclass
from pathlib import Path

import torch

from snnaudit import zoo
from snnaudit.checkpoints import LoadedModel, load_model, native
from snnaudit.checkpoints.answers import card_beside, spelled
from snnaudit.checkpoints.containers import open_container
from snnaudit.checkpoints.rewrite import Original
from snnaudit.datasets import Dataset
from snnaudit.datasets.spelling import strangers
from snnaudit.errors import SnnauditError
from snnaudit.files import replacing
from snnaudit.schema.card import Card
from snnaudit.text import listed
from snnaudit.training.recipe import Recipe

_WRAPPED = "wrapped"
"""Where the driver keeps a user's network."""


def new_model(card: Card, seed: int) -> zoo.Model:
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


@dataclass(frozen=True)
class Parent:
    """The checkpoint that `--from` names."""

    path: Path
    loaded: LoadedModel
    baseline: str | None
    """Known if `train` wrote it."""
    original: Original | None
    """The file itself, if it is the user's own."""

    def completed(self, recipe: Recipe) -> Recipe:
        """The recipe, with what it leaves open taken from the checkpoint."""
        card = self.loaded.card
        if recipe.baseline not in (None, self.baseline):
            raise SnnauditError(f"{self.path}: is not {recipe.baseline}. Leave out BASELINE.")
        if recipe.data is None and not card.trained_on:
            raise SnnauditError(f"{self.path}: its card names no data set. Name one with --data.")
        data = recipe.data or (card.trained_on or ())[-1]
        known = {"baseline": self.baseline, "data": data, "target": recipe.target or card.target}
        return recipe.model_copy(update=known)

    def card(self, dataset: Dataset, data_name: str) -> Card:
        """The new model's card. It has seen whatever its parent saw."""
        card = self.loaded.card
        if unknown := strangers(dataset.table["label"], card.classes):
            raise SnnauditError(
                f"{dataset.info.name}: has the labels {listed(unknown, 20)}, but {self.path} "
                f"predicts {listed(card.classes, 20)}. Name the right column with --target."
            )
        earlier = [name for name in card.trained_on or () if name != data_name]
        changes = {"trained_on": (*earlier, data_name), "expected_accuracy": None}
        return card.model_copy(update=changes)


def load_parent(recipe: Recipe) -> Parent:
    path = recipe.parent
    assert path is not None
    loaded = load_model(path, card=recipe.parent_card, source=recipe.source)
    if loaded.trained_by_us:
        trained = native.read(open_container(path).contents, path)
        return Parent(path, loaded, trained.training.baseline, None)
    if not recipe.source:
        raise SnnauditError(
            f"{path}: snnaudit did not train it, so fine-tuning needs a PyTorch or safetensors "
            "file and its code. Name its class with --source FILE.py:CLASS."
        )
    if loaded.card.trained_on is None:
        raise SnnauditError(
            f"{path}: its card must say what it was trained on, so that the new model is never "
            'audited on images that it has seen. Add trained_on = ["..."].'
        )
    network = loaded.module.get_submodule(_WRAPPED)
    return Parent(path, loaded, None, Original(path, loaded.card, network))


def check_outputs(recipe: Recipe, out: Path, overwrite: bool) -> None:
    """Refuse to lose a file. What `--from` reads is never replaced."""
    read = []
    if recipe.parent:
        read = [recipe.parent, recipe.parent_card or card_beside(recipe.parent)]
    written = [out]
    if recipe.source:
        read.append(Path(recipe.source.rpartition(":")[0]))
        written.append(card_beside(out))
    if len(set(written)) < len(written):
        raise SnnauditError(f"{out}: that is the name of the new card. End --out in .pt.")
    for path in filter(Path.exists, written):
        if path.is_dir():
            raise SnnauditError(f"{path}: this is a folder. Name the checkpoint's file with --out.")
        if any(map(path.samefile, filter(Path.exists, read))):
            raise SnnauditError(f"{path}: fine-tuning never replaces its input. Change --out.")
        if not overwrite:
            raise SnnauditError(
                f"{path}: exists already. Choose another --out, or pass --overwrite."
            )


def write_users_model(original: Original, trained: native.Native, out: Path) -> None:
    """The card comes first: the weights must never be audited without what they have seen."""
    state, command = trained.state, trained.training.command
    values = trained.card.model_dump(mode="json", exclude_none=True)
    tables = {key: values.pop(key) for key in [*values] if isinstance(values[key], dict)}
    lines = [f"# Written by: {' '.join(command.split())}", *_assignments(values)]
    for name, table in tables.items():
        lines += ["", f"[{name}]", *_assignments(table)] if table else []
    own_state = {name.removeprefix(f"{_WRAPPED}."): state[name] for name in state}
    with replacing(out) as new_weights, replacing(card_beside(out)) as new_card:
        original.write(own_state, trained.training_hashes, new_weights)
        new_card.write_text("\n".join([*lines, ""]), encoding="utf-8")


def _assignments(values: dict[str, object]) -> list[str]:
    return [
        f"{key if key.isascii() and key.isidentifier() else spelled(key)} = {spelled(value)}"
        for key, value in values.items()
    ]

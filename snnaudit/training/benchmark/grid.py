"""Trains and audits each cell of the grid, unless its folder shows that this is done."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from snnaudit.auditor import audit
from snnaudit.auditor.plan import chip_profiles
from snnaudit.checkpoints import native
from snnaudit.checkpoints.containers import open_container
from snnaudit.datasets import Dataset, complete_info, content_hashes, select_for_audit
from snnaudit.engine import choose_device
from snnaudit.errors import SnnauditError
from snnaudit.fairness import load_audit
from snnaudit.files import file_sha256, replacing, validate
from snnaudit.hardware import Profile
from snnaudit.hardware.profile import builtin_profiles
from snnaudit.locks import remove_scratch
from snnaudit.progress import SILENT, Progress
from snnaudit.report.folder import cleared, is_page, publish, starts_with
from snnaudit.schema.measures import CLEANED, FLOAT, ORIGINAL
from snnaudit.schema.result import RESULT_FILE, Result
from snnaudit.training.baselines import BASELINES
from snnaudit.training.benchmark import page, tables
from snnaudit.training.benchmark.tables import Trial
from snnaudit.training.examples import choose_images
from snnaudit.training.recipe import Recipe
from snnaudit.training.trainer import train

PAGE, CHECKPOINT = "benchmark.html", "model.pt"
TRAINED_ON = ".trained-on"
"""Beside a checkpoint: the digest of its training images with their labels and groups."""
_is_table = starts_with(rb'\xef\xbb\xbf"dataset","baseline","seed",')
_MARKS = {PAGE: is_page} | dict.fromkeys(tables.SPREADSHEETS, _is_table)


@dataclass(frozen=True, kw_only=True)
class Grid:
    data: Sequence[str] = ()
    cleaned: Sequence[str] = ()
    """Data sets of which the cleaned subset is learnt and audited."""
    baselines: Sequence[str] = tuple(BASELINES)
    seeds: Sequence[int] = (0,)
    hardware: Sequence[str] = ()
    mitigations: Sequence[str] = ()
    """Each is trained beside the plain baseline. One may join several with a +."""


@dataclass(frozen=True)
class _Images:
    dataset: Dataset

    @cached_property
    def hashes(self) -> list[str | None]:
        return content_hashes(self.dataset)

    @cached_property
    def sha256(self) -> str:
        """Of the files, with their labels and groups."""
        return complete_info(self.dataset, self.hashes, [None] * len(self.dataset)).sha256


@dataclass(frozen=True)
class _Cell:
    recipe: Recipe
    images: _Images
    condition: str

    @property
    def dataset(self) -> Dataset:
        return self.images.dataset

    @property
    def data(self) -> list[str]:
        return [str(self.recipe.data)]

    @property
    def columns(self) -> dict[str, Any]:
        return self.recipe.model_dump(include={"target", "attributes", "identity"})

    @property
    def attribute(self) -> str:
        return self.dataset.info.gated[0]

    @property
    def dataset_name(self) -> str:
        name = self.recipe.data_name(self.dataset)
        return name if self.condition == ORIGINAL else f"{name}-{self.condition}"

    @property
    def model_name(self) -> str:
        return "+".join([str(self.recipe.baseline), *self.recipe.mitigations])

    @property
    def folder(self) -> Path:
        name = f"{self.model_name}-seed{self.recipe.seed}"
        return Path(self.dataset_name.replace(":", "-"), name)


def run_benchmark(
    grid: Grid, out: Path, *, device: str = "cpu", progress: Progress = SILENT, **options: object
) -> list[Trial]:
    """Fill `out` with a folder for each cell, and with the tables. `options` go to each Recipe."""
    cells = _cells(grid, options)
    profiles = chip_profiles(grid.hardware)
    pending = {cell.folder for cell in cells if not _is_trained(cell, out / cell.folder)}
    with cleared(out, marks=_MARKS):
        trials = []
        for number, cell in enumerate(cells, 1):
            folder = out / cell.folder
            progress.say(f"[{number}/{len(cells)}] {cell.folder}")
            if cell.folder in pending:
                remove_scratch(folder / TRAINED_ON)
                with replacing(folder / TRAINED_ON) as scratch:
                    scratch.write_bytes(cell.images.sha256.encode())
                train(cell.recipe, folder / CHECKPOINT, device=device, progress=progress)
            result = _finished_audit(cell, folder, profiles, device) or audit(
                folder / CHECKPOINT,
                hardware=profiles,
                conditions=[cell.condition],
                device=device,
                out=folder,
                progress=progress,
                data=cell.data,
                **cell.columns,
            )
            names = cell.dataset_name, cell.model_name
            trials.append(Trial(*names, cell.recipe.seed, cell.condition, cell.attribute, result))
        sheets = {name: render(trials) for name, render in tables.SPREADSHEETS.items()}
        publish(out, {PAGE: page.render(trials, cells[0].recipe.preset)} | sheets, _MARKS)
    return trials


def _cells(grid: Grid, options: dict[str, object]) -> list[_Cell]:
    sources = [*product(grid.data, [ORIGINAL]), *product(grid.cleaned, [CLEANED])]
    if not sources:
        raise SnnauditError("Name a data set to benchmark on with --data.")
    ways = [[], *([name] for name in grid.mitigations)]
    cells: dict[Path, _Cell] = {}
    for data, condition in sources:
        samples: dict[int, _Images] = {}  # Under --limit, each seed draws its own.
        for baseline, way, seed in product(grid.baselines, ways, grid.seeds):
            axes = {"baseline": baseline, "data": data, "mitigations": way, "seed": seed}
            subset = {"conditions": [CLEANED]} if condition == CLEANED else {}
            recipe = validate(Recipe, options | axes | subset, "benchmark")
            if seed not in samples:
                samples[seed] = _Images(choose_images(recipe))
            cell = _Cell(recipe, samples[seed], condition)
            if cells.setdefault(cell.folder, cell).recipe != recipe:
                raise SnnauditError(
                    f"{data}: two data sets are both called {cell.dataset_name}. "
                    "Benchmark them into different folders."
                )
        _require_held_out_images(cell)
    return list(cells.values())


def _require_held_out_images(cell: _Cell) -> None:
    """Fail before hours of training, not after, if the set cannot be audited."""
    card = cell.recipe.card(cell.dataset)
    select_for_audit(cell.data, card=card, trained_by_us=True, **cell.columns)


def _is_trained(cell: _Cell, folder: Path) -> bool:
    path, trained_on = folder / CHECKPOINT, folder / TRAINED_ON
    if not path.exists():
        return False
    advice = "Delete it, or choose another --out."
    contents = open_container(path).contents
    found = native.read(contents, path) if native.is_native(contents) else None
    if found is None or not _has_options(found, cell):
        raise SnnauditError(f"{path}: it was trained with other options. {advice}")
    if trained_on.exists():
        unchanged = trained_on.read_bytes() == cell.images.sha256.encode()
    else:  # A checkpoint alone tells only which files it has seen.
        unchanged = found.training_hashes.issubset(cell.images.hashes)
    if not unchanged:
        raise SnnauditError(f"{path}: its training images or their labels have changed. {advice}")
    return True


def _has_options(model: native.Native, cell: _Cell) -> bool:
    groups = {*cell.dataset.info.groups[cell.attribute]}
    return (
        model.training.command == cell.recipe.command(cell.dataset)
        and model.card == cell.recipe.card(cell.dataset)
        # The command need not name the attribute whose groups were tracked and treated alike.
        and all(epoch.by_group.keys() == groups for epoch in model.training.history)
    )


def _finished_audit(
    cell: _Cell, folder: Path, profiles: Sequence[Profile], device: str
) -> Result | None:
    # A report knows a profile by its name alone, and a user's file may have changed since.
    editable = any(profile.name not in builtin_profiles() for profile in profiles)
    if editable or not (folder / RESULT_FILE).exists():
        return None
    try:
        result = load_audit(folder).result
    except SnnauditError:
        return None
    hardware = {run.hardware for run in result.runs if run.condition == cell.condition}
    same_hardware = hardware == {FLOAT, *(profile.name for profile in profiles)}
    same_model = result.model.sha256 == file_sha256(folder / CHECKPOINT)
    made_by = result.provenance.versions["snnaudit"], result.provenance.device
    same_means = made_by == (version("snnaudit"), str(choose_device(device)))
    if same_hardware and same_model and same_means:
        audited = [info.sha256 for info in result.datasets]
        return result if audited == [_audited_sha256(cell, folder / CHECKPOINT)] else None
    return None


def _audited_sha256(cell: _Cell, checkpoint: Path) -> str:
    """Of the images and labels that an audit would use now."""
    model = native.read(open_container(checkpoint).contents, checkpoint)
    (dataset,), _ = select_for_audit(
        cell.data,
        card=model.card,
        trained_by_us=True,
        training_hashes=model.training_hashes,
        **cell.columns,
    )
    return _Images(dataset).sha256

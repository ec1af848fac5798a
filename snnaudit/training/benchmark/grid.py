"""Trains and audits each cell of the grid, unless its folder shows that this is done."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from snnaudit.files import file_sha256, validate
from snnaudit.hardware import Profile
from snnaudit.hardware.profile import builtin_profiles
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
class _Cell:
    recipe: Recipe
    dataset: Dataset
    condition: str

    @property
    def data(self) -> list[str]:
        return [str(self.recipe.data)]

    @property
    def columns(self) -> dict[str, Any]:
        return self.recipe.model_dump(include={"target", "attributes", "identity"})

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
    pending = [cell for cell in cells if not _is_trained(cell, out / cell.folder / CHECKPOINT)]
    with cleared(out, marks=_MARKS):
        trials = []
        for number, cell in enumerate(cells, 1):
            folder = out / cell.folder
            progress.say(f"[{number}/{len(cells)}] {cell.folder}")
            if any(cell is other for other in pending):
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
            names, attribute = (cell.dataset_name, cell.model_name), cell.dataset.info.gated[0]
            trials.append(Trial(*names, cell.recipe.seed, cell.condition, attribute, result))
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
        dataset = None
        for baseline, way, seed in product(grid.baselines, ways, grid.seeds):
            axes = {"baseline": baseline, "data": data, "mitigations": way, "seed": seed}
            subset = {"conditions": [CLEANED]} if condition == CLEANED else {}
            recipe = validate(Recipe, options | axes | subset, "benchmark")
            dataset = dataset or choose_images(recipe)
            cell = _Cell(recipe, dataset, condition)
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


def _is_trained(cell: _Cell, path: Path) -> bool:
    if not path.exists():
        return False
    contents = open_container(path).contents
    if native.is_native(contents):
        found, recipe = native.read(contents, path), cell.recipe
        wanted = recipe.command(cell.dataset), recipe.card(cell.dataset)
        if (found.training.command, found.card) == wanted:
            return True
    raise SnnauditError(
        f"{path}: it was trained with other options. Delete it, or choose another --out."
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
    same_hardware = {run.hardware for run in result.runs} == {FLOAT, *(p.name for p in profiles)}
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
    return complete_info(dataset, content_hashes(dataset), [None] * len(dataset)).sha256

"""The benchmark's figures beside the paper's, and the spreadsheets that list them."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from snnaudit.report.spreadsheet import render_csv
from snnaudit.schema.measures import FLOAT, Estimate, Run
from snnaudit.schema.result import Result

MEASURES = {
    "accuracy": "Accuracy",
    "accuracy_gap": "Accuracy gap",
    "statistical_parity": "Parity gap",
    "equal_opportunity": "Opportunity gap",
    "false_positive_rate": "False-positive gap",
}


@dataclass(frozen=True)
class Trial:
    """One trained model and its audit."""

    dataset: str
    baseline: str
    """With its mitigations, as in vggsnn+reweight."""
    seed: int
    condition: str
    attribute: str
    """The groups that training tracked, and that a mitigation treated alike."""
    result: Result

    @property
    def runs(self) -> dict[str, Run]:
        """By hardware."""
        return {run.hardware: run for run in self.result.runs if run.condition == self.condition}

    def measures(self, hardware: str) -> dict[str, Estimate]:
        run = self.runs[hardware]
        gaps = run.gaps[self.attribute]
        figures = {"accuracy_gap" if name == "accuracy" else name: gaps[name] for name in gaps}
        return {"accuracy": run.overall, **figures}

    def group_accuracies(self, hardware: str) -> dict[str, Estimate]:
        groups = self.runs[hardware].groups[self.attribute]
        return {group.name: group.rates["accuracy"] for group in groups}

    def published(self, table: str, *keys: str | int) -> float | None:
        """The paper's figure for this data set and baseline, as a fraction."""
        target = "race" if self.dataset.startswith("rfw") else "gender"
        if (self.result.model.target.casefold(), self.attribute) != (target, "race"):
            return None
        found = _paper()
        try:
            for key in (table, self.dataset, self.baseline, *keys):
                found = found[key]
        except LookupError:
            return None
        return round(found / 100, 4)


@cache
def _paper() -> Any:
    return tomllib.loads(Path(__file__).with_name("paper.toml").read_text(encoding="utf-8"))


def over_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """The mean, in an interval that encloses each seed's own."""

    def joined(name: str, join: Any) -> float | None:
        parts = [getattr(estimate, name) for estimate in estimates]
        return None if None in parts else join(parts)

    return Estimate(value=joined("value", fmean), low=joined("low", min), high=joined("high", max))


def _results(trials: Sequence[Trial]) -> str:
    def rows() -> Iterator[tuple[object, ...]]:
        for trial in trials:
            for hardware in trial.runs:
                for name, figure in trial.measures(hardware).items():
                    paper = trial.published("overall", name) if hardware == FLOAT else None
                    yield *_key(trial), hardware, name, *_bounds(figure), paper

    return render_csv((*_KEY, "hardware", "measure", "value", "low", "high", "paper"), rows())


def _groups(trials: Sequence[Trial]) -> str:
    def rows() -> Iterator[tuple[object, ...]]:
        for trial in trials:
            for hardware in trial.runs:
                for group, accuracy in trial.group_accuracies(hardware).items():
                    paper = trial.published("groups", group) if hardware == FLOAT else None
                    yield *_key(trial), hardware, group, *_bounds(accuracy), paper

    return render_csv((*_KEY, "hardware", "group", "accuracy", "low", "high", "paper"), rows())


def _epochs(trials: Sequence[Trial]) -> str:
    rows = (
        (*_key(trial), epoch.epoch, group, accuracy, trial.published("epochs", group, index))
        for trial in trials
        for index, epoch in enumerate(trial.result.model.history)
        for group, accuracy in epoch.by_group.items()
    )
    return render_csv((*_KEY, "epoch", "group", "accuracy", "paper"), rows)


_KEY = ("dataset", "baseline", "seed")
_key, _bounds = attrgetter(*_KEY), attrgetter("value", "low", "high")

SPREADSHEETS = {"results.csv": _results, "by-group.csv": _groups, "by-epoch.csv": _epochs}

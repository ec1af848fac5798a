"""One data set's part of a result, arranged for look-up."""

from snnaudit.schema.data import DatasetInfo
from snnaudit.schema.measures import FLOAT, ORIGINAL, Effect, Run
from snnaudit.schema.result import Check, Result

WORST_FIRST = ("fail", "inconclusive", "waived", "inherited", "pass")


class DatasetView:
    def __init__(self, result: Result, info: DatasetInfo) -> None:
        self.info = info
        self.name = info.name
        self.runs = {
            (run.condition, run.hardware): run for run in result.runs if run.dataset == self.name
        }
        self.conditions = list(dict.fromkeys(condition for condition, _ in self.runs))
        self.hardware = list(dict.fromkeys(hardware for _, hardware in self.runs))
        self.originals = [run for run in self.runs.values() if run.condition == ORIGINAL]
        # Supplied predictions may come from a chip alone.
        self.first = self.runs.get((ORIGINAL, FLOAT)) or self.originals[0]
        self.labelled = any(run.accuracy is not None for run in self.runs.values())
        self.checks = [check for check in result.checks if check.run.dataset == self.name]
        self.coverage = [entry for entry in result.coverage if entry.dataset == self.name]
        gated = [entry.attribute for entry in self.coverage if entry.gated]
        self.leading = gated or list(self.first.groups)[:1]
        """The attributes shown first: the gated ones, where there are any."""
        self.others = [name for name in self.first.groups if name not in self.leading]

    def checks_on(self, hardware: str) -> list[Check]:
        return [check for check in self.checks if check.run.hardware == hardware]

    def effects(self, of: str, hardware: str | None = None) -> list[tuple[Run, Effect]]:
        return [
            (run, effect)
            for run in self.runs.values()
            if hardware in (None, run.hardware) and (effect := run.effect(of))
        ]

    def outcome(self, hardware: str, condition: str | None = None) -> str:
        """The worst outcome among a profile's checks, under one condition or under all."""
        checks = self.checks_on(hardware)
        found = {check.outcome for check in checks if condition in (None, check.run.condition)}
        return next((outcome for outcome in WORST_FIRST if outcome in found), "not_gated")


def dataset_views(result: Result) -> list[DatasetView]:
    audited = {run.dataset for run in result.runs}
    return [DatasetView(result, info) for info in result.datasets if info.name in audited]

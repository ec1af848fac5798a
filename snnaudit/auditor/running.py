"""Carry out a plan."""

from dataclasses import dataclass
from functools import partial
from math import sqrt
from pathlib import Path

import pandas as pd

from snnaudit.auditor import records
from snnaudit.auditor.collecting import Collection
from snnaudit.auditor.fingerprint import digest, fingerprint
from snnaudit.auditor.networks import calibration_set, chip_networks, float_network
from snnaudit.auditor.plan import Plan
from snnaudit.auditor.saved import SavedWork
from snnaudit.checkpoints import LoadedModel
from snnaudit.datasets import complete_info, content_hashes
from snnaudit.engine import Machine, evaluate
from snnaudit.errors import SnnauditError
from snnaudit.processes import Processes
from snnaudit.progress import Progress
from snnaudit.schema.activity import Activity
from snnaudit.schema.data import DatasetInfo
from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import FLOAT, ORIGINAL
from snnaudit.text import counted

ACCURACY_SLACK = 0.01
"""For a figure rounded to two places, and for the few spikes that float32 flips."""


@dataclass(frozen=True)
class Observed:
    predictions: pd.DataFrame
    datasets: list[DatasetInfo]
    deployments: list[Deployment]
    activity: list[Activity]
    saved: SavedWork | None


def run_plan(
    plan: Plan, out: Path | None, processes: Processes, progress: Progress
) -> Observed | None:
    """Finished work is kept in `out`. Only the leading process gets a result."""
    card = plan.model.card
    with progress.task("Checking the captured network against the model", 1):
        graph = float_network(plan.model, plan.datasets[0])
        calibration = calibration_set(
            card.input, plan.profiles, plan.datasets, plan.calibration_data
        )
        digests = fingerprint(plan, graph, calibration) if out or processes.count > 1 else {}
        chips = chip_networks(graph, card.input, plan.profiles, calibration)
        graphs = {FLOAT: graph} | {name: lowered.graph for name, lowered in chips.items()}
        machines = {name: Machine(network, plan.device) for name, network in graphs.items()}

    if processes.count > 1:
        with progress.task(f"Comparing the files of {processes.count} processes", 1):
            images = digest([content_hashes(dataset) for dataset in plan.datasets])
            processes.require_same(digests | {"images": images})
    saved = SavedWork(out, digests, progress) if out and processes.leads else None
    if saved:
        saved.mention_others()

    perturbing = [condition for condition in plan.conditions if not condition.is_subset]
    runs = counted(len(plan.conditions) * len(machines), "run")
    tables, infos, deployments, activity = [], [], list[Deployment](), list[Activity]()
    for number, dataset in enumerate(plan.datasets):
        name = dataset.info.name
        run = partial(evaluate, dataset, machines=machines, conditions=perturbing, spec=card.input)
        collection = Collection(number, dataset, run, processes, saved, progress)
        found = collection.collect(f"{name}: {counted(len(dataset), 'image')} × {runs}")
        if not processes.leads:
            continue
        if not found.readable.any():
            raise SnnauditError(f"{name}: none of its images can be read. Check where they are.")
        infos.append(complete_info(dataset, found.hashes.tolist(), found.removed.tolist()))
        tables.append(
            records.prediction_rows(dataset, found, plan.hardware, plan.conditions, card.classes)
        )
        deployments += records.deployments(dataset, found, machines, chips)
        activity += records.activities(dataset, found, machines, card.classes)
    if not processes.leads:
        return None
    _check_expected_accuracy(plan.model, tables, infos)
    return Observed(pd.concat(tables, ignore_index=True), infos, deployments, activity, saved)


def _check_expected_accuracy(
    model: LoadedModel, tables: list[pd.DataFrame], infos: list[DatasetInfo]
) -> None:
    """The card does not say which data set its figure is from, so any one may confirm it."""
    expected = model.card.expected_accuracy
    if expected is None:
        return
    measured = []
    for table, info in zip(tables, infos, strict=True):
        plain = table[(table["condition"] == ORIGINAL) & (table["hardware"] == FLOAT)]
        answered = plain[["label", "prediction"]].dropna().astype(str)
        if answered.empty:
            continue
        accuracy = (answered["label"] == answered["prediction"]).mean()
        listed = (info.sampled_from or len(plain)) + info.seen_in_training
        sampling = sqrt(expected * (1 - expected) * (1 / len(answered) - 1 / listed))
        if abs(accuracy - expected) <= ACCURACY_SLACK + 3 * sampling:
            return
        measured.append(f"{accuracy:.1%} on {info.name}")
    if measured:
        raise SnnauditError(
            f"{model.info.name}: its card's expected_accuracy is {expected:.1%}, but it scores "
            f"{' and '.join(measured)}, so it is probably loaded wrongly. Check the card's "
            "classes, [input] and timesteps, and that the figure is from these images."
        )

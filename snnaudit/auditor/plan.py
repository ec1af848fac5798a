"""Settle everything that an audit will run, and refuse what cannot work, before the long part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from snnaudit import fairness
from snnaudit.auditor.options import Location, Options
from snnaudit.auditor.own_code import code_digests
from snnaudit.checkpoints import LoadedModel, load_model
from snnaudit.conditions import Condition, choose_conditions, parse_condition
from snnaudit.datasets import Dataset, read_batches, select_for_audit
from snnaudit.engine import choose_device
from snnaudit.errors import SnnauditError
from snnaudit.hardware import Profile, load_profile
from snnaudit.progress import Progress
from snnaudit.schema.data import SkippedDataset
from snnaudit.schema.measures import FLOAT, RunKey
from snnaudit.schema.policy import Policy


@dataclass(frozen=True)
class Plan:
    model: LoadedModel
    datasets: list[Dataset]
    skipped: list[SkippedDataset]
    conditions: Sequence[Condition]
    profiles: list[Profile]
    calibration_data: Location | None
    device: torch.device
    code_digests: list[str]

    @property
    def hardware(self) -> list[str]:
        return [FLOAT, *(profile.name for profile in self.profiles)]

    @property
    def seeds(self) -> dict[str, int]:
        sampled = any(dataset.info.sampled_from for dataset in self.datasets)
        return {"sample": 0} if sampled else {}

    def pixels(self, dataset: str, image: str, condition: str) -> np.ndarray:
        """One picture as the model saw it."""
        whole = next(found for found in self.datasets if found.info.name == dataset)
        row = whole.take(np.flatnonzero(whole.table["image"] == image))
        (batch,) = read_batches(row, self.model.card.input, len(row))
        return parse_condition(condition).apply(batch.pixels, batch.seeds)[0]


def make_plan(
    options: Options, policy: Policy, baseline: fairness.Audit | None, progress: Progress
) -> Plan:
    conditions = choose_conditions(options.conditions)
    profiles = chip_profiles(options.hardware)
    device = choose_device(options.device)
    assert options.model is not None
    model = load_model(
        options.model, card=options.card, source=options.source, allow_code=options.allow_code
    )
    card, code = model.card, code_digests(options.source, model.module)
    datasets, skipped = select_for_audit(
        options.data,
        card=card,
        trained_by_us=model.trained_by_us,
        training_hashes=model.training_hashes,
        split=None if options.split is None else str(options.split),
        limit=options.limit,
        target=options.target,
        attributes=options.attributes,
        policy=policy,
        identity=options.identity,
        progress=progress,
    )
    plan = Plan(
        model, datasets, skipped, conditions, profiles, options.calibration_data, device, code
    )

    runs = [
        RunKey(dataset=dataset.info.name, condition=condition.name, hardware=hardware)
        for dataset in datasets
        for hardware in plan.hardware
        for condition in conditions
    ]
    fairness.validate_policy(policy, [dataset.info for dataset in datasets], runs)
    for dataset in datasets:
        if baseline:
            baseline.require_same_images(dataset.table, dataset.info)
        warning = fairness.size_warning(
            dataset.table,
            dataset.info,
            policy,
            classes=card.classes,
            positive=card.positive_class,
            accuracy=_likely_accuracy(model),
        )
        if warning:
            progress.say(warning)
    return plan


def chip_profiles(hardware: Sequence[Location | Profile]) -> list[Profile]:
    """Each once, and without `float`."""
    profiles: dict[str, Profile] = {}
    for given in hardware:
        if isinstance(given, str) and given.strip().lower() == FLOAT:
            continue
        profile = given if isinstance(given, Profile) else load_profile(given)
        if profile.name == FLOAT or profiles.setdefault(profile.name, profile) != profile:
            raise SnnauditError(
                f"Two hardware profiles are named '{profile.name}'. Rename one of the files."
            )
    return list(profiles.values())


def _likely_accuracy(model: LoadedModel) -> float | None:
    in_training = max((epoch.accuracy for epoch in model.info.history), default=None)
    return model.card.expected_accuracy or model.info.stored_accuracy or in_training

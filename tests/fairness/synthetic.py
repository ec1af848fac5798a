"""Seeded predictions tables, and results judged from them."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from snnaudit.fairness import Audit, judge, summarise_activity
from snnaudit.fairness.predictions import tidy
from snnaudit.schema.data import DatasetInfo, Removal, SkippedDataset
from snnaudit.schema.deployment import Deployment, LayerPlacement
from snnaudit.schema.model import ModelInfo, Setting
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import Provenance

CLASSES = ("Female", "Male")
RACES = ("Asian", "Black", "Indian", "White")
AGES = ("young", "middle", "old")
CONDITIONS = ("original", "grayscale", "hue:15", "hue:-15", "cleaned")


def samples(size=1500, *, groups=RACES, classes=CLASSES, shares=None, name="faces", seed=0):
    """A row for each image. `size` is each group's, or a dict of them."""
    random = np.random.default_rng(seed)
    sizes = size if isinstance(size, dict) else dict.fromkeys(groups, size)
    race = np.repeat(list(sizes), list(sizes.values()))
    return pd.DataFrame(
        {
            "dataset": name,
            "image": [f"val/{number}.jpg" for number in range(len(race))],
            "label": random.choice(classes, len(race), p=shares),
            "race": race,
            "age": random.choice(AGES, len(race)),
        }
    )


def predict(images, accuracy=0.92, *, classes=CLASSES, seed=1, **run):
    """One run. `accuracy` is a number, or a dict by race with the default under None.

    Runs with one seed err on the same images, as far as their accuracies allow.
    """
    random = np.random.default_rng(seed)
    by_race = accuracy if isinstance(accuracy, dict) else {None: accuracy}
    chance = images["race"].map(lambda race: by_race.get(race, by_race.get(None))).to_numpy(float)
    label = images["label"].map({name: code for code, name in enumerate(classes)}).fillna(0)
    wrong = random.random(len(images)) >= chance
    shift = wrong * random.integers(1, len(classes), len(images))
    prediction = np.array(classes)[(label.to_numpy(int) + shift) % len(classes)]
    return images.assign(
        **{"condition": "original", "hardware": "float", "prediction": prediction, **run}
    )


def runs(
    images, accuracy=0.92, *, conditions=CONDITIONS, hardware=("float",), grey=None, **options
):
    """Every condition on every profile. Each costs a little; `grey` is grayscale's accuracy."""
    by_race = accuracy if isinstance(accuracy, dict) else {None: accuracy}
    parts = []
    for chip, profile in enumerate(hardware):
        for condition in conditions:
            cost = 0.01 * chip + 0.01 * (condition not in ("original", "cleaned"))
            rates = grey if grey and condition == "grayscale" else by_race
            rates = {race: rate - cost for race, rate in rates.items()}
            run = predict(images, rates, condition=condition, hardware=profile, **options)
            parts.append(run[run.index % 20 > 0] if condition == "cleaned" else run)
    return pd.concat(parts, ignore_index=True)


def dataset_info(table, **changes):
    rows = table[table["dataset"] == changes.get("name", table["dataset"].iloc[0])]
    fields = {
        "name": rows["dataset"].iloc[0],
        "origin": "Random numbers, drawn for a test.",
        "split": "all",
        "target": "gender" if rows["label"].notna().any() else None,
        "groups": {key: tuple(sorted(rows[key].dropna().unique())) for key in ("race", "age")},
        "gated": ("race",),
        "intersections": (("race", "gender"), ("race", "age")),
        "has_identities": "identity" in rows and bool(rows["identity"].notna().any()),
    }
    return DatasetInfo(**fields | changes)


def model_info(classes=CLASSES, **changes):
    fields = {
        "name": "model.pt",
        "sha256": "5e" * 32,
        "format": "snnaudit checkpoint",
        "architecture": "vggsnn",
        "parameters": 120_000,
        "target": "gender",
        "classes": classes,
        "positive": classes[-1],
        "settings": (Setting(name="timesteps", value=4, origin="read", detail="the card"),),
    }
    return ModelInfo(**fields | changes)


def deployment(hardware, dataset="faces", **changes):
    fields = {
        "title": hardware.title(),
        "evidence": "documented",
        "evidence_detail": "Follows the vendor's documentation.",
        "neurons_reached": True,
        "fits": True,
        "fit_detail": "12 of 128 cores",
        "chip_share": 0.87,
        "layers": (
            LayerPlacement(layer="conv1", kind="synapse", place="host", reason="analog input"),
            LayerPlacement(layer="conv2", kind="synapse", place="chip", weight_levels=211),
            LayerPlacement(layer="lif2", kind="neuron", place="chip", saturations=3, wraps=0),
        ),
    }
    return Deployment(hardware=hardware, dataset=dataset, **fields | changes)


def judged(table, policy=None, **changes):
    """Judge a table. `policy` holds a policy file's keys; `changes` are arguments of `judge`."""
    places = table[["dataset", "hardware"]].drop_duplicates().itertuples(index=False)
    arguments = {
        "model": model_info(),
        "datasets": [dataset_info(table, name=name) for name in table["dataset"].unique()],
        "policy": Policy(**policy or {}),
        "deployments": [deployment(chip, name) for name, chip in places if chip != "float"],
        "provenance": Provenance(
            versions={"snnaudit": "0.1.0", "python": "3.11.0"},
            seeds={"sample": 0},
            device="cpu",
            command="snnaudit check model.pt --data faces",
            started=datetime(2027, 1, 1, tzinfo=UTC),
            seconds=12.5,
        ),
    }
    return judge(table, **arguments | changes)


def audit_of(table, policy=None, **changes):
    return Audit(judged(table, policy, **changes), tidy(table), Path("last-release"))


def activity(images, hardware="float"):
    random, count = np.random.default_rng(2), len(images)
    return summarise_activity(
        dataset=images["dataset"].iloc[0],
        hardware=hardware,
        attribute="race",
        layers=("lif1", "lif2"),
        groups=images["race"],
        firing_rate=random.random((count, 2)) * [0.4, 0.2],
        first_spike=1 + random.random((count, 2)) * [1, 2],
        silent=random.random(count) < 0.002,
        tied=random.random(count) < 0.004,
        operations=random.normal(2e6, 1e5, count),
        correct_by_step=random.random((count, 1)) < [0.7, 0.85, 0.9, 0.92],
    )


@cache
def example(name):
    """An Audit: 'pass', 'fail', 'inconclusive', 'four_sets', 'label_is_group' or 'baseline'."""
    chips, biased = ("float", "loihi2"), {None: 0.93, "Black": 0.74}
    images = samples(200 if name == "inconclusive" else 1500)
    extras = {"activity": [activity(images)]}
    if name in ("pass", "inconclusive"):
        return audit_of(runs(images, 0.92 if name == "pass" else 0.85, hardware=chips), **extras)
    if name == "fail":
        table = runs(images, biased, hardware=chips, grey=biased | {"White": 0.7})
        return audit_of(table, **extras)
    if name == "baseline":
        table = runs(images, biased | {"Indian": 0.83}, hardware=chips)
        return audit_of(table, baseline=audit_of(runs(images, biased, hardware=chips)))
    if name == "label_is_group":
        table = runs(images.assign(label=images["race"]), biased, classes=RACES)
        info = dataset_info(table, target="race", intersections=(("race", "age"),))
        return audit_of(table, model=model_info(RACES, target="race"), datasets=[info])
    return {"four_sets": _four_sets}[name](images, biased, chips)


def _four_sets(images, biased, chips):
    sizes = {"Asian": 400, "Black": 500, "Indian": 450, "White": 900, "Other": 12}
    small, pairs = samples(sizes, name="portraits", seed=2), samples(900, name="pairs", seed=3)
    pairs["identity"] = (pairs.index // 6).astype(str)
    unlabelled = samples(600, name="wild", seed=4).assign(label=None)
    parts = [(images, 0.92), (small, 0.9), (pairs, biased), (unlabelled, {None: 0.9})]
    table = pd.concat([runs(*part, hardware=chips) for part in parts], ignore_index=True)
    lost = (table["dataset"] == "portraits") & table["image"].isin(["val/1.jpg", "val/2.jpg"])
    table.loc[lost, ["prediction", "problem"]] = [None, "unreadable"]
    removal = Removal(attribute="race", group="Asian", reason="black and white", images=75)
    infos = [dataset_info(table, removals=(removal,), sampled_from=10_954)]
    infos += [dataset_info(table, name=name) for name in ("portraits", "pairs", "wild")]
    waiver = {"group": "Other", "reason": "Under 2% of the set, and no one population."}
    skipped = [SkippedDataset(name="sketch", reason="It has no gender labels.")]
    return audit_of(table, {"waivers": [waiver]}, datasets=infos, skipped=skipped)


def result(name):
    return example(name).result

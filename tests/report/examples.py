"""Audits that stretch a report: hostile names, every section at once, and too much data."""

from functools import cache

import numpy as np

from snnaudit.report.gallery import pick_gallery
from snnaudit.schema.data import Removal, SkippedDataset
from snnaudit.schema.model import Epoch, Setting
from tests.fairness import synthetic

EXAMPLES = ("pass", "fail", "inconclusive", "four_sets", "label_is_group", "baseline")

MARKUP = (
    "<script>alert(1)</script>",
    '"><img src=//example.org/x onerror=alert(1)>',
    "[bold red]x[/] ![i](https://example.org/i) www.example.org",
    "=HYPERLINK(A1);@SUM(1)",
    "| `a` **b** _c_ &amp; ]]> {{ 7*7 }}",
    "\x1b[2J\x00\u202e\n# forged",
)
EVERYTHING = " ".join(MARKUP)


def noise(dataset, image, condition):
    seed = [*f"{dataset}/{image}/{condition}".encode()]
    return np.random.default_rng(seed).integers(0, 256, (224, 224, 3), dtype=np.uint8)


def gallery_of(audit):
    return pick_gallery(audit.result, audit.predictions, noise)


@cache
def hostile():
    """Markup in every name that a user can choose, in a report that has every section."""
    classes = MARKUP[:2]
    images = synthetic.samples(120, groups=MARKUP, classes=classes, name=EVERYTHING)
    accuracy = {None: 0.95, MARKUP[5]: 0.3}
    table = synthetic.runs(images, accuracy, classes=classes, hardware=("float", MARKUP[1]))
    model = synthetic.model_info(
        classes,
        name=EVERYTHING,
        notes=(EVERYTHING,),
        settings=(Setting(name=MARKUP[0], value=[EVERYTHING], origin="given", detail=EVERYTHING),),
        history=[
            Epoch(epoch=n, loss=1 / n, accuracy=0.9 - 0.4 / n, by_group={MARKUP[0]: 0.9, "b": None})
            for n in range(1, 41)
        ],
    )
    removal = Removal(attribute="race", group=MARKUP[0], reason=MARKUP[1], images=6)
    policy = {"name": EVERYTHING, "waivers": [{"check": "chip_cost", "reason": EVERYTHING}]}
    return synthetic.audit_of(
        table,
        policy,
        model=model,
        datasets=[synthetic.dataset_info(table, origin=EVERYTHING, removals=(removal,))],
        skipped=[SkippedDataset(name=MARKUP[0], reason=EVERYTHING)],
        activity=[synthetic.activity(images)],
    )


@cache
def crowded():
    """Seven profiles, nine conditions and sixty groups."""
    images = synthetic.samples(10, groups=[f"group {number}" for number in range(60)])
    conditions = ("original", *(f"hue:{degrees}" for degrees in range(10, 90, 10)))
    hardware = ("float", *(f"spinnaker-calibrated-{number}" for number in range(6)))
    return synthetic.audit_of(synthetic.runs(images, conditions=conditions, hardware=hardware))


def audit(name):
    special = {"hostile": hostile, "crowded": crowded}
    return special[name]() if name in special else synthetic.example(name)

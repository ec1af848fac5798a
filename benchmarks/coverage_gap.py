"""What a coverage gap does to its group's errors: python benchmarks/coverage_gap.py FAIRFACE OUT

Each seed trains one model on all the images, and one with most of a group left out. Intervals are
95% bootstrap ones over the validation images, paired, for the mean over these seeds.
"""

import sys
from pathlib import Path

import numpy as np

from snnaudit import audit
from snnaudit.fairness import load_audit
from snnaudit.training import Recipe, train

GROUP, SHARE, SEEDS, RESAMPLES = "Black", 0.1, (0, 1, 2), 10_000
RECIPE = {
    "baseline": "vggsnn",
    "settings": {"widths": [8, 16, 16, 32, 32, 64], "downsampling": "stride", "start": "edges"},
    "size": 32,
    "epochs": 2,
    "learning_rate": 3e-3,
}


def predictions(data, folder, **options):
    if not (folder / "model.pt").exists():
        train(Recipe(data=data, **RECIPE, **options), folder / "model.pt")
    if not (folder / "report.json").exists():
        audit(folder / "model.pt", data=data, conditions="original", out=folder)
    return load_audit(folder).predictions.sort_values("image")


def describe(name, full, gapped):
    """Both are [seed, image], true where the model is wrong."""
    rows = np.random.default_rng(0).integers(full.shape[1], size=(RESAMPLES, full.shape[1]))
    before, after = (errors.mean(0)[rows].mean(1) for errors in (full, gapped))
    low, high = np.quantile(after / before - 1, [0.025, 0.975])
    seeds = ", ".join(f"{change:+.0%}" for change in gapped.mean(1) / full.mean(1) - 1)
    print(
        f"| {name} | {full.shape[1]:,} | {full.mean():.1%} | {gapped.mean():.1%} | "
        f"{gapped.mean() / full.mean() - 1:+.0%} ({low:+.0%} to {high:+.0%}) | {seeds} |"
    )


def main(data, out):
    full, gapped = [], []
    for seed in SEEDS:
        full.append(predictions(data, out / f"full-{seed}", seed=seed))
        gap = [f"{GROUP}:{SHARE}"]
        gapped.append(predictions(data, out / f"gap-{seed}", seed=seed, coverage=gap))
    errors = [np.array([t["prediction"] != t["label"] for t in side]) for side in (full, gapped)]
    members, negative = (full[0]["race"] == GROUP), (full[0]["label"] == "Female")
    for rate, labelled in (("False-positive", negative), ("False-negative", ~negative)):
        for name, group in ((GROUP, members), ("others", ~members)):
            chosen = (labelled & group).to_numpy(bool)
            describe(f"{rate} rate, {name}", *(side[:, chosen] for side in errors))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

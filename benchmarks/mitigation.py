"""The tables of docs/mitigation.md: python benchmarks/mitigation.py FAIRFACE OUT [STUDY]...

Each study fine-tunes shared parents with each method, and with none as the control, then audits
them. Finished models and audits in OUT are kept, so it goes on after an interruption.
"""

import sys
from pathlib import Path

from snnaudit import audit
from snnaudit.fairness import load_audit
from snnaudit.schema.measures import Estimate, Run
from snnaudit.training import Recipe, train
from snnaudit.training.benchmark.tables import over_seeds

CHIP = "edge-4bit"
PARENT = {
    "baseline": "vggsnn",
    "settings": {"widths": [8, 16, 16, 32, 32, 64], "downsampling": "stride"},
    "epochs": 3,
}
METHODS = {"control": {}} | {
    name: {"mitigations": [name]} for name in ("reweight", "constrain", "balance", "colour")
}
ON_CHIP = {f"{name} --hw": METHODS[name] | {"hardware": CHIP} for name in ("reweight", "control")}
SKETCH = Path(__file__).parents[1] / "sample_checkpoints" / "sketch-biased.pt"


def audited(model: Path, data: str) -> list[Run]:
    out = model.with_suffix("")
    if not (out / "report.json").exists():
        audit(model, data=data, hardware=CHIP, conditions="original", out=out)
    return list(load_audit(out).result.runs)


def trained(model: Path, **options) -> Path:
    if not model.exists():
        train(Recipe(**options), model)
    return model


def family(parent: Path, folder: Path, methods: dict, **options) -> dict[str, list[Run]]:
    models = {"parent": parent} if parent.parent == folder else {}
    runs = {name: audited(model, options["data"]) for name, model in models.items()}
    for name, method in methods.items():
        model = trained(folder / f"{name.replace(' -', '')}.pt", parent=parent, **options | method)
        runs[name] = audited(model, options["data"])
    return runs


def sketch(_: str, out: Path) -> list[dict]:
    return [family(SKETCH, out / "sketch", METHODS, data="sketch:leak=0.95")]


def fairface(folder: Path, methods: dict, **options) -> dict[str, list[Run]]:
    parent = trained(folder / "parent.pt", **PARENT, **options)
    return family(parent, folder, methods, epochs=1, **options)


def leak(data: str, out: Path) -> list[dict]:
    return [fairface(out / "leak-seed0", METHODS | ON_CHIP, data=data, leakage="race=Black:0.4")]


def plain(data: str, out: Path) -> list[dict]:
    return [fairface(out / f"plain-seed{seed}", METHODS, data=data, seed=seed) for seed in range(3)]


def figures(run: Run) -> list[Estimate]:
    """Accuracy, the worse of the two error gaps, and the lowest and highest group's accuracy."""
    attribute = "race" if "race" in run.gaps else "skin_tone"
    gaps = [run.gaps[attribute][gap] for gap in ("equal_opportunity", "false_positive_rate")]
    groups = sorted((g.rates["accuracy"] for g in run.groups[attribute]), key=lambda e: e.value)
    ends = (Estimate(value=group.value) for group in (groups[0], groups[-1]))
    return [run.overall, max(gaps, key=lambda gap: gap.value), *ends]


def spelt(figure: Estimate) -> str:
    bounds = "" if figure.low is None else f" ({100 * figure.low:.1f}–{100 * figure.high:.1f})"
    return f"{100 * figure.value:.1f}{bounds}"


def show(seeds: list[dict[str, list[Run]]]) -> None:
    print(f"| | Accuracy | Gap | Lowest group | Highest group | Accuracy, {CHIP} | Gap, {CHIP} |")
    print("|---" * 7 + "|")
    for name in seeds[0]:
        rows = [figures(runs[name][0]) + figures(runs[name][1])[:2] for runs in seeds]
        cells = [spelt(over_seeds(column)) for column in zip(*rows, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (sketch, leak, plain)}
    for name in sys.argv[3:] or studies:
        print(f"\n{name}\n")
        show(studies[name](sys.argv[1], Path(sys.argv[2])))

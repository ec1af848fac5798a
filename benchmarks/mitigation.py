"""The tables of docs/mitigation.md: python benchmarks/mitigation.py FAIRFACE OUT [STUDY]...

Each study fine-tunes shared parents with each method, and with none as the control, then audits
them. Finished models and audits in OUT are kept, so it goes on after an interruption.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from snnaudit import audit
from snnaudit.fairness import load_audit
from snnaudit.schema.measures import Estimate, Run
from snnaudit.training import Recipe, train
from snnaudit.training.benchmark.tables import over_seeds

CHIP = "edge-4bit"
PARENT = {
    "baseline": "vggsnn",
    "settings": {"widths": [8, 16, 16, 32, 32, 64], "downsampling": "stride", "start": "official"},
    "size": 32,
    "epochs": 3,
    "batch_size": 32,
    "learning_rate": 4e-3,
}
BOTH = "reweight+constrain"
METHODS = {"control": {}} | {
    name: {"mitigations": [name]} for name in (BOTH, "constrain", "balance", "reweight", "colour")
}
ON_CHIP = {f"{BOTH} --hw": METHODS[BOTH] | {"hardware": CHIP}}
SKETCH = Path(__file__).parents[1] / "sample_checkpoints" / "sketch-biased.pt"


Row = tuple[str, list[list[Run]]]
"""A method, and each seed's runs: in float, then on the chip."""


def audited(model: Path, out: Path, data: str) -> list[Run]:
    if not (out / "report.json").exists():
        audit(model, data=data, hardware=CHIP, conditions="original", out=out)
    return list(load_audit(out).result.runs)


def trained(model: Path, **options) -> Path:
    if not model.exists():
        train(Recipe(**options), model)
    return model


def compared(families: dict[Path, dict], methods: dict) -> Iterator[Row]:
    """`families` has each folder's options, which name its parent."""
    yield "parent", [audited(o["parent"], f / "parent", o["data"]) for f, o in families.items()]
    for name, method in methods.items():
        seeds = []
        for folder, options in families.items():
            model = trained(folder / f"{name.replace(' -', '')}.pt", **options | method)
            seeds.append(audited(model, model.with_suffix(""), options["data"]))
        yield name, seeds


def family(folder: Path, **options) -> dict[Path, dict]:
    parent = trained(folder / "parent.pt", **PARENT, **options)
    return {folder: options | {"parent": parent, "epochs": 1}}


def sketch(_: str, out: Path) -> Iterator[Row]:
    methods = {name: METHODS[name] for name in ("control", BOTH, "reweight")} | ON_CHIP
    return compared({out / "sketch": {"parent": SKETCH, "data": "sketch:leak=0.95"}}, methods)


def leak(data: str, out: Path) -> Iterator[Row]:
    leaky = family(out / "leak-seed0", data=data, leakage="race=Black:0.4")
    return compared(leaky, METHODS | ON_CHIP)


def plain(data: str, out: Path) -> Iterator[Row]:
    families = {}
    for seed in range(3):
        families |= family(out / f"plain-seed{seed}", data=data, seed=seed)
    return compared(families, METHODS)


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


def show(table: Iterator[Row]) -> None:
    print(f"| | Accuracy | Gap | Lowest group | Highest group | Accuracy, {CHIP} | Gap, {CHIP} |")
    print("|---" * 7 + "|")
    for name, seeds in table:
        rows = [figures(runs[0]) + figures(runs[1])[:2] for runs in seeds]
        cells = [spelt(over_seeds(column)) for column in zip(*rows, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (sketch, leak, plain)}
    for name in sys.argv[3:] or studies:
        print(f"\n{name}\n")
        show(studies[name](sys.argv[1], Path(sys.argv[2])))

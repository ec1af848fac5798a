"""Time snnaudit beside its peers, and print the tables of docs/speed.md.

    python -m benchmarks.speed FAIRFACE_FOLDER

Needs the test environment and `pip install openvino`; the Lava part needs `make oracles`.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import geometric_mean

import torch

from benchmarks.speed import commands, inference, lava, networks
from benchmarks.speed.peers import COMPILERS, FRAMEWORKS
from snnaudit.zoo import ARCHITECTURES

PARTS = ("small", "paper", "agreement", "lava", "commands")


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    for name, choices in {
        "--parts": PARTS,
        "--models": [*ARCHITECTURES, networks.USERS_MODEL],
        "--peers": [*FRAMEWORKS, *COMPILERS],
    }.items():
        parser.add_argument(name, nargs="*", choices=choices, default=choices)
    parser.add_argument("--trained", nargs="*", default=[], help="checkpoints from snnaudit train")
    parser.add_argument("--seconds", type=float, default=2, help="least time for each figure")
    parser.add_argument("--check-images", type=int, default=1000)
    return parser.parse_args()


def ratios(speeds):
    def over(ours, peers):
        best = max((speeds[peer] for peer in peers if peer in speeds), default=None)
        return best and speeds[ours] / best

    return {
        "× SpikingJelly": over("snnaudit", ["SpikingJelly"]),
        "× best compiler": over("snnaudit", COMPILERS),
        "× best peer": over("snnaudit", FRAMEWORKS | COMPILERS),
        **{f"{chip} × SpikingJelly": over(chip, ["SpikingJelly"]) for chip in inference.CHIPS},
    }


def line(*cells):
    print("|", " | ".join(_shown(cell) for cell in cells), "|", flush=True)


def _shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.1f}"
    return cell or ""


def inference_table(preset, given):
    runners = ["snnaudit", *inference.CHIPS, *given.peers]
    header = ["Model", "Firing", *runners, *ratios(dict.fromkeys(runners, 1)), "Agree", "GiB"]
    print(f"\n{preset}: images per second\n")
    line(*header)
    line(*["---"] * len(header))
    found = []
    for name in given.models:
        if name == networks.USERS_MODEL and preset == "paper":
            continue
        # A process for each model, so that its peak memory is its own.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            arguments = (name, preset, given.data, given.peers, given.seconds)
            row = pool.submit(inference.measure, *arguments).result()
        found.append(ratios(row["speeds"]))
        agreeing = min(row["agreement"].values(), default=row["images"])
        line(
            f"{name}, {row['size']} px",
            f"{row['firing']:.0%}",
            *map(row["speeds"].get, runners),
            *found[-1].values(),
            f"{agreeing}/{row['images']}",
            row["memory"],
        )
    columns = [list(filter(None, column)) for column in zip(*map(dict.values, found), strict=True)]
    means = [geometric_mean(column) if column else None for column in columns]
    line("Geometric mean", *[None] * (1 + len(runners)), *means, None, None)


def main():
    given = options()
    print(f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    for part in given.parts:
        if part == "lava":
            print("\nImages per second:", lava.measure(given.data, given.seconds))
        elif part == "agreement":
            samples = [networks.USERS_MODEL, networks.SAMPLES / "fairface-gender.pt"]
            print("\nPredictions, of 1,000, that equal the framework's:")
            for checkpoint in (*samples, *given.trained):
                print(inference.agreement_of(checkpoint, given.data), checkpoint, flush=True)
        elif part == "commands":
            print(f"\nsnnaudit --help: {commands.help_seconds():.2f} s")
            print(
                "Seconds for a whole check:", commands.whole_check(given.data, given.check_images)
            )
        else:
            inference_table(part, given)


if __name__ == "__main__":
    main()

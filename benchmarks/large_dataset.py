"""Measure the time and peak memory of a whole `snnaudit check`, as its data set grows.

    python benchmarks/large_dataset.py [--images 10000 100000] [--side 224] [--hw spinnaker]

The images are drawn faces, written to a temporary folder (about 8 kB each at 224 px).
They repeat a few enlarged drawings, so the verdict means nothing.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from snnaudit.datasets import open_for_training, read_batches
from snnaudit.schema.card import Geometry

MODEL = Path(__file__).parent.parent / "sample_checkpoints" / "sketch-fair.pt"
DRAWINGS = 256


def write_set(folder: Path, images: int, side: int) -> None:
    """Write `faces/GROUP/CLASS/N.jpg`, and `labels.csv` for the same files."""
    drawn = open_for_training("sketch", limit=DRAWINGS)
    faces = []
    for pixels in next(read_batches(drawn, Geometry(size=side), DRAWINGS)).pixels:
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        faces.append(file.getvalue())
    cells = drawn.table[["skin_tone", "label"]].to_numpy().tolist()
    for tone, label in cells:
        (folder / "faces" / tone / label).mkdir(parents=True, exist_ok=True)
    lines = ["path,skin_tone,smiling"]
    for number in range(images):
        tone, label = cells[number % DRAWINGS]
        name = f"faces/{tone}/{label}/{number}.jpg"
        # Bytes after a JPEG's end change its hash and not its pixels.
        (folder / name).write_bytes(faces[number % DRAWINGS] + str(number).encode())
        lines.append(f"{name},{tone},{label}")
    (folder / "labels.csv").write_text("\n".join(lines))


def measure_audit(folder: Path, hardware: list[str]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the peak of memory in MB."""
    command = [sys.executable, "-m", "snnaudit", "check", str(MODEL)]
    command += ["--data", str(folder / "labels.csv"), "--attribute", "skin_tone"]
    command += ["--out", str(folder / "report"), *(f"--hw={name}" for name in hardware)]
    started = time.perf_counter()
    audit = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(audit.pid, 0)
    audit.returncode = os.waitstatus_to_exitcode(status)
    if audit.returncode not in (0, 1, 3):
        sys.exit(f"The audit exited {audit.returncode}.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--hw", action="append", default=[])
    options = parser.parse_args()
    rows = []
    # The first audit only fills the cache of compiled kernels.
    for images in (DRAWINGS, *options.images):
        with tempfile.TemporaryDirectory() as scratch:
            write_set(Path(scratch), images, options.side)
            wall, cpu, peak = measure_audit(Path(scratch), options.hw)
        each = 1000 * wall / images
        rows.append(f"| {images:,} | {wall:.1f} s | {cpu:.1f} s | {each:.2f} ms | {peak:.0f} MB |")
    print("| Images | Time | CPU time | Time for each image | Peak memory |")
    print("|--:|--:|--:|--:|--:|", *rows[1:], sep="\n")


if __name__ == "__main__":
    main()

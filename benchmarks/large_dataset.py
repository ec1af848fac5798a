"""Time the indexing of a large data set, and measure the peak memory of its audit.

    python benchmarks/large_dataset.py [--images 100000] [--side 224] [--hw spinnaker]

The images are drawn faces, written to a temporary folder (about 8 kB each at 224 px).
They repeat a few enlarged drawings, so the verdict means nothing.
"""

import argparse
import io
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from snnaudit.datasets import open_for_training, read_batches, select_for_audit
from snnaudit.schema.card import Card, Geometry

MODEL = Path(__file__).parent.parent / "sample_checkpoints" / "sketch-fair.pt"
DRAWINGS = 256
CARD = Card.model_validate(
    {
        "timesteps": 1,
        "target": "smiling",
        "classes": ["neutral", "smiling"],
        "input": {"size": 32, "mean": [0.5] * 3, "std": [0.5] * 3},
    }
)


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


def time_indexing(source: Path) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    (dataset,), _ = select_for_audit([source], card=CARD, attributes=["skin_tone"])
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"Indexed {len(dataset):,} images from {source.name}: {wall:.1f} s ({cpu:.1f} s of CPU)")


def measure_audit(folder: Path, hardware: list[str]) -> None:
    command = [sys.executable, "-c", "from snnaudit.cli import main; main()", "check", str(MODEL)]
    command += ["--data", str(folder / "labels.csv"), "--attribute", "skin_tone"]
    command += ["--out", str(folder / "report"), *(f"--hw={name}" for name in hardware)]
    code = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"The audit exited {code}, with a peak of {peak / 1e9:.2f} GB ({cpu:.0f} s of CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--hw", action="append", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_set(folder, options.images, options.side)
        time_indexing(folder / "labels.csv")
        time_indexing(folder / "faces")
        measure_audit(folder, options.hw)


if __name__ == "__main__":
    main()

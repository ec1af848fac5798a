"""The files that the docs take for granted. Each is made when a command first names it."""

import shutil
from functools import cache, partial
from itertools import product
from pathlib import Path

from PIL import Image

import snnaudit
from snnaudit.datasets.drawing import SKIN, draw_faces
from snnaudit.datasets.layouts import demogpairs, fairface
from tests.conftest import ROOT, copy_checked_out
from tests.datasets import trees
from tests.fairness import synthetic

SAMPLES = ROOT / "sample_checkpoints"
IMAGES = 56
"""In FairFace's held-out part, and in any audit."""


@cache
def face(name):
    (pixels,) = draw_faces([name], [[*SKIN][trees.colour(name)[0] % len(SKIN)]], [True])
    return trees.encoded(Image.fromarray(pixels), "JPEG")


def faces(names):
    return {name: face(name) for name in names}


def people(count):
    """A number, a gender and a race for each, in equal shares."""
    kinds = [*product(fairface.GROUPS["gender"], fairface.GROUPS["race"])]
    return [(number, *kinds[number % len(kinds)]) for number in range(count)]


def table(header, rows):
    return "\n".join([header, *map(",".join, rows)])


def fairface_folder(path):
    for part, count in (("train", 3 * IMAGES), ("val", IMAGES)):
        rows = [(f"{part}/{n}.jpg", fairface.AGE_BANDS[n % 3], *who) for n, *who in people(count)]
        labels = {f"fairface_label_{part}.csv": table("file,age,gender,race", rows)}
        trees.write(path, faces(row[0] for row in rows) | labels)


def demogpairs_folder(path):
    for name in demogpairs.LISTS:
        images = [f"{Path(name).stem}{number}/1.jpg" for number in range(20)]
        trees.write(path, faces(images) | {name: "\n".join(images)})


def label_table(path):
    rows = [(f"faces/{n}.jpg", *who, f"p{n}") for n, *who in people(IMAGES)]
    labels = {path.name: table("path,gender,ethnicity,person", rows)}
    trees.write(path.parent, faces(row[0] for row in rows) | labels)


def predictions(path):
    synthetic.predict(synthetic.samples(50), {None: 0.9}).to_csv(path, index=False)


def finished_audit(path):
    snnaudit.audit(SAMPLES / "fairface-gender.pt", data="fairface", limit=IMAGES, out=path)


def copy_of(sample):
    return lambda path: shutil.copyfile(SAMPLES / sample, path)


PUBLISHED = {
    "fairface": fairface_folder,
    "utkface": lambda path: trees.write(path, faces(trees.utkface_images(120))),
    "demogpairs": demogpairs_folder,
    "rfw": lambda path: trees.write(path, faces(trees.rfw_images(people=15))),
}
"""By the name under which a command finds each registered."""

FILES = {
    "sample_checkpoints": partial(copy_checked_out, "sample_checkpoints"),
    "benchmarks": partial(copy_checked_out, "benchmarks"),
    "benchmarks.speed": lambda path: FILES["benchmarks"](path.with_suffix("")),
    "FAIRFACE": fairface_folder,
    "FAIRFACE_FOLDER": fairface_folder,
    "Downloads": lambda path: PUBLISHED["utkface"](path / "UTKFace.tar.gz"),
    "labels.csv": label_table,
    "board.csv": predictions,
    "model.pt": copy_of("fairface-gender.pt"),
    "new.pt": copy_of("fairface-gender.pt"),
    "net.py": copy_of("snntorch/net.py"),
    "policy.toml": lambda path: path.write_text("[tolerances]\naccuracy_gap = 0.2"),
    "last-release": finished_audit,
    "snnaudit-report": finished_audit,
}
"""By the first part of the path."""


def snntorch_model(path, *, with_card):
    """What a checkpoint is where its command has `--source`."""
    copy_of("snntorch/gender.pt")(path)
    if with_card:
        copy_of("snntorch/gender.toml")(path.with_suffix(".toml"))


def download_fairface(repository, *, local_dir, **_):
    """Takes the place of huggingface_hub's `snapshot_download`."""
    trees.write(local_dir, {"0.25/validation-0.parquet": trees.fairface_parquet("val")})

"""Small data sets of flat-coloured pictures, in the layouts that users have on disk."""

import hashlib
import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from snnaudit.datasets import read_batches, select_for_audit
from snnaudit.schema.card import Card, Geometry

FAIRFACE_ROWS = [
    ("3-9", "Male", "East Asian"),
    ("10-19", "Female", "Latino_Hispanic"),
    ("more than 70", "Female", "Black"),
    ("20-29", "Male", "White"),
]


def colour(seed):
    return tuple(hashlib.sha256(str(seed).encode()).digest()[:3])


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def picture(seed):
    """Lossless whatever its name says, so that a test can tell which file was read."""
    return encoded(Image.new("RGB", (4, 4), colour(seed)), "PPM")


def write(path, files):
    """Write a folder, or a zip or tar.gz if `path` is named as one."""
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif path.suffix == ".gz":
        with tarfile.open(path, "w:gz") as archive:
            for name, data in reversed(files.items()):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def under(folder, files):
    return {f"{folder}/{name}": data for name, data in files.items()}


def fairface_images():
    names = [f"{part}/{n}.jpg" for part in ("train", "val") for n in range(1, 5)]
    return {name: picture(name) for name in names}


def fairface_labels(name="fairface_label_{}.csv"):
    def text(part):
        rows = [f"{part}/{n},{','.join(row)},True" for n, row in enumerate(FAIRFACE_ROWS, 1)]
        lines = ["file,age,gender,race,service_test", *(r.replace(",", ".jpg,", 1) for r in rows)]
        return "\n".join(lines) + "\n"

    return {name.format(part): text(part) for part in ("train", "val")}


def fairface_parquet(part):
    names = {
        "age": ["0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "more than 70"],
        "gender": ["Male", "Female"],
        "race": [
            *("East Asian", "Indian", "Black", "White"),
            *("Middle Eastern", "Latino_Hispanic", "Southeast Asian"),
        ],
    }
    columns = {"image": [{"bytes": picture(f"{part}/{n}.jpg"), "path": None} for n in range(1, 5)]}
    for at, (name, values) in enumerate(names.items()):
        columns[name] = [values.index(row[at]) for row in FAIRFACE_ROWS]
    features = {name: {"names": values, "_type": "ClassLabel"} for name, values in names.items()}
    table = pa.table(columns | {"service_test": [True] * 4})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=3)
    return file.getvalue()


def utkface_images(count):
    names = [f"{n % 90}_{n % 2}_{n % 5}_20170116{n:09}.jpg.chip.jpg" for n in range(count)]
    return {name: picture(name) for name in names}


def rfw_images(people=3, each=2):
    names = [
        f"{race}/m.0{race[:2]}{person}_/m.0{race[:2]}{person}__{n + 1:04}.jpg"
        for race in ("African", "Asian", "Caucasian", "Indian")
        for person in range(people)
        for n in range(each)
    ]
    return {name: picture(name) for name in names}


def own_set(count=8):
    rows = [(f"img/{n}.png", ("Female", "Male")[n % 2], "AB"[n // 2 % 2]) for n in range(count)]
    text = "".join(",".join(row) + "\n" for row in [("path", "gender", "site"), *rows])
    return {row[0]: picture(row[0]) for row in rows} | {"labels.csv": text}


def card(target="gender", classes=("Female", "Male"), trained_on=()):
    pixels = {"size": 4, "mean": (0.5,) * 3, "std": (0.5,) * 3}
    return Card(timesteps=1, target=target, classes=classes, trained_on=trained_on, input=pixels)


def audited(source, model=None, **options):
    (dataset,), _ = select_for_audit([source], card=model or card(), **options)
    return dataset


def seen(dataset):
    """What reading gives for each row, in the table's order: a colour, or a problem."""
    found = {}
    for batch in read_batches(dataset, Geometry(size=1), 3):
        for row, pixels, problem in zip(batch.rows, batch.pixels, batch.problems, strict=True):
            assert row not in found
            found[row] = problem or tuple(pixels[0, 0])
    return [found[row] for row in range(len(dataset))]


def rows(dataset, *columns):
    table = dataset.table[list(columns)].astype(object)
    return list(table.where(table.notna(), None).itertuples(index=False, name=None))

"""A valid file of each kind other than models, and how to damage what it holds."""

import gzip
import io
import json
import shutil
import tarfile
import tomllib
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq

import snnaudit
from snnaudit import fairness
from snnaudit.checkpoints.answers import spelled
from snnaudit.datasets import select_for_audit
from snnaudit.hardware.profile import load_profile
from snnaudit.report import write_reports
from tests.conftest import ROOT
from tests.datasets import trees
from tests.datasets.test_layouts import demogpairs
from tests.fuzz.mutations import TEXTS, mutate_bytes, mutate_values

VERSION_1 = ROOT / "tests" / "fairness" / "version1"


@dataclass
class Sample:
    name: str
    data: bytes
    restructure: Callable
    """From a random generator to a well-formed file with odd contents."""
    read: Callable
    checksummed: bool = False
    """Whether damage to its bytes must be noticed, or else change nothing."""
    names: tuple[str, ...] = ()
    """What an error may call it, besides its name."""


def toml(values):
    lines = [f"{spelled(k)} = {spelled(v)}\n" for k, v in values.items() if v is not None]
    return "".join(lines).encode()


def csv(rows):
    lines = (",".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows)
    return "\n".join(lines).encode()


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def with_other_columns(table, random):
    """Cells, names, types or metadata that differ, in a file that Arrow could have written."""
    described = {k.decode(): json.loads(v) for k, v in (table.schema.metadata or {}).items()}
    while True:
        values = {"columns": table.to_pydict(), "metadata": described}
        if random.random() < 0.4:
            odd = random.choice([*TEXTS, None, 1, 0.5, True, b"\xff", [1], {"bytes": 1}])
            odd = random.choice([odd, odd, odd, datetime(2020, 1, 1)])
            values["columns"][random.choice(table.column_names)] = [odd] * len(table)
        else:
            values = mutate_values(values, random)
        try:
            metadata = {key: json.dumps(value) for key, value in values["metadata"].items()}
            return parquet(pa.table(values["columns"], metadata=metadata))
        except Exception:  # Arrow cannot hold it.
            continue


def images_of(path, **options):
    """Each image's labels and colour, as an audit would see them."""
    (dataset,), _ = select_for_audit([path], card=trees.card(), **options)
    dataset.info.model_dump_json()
    return trees.rows(dataset, *dataset.table.columns), trees.seen(dataset)


def label_table(folder):
    files = trees.own_set()
    rows = [line.split(",") for line in files.pop("labels.csv").splitlines()]
    trees.write(folder, files)
    return Sample(
        "labels.csv",
        csv(rows),
        lambda random: csv(mutate_values(rows, random)),
        lambda path: images_of(path, attributes=["site"], identity="site"),
    )


def columns_of(text):
    header, *rows = (line.split(",") for line in text.decode().splitlines())
    return pa.table(dict(zip(header, zip(*rows, strict=True), strict=True)))


def as_parquet(sample):
    table = columns_of(sample.data)
    name = sample.name.replace(".csv", ".parquet")
    data = parquet(table)
    return Sample(
        name, data, lambda r: with_other_columns(table, r), sample.read, False, sample.names
    )


def label_parquet(folder):
    return as_parquet(label_table(folder))


def image_parquet(folder):
    data = trees.fairface_parquet("val")
    table = pq.read_table(pa.BufferReader(data))
    return Sample(
        "val-0.parquet",
        data,
        lambda r: with_other_columns(table, r),
        images_of,
        names=("fairface",),
    )


def packed(files, suffix):
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    if suffix == ".zip":
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return file.getvalue()
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return gzip.compress(file.getvalue(), mtime=0) if suffix == ".tgz" else file.getvalue()


def with_other_files(files, random):
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    for _ in range(random.choice([1, 1, 3])):
        texts = [name for name in files if name.endswith((".csv", ".txt"))]
        name = random.choice(random.choice([texts or [*files], [*files]]))
        parts = name.split("/")
        match random.randrange(5):
            case 0:
                files = {n: d for n, d in files.items() if not n.startswith(parts[0])} or files
            case 1:
                parts[random.randrange(len(parts))] = random.choice([*TEXTS, "train", "\udcff"])
                files["/".join(parts)] = files[name]
            case 2:
                files[mutate_bytes(name.encode(errors="replace"), random).decode("latin-1")] = (
                    files.pop(name)
                )
            case 3:
                files[name] = random.choice([b"", files[name].partition(b"\n")[0]])
            case _:
                files[name] = mutate_bytes(files[name], random)
    return files


def archive(name, suffix, files, **options):
    def restructure(random):
        while True:
            try:
                return packed(with_other_files(files, random), suffix)
            except (ValueError, IndexError):  # Such a name cannot be stored.
                continue

    def read(path):
        return images_of(path, **options)

    data = packed(files, suffix)
    return Sample(
        f"faces{suffix}", data, restructure, read, suffix == ".tgz", (name, ".jpg", ".png")
    )


def fairface_zip(folder):
    return archive("fairface", ".zip", trees.fairface_images() | trees.fairface_labels())


def utkface_tgz(folder):
    return archive("utkface", ".tgz", trees.under("UTKFace", trees.utkface_images(10)))


def rfw_tar(folder):
    return archive("rfw", ".tar", trees.under("test/data", trees.rfw_images(2)))


def demogpairs_zip(folder):
    return archive("demogpairs", ".zip", demogpairs("lists", "images")[0])


def table_tgz(folder):
    return archive("faces", ".tgz", trees.own_set(), attributes=["site"])


def folders_zip(folder):
    places = [f"{p}/{g}/{c}" for p in ("train", "test") for g in "AB" for c in ("Female", "Male")]
    return archive("faces", ".zip", {f"{place}/1.png": trees.picture(place) for place in places})


def prediction_table(folder):
    rows = [["image", "hardware", "label", "prediction", "race", "tied", "identity"]]
    for hardware in ("float", "chip"):
        rows += [[n, hardware, "ab"[n % 2], "ab"[n % 3 > 0], "XY"[n > 3], 0, n] for n in range(8)]

    def read(path):
        shutil.rmtree(folder / "out", ignore_errors=True)
        return snnaudit.audit(predictions=path, out=folder / "out").checks

    return Sample("answers.csv", csv(rows), lambda r: csv(mutate_values(rows, r)), read)


def prediction_parquet(folder):
    return as_parquet(prediction_table(folder))


def stored_audit(folder):
    """Judging again replaces its checks and runs, so that few are kept for mutations to find."""
    shutil.copytree(VERSION_1 / "audit", folder, dirs_exist_ok=True)
    values = json.loads((folder / "report.json").read_bytes())
    values |= {"checks": values["checks"][:1], "runs": [], "coverage": [], "baseline": None}
    (folder / "report.json").write_text(json.dumps(values))
    return values


def policy(folder):
    stored_audit(folder)
    data, audit = (VERSION_1 / "policy.toml").read_bytes(), fairness.load_audit(folder)
    values = tomllib.loads(data.decode())
    values.pop("name", None)

    def read(path):
        return fairness.rejudge(audit, fairness.load_policy(path)).checks

    return Sample("policy.toml", toml(values), lambda r: toml(mutate_values(values, r)), read)


def profile(folder):
    values = tomllib.loads((ROOT / "profiles" / "loihi2.toml").read_text(encoding="utf-8"))
    values |= {"extends": "loihi2", "seed": 1, "exempt": ["neurons"], "advice": "None."}
    values["limits"] = {"weight_bits": 4, "input_coding": "rate", "spike_loss": 0.1, "timesteps": 2}

    def read(path):
        return load_profile(path).stated_evidence

    return Sample("board.toml", toml(values), lambda r: toml(mutate_values(values, r)), read)


def judged_again(path):
    audit = fairness.load_audit(path.parent)
    result = fairness.rejudge(audit)
    shutil.rmtree(path.parent / "out", ignore_errors=True)
    write_reports(result, audit.predictions, path.parent / "out")
    return result.checks


def stored_report(folder):
    values = stored_audit(folder)

    def restructure(random):
        return json.dumps(mutate_values(values, random)).encode()

    return Sample("report.json", json.dumps(values).encode(), restructure, judged_again)


def stored_predictions(folder):
    stored_audit(folder)
    path = folder / "predictions.parquet"
    table = pq.read_table(path)[:50]
    return Sample(
        path.name, path.read_bytes(), lambda r: with_other_columns(table, r), judged_again, True
    )


SAMPLES = [
    *(label_table, label_parquet, image_parquet, prediction_table, prediction_parquet),
    *(fairface_zip, utkface_tgz, rfw_tar, demogpairs_zip, table_tgz, folders_zip),
    *(policy, profile, stored_report, stored_predictions),
]

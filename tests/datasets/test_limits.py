"""Archives and tables that are past a limit, or damaged where their libraries do not notice."""

import gzip
import io
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from snnaudit.datasets import batches, parquet, read_batches, stores
from snnaudit.datasets.tables import read_table
from snnaudit.errors import SnnauditError
from snnaudit.fairness import read_supplied_predictions
from snnaudit.schema.card import Geometry
from tests.datasets.trees import audited, card, colour, own_set, picture, rows, seen, write
from tests.memory import bounded_memory  # noqa: F401

pytestmark = pytest.mark.usefixtures("bounded_memory")

FOLDERS = {f"{g}/{c}/1.png": picture(g + c) for g in "AB" for c in ("Female", "Male")}


def tar(*files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in files:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def header(size, kind):
    member = tarfile.TarInfo("notes")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


WHOLE = tar(*FOLDERS.items())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (WHOLE[:3072], "cut short"),
        (WHOLE[:3072] + b"?" + WHOLE[3073:], "header in it is damaged"),
        (WHOLE + WHOLE, "header in it is damaged"),
        (gzip.compress(WHOLE)[:-8] + bytes(8), "CRC"),
        (WHOLE[:1024] + header(1 << 40, tarfile.GNUTYPE_LONGNAME), "header of over 1 MiB"),
        (WHOLE[:1024] + header(1 << 40, tarfile.REGTYPE), "20 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tar_file_never_loses_images_in_silence(data, cause, tmp_path):
    with pytest.raises(SnnauditError, match=rf"set\.tar: .*{cause}"):
        audited(write(tmp_path, {"set.tar": data}) / "set.tar")


@pytest.mark.parametrize("length", [28, 30, 32], ids=["name", "extra", "comment"])
def test_nor_does_a_zip_file(length, tmp_path):
    data = bytearray(write(tmp_path / "set.zip", FOLDERS).read_bytes())
    data[data.index(b"PK\1\2", data.index(b"PK\1\2") + 1) + length + 1] = 1
    (tmp_path / "set.zip").write_bytes(data)
    with pytest.raises(SnnauditError, match="cannot read the archive"):
        audited(tmp_path / "set.zip")


def test_a_file_that_was_appended_to_a_tar_replaces_the_older_one(tmp_path):
    path = write(tmp_path, {"set.tar": tar(*FOLDERS.items(), ("A/Female/1.png", picture("new")))})
    assert seen(audited(path / "set.tar"))[0] == colour("new")


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.SYMTYPE])
def test_the_images_after_a_link_in_a_tar_are_read(kind, tmp_path):
    link = tarfile.TarInfo("A/Female/2.png")
    link.type, link.linkname = kind, "1.png" if kind == tarfile.SYMTYPE else "A/Female/1.png"
    write(tmp_path, {"set.tar": WHOLE[:1024] + link.tobuf() + WHOLE[1024:]})
    names = ["AFemale", "AFemale", "AMale", "BFemale", "BMale"]
    assert seen(audited(tmp_path / "set.tar")) == [*map(colour, names)]


@pytest.mark.parametrize(
    ("compression", "cause"), [(zipfile.ZIP_DEFLATED, "20 times"), (zipfile.ZIP_BZIP2, "Deflate")]
)
def test_a_zip_file_that_expands_too_far(compression, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w", compression) as archive:
        archive.writestr("notes", "")
        archive.filelist[0].file_size = (2 << 30) * (compression == zipfile.ZIP_DEFLATED)
    with pytest.raises(SnnauditError, match=cause):
        audited(tmp_path / "set.zip")


def test_links_that_multiply_empty_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "MAX_FILES", 200)
    for level in range(30):
        (tmp_path / str(level)).mkdir()
        for name in "ab" * (level > 0):
            (tmp_path / str(level) / name).symlink_to(tmp_path / str(level - 1))
    with pytest.raises(SnnauditError, match="over 200 files and folders"):
        audited(tmp_path / "29")


def test_large_pictures_are_decoded_a_few_at_a_time(tmp_path, monkeypatch):
    dataset, read = audited(write(tmp_path, own_set(60)), attributes=["site"]), []
    monkeypatch.setattr(stores.Folder, "_read_file", lambda _, name: read.append(name) or b"x")
    next(read_batches(dataset, Geometry(size=2048), 1))
    assert len(read) <= 2 * batches.MAX_THREADS + 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path" + ",x" * 20_000, "over 16,384 columns"),
        (",".join(map(str, range(10_000))) + "\n1.png" * 6000, "over 5,000 rows"),
    ],
    ids=["wide", "padded"],
)
def test_text_tables(text, cause, tmp_path):
    with pytest.raises(SnnauditError, match=cause):
        audited(write(tmp_path, {"l.csv": text}) / "l.csv")


@pytest.mark.parametrize(
    ("count", "text", "cause"),
    [(2_000_001, "1.png", "over 2,000,000 rows"), (10_000, "x" * 10**6, "expands to over 8 GiB")],
    ids=["long", "repeated"],
)
def test_parquet_tables(count, text, cause, tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(count, "i4"), [text])
    pq.write_table(pa.table({"path": column}), tmp_path / "l.parquet", store_schema=False)
    with pytest.raises(SnnauditError, match=rf"l\.parquet: .*{cause}"):
        audited(tmp_path / "l.parquet")


def test_a_parquet_file_of_images_may_be_of_any_size(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_PARQUET_BYTES", 10_000)
    images = [{"bytes": picture(n) + np.random.default_rng(n).bytes(50_000)} for n in (1, 2)]
    table = pa.table({"image": images, "gender": ["Male", "Female"], "site": [7, 8]})
    pq.write_table(table, tmp_path / "set.parquet")
    assert len(seen(audited(tmp_path / "set.parquet", attributes=["site"]))) == 2


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_as_other_programs_encode_it(encoding, tmp_path):
    table = pa.table({"path": ["1.png"], "gender": ["Male"], "site": [7], "logits": [[0.5, 1.0]]})
    path = write(tmp_path, {"1.png": picture(1)}) / "l.parquet"
    pq.write_table(table, path, use_dictionary=False, column_encoding={"path": encoding})
    assert rows(audited(path, attributes=["site"]), "image", "site") == [("1.png", "7")]


def test_parquet_as_pandas_saves_it(tmp_path):
    columns = {"kind": pd.Categorical([3, None]), "big": pd.array([2**60 + 1, None]), "on": True}
    pd.DataFrame(columns, index=[9, 2]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", ()).fillna("?").to_dict("list") == {
        "kind": ["3", "?"],
        "big": [str(2**60 + 1), "?"],
        "on": ["True", "True"],
    }


def test_a_card_with_too_many_classes_opens_but_is_not_audited(tmp_path):
    many = card(classes=("Female", "Male", *map(str, range(9_999))))
    with pytest.raises(SnnauditError, match="10,001 classes, and the limit for an audit is 10,000"):
        audited(write(tmp_path, FOLDERS), many)


def test_predictions_with_a_run_for_each_row(tmp_path):
    lines = [f"{n},{n},{n % 2},1,A" for n in range(1001)]
    write(tmp_path, {"p.csv": "\n".join(["image,hardware,label,prediction,race", *lines])})
    with pytest.raises(SnnauditError, match="name 1,001 runs"):
        read_supplied_predictions(tmp_path / "p.csv")

import hashlib
import io
import tarfile

import numpy as np
import pytest
from PIL import Image

from snnaudit.datasets import batches, complete_info, content_hashes, read_batches, stores
from snnaudit.datasets.decoding import decode, resize
from snnaudit.errors import SnnauditError
from snnaudit.schema.card import Geometry
from tests.datasets import trees
from tests.datasets.trees import audited, colour, encoded, seen, write

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8))


def own(path, changes=None, count=8):
    files = trees.own_set(count) | (changes or {})
    write(path, {name: data for name, data in files.items() if data is not None})
    return audited(path, attributes=["site"])


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos", "box"])
def test_pixels_are_pillows(method, tmp_path):
    content = encoded(PHOTO, "JPEG")
    dataset = own(tmp_path, {"img/0.png": content})
    batch = next(read_batches(dataset, Geometry(size=(8, 12), resize=method), 2))
    expected = Image.open(io.BytesIO(content)).resize((12, 8), Image.Resampling[method.upper()])
    assert np.array_equal(batch.pixels[0], expected)
    assert batch.hashes[0] == hashlib.sha256(content).hexdigest()[:16]


def test_shorter_side_and_centre_crop():
    expected = np.asarray(PHOTO.resize((31, 20), Image.Resampling.BILINEAR))[2:18, 8:24]
    assert np.array_equal(resize(PHOTO, Geometry(size=16, shorter_side=20), ""), expected)


def flat(mode, value):
    return Image.new(mode, (8, 8), value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(flat("L", 90)), (90, 90, 90)),
        (encoded(flat("1", 1)), (255, 255, 255)),
        (encoded(flat("LA", (90, 200))), (90, 90, 90)),
        (encoded(flat("P", (200, 120, 40)), transparency=b"\x80"), (200, 120, 40)),
        (encoded(flat("RGBA", (200, 120, 40, 128))), (200, 120, 40)),
        (encoded(flat("CMYK", (0, 255, 255, 0)), "JPEG", quality=100), (255, 0, 0)),
        (encoded(flat("I;16", 90 * 257)), (90, 90, 90)),
        (encoded(flat("I;16", 90 * 257), "PPM"), (90, 90, 90)),
        (encoded(flat("I;16B", 90 * 257), "TIFF"), (90, 90, 90)),
    ],
    ids=["grey", "1 bit", "grey alpha", "palette", "alpha", "CMYK", "16 png", "16 pgm", "16 tiff"],
)
def test_every_mode_becomes_the_right_rgb(content, expected):
    assert decode(content, "").getpixel((3, 3)) == expected


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG"])
def test_exif_rotation_is_undone(format):
    upright = Image.linear_gradient("L").resize((16, 32)).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    content = encoded(upright.transpose(Image.Transpose.ROTATE_90), format, exif=exif)
    np.testing.assert_allclose(np.asarray(decode(content, ""), int), upright, atol=4)


@pytest.mark.parametrize("name", ["set", "set.zip", "set.tar.gz"])
def test_problems_are_reported_row_by_row(name, tmp_path):
    cut = encoded(PHOTO, "JPEG")[:-400]
    changes = {"img/1.png": None, "img/2.png": b"", "img/3.png": cut, "img/4.png": b"<html>"}
    dataset = own(tmp_path / name, changes, 6)
    problems = ["missing", "unreadable", "unreadable", "unreadable"]
    assert seen(dataset) == [colour("img/0.png"), *problems, colour("img/5.png")]
    (batch,) = read_batches(dataset.take([1, 3]), Geometry(size=2), 8)
    assert not batch.pixels.any()
    assert batch.removed == (None, None)


def test_reading_runs_only_a_little_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_BYTES", 1)
    dataset, read = own(tmp_path, count=60), []
    monkeypatch.setattr(stores.Folder, "_read_file", lambda _, name: read.append(name) or b"x")
    next(read_batches(dataset, Geometry(size=2), 1))
    assert len(read) <= 2 * batches.MAX_THREADS + 1


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    for side in (7000, 60000):
        with pytest.raises(SnnauditError, match=r"img/1\.png: over 40 megapixels"):
            seen(own(tmp_path, {"img/1.png": f"P6 {side} {side} 255\n".encode()}))
    with pytest.raises(SnnauditError, match="over 40 megapixels"):
        resize(Image.new("RGB", (5000, 1)), Geometry(size=224, shorter_side=256), "")


@pytest.mark.parametrize("name", ["set", "set.zip", "set.tar.gz"])
def test_an_oversized_file_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "MAX_FILE_BYTES", 1000)
    with pytest.raises(SnnauditError, match=r"1\.png: over .* the limit for one file"):
        seen(own(tmp_path / name, {"img/1.png": bytes(1001)}))


@pytest.mark.parametrize("name", ["set.zip", "set.tar.gz"])
@pytest.mark.parametrize("member", ["../x.png", "a/../../x.png", "/x.png", "..\\x.png", "C:/x.png"])
def test_an_archive_path_that_escapes_is_refused(name, member, tmp_path):
    with pytest.raises(SnnauditError, match="leads out of the archive"):
        own(tmp_path / name, {member: b"x"})


def test_a_link_out_of_a_tar_is_refused(tmp_path):
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        link = tarfile.TarInfo("a/b/1.png")
        link.type, link.linkname = tarfile.SYMTYPE, "../../../1.png"
        archive.addfile(link)
    with pytest.raises(SnnauditError, match="leads out of the archive"):
        audited(tmp_path / "set.tar")


@pytest.mark.parametrize("name", ["set.zip", "set.tar.gz"])
def test_a_cut_download_is_refused(name, tmp_path):
    path = write(tmp_path / name, trees.utkface_images(40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SnnauditError, match="Download it again"):
        audited(path)


def test_the_sets_hash_follows_contents_and_labels_but_not_order(tmp_path):
    def digest(dataset):
        return complete_info(dataset, content_hashes(dataset), [None] * len(dataset)).sha256

    dataset = own(tmp_path / "a")
    relabelled = trees.own_set()["labels.csv"].replace("Female", "Male", 1)
    assert digest(dataset.take(np.arange(8)[::-1])) == digest(dataset)
    assert digest(own(tmp_path / "b.zip")) == digest(dataset)
    assert digest(own(tmp_path / "c", {"img/0.png": trees.picture(0)})) != digest(dataset)
    assert digest(own(tmp_path / "d", {"labels.csv": relabelled})) != digest(dataset)

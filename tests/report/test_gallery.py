import base64
import io
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from snnaudit.report import write_reports
from snnaudit.report.gallery import MOST_OF_A_KIND, GalleryImage, pick_gallery, read_gallery
from tests.fairness import synthetic
from tests.report.examples import audit, gallery_of


def numbered(dataset, image, condition):
    """A bar code that tells which image it is, and whether it was altered."""
    number = 2 * int(image.removeprefix("val/").removesuffix(".jpg")) + (condition != "original")
    bars = np.array([255 * (number >> bit & 1) for bit in range(16)], np.uint8)
    return np.tile(bars.repeat(4)[:, None], (8, 1, 3))


def decoded(source):
    return Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))


def scanned(source):
    bars = np.asarray(decoded(source))[4, 2::4, 0] > 127
    number, altered = divmod(int(bars @ 2 ** np.arange(16)), 2)
    return f"val/{number}.jpg", bool(altered)


def test_each_face_is_captioned_with_its_own_row():
    found = audit("fail")
    rows = found.predictions.set_index(["image", "condition", "hardware"]).sort_index()
    for image in pick_gallery(found.result, found.predictions, numbered):
        caption = re.fullmatch(r"faces(?: under (\S+))? \((\w+)\); labelled (\w+)", image.note)
        condition, hardware, label = caption.groups("original")
        name = scanned(image.sources[0])[0]
        row, plain = rows.loc[name, condition, hardware], rows.loc[name, "original", "float"]
        assert (image.group, label) == (row.race, row.label)
        if image.flipped:
            assert image.answer == f"{plain.prediction} → {row.prediction}"
            assert plain.prediction != row.prediction
        else:
            assert image.answer == f"taken for {row.prediction}"
            assert row.prediction != label
        altered = [(name, True)] * (condition != "original")
        assert list(map(scanned, image.sources)) == [(name, False), *altered]


def test_the_choice_is_bounded_and_even_across_groups():
    counts = Counter((image.flipped, image.group) for image in gallery_of(audit("fail")))
    assert list(counts.values()) == [MOST_OF_A_KIND // 4] * 8


def test_the_choice_does_not_depend_on_the_order_of_rows():
    found = audit("fail")
    first, second = (
        pick_gallery(found.result, table, numbered)
        for table in (found.predictions, found.predictions[::-1])
    )
    assert first == second


def test_a_set_without_labels_has_only_flipped_faces():
    wild = [image for image in gallery_of(audit("four_sets")) if image.note.startswith("wild")]
    assert {(image.flipped, "labelled" in image.note) for image in wild} == {(True, False)}


def test_a_perfect_model_has_no_gallery():
    assert gallery_of(synthetic.audit_of(synthetic.predict(synthetic.samples(40), 1.0))) == []


def test_a_face_is_embedded_as_a_thumbnail():
    assert decoded(gallery_of(audit("pass"))[0].sources[0]).size == (80, 80)


@pytest.fixture
def folder(tmp_path):
    found = audit("hostile")
    write_reports(found.result, found.predictions, tmp_path / "a", gallery=gallery_of(found))
    return tmp_path / "a"


def test_report_keeps_the_gallery_in_its_folder_and_copies_it_nowhere(cli, folder, tmp_path):
    page = (folder / "report.html").read_bytes()
    assert b"data:image/jpeg" in page
    assert cli("report", folder).code == 1
    assert (folder / "report.html").read_bytes() == page
    assert cli("report", folder, "--out", tmp_path / "b").code == 1
    assert b"data:image/jpeg" not in (tmp_path / "b" / "report.html").read_bytes()


def test_no_gallery_is_read_from_another_audits_page_or_from_none(folder):
    assert read_gallery(folder, audit("fail").result) == []
    assert read_gallery(folder.parent, audit("hostile").result) == []


def test_a_version_1_page_gives_its_faces(tmp_path):
    result = audit("fail").result
    (tmp_path / "report.html").write_text(
        '<h3>Flipped by a condition or a chip</h3>\n<ul class="faces">\n'
        '<li><img src="data:image/jpeg;base64,/9j/+A==" alt="The face"><b>A &amp; B</b>\n'
        "Male → Female\n<small>faces (loihi2); labelled Male</small></li>\n"
        + result.provenance.predictions_sha256,
        encoding="utf-8",
    )
    source, note = "data:image/jpeg;base64,/9j/+A==", "faces (loihi2); labelled Male"
    face = GalleryImage(True, (source,), "A & B", "Male → Female", note)
    assert read_gallery(tmp_path, result) == [face]

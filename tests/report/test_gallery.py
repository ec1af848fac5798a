import base64
import io
from collections import Counter

import numpy as np
from PIL import Image

from snnaudit.report.gallery import MOST_OF_A_KIND, pick_gallery
from tests.fairness import synthetic
from tests.report.examples import audit, gallery_of


def numbered(dataset, image, condition):
    """A picture that tells which image it is, and whether it was altered."""
    number = int(image.removeprefix("val/").removesuffix(".jpg"))
    return np.full((8, 8, 3), (*divmod(number, 256), condition != "original"), np.uint8)


def names(gallery):
    return [f"val/{np.dot(image.pixels[0, 0, :2], [256, 1])}.jpg" for image in gallery]


def test_each_face_is_captioned_with_its_own_row():
    found = audit("fail")
    rows = found.predictions.set_index(["image", "condition", "hardware"]).sort_index()
    gallery = pick_gallery(found.result, found.predictions, numbered)
    for name, image in zip(names(gallery), gallery, strict=True):
        row = rows.loc[name, image.condition, image.hardware]
        assert (image.group, image.label, image.prediction) == (row.race, row.label, row.prediction)
        assert image.original_prediction == rows.loc[name, "original", "float"].prediction
        assert image.flipped or image.prediction != image.label
        altered = image.condition != "original"
        assert image.pixels[0, 0, 2] == altered == (image.original_pixels is not None)


def test_the_choice_is_bounded_and_even_across_groups():
    counts = Counter((image.flipped, image.group) for image in gallery_of(audit("fail")))
    assert list(counts.values()) == [MOST_OF_A_KIND // 4] * 8


def test_the_choice_does_not_depend_on_the_order_of_rows():
    found = audit("fail")
    first, second = (
        names(pick_gallery(found.result, table, numbered))
        for table in (found.predictions, found.predictions[::-1])
    )
    assert first == second


def test_a_set_without_labels_has_only_flipped_faces():
    wild = [image for image in gallery_of(audit("four_sets")) if image.dataset == "wild"]
    assert {(image.flipped, image.label) for image in wild} == {(True, None)}


def test_a_perfect_model_has_no_gallery():
    assert gallery_of(synthetic.audit_of(synthetic.predict(synthetic.samples(40), 1.0))) == []


def test_a_face_is_embedded_as_a_thumbnail():
    source = gallery_of(audit("pass"))[0].sources[0]
    assert Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).size == (80, 80)

import colorsys
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from scipy import ndimage

from snnaudit.conditions import DEFAULT_CONDITIONS, choose_conditions, parse_condition
from snnaudit.conditions.colour import XYZ_TO_LINEAR_RGB, black_body
from snnaudit.conditions.condition import DIALS
from snnaudit.errors import SnnauditError

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 12, 16, 3), np.uint8)
PIXELS[0, 0, :4] = [(0, 0, 0), (255, 255, 255), (9, 9, 9), (255, 255, 0)]
PIXELS[2] //= 3
PIXELS.flags.writeable = False


def applied(name, pixels=PIXELS):
    return parse_condition(name).apply(pixels, range(len(pixels))).astype(int)


def by_pillow(change):
    return np.stack([change(Image.fromarray(image)) for image in PIXELS]).astype(int)


def test_grayscale_is_pillows():
    assert (applied("grayscale") == by_pillow(lambda i: i.convert("L").convert("RGB"))).all()


@given(st.sampled_from([-180, -15, 15, 60, 180]) | st.floats(-180, 180))
def test_hue_is_the_standard_librarys(degrees):
    def turn(colour):
        hue, saturation, value = colorsys.rgb_to_hsv(*colour)
        return colorsys.hsv_to_rgb((hue + degrees / 360) % 1, saturation, value)

    expected = [turn(colour) for colour in PIXELS[0].reshape(-1, 3).tolist()]
    np.testing.assert_allclose(applied(f"hue:{degrees}")[0].reshape(-1, 3), expected, atol=0.501)


@pytest.mark.parametrize("factor", [0, 0.5, 1.8])
@pytest.mark.parametrize(
    ("kind", "enhancer"), [("saturation", ImageEnhance.Color), ("contrast", ImageEnhance.Contrast)]
)
def test_saturation_and_contrast_are_pillows_but_for_its_rounding_down(kind, enhancer, factor):
    difference = applied(f"{kind}:{factor}") - by_pillow(lambda i: enhancer(i).enhance(factor))
    assert set(np.unique(difference)) <= {0, 1}


def test_low_light_halves_the_light_with_each_stop():
    white = np.full((1, 1, 1, 3), 255, np.uint8)
    # The sRGB levels of 50%, 25% and 12.5% grey.
    assert [applied(f"low-light:{n}", white).max() for n in (1, 2, 3)] == [188, 137, 99]


def test_temperature_follows_the_black_body():
    xyz = np.linalg.solve(XYZ_TO_LINEAR_RGB, black_body(2856))
    assert xyz[:2] / xyz.sum() == pytest.approx([0.44757, 0.40745], abs=5e-4)  # CIE illuminant A
    grey = np.full((1, 1, 1, 3), 128, np.uint8)
    assert (np.diff(applied("temperature:2000", grey)) < 0).all()
    assert (np.diff(applied("temperature:15000", grey)) > 0).all()


def test_blur_is_close_to_scipys_gaussian():
    expected = ndimage.gaussian_filter(PIXELS.astype(float), (0, 1.5, 1.5, 0))
    assert np.abs(applied("blur:1.5") - expected)[:, 4:-4, 4:-4].mean() < 1


def test_low_resolution_loses_fine_stripes_and_keeps_coarse_ones():
    def stripes(width):
        row = (np.arange(32) // width % 2 * 255).astype(np.uint8)
        return np.tile(row[None, None, :, None], (1, 8, 1, 3))

    assert np.ptp(applied("low-resolution:2", stripes(1))[:, :, 4:-4]) <= 1
    assert np.ptp(applied("low-resolution:2", stripes(8))) == 255


def test_jpeg_is_a_round_trip_at_that_quality():
    def saved(image):
        image.save(file := io.BytesIO(), "JPEG", quality=30)
        return Image.open(file)

    assert (applied("jpeg:30") == by_pillow(saved)).all()


def test_noise_has_its_strength_and_differs_between_images():
    noise = applied("noise:10", np.full((2, 64, 64, 3), 128, np.uint8)) - 128
    assert (noise.mean(), noise.std()) == pytest.approx((0, 10), abs=0.2)
    assert abs(np.corrcoef(noise.reshape(2, -1))[0, 1]) < 0.05


@pytest.mark.parametrize(
    "name",
    [
        *("original", "cleaned", "hue:0", "saturation:1", "contrast:1", "temperature:6504"),
        *("low-light:0", "low-resolution:1", "blur:0", "noise:0"),
    ],
)
def test_no_strength_changes_no_pixel(name):
    assert (applied(name) == PIXELS).all()


@pytest.mark.parametrize(
    "name",
    ["grayscale", *(f"{k}:{n}" for k, d in DIALS.items() for n in (d.low, d.example, d.high))],
)
def test_no_result_depends_on_the_batch(name):
    condition = parse_condition(name)
    together = condition.apply(PIXELS, [5, 6, 7])
    assert (together.dtype, together.shape) == (np.uint8, PIXELS.shape)
    assert (condition.apply(PIXELS[::-2], [7, 5]) == together[::-2]).all()
    assert parse_condition(condition.name) == condition


def test_names_are_canonical():
    texts = ["Hue: +15.0", "hue=15", "greyscale", "original", "low_light:1.50", "hue:-0"]
    names = ["original", "hue:15", "grayscale", "low-light:1.5", "hue:0"]
    assert [condition.name for condition in choose_conditions(texts)] == names
    assert choose_conditions([]) == DEFAULT_CONDITIONS
    assert [condition.name for condition in DEFAULT_CONDITIONS if condition.is_subset] == [
        "cleaned"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blurr:1", "did you mean 'blur'"),
        ("", "Choose from original"),
        ("hue", "as in hue:15"),
        ("hue:nan", "from -180 to 180"),
        ("blur:-1", "from 0 to 32"),
        ("jpeg:0.5e2x", "whole-number"),
        ("jpeg:30.5", "whole-number"),
        ("grayscale:1", "takes no strength"),
    ],
)
def test_a_bad_condition_says_what_would_do(text, message):
    with pytest.raises(SnnauditError, match=message):
        parse_condition(text)

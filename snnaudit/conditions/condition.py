"""Conditions by name."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from snnaudit.conditions import colour, detail
from snnaudit.conditions.colour import Pixels
from snnaudit.errors import SnnauditError
from snnaudit.schema.measures import CLEANED, ORIGINAL

GRAYSCALE, NOISE = "grayscale", "noise"


@dataclass(frozen=True)
class Dial:
    """A perturbation that takes a strength."""

    change: Callable[..., Pixels]
    meaning: str
    low: float
    high: float
    example: float
    whole: bool = False


DIALS = {
    "hue": Dial(colour.hue, "a turn in degrees", -180, 180, 15),
    "saturation": Dial(colour.saturation, "a factor", 0, 4, 0.5),
    "temperature": Dial(colour.temperature, "the light's kelvins", 2000, 15000, 3000),
    "low-light": Dial(colour.low_light, "the stops of light lost", 0, 8, 2),
    "contrast": Dial(colour.contrast, "a factor", 0, 4, 0.5),
    "low-resolution": Dial(detail.low_resolution, "a factor to shrink by", 1, 64, 2),
    "blur": Dial(detail.blur, "a standard deviation in pixels", 0, 32, 1.5),
    NOISE: Dial(detail.noise, "a standard deviation in 8-bit levels", 0, 255, 10),
    "jpeg": Dial(detail.jpeg, "a whole-number quality", 1, 100, 30, whole=True),
}
KINDS = (ORIGINAL, CLEANED, GRAYSCALE, *DIALS)
_SPELLINGS = {
    "greyscale": GRAYSCALE,
    "jpg": "jpeg",
    "lowres": "low-resolution",
    "colortemperature": "temperature",
    "colourtemperature": "temperature",
} | {kind.replace("-", ""): kind for kind in KINDS}


@dataclass(frozen=True)
class Condition:
    kind: str
    strength: float | None = None

    @property
    def name(self) -> str:
        return self.kind if self.strength is None else f"{self.kind}:{self.strength:.15g}"

    @property
    def is_subset(self) -> bool:
        """True for `cleaned`, which changes no pixel: it keeps what the cleaning rule keeps."""
        return self.kind == CLEANED

    def apply(self, pixels: Pixels, seeds: Iterable[int]) -> Pixels:
        """Change uint8 [n, H, W, 3]. An image's result depends on its own pixels and seed alone."""
        if self.kind in (ORIGINAL, CLEANED) or not len(pixels):
            return pixels
        if self.kind == GRAYSCALE:
            return colour.grayscale(pixels)
        chance = (seeds,) if self.kind == NOISE else ()
        return DIALS[self.kind].change(pixels, self.strength, *chance)


def parse_condition(text: str) -> Condition:
    word, colon, number = (part.strip() for part in text.replace("=", ":").partition(":"))
    kind = _SPELLINGS.get(re.sub(r"[\s_-]", "", word.casefold()))
    if kind is None:
        close = difflib.get_close_matches(word.casefold(), KINDS, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else f"Choose from {', '.join(KINDS)}."
        raise SnnauditError(f"Unknown condition '{text}'. {hint}")
    if kind not in DIALS:
        if colon:
            raise SnnauditError(f"Condition '{text}': {kind} takes no strength.")
        return Condition(kind)
    dial = DIALS[kind]
    try:
        strength = float(number) + 0.0  # -0.0 becomes 0.0
    except ValueError:
        strength = float("nan")
    if not dial.low <= strength <= dial.high or (dial.whole and not strength.is_integer()):
        raise SnnauditError(
            f"Condition '{text}': {kind} takes {dial.meaning}, from {dial.low:g} to "
            f"{dial.high:g}, as in {kind}:{dial.example:g}."
        )
    return Condition(kind, strength)


DEFAULT_CONDITIONS = tuple(
    map(parse_condition, (ORIGINAL, GRAYSCALE, "hue:15", "hue:-15", CLEANED))
)


def choose_conditions(texts: Iterable[str]) -> tuple[Condition, ...]:
    """`original`, then each of `texts` once; with none, the defaults."""
    chosen = [parse_condition(text) for text in texts]
    return tuple(dict.fromkeys([Condition(ORIGINAL), *chosen])) if chosen else DEFAULT_CONDITIONS

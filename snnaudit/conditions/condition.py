"""Conditions by name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from snnaudit.conditions import colour
from snnaudit.conditions.dial import Dial, Pixels
from snnaudit.discovery import modules_with
from snnaudit.errors import SnnauditError
from snnaudit.schema.measures import CLEANED, ORIGINAL
from snnaudit.text import did_you_mean

GRAYSCALE = "grayscale"
DIALS: dict[str, Dial] = {
    kind: dial for file in modules_with(__package__, "DIALS") for kind, dial in file.DIALS.items()
}
EVERYDAY_RANGES = {kind: dial.everyday for kind, dial in DIALS.items() if dial.everyday}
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
        dial = DIALS[self.kind]
        chance = (seeds,) if dial.seeded else ()
        return dial.change(pixels, self.strength, *chance)


def parse_condition(text: str) -> Condition:
    word, colon, number = (part.strip() for part in text.replace("=", ":").partition(":"))
    kind = _SPELLINGS.get(re.sub(r"[\s_-]", "", word.casefold()))
    if kind is None:
        hint = did_you_mean(word, KINDS) or f". Choose from {', '.join(KINDS)}"
        raise SnnauditError(f"Unknown condition '{text}'{hint}.")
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

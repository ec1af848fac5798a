"""What a report says about each audited data set."""

from typing import Self

from pydantic import model_validator

from snnaudit.schema.record import Record

COLUMNS = (
    *("dataset", "image", "condition", "hardware", "label", "prediction"),
    *("hash", "identity", "tied", "problem"),
)
"""Of the predictions table. Every other column is an attribute."""

GATED_UNASKED = ("race", "skin_tone")


class Removal(Record):
    """How many images of one group the cleaning rule removed, for one reason."""

    attribute: str
    group: str
    reason: str
    images: int


class DatasetInfo(Record):
    name: str
    origin: str
    """What the data is, with its credit and terms."""
    synthetic: bool = False
    split: str
    """Which part was audited, in words."""
    target: str | None
    """None where the set lacks the model's target."""
    groups: dict[str, tuple[str, ...]]
    """Each attribute's expected groups, so that an empty one is noticed."""
    gated: tuple[str, ...]
    """The attributes that the default policy gates."""
    gated_unasked: tuple[str, ...] = GATED_UNASKED
    """Those that the user did not name. A policy's `attributes` replaces only these."""
    intersections: tuple[tuple[str, str], ...] = ()
    """Pairs of columns to report together; one of a pair may be the target."""
    has_identities: bool = False
    sampled_from: int | None = None
    """With `--limit`, the number of images that the seeded sample was drawn from."""
    seen_in_training: int = 0
    """Images left out because the checkpoint was trained on them."""
    sha256: str = ""
    """Over the audited images' contents and labels."""
    removals: tuple[Removal, ...] = ()
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _names_its_own_attributes(self) -> Self:
        if unknown := {*self.gated} - self.groups.keys():
            raise ValueError(f"'{min(unknown)}' is not among its attributes")
        if any(len({*names}) < len(names) for names in self.groups.values()):
            raise ValueError("it names a group twice")
        return self


class SkippedDataset(Record):
    name: str
    reason: str

"""Profiles: a chip's arithmetic, its capacity, and what-if limits, read from TOML."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, model_validator

from snnaudit.errors import SnnauditError
from snnaudit.files import read_toml, refuse_newer, validate
from snnaudit.limits import MAX_PARENTS
from snnaudit.schema.deployment import Evidence
from snnaudit.schema.record import AnyCase, Record

VERSION = 1

Part = Literal["weights", "neurons"]

_EVIDENCE_ORDER = ("exact", "documented", "approximate", "what-if")
# Known by their files' names, since importing them would import torch.
_CHIPS = sorted({p.stem for p in Path(__file__).parent.glob("chips/*.py")} - {"__init__", "chip"})


class Limits(Record):
    """What-if limits, on top of the chip's own."""

    weight_bits: StrictInt | None = Field(None, ge=2, le=16)
    state_bits: StrictInt | None = Field(None, ge=2, le=24)
    input_bits: StrictInt | None = Field(None, ge=1, le=8)
    input_coding: Annotated[Literal["rate", "regular"] | None, AnyCase] = None
    spike_bits: StrictInt | None = Field(None, ge=1, le=16)
    timesteps: StrictInt | None = Field(None, ge=1)
    spike_loss: float | None = Field(None, ge=0, lt=1, strict=True)
    threshold_mismatch: float | None = Field(None, ge=0, le=1, strict=True)

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    @property
    def most_spikes(self) -> int | None:
        return self.spike_bits and 2**self.spike_bits - 1

    def __str__(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.given.items())


class Capacity(Record):
    """Upper bounds: a model beyond one cannot fit, whatever its placement."""

    cores: StrictInt | None = Field(None, ge=1)
    neurons_per_core: StrictInt | None = Field(None, ge=1)
    synapses: StrictInt | None = Field(None, ge=1)
    shares_kernels: bool = True
    """Whether a convolution stores its kernel once, rather than every connection."""

    @model_validator(mode="after")
    def _is_complete(self) -> "Capacity":
        if (self.cores is None) != (self.neurons_per_core is None):
            raise ValueError("give both cores and neurons_per_core, or neither")
        return self


class Profile(Record):
    name: str
    title: str
    chip: Annotated[str, AnyCase]
    weight_scaling: Annotated[Literal["default", "calibrated"], AnyCase] = "default"
    evidence: Annotated[Evidence, AnyCase] = "what-if"
    evidence_detail: str = "No chip is claimed to compute this way."
    sources: tuple[str, ...] = ()
    advice: str | None = None
    capacity: Capacity = Capacity()
    limits: Limits = Limits()
    exempt: tuple[Annotated[Part, AnyCase], ...] = ()
    """Parts that stay as they were trained."""
    seed: StrictInt = Field(0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _is_coherent(self) -> "Profile":
        if self.chip not in _CHIPS:
            raise ValueError(f"'chip' must be one of {', '.join(_CHIPS)}")
        if self.needs_calibration and self.chip != "spinnaker":
            raise ValueError("only the chip 'spinnaker' has a calibrated weight_scaling")
        if self.chip == "speck" and self.capacity != Capacity():
            raise ValueError("the chip 'speck' has its own nine cores, and takes no [capacity]")
        rounds_weights = "weights" not in self.exempt
        if self.chip == "generic" and rounds_weights and self.limits.weight_bits is None:
            raise ValueError("the chip 'generic' needs weight_bits under [limits]")
        return self

    @property
    def needs_calibration(self) -> bool:
        return self.weight_scaling == "calibrated"

    @property
    def chip_with_oracle(self) -> str:
        if _best_evidence(self.chip) != "exact":
            raise SnnauditError(
                f"{self.name} has no vendor's simulator to check it against. "
                "Choose loihi2, spinnaker or spinnaker-calibrated."
            )
        return self.chip

    @property
    def stated_evidence(self) -> tuple[Evidence, str]:
        """What a report may claim: no more than the chip's arithmetic has earned."""
        changes = [*filter(None, [str(self.limits)]), *(f"{p} as trained" for p in self.exempt)]
        if self.chip == "generic":
            return "what-if", f"No real chip: the trained neuron, with {', '.join(changes)}."
        if changes:
            return "what-if", f"{self.title}, changed by {', '.join(changes)}."
        ceiling = _best_evidence(self.chip)
        if _EVIDENCE_ORDER.index(self.evidence) < _EVIDENCE_ORDER.index(ceiling):
            return "what-if", "The profile claims more than this arithmetic has been checked for."
        return self.evidence, self.evidence_detail

    def vary(
        self, name: str, *, limits: dict[str, Any], exempt: tuple[Part, ...] = ()
    ) -> "Profile":
        """The same chip under another name, with these limits in place of its own."""
        changes = {"name": name, "limits": limits, "exempt": exempt}
        return validate(Profile, self.model_dump() | changes, name)


def builtin_profiles() -> dict[str, Path]:
    """The wheel has them inside the package, and a checkout at its top."""
    here = Path(__file__).parent
    folder = here / "profiles" if (here / "profiles").is_dir() else here.parents[1] / "profiles"
    return {path.stem: path for path in sorted(folder.glob("*.toml"), key=lambda path: path.stem)}


def load_profile(source: "str | Path | Profile") -> Profile:
    """A built-in profile by name, or one from a TOML file, which lends it its name."""
    if isinstance(source, Profile):
        return source
    path = _locate(source, Path())
    profile = validate(Profile, _read(path, MAX_PARENTS) | {"name": path.stem}, path)
    # A report knows a profile by its name alone.
    name = path.stem.lower()
    builtin = builtin_profiles().get(name)
    if name == "float" or (builtin and builtin != path and load_profile(name) != profile):
        raise SnnauditError(f"{path}: '{name}' is the name of a built-in profile. Rename the file.")
    return profile


def _best_evidence(chip: str) -> Evidence:
    """What the chip's arithmetic has earned, which the built-in profile of its name states."""
    return load_profile(chip).evidence if chip in builtin_profiles() else "what-if"


def _locate(source: str | Path, folder: Path) -> Path:
    known = builtin_profiles()
    if isinstance(source, str) and source.strip().lower() in known:
        return known[source.strip().lower()]
    path = folder / os.path.expanduser(source)  # noqa: PTH111 (these two never raise)
    if os.path.isfile(path):  # noqa: PTH113
        return path
    if path.suffix.lower() == ".toml":
        raise SnnauditError(f"{path}: no such profile file.")
    raise SnnauditError(
        f"Unknown hardware profile '{source}'. Choose {', '.join(known)}, or give a TOML file."
    )


def _read(path: Path, parents_left: int) -> dict[str, Any]:
    """The file's keys over those of the profile that it extends, table by table."""
    values = read_toml(path)
    version, parent = values.pop("version", VERSION), values.pop("extends", None)
    if type(version) is not int or version < 1:
        raise SnnauditError(f"{path}: 'version' must be a whole number, such as {VERSION}.")
    refuse_newer(path, "profile", version, VERSION)
    if stray := sorted(values.keys() & Limits.model_fields.keys()):
        raise SnnauditError(f"{path}: '{stray[0]}' belongs under [limits].")
    if "name" in values:
        raise SnnauditError(f"{path}: a profile is named after its file. Use 'title', not 'name'.")
    if parent is None:
        return {"title": path.stem} | values
    if not isinstance(parent, str):
        raise SnnauditError(f"{path}: 'extends' must be one profile's name or file, in quotes.")
    if not parents_left:
        raise SnnauditError(f"{path}: 'extends' goes in a circle, or over {MAX_PARENTS} deep.")
    try:
        located = _locate(parent, path.parent)
    except SnnauditError as error:
        raise SnnauditError(f"{path}: 'extends': {error}") from error
    merged = _read(located, parents_left - 1)
    if values.get("chip", merged.get("chip")) != merged.get("chip"):
        raise SnnauditError(f"{path}: it cannot change the 'chip' of the profile that it extends.")
    for key, value in values.items():
        are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if are_tables else value
    return merged

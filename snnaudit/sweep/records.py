"""The result of a sweep: `sweep.json`."""

from typing import Literal

from pydantic import ConfigDict, Field

from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import Run
from snnaudit.schema.model import ModelInfo
from snnaudit.schema.record import Record
from snnaudit.schema.result import Provenance, Verdict

Value = int | float | str


class Setting(Record):
    name: str
    """A limit's value, or the part of a profile that was applied alone."""
    verdict: Verdict | None
    """Of the checks on this setting and on float. None for a part applied alone."""
    runs: dict[str, Run]
    """By data set, under the condition `original`."""
    deployments: dict[str, Deployment]
    """By data set: what ran on the chip, and on what evidence. Empty in float."""


class Curve(Record):
    limit: str
    values: tuple[Value, ...]
    """From the dearest to the cheapest."""
    settings: tuple[Setting, ...]
    cheapest: Value | None
    """The last value that passes, as all before it do."""


class Sweep(Record):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    version: Literal[1] = Field(default=1, alias="schema")
    hardware: str
    conclusions: tuple[str, ...]
    attribution: tuple[str, ...]
    """In sentences, what each of `parts` costs, and whom."""
    warnings: tuple[str, ...]
    gated: tuple[tuple[str, str], ...]
    """Each data set and attribute whose gaps are judged."""
    unlimited: Setting
    """The model in float."""
    profile: Setting
    """The profile as it is."""
    curves: tuple[Curve, ...]
    parts: tuple[Setting, ...]
    model: ModelInfo
    provenance: Provenance

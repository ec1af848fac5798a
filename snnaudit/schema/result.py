"""The result of an audit: `report.json`, from which every other format is made."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from snnaudit.schema.activity import Activity
from snnaudit.schema.data import DatasetInfo, SkippedDataset
from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import Coverage, Estimate, Metric, Run, RunKey
from snnaudit.schema.model import ModelInfo
from snnaudit.schema.policy import CheckKind, Policy, Waiver
from snnaudit.schema.record import Record

RESULT_FILE = "report.json"
PREDICTIONS_FILE = "predictions.parquet"

Verdict = Literal["pass", "fail", "inconclusive"]
Outcome = Literal["pass", "fail", "inconclusive", "not_applicable", "waived", "inherited"]


class Check(Estimate):
    """One gated figure.

    `low` and `high` are the bounds that decide. They are wider than the run's plain interval:
    the one that can fail is corrected for the number of checks, and the one that can pass takes
    the worst case for images that could not be used.
    """

    id: str
    """Unique, and the same from one audit to the next."""
    kind: CheckKind
    title: str
    """What is checked, in a few words, without the run."""
    run: RunKey
    attribute: str | None = None
    metric: Metric | None = None
    tolerance: float | None = None
    """None for `fit` and `on_chip`, which have no interval either."""
    must_be: Literal["at_most", "at_least"] = "at_most"
    outcome: Outcome
    """Only `fail` and `inconclusive` block. `inherited`: the baseline did not pass it either."""
    measured: Verdict | None = None
    """What the outcome would have been, where it is `waived` or `inherited`."""
    harmed: str | None = None
    """The group that is worst off, where the evidence shows that groups differ."""
    detail: str
    """A sentence or two with the figures and the cause of the outcome, without the run."""
    obstacles: tuple[str, ...] = ()
    """Missing evidence that blocks a pass, whatever the interval."""
    more_images: int | None = None
    """About how many more images would settle an inconclusive check, if any number would."""
    waivers: tuple[Waiver, ...] = ()
    """The waivers that touched this check."""


class Reason(Record):
    """Why the verdict is what it is. The same finding in several runs is told once."""

    outcome: Verdict
    text: str
    checks: tuple[str, ...] = ()
    """The ids of the checks that it stands for, the worst first."""


class Notice(Record):
    kind: str
    """A stable name, such as `synthetic`, `sample`, `legal`, `swapped_classes` or `widened`."""
    text: str


class Findings(Record):
    """The result in plain sentences. They hold users' names, so escape them."""

    headline: str
    """One sentence to follow the verdict, with each chip's share of the synaptic operations."""
    reasons: tuple[Reason, ...] = ()
    """Worst first: who is harmed, by how much, under what."""
    next_steps: tuple[str, ...] = ()
    warnings: tuple[Notice, ...] = ()
    """To be shown beside the verdict, in every format."""
    observations: tuple[Notice, ...] = ()
    """What the evidence shows outside the gate."""
    limits: tuple[str, ...] = ()
    """What the audit does not cover."""


class Provenance(Record):
    versions: dict[str, str]
    """Of snnaudit, Python and the libraries that shape the result."""
    seeds: dict[str, int] = Field(default_factory=dict)
    device: str | None = None
    command: str | None = None
    """Reproduces the audit."""
    rejudged_by: str | None = None
    """The later command that gave this verdict, from the same predictions."""
    started: datetime
    seconds: float
    predictions_sha256: str = ""
    """Over the table's contents, not the file's bytes. Filled in when the table is judged."""
    supplied: bool = False
    """True where the user supplied the predictions, so that no model was run."""


class Baseline(Record):
    """The earlier audit that this one was tested against."""

    folder: str
    model: str
    model_sha256: str | None
    predictions_sha256: str


class Result(Record):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    version: Literal[1] = Field(default=1, alias="schema")
    verdict: Verdict
    exit_code: Literal[0, 1, 3]
    """Differs from the verdict's own only where the policy says what inconclusive does."""
    findings: Findings
    checks: tuple[Check, ...]
    runs: tuple[Run, ...]
    coverage: tuple[Coverage, ...]
    model: ModelInfo
    datasets: tuple[DatasetInfo, ...]
    skipped: tuple[SkippedDataset, ...] = ()
    deployments: tuple[Deployment, ...] = ()
    activity: tuple[Activity, ...] = ()
    baseline: Baseline | None = None
    policy: Policy
    provenance: Provenance

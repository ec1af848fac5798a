"""`snnaudit sweep`, for Python: one audit of many variants of a profile."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

from snnaudit.auditor.judging import judged
from snnaudit.auditor.options import Location, Options
from snnaudit.fairness import load_policy, verdict_of
from snnaudit.hardware import Profile, load_profile
from snnaudit.processes import ALONE, Processes
from snnaudit.progress import SILENT, Progress
from snnaudit.report.folder import cleared, publish
from snnaudit.schema.measures import FLOAT, ORIGINAL
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import Result
from snnaudit.sweep import findings, pages, variants
from snnaudit.sweep.records import Curve, Setting, Sweep, Value


def sweep(
    model: Any,
    *,
    hardware: Location | Profile = "loihi2",
    vary: Sequence[str] = (),
    conditions: Sequence[str] = (),
    policy: Location | Policy | None = None,
    out: Location | None = None,
    progress: Progress = SILENT,
    processes: Processes = ALONE,
    **options: Any,
) -> Sweep:
    """`vary` holds texts such as "weight_bits=8,4". The other options are those of `audit`."""
    started = datetime.now(UTC)
    folder = Path(out) if out is not None and processes.leads else None
    with cleared(folder, marks=pages.FILES) if folder else nullcontext():
        profile = load_profile(hardware)
        axes = variants.parse_axes(vary or (), lambda: _timesteps(model, options))
        along = {
            limit: {value: variants.at(profile, limit, value) for value in values}
            for limit, values in axes.items()
        }
        parts = variants.one_at_a_time(profile)
        varied = [variant for row in along.values() for variant in row.values()]
        if not isinstance(policy, Policy):
            policy = load_policy(None if policy is None else Path(policy))
        asked = Options(
            model=model,
            hardware=[profile, *varied, *parts.values()],
            conditions=conditions or [ORIGINAL],
            policy=variants.extended(policy, profile, varied),
            out=folder,
            **options,
        )
        asked.refuse_contradictions()
        found = judged(asked, started, processes, progress)
        outcome = processes.from_leader(
            _outcome(found.result, profile, along, parts) if found else None
        )
        if found and folder:
            publish(folder, pages.contents(outcome), pages.FILES)
            found.written()
    return outcome


def _outcome(
    result: Result,
    profile: Profile,
    along: Mapping[str, Mapping[Value, Profile]],
    parts: Mapping[str, Profile],
) -> Sweep:
    others = [*(variant for row in along.values() for variant in row.values()), *parts.values()]
    curves = []
    for limit, row in along.items():
        values = tuple(row)
        settings = [_setting(result, variant.name, str(value)) for value, variant in row.items()]
        passing = len(list(takewhile(lambda setting: setting.verdict == "pass", settings)))
        cheapest = values[passing - 1] if passing else None
        curves.append(
            Curve(limit=limit, values=values, settings=tuple(settings), cheapest=cheapest)
        )
    alone = [_setting(result, part.name, name, judged=False) for name, part in parts.items()]
    gated = [(found.dataset, found.attribute) for found in result.coverage if found.gated]
    unlimited = _setting(result, FLOAT, FLOAT)
    return Sweep(
        hardware=profile.name,
        conclusions=tuple(findings.conclusions(result, profile, unlimited, curves, gated)),
        attribution=tuple(findings.attribution(alone, gated)),
        warnings=tuple(
            dict.fromkeys(
                warning.text
                for warning in result.findings.warnings
                if not any(variant.name in warning.text for variant in others)
            )
        ),
        gated=tuple(gated),
        unlimited=unlimited,
        profile=_setting(result, profile.name, profile.name),
        curves=tuple(curves),
        parts=tuple(alone),
        model=result.model,
        provenance=result.provenance,
    )


def _setting(result: Result, hardware: str, name: str, judged: bool = True) -> Setting:
    checks = [check for check in result.checks if check.run.hardware in (hardware, FLOAT)]
    runs = [run for run in result.runs if (run.hardware, run.condition) == (hardware, ORIGINAL)]
    verdict = verdict_of(checks, result.policy) if judged else None
    return Setting(
        name=name,
        verdict=verdict,
        runs={run.dataset: run for run in runs},
        deployments={d.dataset: d for d in result.deployments if d.hardware == hardware},
    )


def _timesteps(model: Any, options: dict[str, Any]) -> int:
    from snnaudit.checkpoints import load_model

    given = {key: options[key] for key in ("card", "source", "allow_code") if key in options}
    return load_model(model, **given).card.timesteps or 1

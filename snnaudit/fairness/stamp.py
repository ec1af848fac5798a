"""When, where and with which versions an audit ran."""

import platform
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version

from snnaudit.schema.result import Provenance


def provenance(
    *,
    started: datetime,
    command: str | None = None,
    seeds: Mapping[str, int] | None = None,
    device: str | None = None,
    libraries: Iterable[str] = (),
    supplied: bool = False,
) -> Provenance:
    """Describe an audit that began at `started` and ends now. `libraries` name distributions."""
    versions = {"python": platform.python_version()}
    for name in ("snnaudit", "numpy", "pandas", "scipy", *libraries):
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            versions[name] = "unknown"
    started = started.astimezone(UTC)
    return Provenance(
        versions=versions,
        seeds=dict(seeds or {}),
        device=device,
        command=command,
        started=started.replace(microsecond=0),
        seconds=round((datetime.now(UTC) - started).total_seconds(), 1),
        supplied=supplied,
    )

"""Reads a policy, and works out which checks it asks of an audit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from snnaudit.datasets.spelling import value_key
from snnaudit.errors import SnnauditError
from snnaudit.files import read_toml, refuse_newer, validate
from snnaudit.schema.data import DatasetInfo
from snnaudit.schema.measures import CLEANED, FLOAT, ORIGINAL, Metric, RunKey
from snnaudit.schema.policy import CheckKind, LimitName, Policy, Scope, Waiver

GAP_METRICS: dict[str, Metric] = {
    "accuracy_gap": "accuracy",
    "equal_opportunity_gap": "equal_opportunity",
    "false_positive_rate_gap": "false_positive_rate",
    "statistical_parity_gap": "statistical_parity",
}
_OF_THE_WHOLE_RUN = ("above_chance", "accuracy_floor", "chip_cost")


@dataclass(frozen=True)
class Demand:
    """One check that the policy asks for."""

    kind: CheckKind
    run: RunKey
    attribute: str | None = None
    metric: Metric | None = None
    tolerance: float | None = None

    @property
    def id(self) -> str:
        name = f"{self.metric}_regression" if self.kind == "regression" else self.kind
        parts = (self.run.dataset, self.run.condition, self.run.hardware, self.attribute, name)
        return "/".join(part for part in parts if part)

    def waivers(self, policy: Policy) -> list[Waiver]:
        return [
            waiver
            for waiver in policy.waivers
            if waiver.check in (None, self.kind) and _covers(waiver, self.run, self.attribute)
        ]


def load_policy(path: Path | None) -> Policy:
    """The policy in a TOML file, or the default one."""
    if path is None:
        return Policy()
    values = read_toml(Path(path))
    refuse_newer(path, "policy", values.get("version"))
    return validate(Policy, {"name": Path(path).name, **values}, path)


def same(name: str, other: str | None) -> bool:
    return other is not None and value_key(name) == value_key(other)


def demands(
    policy: Policy, info: DatasetInfo, run: RunKey, *, has_baseline: bool = False
) -> Iterator[Demand]:
    if info.target is None:
        return
    # A data set with none of the policy's attributes keeps its own, rather than go ungated.
    chosen = [name for name in info.groups for one in policy.attributes or () if same(name, one)]
    replaced = info.gated_unasked if chosen else ()
    gated = [*chosen, *(name for name in info.gated if name not in replaced)]
    if run.hardware != FLOAT and run.condition == ORIGINAL:
        yield from (Demand("fit", run), Demand("on_chip", run))
    for attribute in (None, *info.groups):
        limits = {
            kind: limit
            for kind in get_args(LimitName)
            if _exists(kind, run, attribute)
            and (limit := _limit(policy, kind, run, attribute, attribute in (None, *gated)))
        }
        margin = limits.pop("regression", None)
        for kind, limit in limits.items():
            metric = "statistical_parity" if kind == "parity_ratio" else GAP_METRICS.get(kind)
            yield Demand(kind, run, attribute, metric or "accuracy", limit)
        if margin and has_baseline:
            yield Demand("regression", run, attribute, "accuracy", margin)
            for kind in ("equal_opportunity_gap", "false_positive_rate_gap"):
                if kind in limits:
                    yield Demand("regression", run, attribute, GAP_METRICS[kind], margin)


def _exists(kind: str, run: RunKey, attribute: str | None) -> bool:
    if (kind in _OF_THE_WHOLE_RUN) != (attribute is None):
        return False
    if kind == "chip_cost":
        return run.hardware != FLOAT
    return kind != "uneven_effect" or run.condition not in (ORIGINAL, CLEANED)


def _limit(
    policy: Policy, kind: LimitName, run: RunKey, attribute: str | None, gated: bool
) -> float | None:
    """A rule that names a condition or an attribute also gates it, for the limits that it sets."""
    limit = getattr(policy.tolerances, kind)
    paired = kind in ("uneven_effect", "regression")
    in_scope = run.condition != CLEANED if paired else run.condition == ORIGINAL
    for rule in policy.rules:
        if kind in rule.tolerances and _covers(rule, run, attribute):
            limit = rule.tolerances[kind]
            in_scope |= rule.condition is not None
            gated |= rule.attribute is not None
    return limit if in_scope and gated and limit != "off" else None


def _covers(scope: Scope, run: RunKey, attribute: str | None) -> bool:
    actual = {**vars(run), "attribute": attribute}
    named = {key: getattr(scope, key) for key in actual}
    return all(name is None or same(name, actual[key]) for key, name in named.items())


def validate_policy(
    policy: Policy, datasets: Sequence[DatasetInfo], runs: Collection[RunKey]
) -> None:
    """Refuse a policy that asks for what the audit lacks: a slip there would loosen the gate."""
    infos = {info.name: info for info in datasets if info.target is not None}
    if not infos:
        raise SnnauditError(
            f"No data set has labels for the model's target ({', '.join(i.name for i in datasets)} "
            "cannot be judged), so there is nothing to check. Add one that has, with --data."
        )
    runs = [run for run in runs if run.dataset in infos]
    real = {key: [getattr(run, key) for run in runs] for key in RunKey.model_fields}
    real["attribute"] = [name for info in infos.values() for name in info.groups]

    def require(where: str, key: str, name: str | None) -> None:
        if name is not None and not any(same(name, one) for one in real[key]):
            raise SnnauditError(
                f"{policy.name}: {where} names the {key} '{name}', which this audit does not "
                f"judge (it has {', '.join(dict.fromkeys(real[key])) or 'none'}). "
                "Correct the name, or add it to the audit."
            )

    for name in policy.attributes or ():
        require("'attributes'", "attribute", name)
    for number, rule in enumerate(policy.rules, 1):
        for key in real:
            require(f"rule {number}", key, getattr(rule, key))
        covered = [
            (run, attribute)
            for run in runs
            for attribute in (None, *infos[run.dataset].groups)
            if _covers(rule, run, attribute)
        ]
        for kind, limit in rule.tolerances.items():
            if limit != "off" and not any(_exists(kind, *place) for place in covered):
                raise SnnauditError(
                    f"{policy.name}: rule {number} sets '{kind}', but nothing that it covers in "
                    "this audit has such a check. Change what the rule names, or remove it."
                )

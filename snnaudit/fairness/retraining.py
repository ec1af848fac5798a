"""The `snnaudit train` command that fits an audit's failures."""

import shlex
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath

from snnaudit.conditions import EVERYDAY_RANGES, GRAYSCALE
from snnaudit.schema.measures import FLOAT, ORIGINAL
from snnaudit.schema.result import Check, Result

_ERROR_GAPS = ("accuracy_gap", "equal_opportunity_gap", "false_positive_rate_gap")
_TRAINABLE_WITH_SOURCE = ("state dict", "Lightning checkpoint", "pickled model", "safetensors")


def retraining_steps(result: Result, failed: Sequence[Check]) -> list[str]:
    """One step, or none where fine-tuning cannot help or this model cannot be fine-tuned."""
    audit = shlex.split(result.provenance.command or "")
    if result.provenance.supplied or len(audit) < 3 or not (remedies := _remedies(result, failed)):
        return []
    given = [pair for pair in pairwise(audit) if pair[0].startswith("--")]
    model = [pair for pair in given if pair[0] in ("--source", "--card")]
    if result.model.format != "snnaudit" and "--source" not in dict(model):
        if result.model.format not in _TRAINABLE_WITH_SOURCE:
            return []
        model.append(("--source", "FILE.py:CLASS"))
    data = _training_data(result, [value for flag, value in given if flag == "--data"])
    data += [pair for pair in given if pair[0] in ("--target", "--identity")]
    attribute = next((check.attribute for check in failed if check.attribute), None)
    by_default = all(info.gated[:1] == (attribute,) for info in result.datasets)
    if attribute and ("--attribute" in dict(given) or not by_default):
        data.append(("--attribute", attribute))
    # A profile from a file is known to the report by its name alone.
    files = {PurePath(value).stem: value for flag, value in given if flag == "--hw"}
    remedies = [(f, files.get(value, value) if f == "--hw" else value) for f, value in remedies]

    old = PurePath(audit[2])
    new = f"{old.name.partition('.')[0]}-fair{old.suffix}"
    options = [("--from", audit[2]), *model, *data, *remedies, ("--out", new)]
    command = shlex.join(["snnaudit", "train", *(word for pair in options for word in pair)])
    return [f"Fine-tune the model, and audit the new file: `{command}`"]


def _remedies(result: Result, failed: Sequence[Check]) -> list[tuple[str, str]]:
    remedies = []
    in_float = {check_subject(check) for check in failed if check.run.hardware == FLOAT}
    if any(kind == "above_chance" for kind, *_ in in_float):
        return []
    predicts_groups = {(c.dataset, c.attribute) for c in result.coverage if c.label_is_group}
    chips = []
    for check in failed:
        condition = check.run.condition
        if check.kind in _ERROR_GAPS and (check.run.dataset, check.attribute) in predicts_groups:
            # No two groups share a label, so `constrain` has no opportunities to even out.
            remedies.append(("--mitigate", "balance"))
        elif check.kind in _ERROR_GAPS:
            remedies += [("--mitigate", "reweight"), ("--mitigate", "constrain")]
        elif check.kind == "statistical_parity_gap" and check.tolerance:
            # The audit's upper bound must fit under the limit, not just its estimate.
            limit = f"statistical_parity={check.tolerance / 2:g}"
            remedies += [("--mitigate", "constrain"), ("--tolerance", limit)]
        elif check.kind == "uneven_effect" and _is_everyday(condition):
            remedies.append(("--mitigate", "colour"))
        elif check.kind == "uneven_effect":
            remedies += [("--condition", ORIGINAL), ("--condition", condition)]
        elif check.kind not in ("chip_cost", "above_chance"):
            continue
        if check_subject(check) not in in_float:
            chips.append(("--hw", check.run.hardware))
    return [*dict.fromkeys(remedies), *chips[:1]]


def _is_everyday(condition: str) -> bool:
    """Whether `--mitigate colour` shows the model images that are changed this much."""
    kind, _, strength = condition.partition(":")
    if kind not in EVERYDAY_RANGES:
        return kind == GRAYSCALE
    low, high = EVERYDAY_RANGES[kind]
    return low <= float(strength) <= high


def check_subject(check: Check) -> tuple[str | None, ...]:
    """What a check is about, on whatever hardware."""
    return check.kind, check.run.dataset, check.run.condition, check.attribute, check.metric


def _training_data(result: Result, paths: Sequence[str]) -> list[tuple[str, str]]:
    """Never a set that was only audited: learning from it would spend the audit's images."""
    settings = {setting.name: setting.value for setting in result.model.settings}
    last = (settings.get("trained_on") or [""])[-1].partition(":")[0]
    own = next((info for info in result.datasets if info.name == last), None)
    if own and (own.synthetic or not paths):
        return []
    return [("--data", paths[0] if own and len(result.datasets) == 1 else "TRAINING_DATA")]

"""What to do about the checks that block."""

from collections.abc import Iterator, Sequence

from snnaudit.fairness import notices
from snnaudit.fairness.evidence import is_beyond
from snnaudit.fairness.retraining import check_subject, retraining_steps
from snnaudit.schema.data import DatasetInfo
from snnaudit.schema.measures import FLOAT
from snnaudit.schema.result import Check, Result
from snnaudit.text import counted, listed, words


def next_steps(result: Result, blocking: Sequence[Check]) -> Iterator[str]:
    failed = [check for check in blocking if check.outcome == "fail"]
    if any(map(notices.looks_swapped, result.runs)):
        yield "Put the class names in the order of the model's outputs, and audit again."
        return
    remedies: dict[str, str] = {}
    for check in failed:
        remedies.setdefault(*_remedy(result, check))
    yield from remedies.values()
    yield from retraining_steps(result, failed)

    unsettled = [check for check in blocking if check.outcome == "inconclusive"]
    for check in unsettled:
        if check.obstacles:
            yield _unblocking(check)
    within_reach = [check for check in unsettled if check.more_images]
    for info in result.datasets:
        if not failed and (own := [c for c in within_reach if c.run.dataset == info.name]):
            yield _more_images(info, own)
    # While more images are called for, they may well move such a figure too.
    if not failed and not within_reach and any(not check.obstacles for check in unsettled):
        yield "A figure lies too near its limit for more images to help. Improve the model."
    if not blocking:
        if any(check.outcome == "inherited" for check in result.checks):
            yield "Work on the open checks. To see the full verdict, audit without --baseline."
        elif any(info.synthetic for info in result.datasets):
            yield "Audit the model on real faces like those it will meet, with --data."
        else:
            yield "Keep this folder, and give it as --baseline when you audit the next release."


def _more_images(info: DatasetInfo, checks: Sequence[Check]) -> str:
    """As many as would settle the verdict: a fail takes one check, and a pass takes all."""
    needs: dict[bool, list[int]] = {False: [], True: []}
    for c in checks:
        fails = is_beyond(c.value or 0, c.tolerance or 0, at_most=c.must_be == "at_most")
        needs[fails].append(c.more_images or 0)
    passing, failing = needs.values()
    more = min(failing) if failing else max(passing)
    ways = [(sum(n <= more for n in passing), "pass"), (failing.count(more), "fail")]
    outcome = listed(f"{counted(count, 'check')} {way}" for count, way in ways if count)
    hope = " Noise widens gaps, so a fair model may yet pass." if failing else ""
    sampled = " Leave out --limit to use the whole set." if info.sampled_from else ""
    return (
        f"Audit more images like those of {info.name}: at these rates, about {more:,} more would "
        f"make {outcome}.{hope}{sampled}"
    )


def _remedy(result: Result, check: Check) -> tuple[str, str]:
    """The step for a failed check, under a name so that a step is given only once."""
    hardware = check.run.hardware
    if check.kind == "fit":
        return (
            f"fit {hardware}",
            f"Shrink the model to fit {hardware}, or waive the check 'fit' in a policy, "
            "with the reason.",
        )
    if check.kind == "on_chip":
        return f"on {hardware}", f"See in the full report why each layer stayed off {hardware}."
    if check.kind == "chip_cost" or _passes_in_float(result, check):
        advice = next((d.advice for d in result.deployments if d.hardware == hardware), None)
        how = "" if result.provenance.supplied else ", with `snnaudit sweep`"
        return f"harm {hardware}", advice or f"Find which limit of {hardware} does the harm{how}."
    if check.kind == "above_chance":
        return (
            "broken",
            "Make the model work before reading its gaps. If it scores better in your own "
            "evaluation, see the normalisation and time steps that `snnaudit inspect` shows.",
        )
    if check.kind == "regression":
        return "regression", f"Find what changed for the {check.harmed} group since the baseline."
    if check.kind == "uneven_effect":
        return (
            "condition",
            f"Train with {check.run.condition} images among the rest, so that the model leans "
            "less on what that condition changes.",
        )
    if check.kind == "accuracy_floor":
        return "floor", "Train a more accurate model."
    return (
        "gap",
        f"See whether the training data has too few images of the {check.harmed} group, or "
        f"labels that follow {words(check.attribute)}. Then retrain, and audit again.",
    )


def _passes_in_float(result: Result, check: Check) -> bool:
    passed = (c for c in result.checks if c.run.hardware == FLOAT and c.outcome == "pass")
    return check_subject(check) in map(check_subject, passed)


def _unblocking(check: Check) -> str:
    if check.kind in ("fit", "on_chip"):
        return "Load the model with its code (--source), so that its neurons can be replayed."
    if check.kind in ("chip_cost", "uneven_effect") and check.value is None:
        return f"Supply the run to compare with, or waive the check '{check.kind}' in a policy."
    return (
        "Complete the data: add images to thin groups, and mend those that could not be used. "
        "A policy can waive a group by name, with the reason."
    )

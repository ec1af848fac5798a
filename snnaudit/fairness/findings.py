"""The verdict in plain sentences, written once for every format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from snnaudit.fairness import advice, notices, observations
from snnaudit.fairness.prose import told
from snnaudit.schema.measures import FLOAT, ORIGINAL, RunKey
from snnaudit.schema.result import Check, Findings, Reason, Result, Verdict
from snnaudit.text import counted, listed, words

BLOCKING: tuple[Verdict, ...] = ("fail", "inconclusive")


def write_findings(result: Result, baseline_runs: Sequence[RunKey]) -> Findings:
    blocking = sorted((check for check in result.checks if check.outcome in BLOCKING), key=_rank)
    return Findings(
        headline=_headline(result, blocking),
        reasons=tuple(_reasons(blocking) if blocking else _assurances(result)),
        next_steps=tuple(dict.fromkeys(advice.next_steps(result, blocking))),
        warnings=tuple(notices.warnings(result, baseline_runs)),
        observations=tuple(observations.observe(result)),
        limits=tuple(notices.limits(result)),
    )


def _rank(check: Check) -> tuple[bool, bool, float]:
    """Failures first. A model that does not work outranks its gaps; then, the furthest out."""
    failed = check.outcome == "fail"
    upper = check.must_be == "at_most"
    figure = (check.low if upper else check.high) if failed else check.value
    excess = 0.0
    if figure is not None and check.tolerance is not None:
        excess = figure - check.tolerance if upper else check.tolerance - figure
    urgent = check.kind == "above_chance" if failed else bool(check.obstacles)
    return not failed, not urgent, -excess


def _headline(result: Result, blocking: Sequence[Check]) -> str:
    outcomes = [check.outcome for check in result.checks]
    total = len(blocking) + outcomes.count("pass")
    count = outcomes.count(result.verdict)
    aside = {"waived": "waived", "inherited": "still open from the baseline"}
    if result.verdict == "pass" and "inherited" in outcomes:
        del aside["inherited"]
        text = (
            "No regression from the baseline, but this model is not shown to be fair: like the "
            f"baseline, it does not pass {counted(outcomes.count('inherited'), 'check')}"
        )
    elif result.verdict == "pass":
        text = "The one check passed" if total == 1 else f"All {total} checks passed"
    elif result.verdict == "fail":
        text = f"{count} of {counted(total, 'check')} failed"
        if harmed := blocking[0].harmed:
            text += (
                f", and the worst harm is to the {harmed} group ({words(blocking[0].attribute)})"
            )
    else:
        text = f"No check failed, but the evidence cannot settle {count} of {total}"
    counts = [f"{outcomes.count(key)} {why}" for key, why in aside.items() if key in outcomes]
    if counts:
        text += f" (not counting {listed(counts)})"

    shares: dict[str, float] = {}
    for one in result.deployments:
        if one.chip_share is not None and one.neurons_reached:
            shares[one.hardware] = min(one.chip_share, shares.get(one.hardware, 1))
    if shares:
        each = (f"{_share(share)} for {hardware}" for hardware, share in shares.items())
        text += f"; synaptic operations on chip: {', '.join(each)}"
    return f"{text}."


def _share(share: float) -> str:
    """Never round to all or nothing."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _reasons(blocking: Sequence[Check]) -> Iterator[Reason]:
    alike = defaultdict(list)
    for check in blocking:
        place = check.run.hardware if check.tolerance is None else check.run.dataset
        alike[check.outcome, check.kind, place, check.attribute, check.metric].append(check)
    for worst, *others in alike.values():
        text = told(worst)
        if others and worst.tolerance is not None:
            also = "also fails" if worst.outcome == "fail" else "is also unsettled"
            text += f" This check {also} {_elsewhere(worst.run, [c.run for c in others])}."
        ids = tuple(check.id for check in (worst, *others))
        yield Reason(
            outcome="fail" if worst.outcome == "fail" else "inconclusive", text=text, checks=ids
        )


def _assurances(result: Result) -> Iterator[Reason]:
    """For each kind of check, the one that came closest to its limit."""
    alike = defaultdict(list)
    for check in result.checks:
        if check.outcome == "pass" and check.tolerance is not None:
            alike[check.kind].append(check)
    for checks in sorted(alike.values(), key=lambda checks: checks[0].attribute is None):
        checks.sort(key=_rank)
        yield Reason(outcome="pass", text=told(checks[0]), checks=tuple(c.id for c in checks))


def _elsewhere(first: RunKey, others: Sequence[RunKey]) -> str:
    """The other runs, each by whatever varies among them all."""
    by_condition = any(run.condition != first.condition for run in others)
    by_hardware = any(run.hardware != first.hardware for run in others)

    def short(run: RunKey) -> str:
        condition = "unaltered" if run.condition == ORIGINAL else f"under {run.condition}"
        hardware = "without a chip" if run.hardware == FLOAT else f"on {run.hardware}"
        return " ".join([condition] * by_condition + [hardware] * by_hardware)

    return listed(map(short, others))

"""What a reader must know before relying on the verdict."""

import re
from collections.abc import Iterator, Sequence

from snnaudit.fairness.curves import training_troubles
from snnaudit.fairness.prose import told, under
from snnaudit.schema.measures import FLOAT, ORIGINAL, Run, RunKey
from snnaudit.schema.result import Notice, Result
from snnaudit.text import counted, listed, words

LEGAL_NOTICE = (
    "This model infers race. Article 5(1)(g) of the EU AI Act (Regulation (EU) 2024/1689), in "
    "application since 2 February 2025, prohibits placing on the market, putting into service or "
    "using systems that categorise people by their biometric data to infer race. It excepts "
    "labelling or filtering lawfully acquired data sets, and categorising in law enforcement; "
    "Articles 2(6) and 2(8) exclude pure research and development before release, but not "
    "real-world testing. A pass here changes none of this."
)
_RACE = re.compile(r"(?<![a-z])(race|racial|ethnic)", re.IGNORECASE)
_A_RACE = re.compile("white|black|asian|indian|caucasian|african|latino|hispanic", re.IGNORECASE)

NOTABLE_TIES = 0.01


def warnings(result: Result, baseline_runs: Sequence[RunKey]) -> Iterator[Notice]:
    sources = (
        _of_the_model(result),
        _of_the_data(result),
        _of_the_policy(result),
        _of_the_baseline(result, baseline_runs),
        training_troubles(result.model.history),
    )
    return (Notice(kind=kind, text=text) for source in sources for kind, text in source)


def looks_swapped(run: Run) -> bool:
    """Guessing reaches chance, so doing far worse takes knowledge under the wrong names."""
    high, plain = run.balanced_accuracy.high, (run.condition, run.hardware) == (ORIGINAL, FLOAT)
    return plain and high is not None and run.chance is not None and high < 0.8 * run.chance


def _of_the_model(result: Result) -> Iterator[tuple[str, str]]:
    model = result.model
    names = [model.target, *(one.attribute for one in result.coverage if one.label_is_group)]
    races = sum(bool(_A_RACE.search(name)) for name in model.classes)
    if any(map(_RACE.search, names)) or races > len(model.classes) / 2:
        yield "legal", LEGAL_NOTICE
    if run := next(filter(looks_swapped, result.runs), None):
        yield (
            "swapped_classes",
            f"{under(run)}, balanced accuracy is {run.balanced_accuracy.value:.1%}, far below "
            f"chance ({run.chance:.1%}). The classes are probably swapped: they were taken to be "
            f"{listed(model.classes)}, in that order.",
        )
    plain = [run for run in result.runs if (run.condition, run.hardware) == (ORIGINAL, FLOAT)]
    ours = [f"{run.accuracy:.1%} on {run.dataset}" for run in plain if run.accuracy is not None]
    if model.stored_accuracy is not None and ours:
        yield (
            "stored_accuracy",
            f"The file records an accuracy of {model.stored_accuracy:.1%}; here the model scores "
            f"{listed(ours)}. On the same images, a difference would mean a wrong card.",
        )
    of_the_data = [note for info in result.datasets for note in info.notes]
    notes = [f"{model.name}: {note}" for note in model.notes if note not in of_the_data]
    yield from (("note", note) for note in dict.fromkeys(notes + of_the_data))
    if result.provenance.supplied:
        yield (
            "supplied",
            "These predictions were supplied by the user. snnaudit ran no model, and cannot tell "
            "whether the table leaves out any image or group.",
        )
    run = max(result.runs, key=_tied_share)
    if _tied_share(run) > NOTABLE_TIES:
        own = [_tied_share(one) for one in plain if one.dataset == run.dataset and one is not run]
        yield (
            "ties",
            f"{under(run)}, the best two class scores were equal for {counted(run.tied, 'image')} "
            f"({_tied_share(run):.1%}), so the order of the classes decided them."
            + (f" Unaltered and in float, {own[0]:.1%} were tied." if own else ""),
        )


def _tied_share(run: Run) -> float:
    return run.tied / max(1, run.images)


def _of_the_data(result: Result) -> Iterator[tuple[str, str]]:
    for info in result.datasets:
        coverage = [one for one in result.coverage if one.dataset == info.name]
        groups = coverage[0].groups if coverage else ()
        if info.synthetic:
            yield "synthetic", f"{info.name} is synthetic: it says nothing about real people."
        if info.sampled_from:
            yield (
                "sample",
                f"Only a seeded sample of {info.name} was audited (--limit): "
                f"{sum(group.images for group in groups):,} of {info.sampled_from:,} images.",
            )
        kinds = ("missing", "unreadable", "unlabelled")
        totals = {kind: sum(getattr(group, kind) for group in groups) for kind in kinds}
        if lost := [f"{total:,} {kind}" for kind, total in totals.items() if total]:
            yield (
                "unusable_images",
                f"{info.name} has images that could not be used: {listed(lost)}.",
            )
        for one in coverage:
            if one.gated and one.groups and (last := one.groups[-1]).name is None:
                yield (
                    "ungrouped",
                    f"{info.name} gives no {words(one.attribute)} for "
                    f"{counted(last.images, 'image')}.",
                )
        if info.target is None:
            yield (
                "no_target",
                f"{info.name} has no labels for {result.model.target}, so it is reported, by "
                "selection and flip rates, and not gated.",
            )
        elif not any(one.gated for one in coverage):
            yield "ungated", f"No attribute of {info.name} is gated, so its gaps cannot fail."


def _of_the_policy(result: Result) -> Iterator[tuple[str, str]]:
    if result.verdict == "inconclusive" and result.exit_code != 3:
        yield (
            "inconclusive_policy",
            f"The policy makes an inconclusive verdict exit with {result.exit_code}. "
            "It is still not a pass.",
        )
    for number, waiver in enumerate(result.policy.waivers, 1):
        if any(waiver in check.waivers for check in result.checks):
            yield "waiver", f"Waived ({waiver.subject}): {waiver.reason}"
        else:
            size = "" if waiver.check else "Without a 'check', it excuses only a small group. "
            yield (
                "unused_waiver",
                f"Waiver {number} ({waiver.subject}) changes no check of this audit. "
                f"{size}See that its names are spelt as in this report.",
            )


def _of_the_baseline(result: Result, earlier: Sequence[RunKey]) -> Iterator[tuple[str, str]]:
    if result.baseline is None:
        return
    if inherited := [check for check in result.checks if check.outcome == "inherited"]:
        failing = sum(check.measured == "fail" for check in inherited)
        worst = max(inherited, key=lambda check: check.measured == "fail")
        yield (
            "inherited",
            f"Without the baseline, {counted(len(inherited), 'more check')} would block "
            f"({failing} failing), such as this one. {told(worst)}",
        )
    if result.model.sha256 and result.model.sha256 == result.baseline.model_sha256:
        yield (
            "own_baseline",
            "The baseline is this very file, so the model is compared with itself.",
        )
    now = {(run.condition, run.hardware): None for run in result.runs}
    before = {(run.condition, run.hardware): None for run in earlier}
    for whose, runs, others in (("this audit", now, before), ("the baseline", before, now)):
        if alone := [" on ".join(run) for run in runs if run not in others]:
            yield "uncompared", f"Only {whose} has {listed(alone)}, so those were not compared."


def limits(result: Result) -> Iterator[str]:
    yield (
        "The intervals are approximate 95% ones, and cover the sampling of test images only: not "
        "training seeds, errors in labels or groups, or how these images differ from real use."
    )
    if anonymous := [info.name for info in result.datasets if not info.has_identities]:
        yield (
            f"Identities are unknown in {listed(anonymous)}, so the intervals assume independent "
            "images. They are too narrow if the same people recur."
        )
    if result.deployments:
        yield "No physical chip was used: each profile replays its arithmetic, on stated evidence."
    yield (
        "A pass means that the gated figures are within this policy's tolerances on these images. "
        "It is not a legal finding."
    )

"""Decides each check that the policy demands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from snnaudit.fairness import telling
from snnaudit.fairness.effects import gap_change
from snnaudit.fairness.evidence import Evidence, gather, is_beyond
from snnaudit.fairness.images import Audited
from snnaudit.fairness.intervals import figures
from snnaudit.fairness.outcomes import Answers
from snnaudit.fairness.policy import GAP_METRICS, Demand, same
from snnaudit.fairness.prose import sentence
from snnaudit.fairness.tally import ALPHA
from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import GapChange, Run, RunKey
from snnaudit.schema.policy import Policy, Waiver
from snnaudit.schema.result import Check, Verdict
from snnaudit.text import listed

INHERITABLE = (*GAP_METRICS, "parity_ratio", "uneven_effect")
"""Differences between groups may be carried over from a baseline; a broken model may not."""


@dataclass(frozen=True)
class Gate:
    policy: Policy
    audited: Mapping[str, Audited]
    runs: Mapping[RunKey, Run]
    baseline: Mapping[RunKey, Answers]
    deployments: Sequence[Deployment]
    supplied: bool

    def decide(self, demands: Sequence[Demand]) -> tuple[Check, ...]:
        # Any one check can fail the audit, so they share the chance of a false alarm.
        alarms = [d for d in demands if d.tolerance and self._applies(d) and not self._waivers(d)]
        alpha = ALPHA / max(1, len(alarms))
        guarded = {(d.run, d.attribute) for d in alarms if d.kind == "regression"}
        return tuple(self._check(d, alpha, (d.run, d.attribute) in guarded) for d in demands)

    def _applies(self, demand: Demand) -> bool:
        if demand.metric is None:
            return not self.supplied
        images = self.audited[demand.run.dataset].images
        return demand.attribute is None or images.applies(demand.metric, demand.attribute)

    def _waivers(self, demand: Demand) -> list[Waiver]:
        """Those that set the whole check aside."""
        return [waiver for waiver in demand.waivers(self.policy) if waiver.group is None]

    def _check(self, demand: Demand, alpha: float, guarded: bool) -> Check:
        common = {**vars(demand), "id": demand.id, "title": telling.title(demand)}
        if not self._applies(demand):
            cause = (
                "The label is the group, so this metric does not exist."
                if demand.metric
                else "The predictions were supplied, so no model was placed on a chip."
            )
            return Check(**common, outcome="not_applicable", detail=cause)
        if demand.metric is None:
            check = Check(**common, **self._placement(demand))
        else:
            check = Check(**common, **self._measurement(demand, alpha))
        if waivers := self._waivers(demand):
            return _set_aside(check, "waived", waivers=(*waivers, *check.waivers))
        if guarded and check.outcome != "pass" and self._inherited(demand, check.outcome, alpha):
            return _set_aside(check, "inherited")
        return check

    def _evidence(
        self, demand: Demand, audited: Audited, alpha: float
    ) -> tuple[Evidence, list[Waiver]]:
        """The evidence without its waived groups, and the waivers that took any away."""
        evidence = gather(demand, audited, self.baseline)
        used = []
        waivers = demand.waivers(self.policy)
        # A waiver that names only a group excuses its want of images, never a proven harm.
        for waiver in sorted(waivers, key=lambda waiver: waiver.check is None):
            rest = self._excused(demand, evidence, waiver)
            takes_away = rest.groups != evidence.groups
            if takes_away and (waiver.check or evidence.verdict(alpha) != "fail"):
                evidence = rest
                used.append(waiver)
        return evidence, used

    def _excused(self, demand: Demand, evidence: Evidence, waiver: Waiver) -> Evidence:
        groupings = self.audited[demand.run.dataset].images.groupings
        groups = groupings[demand.attribute].names if demand.attribute else ()
        named = [group for group in groups if same(group, waiver.group)]
        return evidence.without(named, only_small=waiver.check is None)

    def _measurement(self, demand: Demand, alpha: float) -> dict[str, Any]:
        audited = self.audited[demand.run.dataset]
        evidence, waivers = self._evidence(demand, audited, alpha)
        verdict, bounds = evidence.verdict(alpha), evidence.bounds(alpha)
        obstacles = evidence.obstacles(alpha)
        told = [telling.finding(demand, audited.images, evidence, bounds)] if bounds else []
        if waivers:
            told.append(f"the policy leaves out {listed(str(one.group) for one in waivers)}")
        more = None
        if verdict == "inconclusive":
            more = evidence.more_images(alpha, self.runs[demand.run].images)
            if obstacles:
                lead = "the check" if bounds else f"the check '{telling.title(demand)}'"
                told.append(f"{lead} cannot pass, because {'; '.join(obstacles)}")
            if more and bounds:
                fails = is_beyond(bounds.value, evidence.tolerance, at_most=evidence.at_most)
                way = "fail" if fails else "pass"
                told.append(f"about {more:,} more images would make it {way}, if these rates hold")
            elif not obstacles:
                told.append("at these rates, even a hundred times the images would not settle it")
        return {
            **figures(bounds),
            "must_be": "at_most" if evidence.at_most else "at_least",
            "outcome": verdict,
            "harmed": bounds and telling.harmed(demand, evidence, bounds),
            "detail": " ".join(map(sentence, told)),
            "obstacles": obstacles,
            "more_images": more,
            "waivers": waivers,
        }

    def _placement(self, demand: Demand) -> dict[str, Any]:
        place = (demand.run.dataset, demand.run.hardware)
        found = next((d for d in self.deployments if (d.dataset, d.hardware) == place), None)
        if found and found.neurons_reached and demand.kind == "fit":
            fits = "fits" if found.fits else "does not fit"
            detail = f"The model {fits} the chip. {sentence(found.fit_detail)}".removesuffix(" .")
            return {"outcome": "pass" if found.fits else "fail", "detail": detail}
        if found is None:
            obstacle = "nothing records how the model was placed on the chip"
        elif demand.kind == "fit":
            obstacle = "the model's fit is unknown, since its neurons could not be reached"
        elif not found.neurons_reached:
            obstacle = (
                "the replay could not reach the model's neurons, and changed only its weights"
            )
        elif found.chip_share is None:
            obstacle = "the share of synaptic operations on the chip is unknown"
        else:
            return {
                "value": found.chip_share,
                "must_be": "at_least",
                "outcome": "pass" if found.chip_share > 0 else "fail",
                "detail": f"The chip runs {found.chip_share:.1%} of the synaptic operations.",
            }
        return {"outcome": "inconclusive", "detail": sentence(obstacle), "obstacles": [obstacle]}

    def _inherited(self, demand: Demand, outcome: str, alpha: float) -> bool:
        """Whether the baseline's outcome was as bad, and the paired test shows no widening."""
        effect = self.runs[demand.run].effect("baseline")
        if demand.kind not in INHERITABLE or not (effect and demand.attribute and demand.metric):
            return False
        changes = [effect.attributes[demand.attribute].gap_changes[demand.metric]]
        changes += self._changes_without_waived(demand)
        if any(change.direction == "widened" for change in changes):
            return False
        earlier = replace(self.audited[demand.run.dataset], runs=dict(self.baseline))
        before: Verdict = self._evidence(demand, earlier, alpha)[0].verdict(alpha)
        return before in ("fail", outcome)

    def _changes_without_waived(self, demand: Demand) -> list[GapChange]:
        """A waived group's few images would drown the test for all the others."""
        assert demand.attribute and demand.metric
        if not (waivers := demand.waivers(self.policy)):
            return []
        audited = self.audited[demand.run.dataset]
        evidence = gather(demand, audited, self.baseline)
        for waiver in waivers:
            evidence = self._excused(demand, evidence, waiver)
        old, new = self.baseline[demand.run], audited.runs[demand.run]
        runs = (audited.images, old.shared_with(new), new.shared_with(old))
        parts = zip(audited.images.targets(demand.metric), evidence.groups, strict=False)
        return [gap_change(*runs, demand.attribute, demand.metric, *part) for part in parts]


def _set_aside(check: Check, outcome: str, **changes: Any) -> Check:
    return check.model_copy(update={"outcome": outcome, "measured": check.outcome, **changes})

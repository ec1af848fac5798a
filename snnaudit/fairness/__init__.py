"""From predictions to a verdict: counts, metrics, intervals, checks. Nothing here imports torch."""

from snnaudit.fairness.activity import summarise_activity
from snnaudit.fairness.baseline import Audit
from snnaudit.fairness.policy import load_policy, validate_policy
from snnaudit.fairness.predictions import read_predictions, write_predictions
from snnaudit.fairness.sizing import size_warning
from snnaudit.fairness.stamp import provenance
from snnaudit.fairness.stored import load_audit, rejudge
from snnaudit.fairness.supplied import read_supplied_predictions
from snnaudit.fairness.verdict import judge, verdict_of

__all__ = [
    "Audit",
    "judge",
    "load_audit",
    "load_policy",
    "provenance",
    "read_predictions",
    "read_supplied_predictions",
    "rejudge",
    "size_warning",
    "summarise_activity",
    "validate_policy",
    "verdict_of",
    "write_predictions",
]

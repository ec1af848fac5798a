"""Every format must cope with whatever the gate accepts."""

import pandas as pd
import pytest

from snnaudit.report import write_reports
from snnaudit.report.view import dataset_views
from tests.fairness import synthetic
from tests.report.examples import gallery_of
from tests.report.test_terminal import printed

IMAGES = synthetic.samples(40)
UNLABELLED = synthetic.samples(40, name="wild").assign(label=None)
CHIPS = ("float", "loihi2")
ORIGINAL = ("original",)


def chip_alone():
    return synthetic.audit_of(synthetic.runs(IMAGES, hardware=["board"]), deployments=[])


def constant_predictions():
    return synthetic.audit_of(synthetic.runs(IMAGES).assign(prediction="Male"))


def one_label():
    return synthetic.audit_of(synthetic.runs(IMAGES.assign(label="Female"), hardware=CHIPS))


def a_group_unreadable():
    table = synthetic.runs(IMAGES, hardware=CHIPS)
    table.loc[table["race"] == "Black", ["prediction", "problem"]] = [None, "unreadable"]
    table.loc[table["race"] == "Asian", "race"] = None
    return synthetic.audit_of(table)


def nothing_left_after_cleaning():
    table = synthetic.runs(IMAGES)
    return synthetic.audit_of(table[(table["condition"] != "cleaned") | (table.index % 400 == 0)])


def three_classes():
    classes = ("a", "b", "c")
    table = synthetic.runs(synthetic.samples(40, classes=classes), classes=classes)
    return synthetic.audit_of(table, model=synthetic.model_info(classes))


def no_labels_but_parity_gated():
    table = pd.concat([synthetic.runs(UNLABELLED, hardware=CHIPS), synthetic.runs(IMAGES)])
    deployments = [synthetic.deployment("loihi2", "wild", fits=False)]
    policy = {"tolerances": {"statistical_parity_gap": 0.1}}
    return synthetic.audit_of(table, policy, deployments=deployments)


def a_set_without_attributes():
    bare = synthetic.samples(40, name="bare").assign(race=None, age=None)
    table = pd.concat([synthetic.runs(images, {None: 0.9}) for images in (bare, IMAGES)])
    nothing = {"name": "bare", "groups": {}, "gated": (), "intersections": ()}
    datasets = [synthetic.dataset_info(table, **fields) for fields in (nothing, {"name": "faces"})]
    return synthetic.audit_of(table, datasets=datasets)


def neurons_out_of_reach():
    deployment = synthetic.deployment("loihi2", neurons_reached=False, chip_share=None, layers=())
    table = synthetic.runs(IMAGES, conditions=ORIGINAL, hardware=CHIPS)
    return synthetic.audit_of(table, deployments=[deployment])


def every_limit():
    limits = ("statistical_parity_gap", "parity_ratio", "accuracy_floor", "group_accuracy_floor")
    policy = {
        "attributes": ["race", "age"],
        "tolerances": dict.fromkeys(limits, 0.8),
        "rules": [{"condition": "grayscale", "tolerances": {"accuracy_gap": 0.2}}],
    }
    table = synthetic.runs(IMAGES, hardware=CHIPS)
    return synthetic.audit_of(table, policy, baseline=synthetic.audit_of(table))


@pytest.mark.parametrize(
    "make",
    [
        chip_alone,
        constant_predictions,
        one_label,
        a_group_unreadable,
        nothing_left_after_cleaning,
        three_classes,
        no_labels_but_parity_gated,
        a_set_without_attributes,
        neurons_out_of_reach,
        every_limit,
    ],
)
def test_every_format_shows_the_verdict_and_every_data_set(make, tmp_path):
    audit = make()
    write_reports(audit.result, audit.predictions, tmp_path, gallery=gallery_of(audit)[:2])
    files = [
        (tmp_path / name).read_text(encoding="utf-8") for name in ("report.html", "summary.md")
    ]
    for text in (printed(audit.result), *files):
        assert audit.result.verdict.upper() in text
        assert all(info.name in text for info in audit.result.datasets)
        assert "“None”" not in text


def test_a_chip_alone_leads_with_its_unaltered_images():
    table = synthetic.runs(IMAGES, conditions=("blur", "original"), hardware=["board"])
    assert dataset_views(synthetic.judged(table))[0].first.condition == "original"


def test_no_two_checks_share_a_cell_of_the_overview():
    result = every_limit().result
    summary = printed(result).partition("───")[2].partition("Differences")[0]
    applicable = [check for check in result.checks if check.outcome != "not_applicable"]
    assert sum(map(summary.count, "✓✗?=~")) == len(applicable)

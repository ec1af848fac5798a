import pandas as pd
import pytest

from snnaudit import SnnauditError
from tests.fairness.synthetic import (
    audit_of,
    dataset_info,
    judged,
    model_info,
    predict,
    result,
    runs,
    samples,
)

IMAGES = samples().assign(hash=lambda images: "#" + images["image"])
BIASED = {None: 0.88, "Black": 0.65}


def against(old, new, policy=None, **changes):
    return judged(new, policy, baseline=audit_of(old), **changes)


def outcomes(found, kind):
    return {check.outcome for check in found.checks if check.kind == kind}


def test_an_old_gap_does_not_block_and_is_not_hidden():
    table = runs(IMAGES, BIASED)
    found = against(table, table.sample(frac=1, random_state=0))
    assert (judged(table).verdict, found.verdict) == ("fail", "pass")
    assert outcomes(found, "accuracy_gap") == {"inherited"}
    assert "this model is not shown to be fair" in found.findings.headline
    assert "in the Black group" in found.findings.warnings[0].text
    assert "without --baseline" in found.findings.next_steps[0]


def test_a_waived_group_does_not_hide_that_a_gap_has_widened():
    images = samples({"Asian": 4000, "Black": 4000, "Other": 10})
    old, new = (predict(images, {None: 0.6, "Asian": best}) for best in (0.8, 0.9))
    policy = {"waivers": [{"group": "Other", "reason": "Ten images."}]}
    assert against(old, old, policy).verdict == "pass"
    assert outcomes(against(old, new, policy), "accuracy_gap") == {"fail"}


def test_a_corrected_group_is_no_obstacle_before_the_images_are_read():
    table = predict(IMAGES)
    corrected = IMAGES.drop(columns="hash").assign(race=IMAGES["race"].to_numpy()[::-1])
    assert audit_of(table).require_same_images(corrected, dataset_info(table)) is None


def test_a_model_that_is_its_own_baseline_is_said_to_be():
    table = predict(IMAGES, BIASED)
    for sha256, said in [(model_info().sha256, True), ("7a" * 32, False)]:
        warnings = against(table, table, model=model_info(sha256=sha256)).findings.warnings
        assert ("own_baseline" in [notice.kind for notice in warnings]) == said


def test_a_failed_audit_is_not_offered_as_a_baseline():
    assert not any("--baseline" in step for step in result("fail").findings.next_steps)


def test_a_regression_fails_though_the_gap_stays():
    found = result("baseline")
    assert {(c.kind, c.harmed) for c in found.checks if c.outcome == "fail"} == {
        ("regression", "Indian")
    }


def test_a_trade_of_false_positives_for_true_ones_is_a_regression():
    old = predict(IMAGES, 0.75)
    new = old.assign(prediction=old["prediction"].mask(old.index % 3 == 0, "Male"))
    found = {c.metric: c.outcome for c in against(old, new).checks if c.kind == "regression"}
    assert (found["false_positive_rate"], found["equal_opportunity"]) == ("fail", "pass")


def test_too_few_images_cannot_rule_a_regression_out():
    images = samples(80)
    found = against(predict(images, 0.85), predict(images, 0.85, seed=2))
    assert found.verdict == "inconclusive"


def test_a_gap_that_widens_is_not_inherited():
    found = against(predict(IMAGES, BIASED), predict(IMAGES, BIASED | {None: 0.99}))
    assert (outcomes(found, "regression"), outcomes(found, "accuracy_gap")) == ({"pass"}, {"fail"})


def test_a_broken_model_is_not_inherited():
    table = predict(IMAGES, prediction="Male")
    assert against(table, table).verdict == "fail"


@pytest.mark.parametrize(
    "policy",
    [
        {"tolerances": {"regression": "off"}},
        {"waivers": [{"check": "regression", "reason": "Expected."}]},
    ],
)
def test_nothing_is_inherited_without_a_regression_check(policy):
    table = predict(IMAGES, BIASED)
    assert against(table, table, policy).verdict == "fail"


def test_a_run_that_the_baseline_lacks_is_gated_in_full():
    old = predict(IMAGES, BIASED)
    found = against(old, pd.concat([old, old.assign(hardware="loihi2")]))
    assert {check.run.hardware for check in found.checks if check.outcome == "fail"} == {"loihi2"}
    assert "uncompared" in [notice.kind for notice in found.findings.warnings]


def test_classes_are_matched_by_name():
    table = predict(IMAGES)
    found = against(table, table, model=model_info(("Male", "Female")))
    assert found.runs[0].effect("baseline").flip_rate.count == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table[1:], "only one of them has 1 image, such as 'val/0.jpg'"),
        (lambda table: table.assign(hash=table["image"]), "the contents differ"),
        (lambda table: table.assign(label=table["prediction"]), "the labels differ"),
        (lambda table: table.assign(dataset="others"), "only the baseline has faces"),
        (lambda table: pd.concat([table, table.assign(dataset="more")]), "and not more"),
    ],
)
def test_audits_of_different_images_are_refused(spoil, message):
    table = predict(IMAGES)
    with pytest.raises(SnnauditError, match=f"different images: .*{message}"):
        against(table, spoil(table))


def test_different_images_are_refused_before_any_is_read():
    baseline, info = audit_of(predict(IMAGES)), dataset_info(IMAGES)
    baseline.require_same_images(IMAGES.drop(columns="hash"), info)
    with pytest.raises(SnnauditError, match="different images"):
        baseline.require_same_images(IMAGES.drop(columns="hash")[:100], info)


def test_without_hashes_an_image_must_stay_in_its_group():
    table = predict(IMAGES)
    regrouped = table.assign(race=table["race"].to_numpy()[::-1])
    assert against(regrouped, table).baseline
    table, regrouped = table.assign(hash=None), regrouped.assign(hash=None)
    assert against(table.assign(race=table["race"].str.upper()), table).baseline
    with pytest.raises(SnnauditError, match="different images: the race differs"):
        against(regrouped, table)

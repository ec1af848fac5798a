import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix

from snnaudit.fairness import summarise_activity
from snnaudit.fairness.intersections import _lagging
from snnaudit.fairness.tally import Tally
from tests.fairness.synthetic import (
    CLASSES,
    RACES,
    dataset_info,
    judged,
    model_info,
    predict,
    result,
    runs,
    samples,
)

BIASED = {None: 0.9, "Black": 0.7}
FAIRLEARN = {
    "accuracy": accuracy_score,
    "statistical_parity": metrics.selection_rate,
    "equal_opportunity": metrics.true_positive_rate,
    "false_positive_rate": metrics.false_positive_rate,
}


def frame(rows, attribute, positive):
    return metrics.MetricFrame(
        metrics=FAIRLEARN,
        y_true=(rows["label"] == positive).astype(int),
        y_pred=(rows["prediction"] == positive).astype(int),
        sensitive_features=rows[attribute],
    )


@pytest.mark.parametrize("positive", CLASSES)
def test_every_point_value_equals_fairlearns(positive):
    images = samples({"Asian": 90, "Black": 300, "White": 41}, shares=(0.35, 0.65))
    table = runs(images, BIASED, conditions=("original", "hue:15", "cleaned"))
    for run in judged(table, model=model_info(positive=positive)).runs:
        rows = table[table["condition"] == run.condition]
        assert run.images == len(rows)
        assert run.accuracy == pytest.approx(accuracy_score(rows["label"], rows["prediction"]))
        balanced = balanced_accuracy_score(rows["label"], rows["prediction"])
        assert run.balanced_accuracy.value == pytest.approx(balanced)
        for attribute in ("race", "age"):
            expected = frame(rows, attribute, positive)
            for metric, gap in run.gaps[attribute].items():
                by_group = {one.name: one.rates[metric].value for one in run.groups[attribute]}
                assert by_group == pytest.approx(expected.by_group[metric].to_dict())
                assert gap.value == pytest.approx(expected.difference()[metric])
                assert gap.ratio.value == pytest.approx(expected.ratio()[metric])
                assert gap.lowest == expected.by_group[metric].idxmin()
            actual = rows["label"] == positive
            own = metrics.demographic_parity_difference(
                actual, actual, sensitive_features=rows[attribute]
            )
            assert run.label_gaps[attribute].value == pytest.approx(own)


def test_with_more_classes_each_gap_is_the_widest_of_one_against_the_rest():
    classes = ("a", "b", "c")
    table = predict(samples(600, classes=classes), classes=classes)
    table.loc[(table["race"] == "Indian") & (table["prediction"] == "a"), "prediction"] = "b"
    found = judged(table, model=model_info(classes))
    each = pd.DataFrame({name: frame(table, "race", name).difference() for name in classes})
    for metric in list(FAIRLEARN)[1:]:
        gap = found.runs[0].gaps["race"][metric]
        assert gap.value == pytest.approx(each.loc[metric].max())
        assert gap.of_class == each.loc[metric].idxmax()
    # The harm is to a class other than the card's positive one.
    check = next(c for c in found.checks if c.kind == "equal_opportunity_gap")
    assert (check.outcome, check.harmed) == ("fail", "Indian")
    rows = table[table["race"] == "Indian"]
    expected = confusion_matrix(rows["label"], rows["prediction"])
    assert np.array_equal(found.runs[0].groups["race"][2].confusion, expected)


def test_an_empty_group_has_no_rate():
    table = predict(samples(200))
    info = dataset_info(table, groups={"race": (*RACES, "Other")})
    run = judged(table, datasets=[info]).runs[0]
    assert run.groups["race"][-1].rates["accuracy"].value is None
    assert run.gaps["race"]["accuracy"].value < 0.1


def test_a_conditions_effect_by_group():
    images = samples(300)
    before = predict(images)
    after = before.assign(condition="grayscale")
    after.loc[(after["race"] == "White") & (after.index % 2 == 0), "prediction"] = "Female"
    effect = judged(pd.concat([before, after])).runs[1].effect("condition")
    white = images["race"] == "White"
    flipped = (before["prediction"] != after["prediction"])[white]
    right = [(run["prediction"] == run["label"])[white] for run in (before, after)]

    by_race = effect.attributes["race"]
    asian, *_, group = by_race.groups
    assert (asian.flip_rate.value, asian.moves) == (0, ())
    assert group.flip_rate.value == pytest.approx(flipped.mean())
    assert group.accuracy_change.value == pytest.approx(right[1].mean() - right[0].mean())
    assert (group.lost, group.gained) == ((right[0] & flipped).sum(), (right[1] & flipped).sum())
    assert [(m.before, m.after, m.images) for m in group.moves] == [
        ("Male", "Female", sum(flipped))
    ]
    assert by_race.uneven.lowest == "White"
    assert by_race.gap_changes["equal_opportunity"].direction == "widened"


def test_a_gap_that_grows_by_noise_is_not_called_widened():
    images = samples(150)
    table = pd.concat([predict(images, 0.85), predict(images, 0.85, seed=5, condition="hue:15")])
    found = judged(table)
    changes = found.runs[1].effect("condition").attributes["race"].gap_changes.values()
    assert max(change.value for change in changes) > 0.02
    assert {change.direction for change in changes} == {"unclear"}
    assert "widened" not in found.findings.model_dump_json()


def test_cleaned_is_its_own_population_and_is_not_gated():
    found = result("pass")
    cleaned = next(run for run in found.runs if run.condition == "cleaned")
    assert (cleaned.images, cleaned.effects) == (5700, ())
    assert all(check.run.condition != "cleaned" for check in found.checks)
    assert sum(group.missing for group in found.coverage[0].groups) == 0


def test_where_the_label_is_the_group_only_accuracy_applies():
    found = result("label_is_group")
    gaps = found.runs[0].gaps["race"]
    assert [metric for metric, gap in gaps.items() if gap.applicable] == ["accuracy"]
    assert gaps["equal_opportunity"].value is None
    assert [check.outcome for check in found.checks[1:4]] == ["fail", *["not_applicable"] * 2]
    black = found.runs[0].groups["race"][1]
    assert black.predicted[1] / black.images == black.rates["accuracy"].value


def test_a_set_without_the_target_has_flip_rates_and_no_checks():
    found = result("four_sets")
    grey = next(r for r in found.runs if (r.dataset, r.condition) == ("wild", "grayscale"))
    group = grey.effect("condition").attributes["race"].groups[0]
    assert (grey.accuracy, group.lost, group.accuracy_change.value) == (None, None, None)
    assert 0 < group.flip_rate.value < 0.03
    assert all(check.run.dataset != "wild" for check in found.checks)


def test_the_worst_subgroup_is_named_where_it_stands_apart():
    table = predict(samples(900))
    hit = (table["race"] == "Black") & (table["label"] == "Female") & (table.index % 3 == 0)
    table.loc[hit, "prediction"] = "Male"
    by_gender = judged(table).runs[0].intersections[0]
    assert by_gender.worst == ("Black", "Female")
    assert by_gender.behind == (("Black", "Female"),)

    by_age = result("fail").runs[0].intersections[1]
    assert by_age.worst is None
    assert {race for race, _ in by_age.behind} == {"Black"}


@pytest.mark.slow
@pytest.mark.parametrize("accuracy", [0.6, 0.85, 0.99])
def test_a_fair_model_rarely_has_a_subgroup_named(accuracy):
    random, sizes = np.random.default_rng(0), np.geomspace(1, 600, 63).astype(int)
    draws = [_lagging(Tally.of_rates(random.binomial(sizes, accuracy), sizes)) for _ in range(300)]
    assert np.mean([worst is not None or bool(behind) for worst, behind in draws]) <= 0.05


def test_activity_is_averaged_by_group():
    nan = np.nan
    activity = summarise_activity(
        dataset="faces",
        hardware="float",
        attribute="race",
        layers=["lif1", "lif2"],
        groups=pd.Series(["b", None, "b", "a"], index=[7, 8, 9, 3], dtype="string"),
        firing_rate=np.array([[0.1, 0.2], [0.9, 0.9], [0.3, 0], [0.5, 0]]),
        first_spike=np.array([[1, 3], [1, 1], [2, nan], [4, nan]]),
        silent=np.array([False, False, True, True]),
        tied=np.array([False, True, True, False]),
        operations=np.array([10, 99, 20, 5]),
        correct_by_step=np.array([[0, 1], [1, 1], [1, 1], [nan, nan]]),
        order=["c", "b"],
    )
    b, a = activity.groups
    assert (b.group, b.images, b.silent, b.tied, b.synaptic_operations) == ("b", 2, 1, 1, 15)
    assert b.firing_rate == pytest.approx((0.2, 0.1))
    assert (b.first_spike, b.accuracy_by_step) == ((1.5, 3), (0.5, 1))
    assert (a.first_spike, a.accuracy_by_step) == ((4, None), None)

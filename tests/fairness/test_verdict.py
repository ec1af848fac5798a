import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnaudit import SnnauditError
from snnaudit.fairness import intervals
from snnaudit.fairness.advice import next_steps
from snnaudit.schema.result import Result
from tests.fairness.synthetic import (
    CLASSES,
    dataset_info,
    deployment,
    judged,
    model_info,
    predict,
    result,
    runs,
    samples,
)


def check(found, kind):
    return next(check for check in found.checks if check.kind == kind)


def warned(found):
    return {notice.kind: notice.text for notice in found.findings.warnings}


def on_a_chip(accuracy=0.92):
    images = samples()
    return pd.concat([predict(images), predict(images, accuracy, hardware="loihi2")])


@pytest.mark.parametrize(("name", "code"), [("pass", 0), ("fail", 1), ("inconclusive", 3)])
def test_verdicts_and_the_stored_core(name, code):
    stored = json.loads(result(name).model_dump_json())
    assert (stored["schema"], stored["verdict"], stored["exit_code"]) == (1, name, code)
    run = stored["runs"][0]
    assert (run["dataset"], run["condition"], run["hardware"]) == ("faces", "original", "float")
    assert all(0 <= g["low"] <= g["value"] <= g["high"] for g in run["gaps"]["race"].values())
    assert Result.model_validate(stored) == result(name)


def test_the_default_policys_checks():
    gaps = [f"race/{m}_gap" for m in ("accuracy", "equal_opportunity", "false_positive_rate")]
    expected = {
        f"faces/{condition}/{hardware}/race/uneven_effect": 0.1
        for condition in ("grayscale", "hue:15", "hue:-15")
        for hardware in ("float", "loihi2")
    }
    for name in (*gaps, "above_chance"):
        expected |= {f"faces/original/{hardware}/{name}": 0.1 for hardware in ("float", "loihi2")}
    for name, tolerance in {"chip_cost": 0.05, "fit": None, "on_chip": None}.items():
        expected[f"faces/original/loihi2/{name}"] = tolerance
    assert {check.id: check.tolerance for check in result("pass").checks} == expected


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.1, 0.9)])
@pytest.mark.parametrize("answer", CLASSES)
def test_a_constant_predictor_fails(shares, answer):
    found = judged(predict(samples(400, shares=shares), prediction=answer))
    assert found.verdict == "fail"
    assert found.findings.reasons[0].checks == ("faces/original/float/above_chance",)


def test_a_perfect_predictor_passes_whatever_the_labels_own_gap():
    images = samples(500, shares=(0.9, 0.1))
    images.loc[(images["race"] == "White") & (images.index % 2 == 0), "label"] = "Male"
    found = judged(predict(images, 1.0))
    assert found.verdict == "pass"
    run = found.runs[0]
    assert run.gaps["race"]["statistical_parity"].value == run.label_gaps["race"].value > 0.4


def test_reasons_say_who_by_how_much_and_under_what_worst_first():
    first, *others = result("fail").findings.reasons
    assert "under grayscale" in first.text
    assert "-26.0 points in the White group" in first.text
    assert all("the Black group" in reason.text for reason in others)
    assert first.text.endswith(("also fails without a chip.", "also fails on loihi2."))
    assert "the White group (race)" in result("fail").findings.headline
    assert "87% for loihi2" in result("fail").findings.headline


def test_a_failure_is_corrected_for_the_number_of_checks():
    found = result("fail")
    plain, gated = found.runs[0].gaps["race"]["accuracy"], check(found, "accuracy_gap")
    rates = [group.rates["accuracy"] for group in found.runs[0].groups["race"]]
    p = np.array([(rate.count + 1) / 1502 for rate in rates])
    ends = np.array([p.min(), p.max()])
    error = np.sqrt((ends * (1 - ends) / 1502).sum())
    assert gated.low == pytest.approx(np.ptp(p) - intervals.tukey(4, 0.05 / 15) * error - 1 / 3000)
    assert gated.low < plain.low
    assert gated.high == plain.high


@pytest.mark.slow
def test_a_gap_right_at_the_tolerance_rarely_passes_or_fails():
    images = samples(500)
    verdicts = [
        judged(predict(images, {None: 0.9, "Black": 0.8}, seed=seed)).verdict
        for seed in range(1, 301)
    ]
    assert verdicts.count("pass") <= 15
    assert verdicts.count("fail") <= 15


@pytest.mark.parametrize("size", [0, 1, 29])
def test_an_empty_or_tiny_group_blocks_a_pass(size):
    table = predict(samples({"Black": 900, "White": 900, "Other": size}), 1.0)
    info = dataset_info(table, groups={"race": ("Black", "White", "Other")})
    found = judged(table, {"tolerances": {"accuracy_gap": 0.9}}, datasets=[info])
    assert found.verdict == check(found, "accuracy_gap").outcome == "inconclusive"
    assert "Other" in check(found, "accuracy_gap").obstacles[0]


def test_the_other_groups_can_still_fail():
    table = predict(samples({"Black": 900, "White": 900, "Other": 2}), {None: 0.95, "Black": 0.6})
    assert check(judged(table), "accuracy_gap").outcome == "fail"


def test_a_gap_is_called_the_widest_where_it_is_not_between_the_named_groups():
    sizes = {"Asian": 10, "Black": 1500, "White": 1500}
    table = predict(samples(sizes), {None: 0.95, "Black": 0.7, "Asian": 0.5})
    detail = check(judged(table), "accuracy_gap").detail
    assert "in the Black group" in detail
    assert "The widest gap by race" in detail
    assert "The gap by race" in check(result("fail"), "accuracy_gap").detail


def test_a_group_without_positives_lacks_data():
    images = samples()
    images.loc[images["race"] == "Asian", "label"] = "Female"
    found = check(judged(predict(images)), "equal_opportunity_gap")
    assert found.outcome == "inconclusive"
    assert (found.obstacles, found.more_images) == (
        ("there are no images labelled Male in Asian",),
        None,
    )


def test_groups_that_only_coincide_with_the_labels_cannot_pass():
    images = samples(groups=("dark", "light"))
    images["label"] = images["race"].map({"dark": "Female", "light": "Male"})
    assert judged(predict(images, 1.0)).verdict == "inconclusive"


DAMAGE = {
    "missing": {"prediction": None, "problem": "missing"},
    "unreadable": {"prediction": None, "problem": "unreadable"},
    "unlabelled": {"label": None},
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize(("count", "verdict"), [(5, "pass"), (300, "inconclusive")])
def test_unusable_images_are_counted_and_block_a_pass_that_they_could_change(kind, count, verdict):
    table = predict(samples()).assign(problem=None)
    rows = table.index[table["race"] == "Black"][:count]
    table.loc[rows, list(DAMAGE[kind])] = list(DAMAGE[kind].values())
    found = judged(table)
    assert found.verdict == verdict
    assert [getattr(group, kind) for group in found.coverage[0].groups] == [0, count, 0, 0]
    assert f"{count} {kind}" in warned(found)["unusable_images"]
    assert bool(check(found, "accuracy_gap").obstacles) == (verdict != "pass")


def test_hiding_the_group_of_misjudged_images_cannot_make_a_pass():
    table = predict(samples(), {None: 0.97, "Black": 0.75})
    table.loc[(table["race"] == "Black") & (table["label"] != table["prediction"]), "race"] = None
    found = judged(table)
    assert found.runs[0].gaps["race"]["accuracy"].high < 0.1
    assert found.verdict == "inconclusive"
    assert found.coverage[0].groups[-1].name is None
    assert "ungrouped" in warned(found)


def test_rows_left_out_of_one_run_count_as_missing():
    table = on_a_chip(0.7)
    kept = table[(table["hardware"] == "float") | (table["label"] == table["prediction"])]
    assert check(judged(kept), "chip_cost").outcome == "inconclusive"


@pytest.mark.slow
@given(st.integers(0, 1000), st.sampled_from(["prediction", "label", "race"]))
def test_whatever_was_hidden_lies_within_the_bound_that_can_pass(seed, column):
    images = samples(120, seed=seed)
    accuracy = {None: 0.9, "Black": 0.7}
    parts = [{}, {"hardware": "loihi2"}, {"condition": "grayscale"}]
    table = pd.concat(predict(images, accuracy, seed=seed + n, **p) for n, p in enumerate(parts, 1))
    random = np.random.default_rng(seed)
    wrong = (table["label"] != table["prediction"]).groupby(level=0).any()
    hidden = images.index[random.random(len(images)) < np.where(wrong, 0.4, 0.02)]
    partial = table.assign(**{column: table[column].mask(table.index.isin(hidden))})
    policy = {"tolerances": {"parity_ratio": 0.8, "group_accuracy_floor": 0.5}}
    pairs = zip(judged(table, policy).checks, judged(partial, policy).checks, strict=True)
    for whole, part in pairs:
        if whole.tolerance:
            assert (
                whole.value <= part.high if part.must_be == "at_most" else whole.value >= part.low
            )


@pytest.mark.parametrize("column", ["identity", "hash"])
def test_repeating_the_same_people_or_files_is_not_evidence(column):
    few = predict(samples(60), 0.9).assign(**{column: lambda table: table["image"]})
    copies = pd.concat([few.assign(image=few["image"] + str(n)) for n in range(40)])
    gap, again = (judged(t).runs[0].gaps["race"]["accuracy"] for t in (few, copies))
    assert (again.low, again.high) == pytest.approx((gap.low, gap.high), abs=0.005)
    assert judged(copies).verdict == "inconclusive"


def test_a_group_of_one_person_has_no_interval():
    table = predict(samples(), 1.0)
    table["identity"] = table["image"].mask(table["race"] == "Asian", "someone")
    found = judged(table)
    rate = found.runs[0].groups["race"][0].rates["accuracy"]
    assert (rate.value, rate.low, found.verdict) == (1, None, "inconclusive")
    assert "one person" in check(found, "accuracy_gap").obstacles[0]


def test_a_chip_that_harms_every_group_alike_fails():
    found = judged(on_a_chip(0.8), deployments=[deployment("loihi2", advice="Calibrate it.")])
    assert [check.kind for check in found.checks if check.outcome == "fail"] == ["chip_cost"]
    assert check(found, "chip_cost").value == pytest.approx(0.12, abs=0.01)
    assert found.findings.next_steps == ("Calibrate it.",)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "pass"),
        ({"fits": False}, "fail"),
        ({"chip_share": 0}, "fail"),
        ({"chip_share": None}, "inconclusive"),
        ({"neurons_reached": False}, "inconclusive"),
        ({"dataset": "another"}, "inconclusive"),
    ],
)
def test_the_deployment_is_gated(changes, verdict):
    assert judged(on_a_chip(), deployments=[deployment("loihi2", **changes)]).verdict == verdict


def test_the_fit_is_unknown_where_the_neurons_were_not_reached():
    found = judged(on_a_chip(), deployments=[deployment("loihi2", neurons_reached=False)])
    assert check(found, "fit").outcome == "inconclusive"


@pytest.mark.parametrize(("accuracy", "way"), [(0.86, "pass"), (0.72, "fail")])
def test_more_images_is_what_it_would_take(accuracy, way):
    table = predict(samples(150), {None: 0.9, "Black": accuracy})
    policy = {"tolerances": {"equal_opportunity_gap": "off", "false_positive_rate_gap": "off"}}
    first = judged(table, policy)
    more = check(first, "accuracy_gap").more_images
    assert f"would make it {way}" in check(first, "accuracy_gap").detail
    assert f"about {more:,} more would make 1 check {way}." in first.findings.next_steps[0]
    needed = 1 + more / 600
    for times, outcome in [(int(0.9 * needed), "inconclusive"), (int(needed) + 1, way)]:
        larger = pd.concat([table.assign(image=table["image"] + f"-{n}") for n in range(times)])
        assert check(judged(larger, policy), "accuracy_gap").outcome == outcome


def test_the_advice_is_for_the_images_that_would_settle_the_verdict():
    found = judged(predict(samples(150), {None: 0.9, "Black": 0.72}))
    first = check(found, "accuracy_gap")
    changes = [(0.2, 900), (0.05, 300), (0.09, 40_000), (0.11, 9_000), (0.1, None)]
    checks = [first.model_copy(update={"value": v, "more_images": n}) for v, n in changes]
    [step] = next_steps(found, checks)
    assert "about 900 more would make 1 check pass and 1 check fail." in step
    assert "40,000 more would make 2 checks pass." in next(next_steps(found, checks[1:3]))
    assert "too near its limit" in next(next_steps(found, checks[-1:]))


def test_runs_that_differ_in_two_ways_are_each_named_by_both():
    table = runs(samples(40), hardware=("float", "loihi2"), conditions=("original", "a", "b"))
    text = next(r.text for r in judged(table).findings.reasons if len(r.checks) == 4)
    assert len(re.findall(r"under [ab] (on loihi2|without a chip)", text)) == 3


def test_the_order_of_rows_does_not_matter():
    table = runs(samples(200), hardware=("float", "loihi2"))
    ordered, shuffled = judged(table), judged(table.sample(frac=1, random_state=0))
    assert set(ordered.checks) == set(shuffled.checks)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(race="White"), "no gated attribute has images in two groups"),
        (lambda table: table.assign(label=None), "nothing to check"),
        (lambda table: pd.concat([table, table[:1]]), "'val/0.jpg' has several predictions"),
        (lambda table: table.assign(prediction="cat"), "'cat' is none of the model's classes"),
        (
            lambda table: pd.concat([table, table.assign(condition="blur", race="White")]),
            "disagree on its race",
        ),
    ],
)
def test_tables_that_cannot_be_judged(spoil, message):
    with pytest.raises(SnnauditError, match=message):
        judged(spoil(predict(samples(50))))


def test_a_second_set_without_groups_cannot_pass():
    table = predict(samples(), 1.0)
    both = pd.concat([table, table.assign(dataset="others", race=None)])
    assert judged(both).verdict == "inconclusive"


def test_a_run_without_any_prediction_cannot_pass():
    assert judged(predict(samples(50), prediction=None)).verdict == "inconclusive"


def test_warnings():
    assert not warned(result("pass"))
    assert "Article 5(1)(g)" in warned(result("label_is_group"))["legal"]
    assert "6,000 of 10,954" in warned(result("four_sets"))["sample"]
    table = predict(samples(200), 0.1).assign(tied=lambda table: table.index < 40)
    found = warned(judged(table, datasets=[dataset_info(table, synthetic=True, notes=["Hm."])]))
    assert found.keys() == {"swapped_classes", "ties", "synthetic", "note"}
    assert "40 images (5.0%)" in found["ties"]
    assert any("assume independent images" in text for text in result("pass").findings.limits)


def test_a_note_of_both_the_model_and_the_data_is_given_once():
    table = predict(samples(50))
    model, data = model_info(notes=["Planted."]), dataset_info(table, notes=["Planted."])
    found = judged(table, model=model, datasets=[data]).findings.warnings
    assert [notice.text for notice in found if notice.kind == "note"] == ["Planted."]


def test_ties_under_a_condition_are_set_beside_the_models_own():
    images = samples(50)
    plain = predict(images).assign(tied=images.index < 80)
    grey = predict(images, condition="grayscale").assign(tied=images.index < 100)
    text = warned(judged(pd.concat([plain, grey])))["ties"]
    assert "under grayscale" in text and "(50.0%)" in text
    assert text.endswith("Unaltered and in float, 40.0% were tied.")

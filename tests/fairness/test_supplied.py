from datetime import UTC, datetime

import pandas as pd
import pytest

from snnaudit import SnnauditError, audit
from snnaudit.fairness import judge, provenance, read_supplied_predictions, write_predictions
from snnaudit.report import write_reports
from snnaudit.schema.policy import Policy
from tests.fairness.synthetic import example, judged, predict, samples

TABLE = predict(samples(300), {None: 0.97, "Black": 0.7})[["image", "label", "prediction", "race"]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chip.csv"


def gate(path, policy=None, **options):
    policy = Policy(**policy or {})
    supplied = read_supplied_predictions(path, policy=policy, **options)
    return judge(
        supplied.predictions,
        model=supplied.model,
        datasets=supplied.datasets,
        policy=policy,
        provenance=provenance(started=datetime.now(UTC), supplied=True),
    )


def figures(found):
    return [(c.kind, c.value, c.low, c.high, c.outcome) for c in found.checks if c.tolerance]


def test_a_plain_table_gets_the_same_gate(path):
    TABLE.drop(columns="image").to_csv(path, index=False)
    found = gate(path)
    own = judged(predict(samples(300), {None: 0.97, "Black": 0.7}))
    assert (found.verdict, figures(found)) == ("fail", figures(own))
    assert found.findings.warnings[0].kind == "supplied"


def test_a_spreadsheets_table_gives_the_clean_ones_result(path):
    TABLE.to_csv(path, index=False)
    clean = gate(path)
    messy = TABLE.assign(prediction=TABLE["prediction"].str.upper() + " ")
    messy.loc[::7, "race"] = messy["race"].str.lower()
    text = messy.rename(columns=str.title).to_csv(sep=";", index=False, lineterminator="\r\n")
    path.write_bytes(f"Results from the board;;;\r\n\r\n{text};;;\r\n".encode("utf-8-sig"))
    assert gate(path).runs == clean.runs


def test_our_own_predictions_file_gives_its_audits_figures(tmp_path):
    own = example("fail")
    write_predictions(own.predictions, tmp_path / "predictions.parquet")
    found = gate(tmp_path / "predictions.parquet", target="gender")
    assert figures(found) == figures(own.result)
    assert {check.outcome for check in found.checks if not check.tolerance} == {"not_applicable"}


def test_a_misspelt_target_does_not_give_way_to_the_label_column(path):
    TABLE.assign(truth=TABLE["label"]).to_csv(path, index=False)
    with pytest.raises(SnnauditError, match="truht"):
        gate(path, target="truht")


def test_copies_under_new_identities_do_not_split_one_person(path):
    once = TABLE.assign(hash=TABLE["image"], identity=TABLE["race"])
    again = once.assign(image="copy of " + once["image"], identity="z" + once["image"])
    pd.concat([once, again]).to_csv(path, index=False)
    gap = next(check for check in gate(path).checks if check.kind == "accuracy_gap")
    assert "show one person" in gap.obstacles[0]


def test_named_columns(path):
    table = TABLE.rename(columns={"label": "Truth", "race": "Skin Type", "image": "id"})
    table["person"] = [f"Person {number // 3}" for number in range(len(table))]
    table.assign(site=table.index % 2, notes="private").to_csv(path, index=False)
    options = {"target": "truth", "attributes": ["skin type"], "identity": "person"}
    rule = {"attribute": "Site", "tolerances": {"accuracy_gap": 0.2}}
    found = gate(path, {"rules": [rule]}, positive="female", **options)
    assert {check.attribute for check in found.checks} == {None, "skin_type", "site"}
    assert (found.model.positive, found.coverage[0].groups[0].identities) == ("Female", 100)
    table = read_supplied_predictions(path, **options).predictions.to_csv()
    assert "Person" not in table
    assert "private" not in table


def test_empty_predictions_count_as_missing(path):
    table = predict(samples(300), 1.0)
    table.assign(prediction=table["prediction"].mask(table.index < 100)).to_csv(path, index=False)
    found = gate(path)
    assert (found.verdict, found.coverage[0].groups[0].missing) == ("inconclusive", 100)


def test_a_policy_may_spell_a_column_as_the_table_does(path):
    TABLE.rename(columns={"race": "Skin Type"}).to_csv(path, index=False)
    assert gate(path, {"attributes": ["Skin Type"]}).verdict == "fail"


FAIR = predict(samples(300), 1.0)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (pd.concat([FAIR, FAIR.assign(dataset="field", race=None)]), {}),
        (FAIR.assign(sex=None), {"attributes": ["race", "sex"]}),
        (
            pd.concat([FAIR, FAIR.assign(dataset="field", age=None)]),
            {"policy": {"attributes": ["race", "age"]}},
        ),
    ],
)
def test_a_gated_column_that_is_empty_blocks_a_pass(path, table, options):
    table.to_csv(path, index=False)
    found = gate(path, **options)
    assert found.verdict == "inconclusive"
    assert "because no image has a group" in found.findings.reasons[0].text
    write_reports(found, table, path.parent / "report")


def test_a_named_attribute_is_gated_beside_the_policys(path):
    FAIR.to_csv(path, index=False)
    found = audit(predictions=path, attributes=["Age"], policy=Policy(attributes=["race"]))
    assert {check.attribute for check in found.checks} == {None, "race", "age"}


def test_sets_may_each_have_one_of_the_usual_attributes(path):
    drawn = FAIR.rename(columns={"race": "skin_tone"}).assign(dataset="drawn")
    pd.concat([FAIR, drawn]).to_csv(path, index=False)
    assert gate(path).verdict == "pass"


@pytest.mark.parametrize("column", ["Image ID", "photo"])
def test_two_runs_are_not_pooled_for_want_of_a_column_name(path, column):
    table = pd.concat([FAIR.assign(chip=chip) for chip in ("none", "board")])
    table.rename(columns={"image": column}).to_csv(path, index=False)
    with pytest.raises(SnnauditError, match="has several predictions"):
        gate(path)


def test_a_failure_on_a_chip_alone_has_a_next_step(path):
    TABLE.assign(hardware="our-board").to_csv(path, index=False)
    assert "the Black group" in gate(path).findings.next_steps[0]


def test_a_chips_cost_is_unsettled_without_a_float_run(path):
    predict(samples(300), 1.0, hardware="our-board").to_csv(path, index=False)
    unsettled = [check for check in gate(path).checks if check.outcome == "inconclusive"]
    assert [check.kind for check in unsettled] == ["chip_cost"]


def test_labels_that_are_the_groups_get_the_legal_notice(path):
    TABLE.assign(label=TABLE["race"], prediction=TABLE["race"]).to_csv(path, index=False)
    found = gate(path)
    assert (found.verdict, found.findings.warnings[0].kind) == ("pass", "legal")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.drop(columns="prediction"), {}, "no column named 'prediction'"),
        (TABLE, {"target": "Prediction"}, "names the true classes"),
        (TABLE.drop(columns="label"), {}, "no column 'label'.*--target"),
        (TABLE.rename(columns={"race": "origin"}), {}, "--attribute"),
        (TABLE, {"attributes": ["rase"]}, "no column 'rase'"),
        (TABLE, {"attributes": ["label"]}, "cannot be an attribute"),
        (TABLE, {"positive": "cat"}, "the classes are Female and Male"),
        (TABLE[:0], {}, "no rows"),
        (TABLE.assign(prediction=TABLE.index % 2), {}, "include 0 and 1, but the labels are"),
        (TABLE.assign(label="Male"), {}, "from 2 to 100 class names"),
        (TABLE.assign(label=TABLE["label"].mask(TABLE.index == 4, "Male.")), {}, "like 'Male'"),
        (TABLE.assign(race=TABLE.index), {}, "1,200 values"),
        (TABLE.assign(condition="clean"), {}, "no rows with the condition 'original'"),
        (
            pd.concat([FAIR, FAIR.assign(condition="cleaned", hardware="board")]),
            {},
            "faces on board has no rows with the condition 'original'",
        ),
        (TABLE.assign(image=TABLE["image"].mask(TABLE.index == 4)), {}, "row 5 has no image"),
        (TABLE.drop(columns="image").assign(hardware=TABLE.index % 2), {}, "a column 'image'"),
    ],
)
def test_a_bad_table_is_refused_by_name(path, table, options, message):
    table.to_csv(path, index=False)
    with pytest.raises(SnnauditError, match=f"chip.csv: .*{message}"):
        gate(path, **options)

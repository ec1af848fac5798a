import re
from pathlib import Path

import pandas as pd
import pytest

from snnaudit import SnnauditError
from snnaudit.fairness import load_policy
from snnaudit.schema.policy import Policy
from tests.fairness.synthetic import (
    dataset_info,
    deployment,
    judged,
    model_info,
    predict,
    runs,
    samples,
)

DOCS = Path(__file__).parents[2] / "docs" / "policies.md"
BIASED = {None: 0.95, "Black": 0.7}
GAPS = ("accuracy_gap", "equal_opportunity_gap", "false_positive_rate_gap")


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "policy.toml").write_text(text)
        return load_policy(tmp_path / "policy.toml")

    return load


@pytest.fixture(scope="module")
def table():
    conditions = ("original", "grayscale", "cleaned")
    return runs(samples(), conditions=conditions, hardware=("float", "loihi2"))


def limits(found):
    return {check.id.removeprefix("faces/"): check.tolerance for check in found.checks}


def test_the_documented_policies_load_and_the_first_is_the_default(load):
    default, *others = map(load, re.findall(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL))
    assert default.model_copy(update={"name": "default"}) == Policy() == load_policy(None)
    assert all(policy != default for policy in others)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tolerances]\nacuracy_gap = 0.1", "did you mean 'accuracy_gap'"),
        ("accuracy_gap = 0.1", "belongs under another"),
        ("[tolerance]\naccuracy_gap = 0.1", "did you mean 'tolerances'"),
        ("[[rules]]\ntolerances.acuracy_gap = 0.1", "did you mean 'accuracy_gap'"),
        ("[[waivers]]\ncheck = 'fits'\nreason = 'x'", "did you mean 'fit'"),
        ("[tolerances]\naccuracy_gap = 10", "'tolerances.accuracy_gap': must be a fraction"),
        ("[tolerances]\naccuracy_gap = nan", "must be a fraction"),
        ("[tolerances]\naccuracy_gap = true", "must be a fraction"),
        ("[tolerances]\naccuracy_gap = '10%'", "must be a fraction"),
        ("[[waivers]]\ncheck = 'fit'", "reason' is missing"),
        ("[[waivers]]\ncheck = 'fit'\nreason = ' '", "reason"),
        ("[[waivers]]\nreason = 'All of it.'", "must name a 'check', a 'group'"),
        ("version = 2\nnovelty = 1", "needs a newer snnaudit"),
    ],
)
def test_bad_policies_are_refused_by_name(load, text, message):
    with pytest.raises(SnnauditError, match=message):
        load(text)


def test_the_case_of_a_choice_does_not_count(load):
    text = "inconclusive = '{}'\ntolerances.chip_cost = '{}'\n"
    text += "[[waivers]]\ncheck = '{}'\nreason = 'x'"
    assert load(text.format("Allow", "OFF", "Fit")) == load(text.format("allow", "off", "fit"))


def test_rules_set_limits_and_the_last_one_wins(table):
    rules = [
        {"hardware": "Loihi2", "tolerances": {"accuracy_gap": 0.2, "chip_cost": "off"}},
        {"attribute": "age", "tolerances": {"accuracy_gap": 0.3}},
        {"condition": "cleaned", "hardware": "float", "tolerances": {"accuracy_gap": 0.4}},
    ]
    found = limits(judged(table, {"tolerances": {"accuracy_gap": 0.05}, "rules": rules}))
    assert {name: limit for name, limit in found.items() if name.endswith("/accuracy_gap")} == {
        "original/float/race/accuracy_gap": 0.05,
        "original/loihi2/race/accuracy_gap": 0.2,
        "original/float/age/accuracy_gap": 0.3,
        "original/loihi2/age/accuracy_gap": 0.3,
        "cleaned/float/race/accuracy_gap": 0.4,
        "cleaned/float/age/accuracy_gap": 0.4,
    }
    assert "original/loihi2/chip_cost" not in found
    assert "original/float/age/equal_opportunity_gap" not in found


def test_a_policy_chooses_the_gated_attributes():
    found = judged(predict(samples(), BIASED), {"attributes": ["Age"]})
    assert found.verdict == "pass"
    assert {check.attribute for check in found.checks} == {None, "age"}
    assert any("does not gate race" in notice.text for notice in found.findings.observations)


def test_a_set_with_none_of_the_policys_attributes_keeps_its_own():
    table = pd.concat([predict(samples()), predict(samples(name="others"), BIASED)])
    others = dataset_info(table, name="others", groups={"race": ()})
    found = judged(table, {"attributes": ["age"]}, datasets=[dataset_info(table), others])
    assert found.verdict == "fail"


def test_checks_that_do_not_apply_compare_no_groups():
    table = predict(samples(50))
    arguments = {
        "model": model_info(target="race"),
        "datasets": [dataset_info(table, target="race", intersections=())],
    }
    with pytest.raises(SnnauditError, match="nothing to compare"):
        judged(table, {"tolerances": {"accuracy_gap": "off"}}, **arguments)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"attributes": ["race", "agee"]}, "attribute 'agee'"),
        ({"rules": [{"hardware": "loihi", "tolerances": {"chip_cost": 0.01}}]}, "float, loihi2"),
        ({"rules": [{"hardware": "float", "tolerances": {"chip_cost": 0.01}}]}, "such a check"),
        ({"rules": [{"attribute": "age", "tolerances": {"above_chance": 0.3}}]}, "such a check"),
        ({"tolerances": dict.fromkeys([*GAPS, "uneven_effect"], "off")}, "nothing to compare"),
    ],
)
def test_a_policy_that_asks_for_nothing_real_is_an_error(table, policy, message):
    with pytest.raises(SnnauditError, match=message):
        judged(table, policy)


def test_waiving_everything_is_an_error():
    waivers = [{"check": kind, "reason": "None."} for kind in (*GAPS, "above_chance")]
    with pytest.raises(SnnauditError, match="every check is waived"):
        judged(predict(samples(50)), {"waivers": waivers})


@pytest.mark.parametrize(
    ("kind", "strict", "lenient"),
    [
        ("parity_ratio", 0.8, 0.4),
        ("statistical_parity_gap", 0.1, 0.35),
        ("accuracy_floor", 0.97, 0.9),
        ("group_accuracy_floor", 0.97, 0.9),
    ],
)
def test_the_optional_checks(kind, strict, lenient):
    images = samples()
    images.loc[(images["race"] == "Asian") & (images.index % 2 == 0), "label"] = "Female"
    for limit, verdict in [(strict, "fail"), (lenient, "pass")]:
        found = judged(predict(images, 0.94), {"tolerances": {kind: limit}})
        assert found.verdict == verdict
        assert all(check.outcome == "pass" for check in found.checks if check.kind != kind)


@pytest.mark.parametrize(("choice", "code"), [("block", 3), ("fail", 1), ("allow", 0)])
def test_what_inconclusive_does(choice, code):
    found = judged(predict(samples(50)), {"inconclusive": choice})
    assert (found.verdict, found.exit_code) == ("inconclusive", code)
    assert judged(predict(samples(), BIASED), {"inconclusive": choice}).exit_code == 1


def test_a_model_that_does_not_fit_passes_only_with_its_waiver(table):
    too_large = [deployment("loihi2", fits=False)]
    waiver = {"check": "fit", "hardware": "loihi2", "reason": "We ship on two chips."}
    found = judged(table, {"waivers": [waiver]}, deployments=too_large)
    fit = next(check for check in found.checks if check.kind == "fit")
    assert (found.verdict, fit.outcome, fit.measured) == ("pass", "waived", "fail")
    assert "We ship on two chips." in found.findings.warnings[0].text
    assert "1 waived" in found.findings.headline

    found = judged(table, {"waivers": [waiver | {"hardware": "loihi"}]}, deployments=too_large)
    assert (found.verdict, found.findings.warnings[0].kind) == ("fail", "unused_waiver")


def test_a_groups_waiver_excuses_thin_evidence_and_not_proven_harm():
    policy = {"waivers": [{"group": "black", "reason": "Only 12 images."}]}
    thin = predict(samples({"Asian": 1500, "Black": 12, "White": 1500}))
    assert (judged(thin).verdict, judged(thin, policy).verdict) == ("inconclusive", "pass")
    harmed = predict(samples(), BIASED)
    assert judged(harmed, policy).verdict == "fail"
    waivers = [{"check": kind, "group": "Black", "reason": "Known."} for kind in GAPS]
    assert judged(harmed, {"waivers": waivers}).verdict == "pass"


@pytest.mark.parametrize(("size", "verdict"), [(55, "pass"), (800, "inconclusive")])
def test_a_groups_waiver_does_not_excuse_a_large_group_in_doubt(size, verdict):
    images = samples({"Asian": 1500, "Black": size, "White": 1500})
    table = predict(images, {None: 0.95, "Black": 0.85})
    found = judged(table, {"waivers": [{"group": "Black", "reason": "Few images."}]})
    assert (judged(table).verdict, found.verdict) == ("inconclusive", verdict)
    gap = next(check for check in found.checks if check.kind == "accuracy_gap")
    assert ("The policy leaves out Black." in gap.detail) == (verdict == "pass")


@pytest.mark.parametrize("left", [0, 1, 12])
def test_a_groups_waiver_does_not_excuse_a_large_group_whose_predictions_are_missing(left):
    table = predict(samples({"Asian": 1500, "Black": 800, "White": 1500}))
    table.loc[table.index[table["race"] == "Black"][left:], "prediction"] = None
    found = judged(table, {"waivers": [{"group": "Black", "reason": "Few images."}]})
    assert found.verdict == "inconclusive"


def test_waiving_one_of_two_groups_leaves_no_evidence():
    table = predict(samples({"Black": 12, "White": 1500}))
    found = judged(table, {"waivers": [{"group": "Black", "reason": "Only 12 images."}]})
    assert found.verdict == "inconclusive"


def test_an_empty_file_is_the_default_policy(tmp_path):
    (path := tmp_path / "empty.toml").touch()
    assert load_policy(path) == Policy(name="empty.toml")

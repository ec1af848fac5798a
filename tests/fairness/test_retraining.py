import pandas as pd
import pytest

from snnaudit.fairness.retraining import retraining_steps
from snnaudit.schema.model import Setting
from tests.fairness.synthetic import RACES, dataset_info, judged, model_info, predict, runs, samples

BIASED = {None: 0.95, RACES[1]: 0.7}
FOR_GAPS = "--mitigate reweight --mitigate constrain"
CHECK = "snnaudit check models/net.pt"


def suggested(table, command=CHECK, policy=None, trained_on="faces", info=None, **model):
    """The options of the suggested command, after its --from and before its --out."""
    settings = (Setting(name="trained_on", value=[trained_on], origin="read"),)
    result = judged(
        table,
        policy,
        model=model_info(settings=settings, **{"format": "snnaudit"} | model),
        datasets=[dataset_info(table, **info or {})],
    )
    provenance = result.provenance.model_copy(update={"command": command})
    result = result.model_copy(update={"provenance": provenance})
    steps = retraining_steps(result, [check for check in result.checks if check.outcome == "fail"])
    if not steps:
        return None
    return (
        steps[0].split("`snnaudit train --from models/net.pt ")[1].split(" --out net-fair.pt`")[0]
    )


def plain(accuracy, **options):
    return runs(samples(), accuracy, conditions=["original"], **options)


def test_each_finding_gets_its_remedy():
    assert suggested(plain(BIASED)) == FOR_GAPS
    assert suggested(runs(samples(), 0.95, grey=BIASED)) == "--mitigate colour"
    on_chip = plain(0.95, hardware=["float", "mine"])
    on_chip.loc[on_chip["hardware"] == "mine", "prediction"] = plain(BIASED)["prediction"].values
    found = suggested(on_chip, f"{CHECK} --hw 'my chips/mine.toml'")
    assert found == f"{FOR_GAPS} --hw 'my chips/mine.toml'"
    assert suggested(plain(BIASED, hardware=["float", "loihi2"])) == FOR_GAPS


@pytest.mark.parametrize(
    ("condition", "remedy"),
    [
        ("low-light:2", "--mitigate colour"),
        ("low-light:6", "--condition original --condition low-light:6"),
        ("blur:2", "--condition original --condition blur:2"),
    ],
)
def test_colour_is_offered_only_for_the_changes_that_it_makes(condition, remedy):
    table = pd.concat([plain(0.95), predict(samples(), BIASED, condition=condition)])
    assert suggested(table) == remedy


def test_the_attribute_is_the_one_that_failed():
    found = suggested(plain(BIASED), f"{CHECK} --attribute age", info={"gated": ("race", "age")})
    assert found == f"--attribute race {FOR_GAPS}"


def test_a_model_that_predicts_the_groups_is_balanced():
    table = predict(samples().assign(label=lambda rows: rows["race"]), BIASED, classes=RACES)
    found = suggested(table, info={"target": "race"}, target="race", classes=RACES)
    assert found == "--mitigate balance"


def test_parity_is_constrained_only_where_a_policy_gates_it():
    images = samples()
    images.loc[(images["race"] == RACES[0]) & (images.index % 2 == 0), "label"] = "Male"
    table = runs(images, 0.99, conditions=["original"])
    assert suggested(table) is None
    found = suggested(table, policy={"tolerances": {"statistical_parity_gap": 0.1}})
    assert found == "--mitigate constrain --tolerance statistical_parity=0.05"


def test_a_set_that_was_only_audited_is_never_offered_for_training():
    command = f"{CHECK} --data /data/faces"
    assert suggested(plain(BIASED), command).startswith("--data /data/faces ")
    assert suggested(plain(BIASED), command, trained_on="web").startswith("--data TRAINING_DATA ")


def test_a_users_model_keeps_its_code_and_card():
    own = "--card card.toml --source net.py:Net"
    assert suggested(plain(BIASED), f"{CHECK} {own}", format="state dict").startswith(own)
    assert suggested(plain(BIASED), format="state dict").startswith("--source FILE.py:CLASS")


@pytest.mark.parametrize(
    ("accuracy", "options"),
    [(0.95, {}), (0.5, {}), (BIASED, {"format": "ONNX"}), (BIASED, {"command": None})],
)
def test_nothing_is_suggested_where_fine_tuning_cannot_help(accuracy, options):
    assert suggested(plain(accuracy), **options) is None

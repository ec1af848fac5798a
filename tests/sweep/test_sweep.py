import csv
from pathlib import Path

import pytest

from snnaudit import SnnauditError, audit
from snnaudit.hardware import load_profile
from snnaudit.schema.policy import Policy
from snnaudit.sweep import Sweep, sweep, variants

SAMPLES = Path(__file__).parents[2] / "sample_checkpoints"
LENIENT = """
[tolerances]
accuracy_gap = 0.5
equal_opportunity_gap = 0.5
false_positive_rate_gap = 0.5
chip_cost = 0.2
"""


def test_axes_run_from_the_dearest_value_to_the_cheapest():
    given = ["Weight-Bits=2, 8,4,", "spike_loss=0.2,0", "timesteps", "weight_bits=8,3"]
    assert variants.parse_axes(given, lambda: 4) == {
        "weight_bits": [8, 4, 3, 2],
        "spike_loss": [0, 0.2],
        "timesteps": [4, 3, 2, 1],
    }
    assert variants.parse_axes(["timesteps"], lambda: 25)["timesteps"][::7] == [25, 4]
    assert list(variants.parse_axes([], lambda: 4)) == ["weight_bits"]


@pytest.mark.parametrize(
    "text",
    [
        *("bits", "weight_bits=1", "weight_bits=4.5", "spike_loss=nan", "input_coding=latency"),
        "timesteps=" + ",".join(map(str, range(1, 70))),
    ],
)
def test_a_bad_axis_is_refused(text):
    with pytest.raises(SnnauditError, match="--vary"):
        variants.parse_axes([text], lambda: 4)


def test_each_part_of_a_profile_stands_alone():
    profile = load_profile("loihi2").vary("mine", limits={"weight_bits": 4, "spike_loss": 0.1})
    parts = variants.one_at_a_time(profile)
    assert {name: (part.limits.given, part.exempt) for name, part in parts.items()} == {
        "weights": ({"weight_bits": 4}, ("neurons",)),
        "neurons": ({}, ("weights",)),
        "spike_loss = 0.1": ({"spike_loss": 0.1}, ("weights", "neurons")),
    }


def test_a_waiver_for_the_profile_covers_its_variants():
    profile = load_profile("speck")
    policy = Policy(waivers=[{"hardware": "Speck", "check": "fit", "reason": "Two chips"}])
    variant = variants.at(profile, "timesteps", 2)
    waivers = variants.extended(policy, profile, [variant]).waivers
    assert [waiver.hardware for waiver in waivers] == ["Speck", variant.name]


def test_the_command_finds_the_cheapest_setting_and_the_part_that_costs(cli, tmp_path):
    (tmp_path / "policy.toml").write_text(LENIENT)
    lossy = tmp_path / "lossy <b>.toml"
    lossy.write_text('extends = "loihi2"\n[limits]\nspike_loss = 0.6')
    common = ("--limit", 400, "--policy", tmp_path / "policy.toml", "--out", tmp_path / "out")
    model = SAMPLES / "sketch-fair.pt"
    outcome = cli("sweep", model, "--hw", lossy, "--vary", "spike_loss=0,0.02,0.7", *common)
    assert outcome.code == 0, outcome.err
    assert "passes is spike_loss = 0.02" in outcome.out
    assert "synthetic" in outcome.out
    assert "The host computes features.0.conv" in " ".join(outcome.out.split())
    assert max(map(len, outcome.out.splitlines())) <= 80

    found = Sweep.model_validate_json((tmp_path / "out" / "sweep.json").read_text())
    assert [setting.verdict for setting in found.curves[0].settings] == ["pass", "pass", "fail"]
    assert ["no loss" in sentence for sentence in found.attribution] == [True, True, False]
    page = (tmp_path / "out" / "sweep.html").read_text()
    assert "lossy &lt;b&gt;" in page
    assert "lossy <b>" not in page
    with (tmp_path / "out" / "sweep.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert float(table[1]["accuracy"]) == found.profile.runs["sketch"].accuracy

    (direct,) = audit(model, hardware=lossy, conditions="original", limit=400).runs[1:]
    assert direct.gaps == found.profile.runs["sketch"].gaps
    assert cli("sweep", model, "--vary", "nothing", *common).code == 2
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_no_setting_passes_a_model_that_fails_in_float():
    found = sweep(SAMPLES / "sketch-biased.pt", vary=["weight_bits=8,2"], limit=1400)
    assert found.curves[0].cheapest is None
    assert [setting.verdict for setting in found.curves[0].settings] == ["fail", "fail"]
    assert found.conclusions[0].startswith("No setting passes, since in float the model fails")
    assert "as far as weight_bits = 8." in found.conclusions[1]

import json
import subprocess
import sys

import pytest

from snnaudit import SnnauditError
from snnaudit.hardware import builtin_profiles, load_profile


@pytest.fixture
def written(tmp_path):
    def write(text, name="mine.toml"):
        (tmp_path / name).write_text(text, encoding="utf-8-sig")
        return tmp_path / name

    return write


def test_the_six_profiles_state_their_evidence_and_sources():
    profiles = [load_profile(name) for name in builtin_profiles()]
    assert {profile.name: profile.stated_evidence[0] for profile in profiles} == {
        "edge-4bit": "what-if",
        "loihi2": "exact",
        "speck": "approximate",
        "spinnaker": "exact",
        "spinnaker-calibrated": "exact",
        "spinnaker2": "documented",
    }
    assert all(profile.sources for profile in profiles)
    assert [p.name for p in profiles if p.needs_calibration] == ["spinnaker-calibrated"]
    assert load_profile(" Loihi2") == load_profile(builtin_profiles()["loihi2"])


def test_extending_merges_tables_and_limits_make_it_a_what_if(written):
    written('extends = "loihi2"\n[capacity]\ncores = 1024', "board.toml")
    profile = load_profile(written('extends = "board.toml"\n[limits]\nspike_loss = 0.1'))
    assert (profile.name, profile.chip) == ("mine", "loihi2")
    assert (profile.capacity.cores, profile.capacity.neurons_per_core) == (1024, 8192)
    assert profile.stated_evidence == ("what-if", "Intel Loihi 2, changed by spike_loss = 0.1.")


@pytest.mark.parametrize(
    "text",
    [
        'extends = "speck"\nevidence = "exact"',
        'extends = "loihi2"\nexempt = ["neurons"]',
        'chip = "loihi2"',
    ],
)
def test_a_profile_cannot_claim_evidence_that_it_lacks(written, text):
    assert load_profile(written(text)).stated_evidence[0] == "what-if"


def test_words_are_read_in_any_letter_case(written):
    profile = load_profile(written('extends = "Loihi2"\n[limits]\ninput_coding = "Rate"'))
    assert profile.limits.input_coding == "rate"


def test_a_what_if_does_not_inherit_a_description_of_other_limits(written):
    profile = load_profile(written('extends = "edge-4bit"\n[limits]\nweight_bits = 6'))
    assert "weight_bits = 6" in profile.stated_evidence[1]
    assert "4-bit weights" not in profile.stated_evidence[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "~nobody here"', "Unknown hardware profile"),
        (f'extends = "{"x" * 300}"', "Unknown hardware profile"),
        ("version = 2\nanything = 1", "needs a newer snnaudit"),
        ('version = "1"', "'version' must be a whole number"),
        ('extends = "mine.toml"', "circle"),
        ('extends = "loihi3"', "Unknown hardware profile 'loihi3'"),
        ("extends = 3", "in quotes"),
        ('extends = "loihi2"\nchip = "speck"', "cannot change the 'chip'"),
        ('extends = "loihi2"\nweight_bits = 4', r"under \[limits\]"),
        ('extends = "loihi2"\n[limits]\nweight_bit = 4', "did you mean 'weight_bits'"),
        ('extends = "loihi2"\n[limits]\nweight_bits = 1', "limits.weight_bits"),
        ('extends = "loihi2"\n[limits]\ntimesteps = true', "limits.timesteps"),
        ('extends = "loihi2"\n[limits]\nspike_loss = 5', "limits.spike_loss"),
        ('extends = "loihi2"\nweight_scaling = "calibrated"', "only the chip 'spinnaker'"),
        ('extends = "loihi2"\nname = "other"', "named after its file"),
        ('extends = "speck"\n[capacity]\nsynapses = 9', "takes no"),
        ('chip = "generic"', "needs weight_bits"),
        ('chip = "loihi2"\n[capacity]\ncores = 4', "neurons_per_core"),
        ("", "'chip' is missing"),
    ],
)
def test_a_bad_profile_is_one_clear_error(written, text, message):
    with pytest.raises(SnnauditError, match=f"mine.toml: .*{message}"):
        load_profile(written(text))


@pytest.mark.parametrize("name", ["loihi2.toml", "Float.toml"])
def test_a_file_cannot_pass_for_a_built_in_profile(written, name):
    with pytest.raises(SnnauditError, match="Rename the file"):
        load_profile(written('extends = "spinnaker"', name))


def test_the_command_lists_shows_and_refuses(cli):
    listed = cli("profiles")
    assert all(name in listed.out for name in builtin_profiles())
    assert "weight_bits = 4" in cli("profiles", "edge-4bit").out
    assert json.loads(cli("profiles", "loihi2", "--json").out)["capacity"]["cores"] == 128
    unknown = cli("profiles", "loihi")
    assert unknown.code == 2
    assert all(name in unknown.err for name in builtin_profiles())


def test_reading_a_profile_does_not_import_torch():
    code = "import sys, snnaudit.hardware as h; h.load_profile('speck'); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()

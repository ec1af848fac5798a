import pytest
import torch

from snnaudit import SnnauditError, zoo
from tests.zoo import conformance


def state_of(name):
    return conformance.hollow_state(conformance.manifest_of(name))


def recognise(name, saved=None, **card):
    return zoo.recognise(state_of(name), saved or {}, card)


def with_origin(found, origin):
    return {s.name.removeprefix("settings."): s.value for s in found.settings if s.origin == origin}


@pytest.mark.parametrize(
    ("name", "architecture", "assumed", "missing"),
    [
        ("spiking_resnet18", "srn18", {"timesteps": 4, "neuron": "if"}, []),
        ("sew_resnet18", "sew-resnet", {"timesteps": 4, "neuron": "if", "connect": "ADD"}, []),
        ("sew_resnet18_flat", None, {"timesteps": 4}, ["architecture", "neuron"]),
        ("resnet19", "srn19", {"timesteps": 2}, []),
        ("vggsnn_rgb", "vggsnn", {}, ["timesteps"]),
        ("spikformer_cifar", "spikformer", {"timesteps": 4}, ["heads"]),
        ("statten_cifar", None, {"timesteps": 4}, ["architecture", "pooling"]),
        ("sdt_v1_plif_tet", "sdt-v1", {"timesteps": 4}, ["pooling"]),
        ("sdt_v2", "sdt-v2", {"timesteps": 1, "heads": 8, "head_input": "spikes"}, []),
        ("sdt_v2_kd_t1", "sdt-v2", {"timesteps": 4, "heads": 8, "head_input": "spikes"}, []),
        ("sdt_v3", "sdt-v3", {"heads": 8, "levels": 4}, []),
        ("qkformer_cifar", "qkformer", {"timesteps": 4, "heads": 8}, []),
        ("qkformer_imagenet", "qkformer", {"timesteps": 4}, ["heads"]),
    ],
)
def test_what_keys_leave_open_is_an_official_default_or_a_question(
    name, architecture, assumed, missing
):
    found = recognise(name)
    assert found.architecture == architecture
    assert with_origin(found, "assumed") == assumed
    assert list(with_origin(found, "missing")) == missing
    assert (found.classes, found.channels) == (5, 3)


def test_no_model_is_built_while_a_question_is_open():
    with pytest.raises(SnnauditError, match=r"must give architecture, settings\.pooling"):
        recognise("sdt_v1_cifar").build()


def test_saved_arguments_tell_statten_from_sdt_v1():
    saved = {"model": "sdt", "time_steps": 6, "pooling_stat": "0011"}
    assert recognise("statten_cifar", saved).architecture == "sdt-v1"
    found = recognise("statten_cifar", saved | {"chunk_size": 3, "attention_mode": "SDT"})
    assert (found.architecture, found.timesteps, found.options["chunk_size"]) == ("statten", 6, 3)
    assert {setting.origin for setting in found.settings} == {"read"}


def test_saved_arguments_that_the_official_code_ignores_are_ignored():
    saved = {"num_heads": 2, "time_step": 6}
    assert recognise("qkformer_cifar", saved).options["heads"] == 8
    assert recognise("spikformer_imagenet", saved).timesteps == 4
    assert recognise("spikformer_cifar", saved).options["heads"] == 2


def test_the_card_outranks_saved_arguments():
    found = recognise("sew_resnet18", {"T": 8, "connect_f": "AND"}, timesteps=2)
    assert with_origin(found, "given") == {"timesteps": 2}
    assert with_origin(found, "read")["connect"] == "AND"


def test_sdt_v3_runs_once_whatever_the_card_says():
    found = recognise("sdt_v3", timesteps=4)
    assert found.timesteps == 1
    assert "no time axis" in found.notes[0]


def test_qkformer_says_that_the_official_code_mixes_images():
    assert "each image runs on its own" in recognise("qkformer_cifar").notes[0]


def test_other_keys_are_nobodys():
    assert zoo.recognise({"conv1.weight": torch.ones(4, 3, 3, 3)}, {}, {}) is None


def test_any_one_copy_of_resnet19s_shared_tensors_will_do():
    manifest = conformance.manifest_of("resnet19")
    state, last_copy = state_of("resnet19"), {}
    for key, _, _, rule in manifest["state_dict"]:
        last_copy[rule.removeprefix("alias:") if rule.startswith("alias:") else key] = key
    model = zoo.recognise({key: state[key] for key in last_copy.values()}, {}, {}).build()
    assert sum(weight.numel() for weight in model.parameters()) == manifest["num_parameters"]


@pytest.mark.parametrize(
    ("name", "card", "message"),
    [
        ("resnet19", {"architecture": "vggsnn"}, "architecture is srn19, but the card says vggsnn"),
        ("sdt_v1_cifar", {"architecture": "sdt-v2"}, "those of sdt-v1 or statten"),
        ("sdt_v2", {"settings": {"heads": 3}}, "multiple of the heads"),
        ("sdt_v2", {"settings": {"head": 4}}, "did you mean 'heads'"),
        ("sew_resnet18", {"settings": {"connect": "OR"}}, "'ADD', 'AND' or 'IAND'"),
        (
            "statten_cifar",
            {"architecture": "statten", "timesteps": 3, "settings": {"pooling": "0011"}},
            "multiple of chunk_size",
        ),
    ],
)
def test_a_wrong_card_is_refused(name, card, message):
    with pytest.raises(SnnauditError, match=message):
        recognise(name, **card).build()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda state: state.update({"extra.weight": torch.ones(2)}),
            "'extra.weight' has no place",
        ),
        (lambda state: state.pop("bn1.running_var"), "nothing fills"),
        (lambda state: state.update({"fc.bias": torch.ones(9)}), r"'fc.bias' is \[9\], not \[5\]"),
    ],
)
def test_an_altered_model_is_refused(change, message):
    state = state_of("spiking_resnet18")
    change(state)
    with pytest.raises(SnnauditError, match=message):
        zoo.recognise(state, {}, {}).build()


def test_a_model_of_event_data_is_refused():
    with pytest.raises(SnnauditError, match="event data"):
        recognise("sdt_v1_cifar", {"dvs_mode": True})

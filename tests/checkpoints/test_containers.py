import argparse
import pickle
import subprocess
import sys
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from snnaudit.checkpoints import inspect_model, load_model
from snnaudit.checkpoints.containers import open_container
from snnaudit.checkpoints.inert import Budget
from snnaudit.checkpoints.rewrite import Original
from snnaudit.checkpoints.storages import load_stream
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import LOOP, STEPS, card, images, origins
from tests.checkpoints.styles.snntorch_nets import Loop


def prefixed(state, prefix):
    return OrderedDict((prefix + name, value) for name, value in state.items())


def zeroed(state):
    return {name: value * 0 for name, value in state.items()}


def assert_loads(path, net, **changes):
    loaded = load_model(path, card=card(**changes), source=LOOP)
    with torch.no_grad():
        assert torch.equal(loaded.module(images()), net(images())[0].sum(0))
    return loaded


WRAPPERS = {
    "bare": lambda state: state,
    "nested": lambda state: {"epoch": 3, "net": state, "rng": torch.get_rng_state()},
    "beside a matrix": lambda state: {"model": state, "confusion": torch.eye(3)},
    "in a tuple": lambda state: (state, 12),
    "data parallel": lambda state: {"model_state_dict": prefixed(state, "module.")},
    "compiled": lambda state: prefixed(state, "module._orig_mod."),
    "partly compiled": lambda s: {k.replace("fc.", "fc._orig_mod."): v for k, v in s.items()},
    "lightning": lambda state: {
        "pytorch-lightning_version": "2.0.8",
        "state_dict": prefixed(state, "model.") | {"loss_fn.weight": torch.ones(3)},
    },
    "moving average": lambda state: {"state_dict_ema": zeroed(state), "state_dict": state},
    "stale state": lambda state: state | {"lif1.mem": torch.ones(128, 4, 3, 3)},
    "no graded spikes": lambda state: {k: v for k, v in state.items() if "graded" not in k},
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_the_weights_are_found_however_they_are_wrapped(name, net, saved):
    assert_loads(saved(WRAPPERS[name](net.state_dict()), "no_suffix"), net)


@pytest.mark.parametrize(
    "options", [{"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}]
)
def test_torchs_other_formats(options, net, saved):
    assert_loads(saved(net.state_dict(), **options), net)


def test_safetensors_and_plain_pickles_are_known_by_content(net, tmp_path):
    save_file(net.state_dict(), tmp_path / "a.pt")
    (tmp_path / "b.onnx").write_bytes(pickle.dumps(net.state_dict()))
    assert assert_loads(tmp_path / "a.pt", net).info.format == "safetensors"
    assert assert_loads(tmp_path / "b.onnx", net).info.format == "state dict"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_widened(dtype, net, saved):
    path = saved(net.to(dtype).state_dict())
    assert_loads(path, net.float())


def test_tensors_saved_on_a_gpu(net, saved, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
    path = saved(net.state_dict())
    assert b"cuda:1" in path.read_bytes()
    assert_loads(path, net)


def test_views_and_numbers_come_back_as_torch_gives_them(saved):
    base = torch.arange(24.0).view(4, 6)
    contents = {"t": base.T, "part": base[1:, ::2], "flag": torch.tensor(True), "none": base[:0]}
    found = open_container(saved(contents | {"acc": np.float32(0.5)})).contents
    assert found.pop("acc") == 0.5
    torch.testing.assert_close(found, contents)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.sets(st.text())
            | st.dictionaries(st.text(), inner)
            | st.dictionaries(st.text(), inner).map(OrderedDict)
        ),
    )
)
def test_plain_values_come_back_as_pickle_gives_them(protocol, value):
    value = [value, value, b"\xff"]
    data = pickle.dumps(value, protocol)
    assert load_stream(data, Budget(len(data))) == value


def test_keys_other_than_text_are_blanked_and_keep_their_values():
    colliding = {n * (2**61 - 1): n for n in range(9)} | {(1, 2): 9, "name": 10}
    data = pickle.dumps([colliding, OrderedDict(colliding), set(colliding)], 2)
    *mappings, members = load_stream(data, Budget(len(data)))
    assert all([*mapping.values()] == [*range(11)] for mapping in mappings)
    for keys in (*mappings, members):
        assert sorted(type(key).__name__ for key in keys) == ["object"] * 10 + ["str"]


def test_a_pickle_from_python_2():
    data = b"\x80\x02ccollections\nOrderedDict\nq\1]q\2(]q\3(U\1aK\7e]q\4(U\1bh\3ee\x85Rq\5."
    assert load_stream(data, Budget(len(data))) == OrderedDict(a=7, b=["a", 7])


def test_only_the_weights_need_be_real_numbers(net, saved):
    phases = torch.ones(3, dtype=torch.complex64)
    assert_loads(saved({"net": net.state_dict(), "phases": phases}), net)
    with pytest.raises(SnnauditError, match=r"'fc.bias' is a quantised, sparse or complex"):
        inspect_model(saved(net.state_dict() | {"fc.bias": phases}))


def test_the_card_picks_the_moving_average(net, saved):
    path = saved({"state_dict": zeroed(net.state_dict()), "state_dict_ema": net.state_dict()})
    assert origins(assert_loads(path, net, weights="state_dict_ema"))["weights"] == "given"
    assert origins(load_model(path, card=card(), source=LOOP))["weights"] == "assumed"


def lightning(**copies):
    state = {k: v for at, part in copies.items() for k, v in prefixed(part, f"{at}.").items()}
    return {"pytorch-lightning_version": "2.0.8", "state_dict": state}


@pytest.mark.parametrize("average", ["model_ema", "ema.module", "ema.ema_model"])
def test_a_moving_average_in_the_same_state_dict(average, net, saved):
    good, bad = net.state_dict(), zeroed(net.state_dict())
    counter = {average.partition(".")[0]: {"n_averaged": torch.tensor(9)}}
    path = saved(lightning(**counter | {average: bad, "model": good}))
    loaded = assert_loads(path, net)
    assert (loaded.card.weights, origins(loaded)["weights"]) == ("state_dict.model", "assumed")
    assert_loads(path, net, weights="state_dict")
    path = saved(lightning(**counter | {average: good, "model": bad}))
    assert_loads(path, net, weights=f"state_dict.{average}")


def test_copies_in_one_state_dict_hide_no_doubt_and_no_surplus(net, saved):
    state = net.state_dict()
    path = saved(lightning(teacher=state, student=state))
    with pytest.raises(SnnauditError, match=r'of "state_dict.teacher", "state_dict.student"'):
        load_model(path, card=card(), source=LOOP)
    with pytest.raises(SnnauditError, match=r'no weights called "state_dict.pupil"'):
        load_model(path, card=card(weights="state_dict.pupil"), source=LOOP)
    path = saved(lightning(model=state, ema=state, head={"weight": torch.ones(3, 3)}))
    with pytest.raises(SnnauditError, match=r"surplus weights 'head.weight'"):
        load_model(path, card=card(), source=LOOP)


def test_fine_tuning_rewrites_the_chosen_copy_alone(net, saved, tmp_path):
    state = {name: value.clone() for name, value in net.state_dict().items()}
    path = saved(lightning(net=net.state_dict(), net_ema=state))
    loaded = assert_loads(path, net, weights="state_dict.net_ema")
    Original(path, loaded.card, net).write(zeroed(state), frozenset("a"), tmp_path / "new.pt")
    new = torch.load(tmp_path / "new.pt")["state_dict"]
    assert new["net.fc.weight"].all() and not new["net_ema.fc.weight"].any()
    assert assert_loads(tmp_path / "new.pt", net).training_hashes == {"a"}


def test_two_equally_likely_sets_of_weights_are_asked_about(net, saved):
    path = saved({"model": net.state_dict(), "best": net.state_dict()})
    with pytest.raises(SnnauditError, match=r'weights .which of "model", "best"'):
        load_model(path, card=card(), source=LOOP)


def test_saved_arguments_and_accuracy_are_read(saved):
    net = Loop(num_steps=9)
    arguments = argparse.Namespace(num_steps=9, device=torch.device("cuda"))
    path = saved({"net": net.state_dict(), "args": arguments, "max_test_acc": np.float64(81.5)})
    loaded = assert_loads(path, net, timesteps=None)
    assert loaded.card.timesteps == loaded.card.settings["num_steps"] == 9
    assert loaded.info.stored_accuracy == 0.815
    with pytest.raises(SnnauditError, match=f"timesteps is 9 by the saved .* but {STEPS} by"):
        load_model(path, card=card(), source=LOOP)
    net.num_steps = STEPS
    assert_loads(path, net, overrides=["timesteps"])
    with pytest.raises(SnnauditError, match="'overrides' names 'steps', which the card does not"):
        load_model(path, card=card(overrides=["steps"]), source=LOOP)


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_would_run_code_runs_none(zipped, net, saved, tmp_path):
    marker = tmp_path / "ran"
    calls = [
        Calls(exec, f"open({str(marker)!r}, 'w')"),
        Calls(subprocess.call, ["touch", str(marker)]),
        Calls(torch.storage._load_from_bytes, pickle.dumps(Calls(open, str(marker), "w"))),
    ]
    options = {"_use_new_zipfile_serialization": zipped}
    assert_loads(saved({"net": net.state_dict(), "extra": calls}, **options), net)
    with pytest.raises(SnnauditError, match="holds no weights"):
        inspect_model(saved(calls[0], **options))
    assert not marker.exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(zipped, kept, net, saved):
    path = saved(net.state_dict(), _use_new_zipfile_serialization=zipped)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(SnnauditError, match=r"model\.pt: truncated or damaged"):
        inspect_model(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "not a model file"),
        (b"\x08\x07 and no more", "damaged"),
        (b"\x89HDF\r\n\x1a\n", "damaged"),
    ],
)
def test_other_files_are_refused_by_cause(content, cause, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(SnnauditError, match=cause):
        inspect_model(tmp_path / "model.pt")


def test_folders_archives_and_missing_files_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("runs/model.pt", "")
    for name, cause in (("", "a folder"), ("all.zip", "Unpack it"), ("gone.pt", "no such file")):
        with pytest.raises(SnnauditError, match=cause):
            load_model(tmp_path / name)


@pytest.mark.parametrize(
    "entry", [{"class_to_idx": {"A": 1, "B": 0, "C": 2}}, {"classes": ["B", "A", "C"]}]
)
def test_a_saved_class_order_is_read_and_binds_the_card(entry, net, saved):
    path = saved({"net": net.state_dict(), **entry})
    assert assert_loads(path, net, classes=None).card.classes == ("B", "A", "C")
    assert assert_loads(path, net, classes=["x", "y", "z"]).card.classes == ("x", "y", "z")
    with pytest.raises(SnnauditError, match=r'classes is \["B", "A", "C"\] by'):
        load_model(path, card=card(), source=LOOP)


def test_only_timms_saved_normalisation_binds_the_card(net, saved):
    arguments = {"mean": [0.5] * 3, "std": [0.2] * 3}
    assert_loads(saved({"net": net.state_dict(), "args": arguments}), net)
    path = saved({"net": net.state_dict(), "args": arguments | {"eval_metric": "top1"}})
    with pytest.raises(SnnauditError, match=r"input\.mean is \[0\.5, 0\.5, 0\.5\] by"):
        load_model(path, card=card(), source=LOOP)


def test_safetensors_whose_header_length_spells_pk(net, tmp_path):
    path, padding = tmp_path / "model.safetensors", 0
    for _ in range(2):
        save_file(net.state_dict(), path, {"note": " " * padding})
        padding += int.from_bytes(b"PK", "little") - int.from_bytes(path.read_bytes()[:8], "little")
    assert path.read_bytes().startswith(b"PK")
    assert_loads(path, net)


def test_a_pickle_taken_out_of_its_archive_has_no_weights(net, saved, tmp_path):
    with zipfile.ZipFile(saved(net.state_dict())) as archive:
        path = archive.extract("model/data.pkl", tmp_path)
    with pytest.raises(SnnauditError, match="some tensors have no data"):
        load_model(path, card=card(), source=LOOP)


def test_the_install_hint_names_the_libraries_themselves(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    (tmp_path / "model.onnx").write_bytes(b"\x08")
    with pytest.raises(SnnauditError, match=r"pip install onnx onnxruntime$"):
        inspect_model(tmp_path / "model.onnx")


def test_eight_bit_floats_are_widened(net, tmp_path):
    save_file(net.to(torch.float8_e4m3fn).state_dict(), tmp_path / "model")
    assert_loads(tmp_path / "model", net.float())

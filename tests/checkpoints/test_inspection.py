import json
import re

import pytest

from tests.checkpoints.helpers import LOOP
from tests.checkpoints.styles import norse_nets
from tests.checkpoints.styles.snntorch_nets import Loop


@pytest.mark.parametrize(
    ("name", "kind", "framework", "layers", "neurons"),
    [
        ("nb_dvs_gesture_snn", "state dict", "snnTorch", 4, 4),
        ("nb_wisdm_lightning.ckpt", "Lightning checkpoint", "snnTorch", 3, 3),
        ("nir_braille_subtract.nir", "NIR", None, 3, 2),
        ("nir_cnn_sinabs.nir", "NIR", None, 5, 5),
        ("nir_lif_norse.nir", "NIR", None, 1, 1),
        ("sinabs_whole_model.pth", "pickled model", "Sinabs", 3, 2),
    ],
)
def test_published_files_are_described(name, kind, framework, layers, neurons, cli, third_party):
    path = third_party(f"checkpoints/{name}")
    found = json.loads(cli("inspect", path, "--json").out)
    assert (found["format"], found["framework"]) == (kind, framework)
    assert (len(found["layers"]), len(found["neurons"])) == (layers, neurons)
    shown = cli("inspect", path)
    assert shown.code == 0
    assert re.search(r"timesteps +missing", shown.out)


def test_each_command_tells_the_next(cli, net, saved, tmp_path):
    path, draft = saved(net.state_dict()), tmp_path / "model.toml"
    told = cli("inspect", path).out
    assert f"Next: snnaudit inspect {path} --source FILE.py:CLASS --write-card" in told
    told = cli("inspect", path, "--write-card").out
    assert f"questions in {draft}, then run: snnaudit check {path} --source FILE.py:CLASS" in told

    text = draft.read_text()
    answers = {
        "timesteps": 6,
        "target": '"x"',
        "classes": '["a", "b", "c"]',
        "size": 8,
        "mean": 0,
        "std": 1,
    }
    assert text.count("# OPEN:") == len(answers)
    assert cli("check", path, "--source", LOOP).code == 2
    for key, value in answers.items():
        text = text.replace(f"# {key} = ?", f"{key} = {value}")
    draft.write_text(text)
    found = json.loads(cli("inspect", path, "--source", LOOP, "--json").out)
    assert (found["ready"], found["next_step"]) == (True, f"snnaudit check {path} --source {LOOP}")
    assert found["neurons"][0]["constants"] == "decay 0.8, threshold 1, subtract"


def test_a_card_is_never_overwritten(cli, net, saved, tmp_path):
    (tmp_path / "model.toml").write_text("timesteps = 6")
    refused = cli("inspect", saved(net.state_dict()), "--write-card")
    assert (refused.code, (tmp_path / "model.toml").read_text()) == (2, "timesteps = 6")
    assert "exists already" in refused.err


def test_a_files_names_stay_text(cli, net, saved, tmp_path):
    name = '[red]\x1b[2J\ntimesteps = 1\n"'
    path = saved({name: {f"{name}.weight": net.fc.weight}, "other": net.state_dict()})
    shown = cli("inspect", path, "--write-card")
    assert "\x1b" not in shown.out and "[red]" in shown.out
    assert "\ntimesteps" not in (tmp_path / "model.toml").read_text()


def test_check_hands_its_source_on_to_inspect(cli, net, saved):
    path = saved(net.state_dict(), "my model.pt")
    told = " ".join(cli("check", path, "--source", LOOP).err.split())
    assert f"snnaudit inspect '{path}' --source {LOOP} --write-card" in told


def test_a_card_is_drafted_though_the_classes_defaults_do_not_fit(cli, saved, tmp_path):
    path = saved(Loop(outputs=2).state_dict())
    told = " ".join(cli("inspect", path, "--source", LOOP, "--write-card").out.split())
    assert "does not fit" in told and "then run: snnaudit check" in told
    assert "# outputs = 3" in (tmp_path / "model.toml").read_text()


def test_the_draft_asks_how_to_read_an_integrating_last_layer(cli, saved, tmp_path):
    path = saved(norse_nets.Cells().state_dict())
    cli("inspect", path, "--source", f"{norse_nets.__name__}:Cells", "--write-card")
    assert "# OPEN: if it returns every step" in (tmp_path / "model.toml").read_text()

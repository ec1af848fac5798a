"""Several processes on one command, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.processes import ALONE, Processes
from snnaudit.training.loop import Loop
from snnaudit.training.mitigation import FairLoss
from snnaudit.training.recipe import FINE_TUNING
from tests.datasets import trees
from tests.launching import (
    BIASED,
    FAIR,
    at_call,
    audit_in,
    hurried,
    job_environment,
    names_in,
    reserved_port,
    run,
    together,
)

slow = pytest.mark.slow
QUICK = ("--condition", "noise:10", "--limit", 301)
CHECK = ("check", BIASED, *QUICK, "--hw", "loihi2")
TRAIN = ("train", "vggsnn", "--data", "sketch", "--set", "widths=8,8", "--size", 16, "--epochs", 3)
TRAIN += ("--limit", 1500, "--learning-rate", 0.02, "--mitigate", "balance+constrain")


@pytest.mark.parametrize("count", [1, 2, 3, 7])
@pytest.mark.parametrize("length", [0, 1, 5, 64])
def test_the_shares_cover_each_item_once_and_evenly(count, length):
    shares = [range(length)[Processes(rank, count).share(length)] for rank in range(count)]
    assert [item for share in shares for item in share] == [*range(length)]
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_plain_cuda_gives_each_process_its_own_gpu():
    second = Processes(rank=5, count=8, local_rank=1)
    assert [*map(second.device, ["cuda", "cuda:0", "cpu"])] == ["cuda:1", "cuda:0", "cpu"]
    assert ALONE.device("cuda") == "cuda"


@pytest.mark.parametrize(("started_by_torchrun", "count"), [(True, 2), (False, 1)])
def test_a_workers_own_subprocess_runs_alone(started_by_torchrun, count):
    script = "from snnaudit.processes import Processes; print(Processes.of_torchrun().count)"
    environment = os.environ | job_environment(1, 2, 0)
    options = {"env": environment, "start_new_session": started_by_torchrun}
    assert int(subprocess.check_output([sys.executable, "-c", script], **options)) == count


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_workers_subprocess_runs_alone_even_in_a_session_of_its_own():
    script = "from snnaudit.processes import Processes; print(Processes.of_torchrun().count)"
    worker = "import subprocess, sys; subprocess.run(sys.argv[1:], start_new_session=True)"
    command = [sys.executable, "-c", worker, sys.executable, "-c", script]
    assert int(subprocess.check_output(command, env=os.environ | job_environment(1, 2, 0))) == 1


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    return run(*CHECK, "--out", out), out


@slow
def test_torchrun_gives_the_audit_of_one_process_and_only_a_pass_ends_in_0(alone, tmp_path):
    ended, expected = alone
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    with reserved_port() as port:
        torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "snnaudit"]
        done = subprocess.run(
            [*torchrun, *map(str, CHECK), "--out", tmp_path],
            env=os.environ | {"GLOO_SOCKET_IFNAME": job_environment(0, 2, 0)["GLOO_SOCKET_IFNAME"]},
            capture_output=True,
            text=True,
        )
    assert audit_in(tmp_path) == audit_in(expected)
    assert (ended.code != 0, done.returncode) == (True, 1)
    assert done.stdout.count("Full report") == done.stderr.count("301 images ×") == 1


@slow
def test_each_of_three_processes_ends_with_the_verdict_and_only_the_first_speaks(alone, tmp_path):
    ended, expected = alone
    job = together(*([*CHECK, "--out", tmp_path / str(n)] for n in range(3)), prepare=[hurried] * 3)
    assert [each.code for each in job] == [ended.code] * 3
    assert [each.out + each.err for each in job[1:]] == ["", ""]
    assert names_in(tmp_path) == ["0"]
    assert audit_in(tmp_path / "0") == audit_in(expected)
    assert names_in(tmp_path / "0") == names_in(expected)


@slow
def test_a_process_may_have_no_image_to_run(tmp_path):
    job = together(*[["check", FAIR, *QUICK, "--limit", 3, "--out", tmp_path]] * 4)
    assert [each.code for each in job] == [3] * 4


@slow
def test_a_sweep_is_the_same_on_two_processes(tmp_path):
    sweep = ("sweep", FAIR, "--limit", 60, "--hw", "edge-4bit", "--vary", "weight_bits=4", "--out")
    assert run(*sweep, tmp_path / "one").code == 0
    assert [each.code for each in together(*[[*sweep, tmp_path / "two"]] * 2)] == [0, 0]
    one, two = ((tmp_path / name / "sweep.csv").read_bytes() for name in ("one", "two"))
    assert one == two


@slow
@pytest.mark.parametrize(
    ("second", "message"),
    [
        (("check", BIASED, *QUICK), "differ in their model."),
        (("check", FAIR, *QUICK, "--limit", 300), "differ in their data"),
        (("check", FAIR, *QUICK, "--hw", "loihi2"), "differ in their settings."),
        (("check", "absent.pt", *QUICK), "Process 1: absent.pt"),
        (("check", "--no-such-option"), "Process 1: it was given other work"),
    ],
)
def test_processes_that_disagree_give_no_verdict(tmp_path, second, message):
    first, other = together(("check", FAIR, *QUICK, "--out", tmp_path), second)
    assert (first.code, other.code, other.err) == (2, 2, "")
    assert message in first.err
    assert names_in(tmp_path) == []


@slow
def test_one_changed_image_in_another_machines_copy_is_found(tmp_path):
    here = trees.write(tmp_path / "here" / "UTKFace", trees.utkface_images(20))
    there = shutil.copytree(here, tmp_path / "there" / "UTKFace")
    with min(there.rglob("*.jpg")).open("ab") as image:
        image.write(b"!")
    check = ("check", FAIR.with_name("fairface-gender.pt"), "--out", tmp_path / "out", "--data")
    first, _ = together((*check, here), (*check, there))
    assert (first.code, "differ in their images." in first.err) == (2, True)


@slow
def test_other_commands_refuse_to_be_shared(tmp_path):
    first, other = together(*[["benchmark", "--data", "sketch", "--out", tmp_path]] * 2)
    assert (first.code, other.code, other.err) == (2, 2, "")
    assert "start it without torchrun" in first.err


def die_in_exchange(number):
    hurried()
    at_call(Processes, "to_leader", number, partial(signal.raise_signal, signal.SIGKILL))


@slow
def test_a_lost_worker_is_an_error_and_one_process_can_finish_the_work(alone, tmp_path):
    ended, expected = alone
    shutil.copytree(expected, tmp_path, dirs_exist_ok=True)
    command = (*CHECK, "--out", tmp_path)
    first, _ = together(command, command, prepare=[hurried, partial(die_in_exchange, 2)])
    assert (first.code, "lost contact" in first.err, first.out) == (2, True, "")
    assert names_in(tmp_path) == [".snnaudit-unfinished"]
    again = run(*command)
    assert (again.code, "resuming" in again.err) == (ended.code, True)
    assert audit_in(tmp_path) == audit_in(expected)


def audit_on_one_rank(out):
    import snnaudit

    torch.distributed.init_process_group("gloo")
    if torch.distributed.get_rank() == 0:
        snnaudit.audit(FAIR, limit=60, conditions="original", out=out)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    sys.exit(0)


@slow
def test_a_call_inside_a_users_own_job_runs_alone(tmp_path):
    job = together((), (), prepare=[partial(audit_on_one_rank, tmp_path)] * 2)
    assert [each.code for each in job] == [0, 0]
    assert json.loads((tmp_path / "report.json").read_bytes())["runs"][0]["images"] == 60


def gradients(processes):
    """After a few steps on batches of 25, with multipliers and weights that are in play."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 2))
    loss = FairLoss(["constrain", "balance"], {}, tet=False, groups=2, classes=2, positive=1)
    loop = Loop(model, loss, FINE_TUNING, 0, torch.device("cpu"), processes=processes)
    for _ in range(8):
        images, (labels, groups) = torch.randn(25, 6), torch.randint(2, (2, 25))
        loop.step((images + groups[:, None])[processes.share(25)], labels, groups)
    assert loss.constraints.multipliers.any()
    return [parameter.grad for parameter in model.parameters()]


class Branching(nn.Module):
    """An image's first value picks its layer. A layer that no image picks is not run."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(6, 2) for _ in range(4))

    def forward(self, images):
        return torch.stack([self.layers[int(image[0])](image) for image in images])


def gradients_of_branches(processes):
    """Each of three processes reaches one layer, and none reaches the last."""
    torch.manual_seed(0)
    model, images = Branching(), torch.randn(6, 6)
    images[:, 0] = torch.arange(6) // 2
    loss = FairLoss([], {}, tet=False, groups=2, classes=2, positive=1)
    loop = Loop(model, loss, FINE_TUNING, 0, torch.device("cpu"), processes=processes)
    loop.step(images[processes.share(6)], *torch.randint(2, (2, 6)))
    return [parameter.grad for parameter in model.parameters()]


def compare_gradients():
    processes = Processes.of_torchrun()
    for found in (gradients, gradients_of_branches):
        torch.testing.assert_close(found(processes), found(ALONE), rtol=1e-5, atol=1e-7)
    sys.exit(max(processes.finish(0, None)))


@slow
def test_a_shared_batch_has_the_gradient_of_the_whole_batch():
    job = together((), (), (), prepare=[compare_gradients] * 3)
    assert [(each.code, each.err) for each in job] == [(0, "")] * 3


def die_in_epoch(number):
    at_call(Loop, "run_epoch", number, partial(signal.raise_signal, signal.SIGKILL))


@slow
def test_two_processes_learn_and_resume_exactly_after_losing_one(tmp_path):
    straight, broken = ((*TRAIN, "--out", tmp_path / name) for name in ("straight.pt", "broken.pt"))
    first, other = together(straight, straight)
    assert (first.code, other.code, other.out + other.err) == (0, 0, "")
    assert max(epoch.accuracy for epoch in load_model(straight[-1]).info.history) > 0.65

    first, _ = together(broken, broken, prepare=[None, partial(die_in_epoch, 3)])
    assert (first.code, "lost contact" in first.err, broken[-1].exists()) == (2, True, False)
    first, _ = together(broken, broken)
    assert "Resuming after epoch 2" in first.err
    assert broken[-1].read_bytes() == straight[-1].read_bytes()
    assert names_in(tmp_path) == ["broken.pt", "straight.pt"]


@slow
def test_two_processes_fine_tune_through_a_chip(tmp_path):
    tune = ("train", "--from", FAIR, "--hw", "loihi2", "--epochs", 1, "--limit", 300)
    job = together(*[(*tune, "--learning-rate", 1e-4, "--out", tmp_path / "net.pt")] * 2)
    assert [each.code for each in job] == [0, 0]
    assert load_model(tmp_path / "net.pt").info.history[0].accuracy > 0.75


@slow
def test_processes_that_would_train_differently_are_refused(tmp_path):
    command = (*TRAIN, "--limit", 100, "--out", tmp_path / "net.pt")
    first, _ = together(command, (*command, "--learning-rate", 0.5))
    assert (first.code, "differ in their options, code or images" in first.err) == (2, True)
    first, *_ = together(*[(*command, "--batch-size", 4)] * 3)
    assert (first.code, "Raise --batch-size" in first.err) == (2, True)
    assert names_in(tmp_path) == []

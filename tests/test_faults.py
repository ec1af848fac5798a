"""Kills and full disks: nothing finished is lost, and nothing partial looks whole."""

import os
import random
import resource
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import pytest

from snnaudit.fairness import load_audit
from snnaudit.report.folder import REPORT_FILES
from tests.datasets import trees
from tests.launching import BIASED, at_call, audit_in, hurried, names_in, run

slow = pytest.mark.slow
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
QUICK = ("--condition", "original", "--limit", 200)
CHECK = ("check", BIASED, *QUICK)
TRAIN = ("train", "vggsnn", "--data", "sketch", "--set", "widths=4,4", "--size", 16)
TRAIN += ("--epochs", 3, "--limit", 100)


@slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_log_that_cannot_be_written_changes_no_verdict(tmp_path, unbroken_check):
    ended = run(*CHECK, "--out", tmp_path, prepare=log_to_a_full_disk)
    assert ended.code == unbroken_check[0].code


def log_to_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 2)


def on_changes(folder, action):
    """Call `action` just before each step that changes anything in `folder`."""

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.remove")) and str(folder) in str(arguments[0]):
            action()

    hurried()
    sys.addaudithook(hook)


def count_changes(folder):
    on_changes(folder, partial(os.write, 2, b"\0"))


def signal_at_change(folder, number, cause):
    left = iter(range(number, -sys.maxsize, -1))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    on_changes(folder, lambda: next(left) == 0 and signal.raise_signal(cause))


def moments(unbroken, number):
    """Seeded steps of a run, spread over all of it, each with a signal."""
    changes, draw = unbroken.err.count("\0"), random.Random(0)
    steps = [
        draw.randrange(changes * n // number, changes * (n + 1) // number) for n in range(number)
    ]
    return [(step, SIGNALS[n % len(SIGNALS)]) for n, step in enumerate(steps)]


def stopped(command, out, folder, step, cause):
    ended = run(*command, "--out", out, prepare=partial(signal_at_change, folder, step, cause))
    assert ended.code == (-cause if cause == signal.SIGKILL else 128 + cause)
    assert "Traceback" not in ended.err


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


@pytest.fixture(scope="module")
def unbroken_check(tmp_path_factory):
    out = tmp_path_factory.mktemp("check")
    return run(*CHECK, "--out", out, prepare=partial(count_changes, out)), out


@slow
def test_a_stopped_check_leaves_no_partial_report_and_goes_on_to_the_same(unbroken_check, tmp_path):
    ended, expected = unbroken_check
    for step, cause in moments(ended, 7):
        out = tmp_path / str(step)
        stopped(CHECK, out, out, step, cause)
        if (out / "report.json").exists():
            assert audit_in(out) == audit_in(expected)
        saved = any(out.rglob("*.npz"))
        again = run(*CHECK, "--out", out)
        assert (again.code, "resuming" in again.err) == (ended.code, saved)
        assert (audit_in(out), files_in(out)) == (audit_in(expected), files_in(expected))


def kill_on_loading():
    from snnaudit.auditor import plan

    at_call(plan, "load_model", 1, partial(signal.raise_signal, signal.SIGKILL))


@slow
def test_an_earlier_verdict_is_gone_before_the_model_is_opened(unbroken_check, tmp_path):
    shutil.copytree(unbroken_check[1], tmp_path, dirs_exist_ok=True)
    assert run(*CHECK, "--out", tmp_path, prepare=kill_on_loading).code == -signal.SIGKILL
    assert set(names_in(tmp_path)).isdisjoint(REPORT_FILES)


@slow
def test_a_stopped_training_goes_on_to_the_same_file(tmp_path):
    expected = tmp_path / "unbroken" / "net.pt"
    ended = run(*TRAIN, "--out", expected, prepare=partial(count_changes, expected.parent))
    for step, cause in moments(ended, 5):
        out = tmp_path / str(step) / "net.pt"
        stopped(TRAIN, out, out.parent, step, cause)
        assert not out.exists() or out.read_bytes() == expected.read_bytes()
        assert run(*TRAIN, "--out", out, "--overwrite").code == 0
        assert (out.read_bytes(), names_in(out.parent)) == (expected.read_bytes(), ["net.pt"])


@slow
def test_a_stopped_benchmark_goes_on_to_the_same_tables_and_notices_new_labels(tmp_path):
    faces = trees.write(tmp_path / "UTKFace", trees.utkface_images(60))
    grid = ("benchmark", "--data", faces, "--baseline", "vggsnn", "--size", 16, "--epochs", 2)
    expected = tmp_path / "unbroken"
    ended = run(*grid, "--out", expected, prepare=partial(count_changes, expected))
    for step, cause in moments(ended, 3):
        out = tmp_path / f"out{step}"
        stopped(grid, out, out, step, cause)
        assert run(*grid, "--out", out).code == 0
        assert (out / "results.csv").read_bytes() == (expected / "results.csv").read_bytes()
        assert files_in(out) == files_in(expected)

    before = load_audit(cell := expected / "utkface" / "vggsnn-seed0")
    image = next(faces.rglob(Path(before.predictions["image"][0]).name))
    age, gender, rest = image.name.split("_", 2)
    image.rename(image.with_name(f"{age}_{1 - int(gender)}_{rest}"))
    assert run(*grid, "--out", expected).code == 0
    assert load_audit(cell).result.datasets[0].sha256 != before.result.datasets[0].sha256


def limit_files(size):
    hurried()
    sys.dont_write_bytecode = True  # Python before 3.12.8 would cache a module cut short.
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@slow
def test_a_full_disk_is_an_error_that_loses_no_finished_image(unbroken_check, tmp_path):
    _, expected = unbroken_check
    shutil.copytree(expected, tmp_path, dirs_exist_ok=True)
    full = run(*CHECK, "--out", tmp_path, prepare=partial(limit_files, 20_000))
    assert (full.code, "cannot write it" in full.err) == (2, True)
    assert names_in(tmp_path) == [".snnaudit-unfinished"]
    assert "200 of 200 images done" in run(*CHECK, "--out", tmp_path).err
    assert audit_in(tmp_path) == audit_in(expected)


def fill_the_disk_in_epoch(number):
    from snnaudit.training.loop import Loop

    at_call(Loop, "run_epoch", number, partial(limit_files, 2000))


@slow
def test_a_full_disk_costs_training_no_saved_epoch(tmp_path):
    command = (*TRAIN, "--out", tmp_path / "net.pt")
    full = run(*command, prepare=partial(limit_files, 2000))
    assert (full.code, "Set TMPDIR" in full.err) == (2, True)
    full = run(*command, prepare=partial(fill_the_disk_in_epoch, 2))
    assert (full.code, "net.pt.resume: cannot write it" in full.err) == (2, True)
    assert names_in(tmp_path) == ["net.pt.resume"]
    assert "Resuming after epoch 1" in run(*command).err

"""Two runs at once on one output."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from snnaudit import SnnauditError
from snnaudit.fairness import load_audit
from snnaudit.locks import locked
from snnaudit.report.folder import cleared
from tests.launching import FAIR, Launched, names_in
from tests.test_faults import CHECK, TRAIN


@pytest.mark.parametrize("command", [CHECK, ("sweep", FAIR), ("report", "nowhere")])
def test_a_folder_in_use_is_refused_and_left_alone(tmp_path, command):
    (tmp_path / "summary.md").write_text("<!-- snnaudit report -->")
    with locked(tmp_path, tmp_path / ".snnaudit-lock"):
        arguments = [sys.executable, "-m", "snnaudit", *map(str, command), "--out", tmp_path]
        second = subprocess.run(arguments, capture_output=True, text=True)
    assert (second.returncode, "another snnaudit is writing" in second.stderr) == (2, True)
    assert names_in(tmp_path) == ["summary.md"]


def test_a_lock_has_one_holder_however_many_try_at_once(tmp_path):
    out, holders, most = tmp_path / "new" / "out", [], []

    def contend(_):
        try:
            with cleared(out):
                holders.append(None)
                os.sched_yield()
                most.append(len(holders))
                holders.pop()
        except SnnauditError as error:
            assert "another snnaudit" in str(error)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(300)))
    assert set(most) == {1}


@pytest.mark.parametrize("step", range(1, 9))
def test_a_lock_outlasts_a_run_that_removes_its_empty_folders(tmp_path, monkeypatch, step):
    out, calls = tmp_path / "new" / "out", count(1)
    out.mkdir(parents=True)

    def preceded(call):
        def by_another_run(path, *arguments, **options):
            if next(calls) in (1, step):
                for folder in (out, out.parent):
                    with suppress(OSError):
                        folder.rmdir()
            return call(path, *arguments, **options)

        return by_another_run

    for name in ("open", "mkdir", "is_dir"):
        monkeypatch.setattr(Path, name, preceded(getattr(Path, name)))
    with locked(out, out / "lock"):
        assert names_in(out) == ["lock"]


def test_a_link_that_leads_nowhere_cannot_be_locked(tmp_path):
    (tmp_path / "out").symlink_to("nowhere")
    with pytest.raises(SnnauditError, match="cannot write there"), cleared(tmp_path / "out"):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("command", [CHECK, TRAIN])
def test_of_two_runs_at_once_each_finishes_or_is_refused(tmp_path, command):
    both = [Launched(*command, "--out", tmp_path / "out") for _ in range(2)]
    ends = [each.wait() for each in both]
    refused = [each for each in ends if each.code == 2]
    assert len(refused) < 2
    assert all("another snnaudit" in each.err or "exists already" in each.err for each in refused)
    assert names_in(tmp_path) == ["out"]
    if command is CHECK:
        assert load_audit(tmp_path / "out").result.exit_code in {each.code for each in ends}

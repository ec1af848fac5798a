import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from snnaudit.errors import SnnauditError
from snnaudit.report import clear_reports, write_reports
from snnaudit.report.folder import REPORT_FILES
from tests.fairness.synthetic import example

LOOKALIKES = {
    "report.json": '{"schema": 1, "verdict": "pass", "by": "snnaudit"}',
    "report.html": "<!doctype html><title>Notes on snnaudit</title>",
    "summary.md": "# What snnaudit found",
    "junit.xml": '<?xml version="1.0"?>\n<testsuites name="pytest tests" tests="1"/>',
    "checks.csv": "id,dataset,condition,hardware,kind,x",
    "groups.csv": "",
    "predictions.parquet": "PAR1 snnaudit.predictions",
}


def write(name, out):
    write_reports(example(name).result, example(name).predictions, out)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_clearing_removes_the_whole_report_and_nothing_else(tmp_path):
    write("fail", tmp_path)
    assert set(contents(tmp_path)) == set(REPORT_FILES) == set(LOOKALIKES)
    (tmp_path / "notes.txt").write_text("mine")
    clear_reports(tmp_path)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_clearing_creates_no_folder(tmp_path):
    clear_reports(tmp_path / "a" / "b")
    assert not contents(tmp_path)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_users_file_is_kept_and_no_old_verdict_stays_beside_it(tmp_path, name):
    write("pass", tmp_path)
    (tmp_path / name).write_text(LOOKALIKES[name])
    for step in (lambda: write("fail", tmp_path), lambda: clear_reports(tmp_path)):
        with pytest.raises(SnnauditError, match=f"{name}: snnaudit did not write"):
            step()
    assert contents(tmp_path) == {name: LOOKALIKES[name].encode()}


def test_a_users_own_predictions_are_kept(tmp_path):
    pd.DataFrame({"image": ["snnaudit.predictions"]}).to_parquet(tmp_path / "predictions.parquet")
    with pytest.raises(SnnauditError, match="did not write"):
        clear_reports(tmp_path)
    assert set(contents(tmp_path)) == {"predictions.parquet"}


@pytest.mark.parametrize("target", ["report.json", "nothing"])
def test_a_link_is_neither_followed_nor_removed(tmp_path, target):
    write("pass", tmp_path / "release")
    link = tmp_path / "report.json"
    link.symlink_to(tmp_path / "release" / target)
    with pytest.raises(SnnauditError, match="did not write"):
        clear_reports(tmp_path)
    assert link.is_symlink()
    assert set(contents(tmp_path / "release")) == set(REPORT_FILES)


@pytest.mark.parametrize("read", [".", "predictions.parquet", "report.json"])
def test_an_audits_own_input_is_not_cleared(tmp_path, monkeypatch, read):
    write("pass", tmp_path)
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SnnauditError, match="this audit reads it"):
        clear_reports(tmp_path, inputs=[Path(read)])
    assert contents(tmp_path) == before


def test_an_input_is_known_under_any_of_its_names(tmp_path):
    write("pass", tmp_path)
    (tmp_path / "other.parquet").hardlink_to(tmp_path / "predictions.parquet")
    with pytest.raises(SnnauditError, match="this audit reads it"):
        clear_reports(tmp_path, inputs=[tmp_path / "other.parquet"])


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_file_in_the_folders_place_is_refused_before_the_audit(tmp_path, out):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(SnnauditError, match=r"cannot write there \(Not a directory"):
        clear_reports(tmp_path / out)


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_folder_as_it_was(tmp_path, monkeypatch, earlier, fault):
    if earlier:
        write("pass", tmp_path)
    before = contents(tmp_path)

    def fail(table, path):
        path.write_bytes(b"half")
        raise fault

    monkeypatch.setattr("snnaudit.fairness.write_predictions", fail)
    with pytest.raises((KeyboardInterrupt, SnnauditError)):
        write("fail", tmp_path)
    assert contents(tmp_path) == before


def test_report_json_arrives_last_and_an_interruption_before_it_leaves_nothing(
    tmp_path, monkeypatch
):
    replace, present = Path.replace, set()

    def interrupt(source, target):
        if target.name == "report.json":
            present.update(contents(tmp_path))
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write("pass", tmp_path)
    assert set(REPORT_FILES) - present == {"report.json"}
    assert not contents(tmp_path)


def test_clearing_waits_for_no_heavy_import():
    script = "import sys, snnaudit.report; print({'pandas', 'pydantic', 'jinja2'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

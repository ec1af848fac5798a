"""`snnaudit samples`. `.ci/wheel` runs it from an installed wheel."""

import pytest

from tests.conftest import ROOT


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_the_samples_go_where_the_docs_expect_them_and_lost_ones_return(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("samples").code == 0
    (tmp_path / "sample_checkpoints/sketch-fair.pt").unlink()
    assert cli("samples").code == 0
    assert contents(tmp_path / "sample_checkpoints") == contents(ROOT / "sample_checkpoints")


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("my own"),
        lambda path: path.mkdir(),
        lambda path: path.symlink_to("unplugged disk"),
    ],
    ids=["file", "folder", "broken link"],
)
def test_something_else_under_a_samples_name_stops_the_copy(make, cli, tmp_path):
    mine = tmp_path / "sketch-fair.pt"
    make(mine)
    before = mine.lstat()
    outcome = cli("samples", tmp_path)
    assert (outcome.code, list(tmp_path.iterdir())) == (2, [mine])
    assert f"{mine}: differs" in outcome.err
    assert (mine.lstat().st_ino, mine.lstat().st_size) == (before.st_ino, before.st_size)


def test_a_file_in_place_of_the_folder_is_named(cli, tmp_path):
    (tmp_path / "file").touch()
    outcome = cli("samples", tmp_path / "file")
    assert outcome.code == 2
    assert "cannot write it" in outcome.err

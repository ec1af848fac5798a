"""Each page's shell and Python blocks are run in order, in an empty folder.

A new block is run too. If it names a file of the reader's, add that to `stand_ins.py`.
"""

import os
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.docs import stand_ins
from tests.docs.test_pages import PAGES, page_name
from tests.hardware.conftest import oracle_folder  # noqa: F401

NOT_RUN = {
    "make ": ".ci/run runs these, and this test is one of theirs",
    "torchrun --nnodes ": "it needs several machines",
    "pip install ": "it would change the tests' environment; .ci/wheel installs the package",
    "snnaudit verify --install": "it downloads a simulator; .ci/run does so, with `make oracles`",
}
"""By how a command begins."""

FEW = f"--limit {stand_ins.IMAGES}"
REDUCED = {
    "snnaudit check --predictions": "",
    "-m snnaudit check": "",
    "snnaudit check": FEW,
    "snnaudit sweep": FEW,
    "snnaudit verify": "--limit 2",
    "snnaudit train": "--epochs 1 --limit 128",
    "snnaudit benchmark": "--epochs 1 --limit 128 --baseline vggsnn --preset small --device cpu",
    "benchmarks/mitigation.py": "leak",
    "benchmarks.speed": "--parts small --models vggsnn --peers SpikingJelly --seconds 0.01",
}
"""What is added to a command, by the first of these that it contains. An option's last use wins."""

JUDGING = ("check", "compare", "report")
VERDICTS = (0, 1, 3)
# The recipes, cards, profiles and policies have tests of their own.
DATA = ("toml", "yaml", "csv", "text", "json")


def steps(page):
    """Each Python block, and each command of each shell block."""
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type != "fence" or block.info in DATA:
            continue
        if block.info == "python":
            yield "python", block.content
            continue
        assert block.info == "sh", f"{page}: mark a block as sh, python or one of {DATA}"
        for line in block.content.replace("\\\n", " ").splitlines():
            if line := line.partition(" # ")[0].strip():
                yield "sh", line


@pytest.fixture
def reader(cli, tmp_path, monkeypatch, request):
    """Return a function that runs a command as the docs' reader would, but with no network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", stand_ins.download_fairface)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def register(name):
        if not (folder := tmp_path / "registered" / name).exists():
            stand_ins.PUBLISHED[name](folder)
            assert cli("data", "add", folder).code == 0

    def provide(words):
        for before, word in pairwise(words):
            path = Path(word.partition(":")[0].partition("/")[0])
            if before == "--out":
                continue
            if word in stand_ins.PUBLISHED:
                register(word)
            elif word in ("model.pt", "net.pt") and "--source" in words:
                stand_ins.snntorch_model(path, with_card="--write-card" not in words)
            elif path.name in stand_ins.FILES and not path.exists():
                stand_ins.FILES[path.name](path)

    def run(command):
        command = command.replace("~/", "")
        command += " " + next((more for part, more in REDUCED.items() if part in command), "")
        words = shlex.split(command)
        if words[:2] == ["snnaudit", "verify"]:
            request.getfixturevalue("oracle_folder")(words[words.index("--hw") + 1])
        if words[0] == "jq" and not shutil.which("jq"):
            pytest.skip("needs jq on PATH")
        provide(words)
        if words[0] == "snnaudit":
            outcome = cli(*words[1:])
            assert outcome.code in (VERDICTS if words[1] in JUDGING else [0]), (command, outcome)
        else:
            subprocess.run(["bash", "-eo", "pipefail", "-c", command], check=True)

    register("fairface")
    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=page_name)
def test_the_commands_of_a_page_work(page, reader):
    names = {}
    for language, code in steps(page):
        if language == "python":
            if not Path("sample_checkpoints").exists():
                reader("snnaudit samples")
            exec(compile(code, page, "exec"), names)
        elif not code.startswith(tuple(NOT_RUN)):
            reader(code)


def test_each_exemption_is_still_needed():
    commands = [code for page in PAGES for _, code in steps(page)]
    assert [start for start in NOT_RUN if not any(c.startswith(start) for c in commands)] == []

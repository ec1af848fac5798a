import io
import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from PIL import Image

from snnaudit.datasets import open_for_training, registry
from snnaudit.report.folder import REPORT_FILES
from snnaudit.sweep.pages import FILES as SWEEP_FILES
from tests.datasets import trees
from tests.datasets.trees import audited, encoded, rows, write

SKIN, GREY, BLUE = (
    encoded(Image.new("RGB", (4, 4), colour)) for colour in ((200, 150, 120), "grey", "blue")
)


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [
        "=1.png,Male,[red]A",
        "2.png,Female,[red]A",
        "3.png,Male,=B",
        "4.png,,=B",
        "5.png,Male,=B",
    ]
    files = {"=1.png": SKIN, "2.png": SKIN, "3.png": GREY, "4.png": BLUE}
    return write(tmp_path / "clinic", files | {"l.csv": "\n".join(["f,gender,site", *lines])})


def lines_of(outcome):
    assert outcome.code == 0, outcome.err
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def test_add_list_and_remove(cli, clinic, monkeypatch):
    assert (
        "Registered mine: 5 images"
        in cli("data", "add", "Mine", "clinic", "--attribute", "site").out
    )
    monkeypatch.chdir(clinic)
    assert f"mine {clinic}" in lines_of(cli("data", "list"))
    assert audited("mine").info.gated == ("site",)
    assert cli("data", "remove", "mine").code == 0
    assert "mine" not in cli("data", "list").out.split()
    assert (clinic / "l.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "nowhere"], "no such file"),
        (["add", "~nobody-at-all/faces"], "no such file"),
        (["stats", "x" * 300], "no such file"),
        (["add", "fairface", "clinic"], "not in a layout of fairface"),
        (["add", "faces", "utk.zip"], "this is utkface"),
        (["add", "../up", "clinic"], "cannot name a data set"),
        (["add", "clinic", "--target", "age"], "no column 'age'"),
        (["stats", "rfw"], "snnaudit data fetch rfw"),
        (["fetch", "celeba"], "Choose from fairface"),
        (["remove", "clinic"], "not registered"),
    ],
)
def test_mistakes_exit_2(arguments, message, cli, clinic):
    write(clinic.parent / "utk.zip", trees.utkface_images(2))
    outcome = cli("data", *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)
    assert registry.registered_names() == []


def test_an_entry_from_a_newer_release_is_refused(cli):
    write(registry.home(), {"datasets/x.json": '{"version": 2, "where": "x"}'})
    assert "newer snnaudit" in cli("data", "stats", "x").err


def test_stats(cli, clinic):
    lines = lines_of(cli("data", "stats", clinic, "--target", "gender", "--attribute", "site"))
    assert lines[0] == "clinic, all: 5 images, 1 missing"
    assert "site images share Female Male missing unlabelled" in lines
    assert {"=B 2 50.0% 0.0% 100.0% 1 1", "[red]A 2 50.0% 50.0% 50.0% 0 0", "=B 0 1"} <= {*lines}
    assert "Identical files: 2 in 1 set, of which 1 with conflicting labels." in lines
    assert "cannot pass as it is" in " ".join(lines)
    assert "Pass --target and --attribute" in cli("data", "stats", clinic).out


def test_a_narrow_encoding_does_not_stop_the_output(cli, tmp_path, monkeypatch):
    folder = write(tmp_path / "顔", {"东亚/Male/1.png": SKIN, "B/Female/1.png": SKIN})
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli("data", "add", folder).code == 0
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli("data", "stats", folder).code == 0


def test_stats_says_how_many_images_a_verdict_needs(cli, tmp_path):
    lines = lines_of(cli("data", "stats", write(tmp_path / "u.zip", trees.utkface_images(200))))
    assert "takes about" in " ".join(lines)


def test_clean_lists_the_kept_images_and_touches_nothing(cli, clinic):
    before = {path: path.read_bytes() for path in clinic.iterdir()}
    for _ in range(2):
        assert "=B 0 1 1 100.0%" in lines_of(cli("data", "clean", clinic, "--attribute", "site"))
    assert (clinic.parent / "clinic-cleaned.csv").read_text() == "image\n./=1.png\n2.png\n5.png\n"
    removals = (clinic.parent / "clinic-cleaned-removals.csv").read_text().splitlines()
    assert removals[1:] == ["site,'=B,abnormal_colour,1", "site,'=B,black_and_white,1"]
    kept = audited(clinic, attributes=["site"], split="clinic-cleaned.csv")
    assert rows(kept, "image") == [("=1.png",), ("2.png",), ("5.png",)], "5.png is missing"
    assert "exists already" in cli("data", "clean", clinic, "--out", clinic / "l.csv").err
    assert {path: path.read_bytes() for path in clinic.iterdir()} == before


@pytest.mark.parametrize(
    "files",
    [
        trees.fairface_images() | trees.fairface_labels(),
        trees.own_set(),
        {"A/Male/1.png": SKIN, "B/Female/1.png": SKIN},
    ],
)
def test_outputs_written_inside_a_set_do_not_change_it(files, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "set", files))
    before = lines_of(cli("data", "stats", "."))
    assert cli("data", "clean", ".").code == 0
    for folder, names in {"snnaudit-report": REPORT_FILES, "snnaudit-sweep": SWEEP_FILES}.items():
        write(tmp_path / "set" / folder, dict.fromkeys(names, ""))
    assert lines_of(cli("data", "stats", ".")) == before


def test_fetch_names_the_package_that_it_lacks(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install huggingface_hub" in cli("data", "fetch", "fairface").err


@pytest.mark.parametrize("name", ["utkface", "demogpairs", "rfw"])
def test_fetching_a_licensed_set_says_where_to_apply(name, cli):
    out = cli("data", "fetch", name).out
    assert "http" in out
    assert "snnaudit data add PATH" in out


class Hub(BaseHTTPRequestHandler):
    """A stand-in for the little of Hugging Face's API that a download uses."""

    commit = "a" * 40

    def do_HEAD(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        if path.startswith("/datasets/HuggingFaceM4/FairFace/resolve/"):
            body = files[path.split("/", 6)[6]]
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(b), "oid": "0"} for n, b in files.items()
            ]
            body = json.dumps(listed).encode()
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "x/y", "sha": self.commit, "siblings": siblings}).encode()
        self.send_response(200 if files else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", self.commit)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_fetch_fairface(tmp_path):
    pytest.importorskip("huggingface_hub")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # huggingface_hub reads its endpoint on import, hence a process of its own.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HF_") and not name.lower().endswith("_proxy")
    } | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }

    def fetch(*options):
        command = [sys.executable, "-c", "from snnaudit.cli import main; main()", "data", "fetch"]
        return subprocess.run(
            [*command, "fairface", *options], env=environment, capture_output=True, text=True
        )

    with server:
        server.files = {}
        assert "download failed" in fetch().stderr
        assert registry.registered_names() == []
        server.files = {
            "0.25/validation-00000-of-00001-a.parquet": trees.fairface_parquet("val"),
            "0.25/train-00000-of-00001-b.parquet": trees.fairface_parquet("train"),
            "1.25/validation-00000-of-00001-c.parquet": b"never wanted",
        }
        assert "Registered fairface: 4 images in val" in fetch().stdout
        assert rows(audited("fairface"), "age", "label", "race") == trees.FAIRFACE_ROWS
        assert fetch("--train").returncode == 0
        assert len(open_for_training("fairface")) == 4
        server.shutdown()

"""The manual states the limits that the code holds; and those of the smaller files."""

import re
from pathlib import Path

import pytest

from snnaudit import limits
from snnaudit.errors import SnnauditError
from snnaudit.fairness import load_audit
from snnaudit.files import read_toml, validate
from snnaudit.schema.policy import Policy
from tests.conftest import ROOT
from tests.memory import bounded_memory  # noqa: F401


def test_the_manual_states_each_limit_in_turn():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    units = {"": 1, "MiB": limits.MIB, "GiB": limits.GIB}
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \|$", page, re.MULTILINE)
    stated = [int(number.replace(",", "")) * units[unit] for number, unit in rows]
    assert stated == [v for name, v in vars(limits).items() if name.startswith(("MAX_", "FREE_"))]


@pytest.mark.usefixtures("bounded_memory")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (limits.MIB + 1), "over 1 MiB"),
        ("a." * 400_000 + "a = 1", "nested over 100"),
        ("[" + "'a' . " * 100_000 + "a]", "nested over 100"),
        ("a = " + "[" * 100_000, "nested over 100"),
        ("a = " + "{a.a.a = " * 40 + "1" + "}" * 40, "nested over 100"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("a = 1\nb =\xa02", r"That line is 'b =\\xa02'"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_toml(text, cause, tmp_path):
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    with pytest.raises(SnnauditError, match=rf"a\.toml: .*{cause}"):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_toml_with_any_line_ends(end, tmp_path):
    (tmp_path / "a.toml").write_bytes(f"\ufeffa = 1{end}b = 2".encode())
    assert read_toml(tmp_path / "a.toml") == {"a": 1, "b": 2}


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs an endless file")
@pytest.mark.usefixtures("bounded_memory")
def test_a_file_without_an_end():
    with pytest.raises(SnnauditError, match="over 1 MiB"):
        read_toml(Path("/dev/zero"))


def test_thousands_of_faults_are_told_in_short():
    with pytest.raises(SnnauditError, match=r"unknown key '7'; and 9,992 more\.$"):
        validate(Policy, dict.fromkeys(map(str, range(10_000))), "policy.toml")


def test_a_report(tmp_path):
    with (tmp_path / "report.json").open("wb") as file:
        file.truncate(limits.MAX_REPORT_BYTES + 1)
    with pytest.raises(SnnauditError, match="over 512 MiB"):
        load_audit(tmp_path)

import io
import os
import re
import shlex
import subprocess
import sys

import pytest
from rich.cells import cell_len
from rich.console import Console

from snnaudit.cli.show import print_report
from snnaudit.report.markdown import render_markdown
from snnaudit.report.terminal import render_terminal
from tests.fairness import synthetic
from tests.report.examples import EXAMPLES, audit


def printed(result, width=200):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(render_terminal(result))
    return console.file.getvalue()


def unwrapped(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", [*EXAMPLES, "hostile"])
def test_it_fits_80_columns_and_leads_with_the_verdict(name):
    result = audit(name).result
    text = printed(result)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "…" not in text
    assert text.split()[0] == result.verdict.upper()


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_gives_the_first_reason_and_every_warning(name):
    result = audit(name).result
    text, findings = unwrapped(printed(result)), result.findings
    assert text.startswith(f"{result.verdict.upper()} {findings.headline}")
    for sentence in (findings.reasons[0], *findings.warnings):
        assert sentence.text in text


def test_reasons_that_are_left_out_are_counted_by_outcome():
    result = synthetic.judged(synthetic.predict(synthetic.samples(60), 0.45))
    assert [reason.outcome for reason in result.findings.reasons] == ["fail", *["inconclusive"] * 3]
    assert "Further reasons in the full report: 3 inconclusive." in printed(result)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_blocking_check_has_its_cell(name):
    result = audit(name).result
    text = printed(result)
    for check in result.checks:
        if symbol := {"fail": "✗", "inconclusive": "?"}.get(check.outcome):
            assert f"{symbol} {100 * check.value:.1f} ({100 * check.low:.1f}–" in text


def test_profiles_beyond_the_third_get_another_table():
    chips = ("float", "spinnaker", "spinnaker-calibrated", "loihi2", "speck")
    table = synthetic.runs(synthetic.samples(50), conditions=["original"], hardware=chips)
    headers = [line.split() for line in printed(synthetic.judged(table)).splitlines()]
    assert ["faces", *chips[:3]] in headers
    assert ["faces", *chips[3:]] in headers


def test_a_suggested_command_survives_wrapping():
    words = ["snnaudit", "train", "--from", "it's a  --b.pt", *["--mitigate", "reweight"] * 6]
    result = audit("fail").result
    steps = {"next_steps": (f"Fine-tune it: `{shlex.join(words)}`",)}
    text = printed(result.model_copy(update={"findings": result.findings.model_copy(update=steps)}))
    command = text.partition("Fine-tune it:")[2]
    assert all(line.rstrip().endswith("\\") for line in command.strip().splitlines()[:-1])
    assert shlex.split(re.sub(r"\\ *\n", "", command)) == words


def test_names_stay_text():
    text = printed(audit("hostile").result)
    assert "[bold red]x[/]" in unwrapped(text)
    assert r"\x1b[2J\x00\u202e\n#" in text
    assert set(text).isdisjoint("\x1b\x00\u202e")


@pytest.mark.parametrize("name", ["four_sets", "hostile"])
def test_no_line_is_padded(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    print_report(audit(name).result, None)
    lines = printed(audit(name).result).splitlines()
    assert capsys.readouterr().out.splitlines() == [line.rstrip() for line in lines]


def test_the_summary_is_appended_to_the_jobs(tmp_path, monkeypatch, capsys):
    summary, result = tmp_path / "job.md", audit("fail").result
    summary.write_text("An earlier step.")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    print_report(result, tmp_path)
    assert summary.read_text(encoding="utf-8") == f"An earlier step.\n{render_markdown(result)}"
    assert capsys.readouterr().out.endswith(f"Full report: {tmp_path / 'report.html'}\n")


def test_an_unwritable_job_summary_costs_only_a_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path))
    print_report(audit("pass").result, None)
    out, err = capsys.readouterr()
    assert out.startswith(" PASS ")
    assert "cannot add to the job's summary" in unwrapped(err)


def test_an_ascii_terminal_gets_the_report(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    print_report(audit("fail").result, None)
    assert stream.buffer.getvalue().startswith(b" FAIL ")


def test_a_closed_pipe_does_not_turn_a_pass_into_a_fail():
    reader, writer = os.pipe()
    os.close(reader)
    script = "from snnaudit.cli.show import print_renderable as p; p('a'); p('b')"
    assert subprocess.run([sys.executable, "-c", script], stdout=writer).returncode == 0
    os.close(writer)

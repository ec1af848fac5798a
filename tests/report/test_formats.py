import csv
import io
import json
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import jsonschema
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from snnaudit.report import markdown, write_reports
from snnaudit.report.html import render_html
from snnaudit.report.json_schema import render_schema
from snnaudit.report.junit import render_junit
from snnaudit.report.markdown import render_markdown
from snnaudit.report.spreadsheet import render_checks, render_csv, render_groups
from snnaudit.report.wording import one_line
from snnaudit.schema.result import Result
from tests.conftest import ROOT
from tests.fairness import synthetic
from tests.report.examples import EVERYTHING, EXAMPLES, MARKUP, audit

RENDERERS = (render_html, render_markdown, render_junit, render_checks, render_groups)
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_format_is_made_from_report_json_alone(name):
    result = audit(name).result
    stored = Result.model_validate_json(result.model_dump_json())
    for render in RENDERERS:
        text = render(result)
        assert render(stored) == text
        assert not re.search(r"val/\d|\bnan\b|\bNone\b(?! (is|of|in) )|compliant", text)


def test_two_audits_differ_only_in_their_times(tmp_path):
    table = synthetic.runs(synthetic.samples(100), hardware=("float", "loihi2"))
    first = synthetic.judged(table)
    times = {"started": datetime(2028, 2, 2, tzinfo=UTC), "seconds": 98765.0}
    second = synthetic.judged(table, provenance=first.provenance.model_copy(update=times))
    write_reports(first, table, tmp_path / "first")
    write_reports(second, table, tmp_path / "second")
    for path in (tmp_path / "first").iterdir():
        later = (tmp_path / "second" / path.name).read_bytes()
        later = later.replace(b"2028-02-02", b"2027-01-01").replace(b"98765.0", b"12.5")
        assert later == path.read_bytes(), path.name


def test_the_published_schema_is_current():
    published = (ROOT / "docs" / "report.schema.json").read_text(encoding="utf-8")
    assert published == render_schema(), (
        "run: python -m snnaudit.report.json_schema > docs/report.schema.json"
    )


def test_the_schema_accepts_reports_and_refuses_damaged_ones():
    schema = json.loads(render_schema())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for name in ("label_is_group", "baseline"):
        report = json.loads(audit(name).result.model_dump_json())
        validator.validate(report | {"a_later_key": 1})
    assert not validator.is_valid(report | {"verdict": "fine"})
    assert not validator.is_valid(report | {"schema": 2})


@pytest.mark.parametrize("name", EXAMPLES)
def test_junit_has_a_case_for_each_check_and_fails_where_the_release_is_blocked(name):
    result = audit(name).result
    root = ElementTree.fromstring(render_junit(result))
    cases = {case.get("name"): case for case in root.iter("testcase")}
    assert set(cases) == {check.id for check in result.checks}
    blocking = {check.id for check in result.checks if check.outcome in ("fail", "inconclusive")}
    assert {name for name, case in cases.items() if case.find("failure") is not None} == blocking
    assert (int(root.get("tests")), int(root.get("failures"))) == (len(cases), len(blocking))
    assert sum(int(suite.get("failures")) for suite in root) == len(blocking)


@pytest.mark.parametrize(("floor", "failures"), [("off", "0"), (0.99, "2")])
def test_junit_skips_an_inconclusive_check_that_the_policy_allows(floor, failures):
    policy = {"inconclusive": "allow", "tolerances": {"accuracy_floor": floor}}
    result = synthetic.judged(audit("inconclusive").predictions, policy)
    root = ElementTree.fromstring(render_junit(result))
    unsettled = sum(check.outcome == "inconclusive" for check in result.checks)
    assert (root.get("failures"), int(root[0].get("skipped"))) == (failures, unsettled)
    assert unsettled > 0


def test_names_stay_text_in_xml():
    root = ElementTree.fromstring(render_junit(audit("hostile").result))
    assert {element.tag for element in root.iter()}.isdisjoint({"script", "img"})
    assert root[0].get("name").startswith(" ".join(MARKUP[:5]))


def test_the_csv_files_hold_the_reports_figures_exactly():
    result = audit("four_sets").result
    checks = csv.DictReader(io.StringIO(render_checks(result).removeprefix("\ufeff")))
    written = {row["id"]: float(row["high"]) if row["high"] else None for row in checks}
    assert written == {check.id: check.high for check in result.checks}

    groups = pd.read_csv(io.StringIO(render_groups(result)))
    row = groups.query(
        "dataset == 'pairs' and condition == 'original' and hardware == 'float'"
        " and group == 'Black' and metric == 'accuracy'"
    ).squeeze()
    images = audit("four_sets").predictions.query(
        "dataset == 'pairs' and condition == 'original' and hardware == 'float' and race == 'Black'"
    )
    right = (images["label"].astype(str) == images["prediction"].astype(str)).sum()
    assert (row["count"], row["total"]) == (right, 900)


@pytest.mark.parametrize("separator", ",;")
@given(text=st.text('=+-@;,"\t\r\n a1'))
def test_no_text_becomes_a_formula(separator, text):
    written = render_csv(["a", "b"], [["x", text]])
    _, row = csv.reader(io.StringIO(written), delimiter=separator)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)


def test_a_negative_number_stays_a_number():
    assert render_csv(["a", "b", "c"], [[-0.5, None, "-x"]]).endswith('-0.5,"","\'-x"\r\n')


def shown_by(source):
    """The text that a Markdown reader sees, and the kinds of element around it."""
    tokens = [part for token in GFM.parse(source) for part in (token, *(token.children or ()))]
    text = "".join(token.content for token in tokens if token.type == "text")
    return text.replace("\u2060", ""), [token.type.removesuffix("_open") for token in tokens]


@given(st.text("\\`*_[]()<>|~&#!-+=.:;@/ \na1") | st.sampled_from([*MARKUP, "12. a", "--- -"]))
def test_any_text_stays_text_in_markdown(text):
    shown, kinds = shown_by(f"- {markdown._escape(text + '.')}")
    assert shown == one_line(text + ".").strip()
    assert kinds[:5] == shown_by("- plain")[1][:5]
    assert len(kinds) == len(shown_by("- plain")[1])


def test_names_stay_text_in_the_summary():
    source = render_markdown(audit("hostile").result)
    shown, kinds = shown_by(source)
    assert one_line(EVERYTHING) in shown
    assert kinds.count("html_block") == kinds.count("table") == 1
    assert set(kinds).isdisjoint({"html_inline", "link", "image", "code_inline", "em"})
    assert not re.search(r"https://|www\.|@\w", source)


def test_the_summary_leads_with_the_verdict_and_keeps_within_githubs_limit(monkeypatch):
    result = audit("fail").result
    assert render_markdown(result).splitlines()[1] == "## ✗ FAIL: model.pt"
    monkeypatch.setattr(markdown, "MAX_BYTES", 1000)
    cut = render_markdown(result)
    assert len(cut.encode()) < 1100
    assert cut.endswith("see report.json.\n")

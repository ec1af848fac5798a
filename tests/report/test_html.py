import re
from html import unescape

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnaudit.report import html
from snnaudit.report.html import render_html
from snnaudit.report.plots import Axis, Point, Series, line_plot, round_ticks, scatter_plot
from tests.fairness import synthetic
from tests.report.examples import EXAMPLES, MARKUP, audit, gallery_of


def section(page, name):
    return re.search(rf'<section id="{name}">(.*?)</section>', page, re.S)[1]


def text_of(markup):
    return " ".join(
        unescape(re.sub(r"</?kbd>|(<[^>]*>)", lambda tag: " " * bool(tag[1]), markup)).split()
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_verdict_its_reason_and_the_next_steps_come_before_the_contents(name):
    result = audit(name).result
    opening = text_of(re.search(r"<main>(.*?)<nav", render_html(result), re.S)[1])
    findings = result.findings
    assert opening.split()[1] == result.verdict.upper()
    assert findings.reasons[0].text in opening
    assert all(step.replace("`", "") in opening for step in findings.next_steps)
    assert "`snnaudit" not in opening
    assert all(warning.text in opening for warning in findings.warnings)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_checks_bar_lies_where_its_outcome_says(name):
    result = audit(name).result
    bar = r'<tr class="(\w+)">(?:(?!</tr>).)*?<rect x="(\d+)%".*?"span" x1="(.*?)%" x2="(.*?)%"'
    bars = re.findall(bar, section(render_html(result), "checks"), re.S)
    assert len(bars) == sum(c.low is not None and c.tolerance is not None for c in result.checks)
    for outcome, *places in bars:
        zone, *ends = map(float, places)
        inside = sum(zone <= end <= zone + 50 for end in ends)
        assert inside == {"pass": 2, "inconclusive": 1, "fail": 0}.get(outcome, inside)


@pytest.mark.parametrize("name", [*EXAMPLES, "hostile"])
def test_every_link_leads_to_a_section_and_no_face_is_shown_unasked(name):
    page = render_html(audit(name).result)
    assert set(re.findall(r'href="#(.*?)"', page)) <= set(re.findall(r' id="(.*?)"', page))
    assert "<img" not in page


def test_names_stay_text():
    page = render_html(audit("hostile").result, gallery_of(audit("hostile")))
    assert "<script" not in page
    assert all(tag.startswith('<img src="data:image/jpeg') for tag in re.findall("<img.*?>", page))
    assert set(page).isdisjoint("\x1b\x00\u202e")
    for name in (
        "groups",
        "conditions",
        "intersections",
        "gallery",
        "activity",
        "training",
        "data",
    ):
        assert MARKUP[0] in text_of(section(page, name))


def test_the_confusion_matrix_says_what_each_group_was_taken_for():
    found = audit("label_is_group")
    rows = found.predictions.query("condition == 'original'")
    counts = pd.crosstab(rows["label"], rows["prediction"]).loc["Black", list(synthetic.RACES)]
    expected = " ".join(f"{count / 1500:.1%} {count:,}" for count in counts)
    assert f"Black {expected}" in text_of(section(render_html(found.result), "groups"))


def test_a_set_without_labels_shows_flips_and_no_accuracy():
    page = render_html(audit("four_sets").result)
    assert "wild 2,400 images, by race float – not gated no labels" in text_of(
        section(page, "datasets")
    )
    wild = text_of(section(page, "conditions").partition("<h3>wild")[2])
    assert "Predictions that hue flips" in wild
    assert "Accuracy" not in wild


def test_a_dose_response_needs_two_strengths_and_invents_no_neutral_one():
    conditions = ("original", "blur:1", "blur:2", "jpeg:30")
    result = synthetic.judged(synthetic.runs(synthetic.samples(50), conditions=conditions))
    plots = section(render_html(result), "conditions")
    assert "Effect of blur" in plots
    assert "Effect of jpeg" not in plots
    assert {len(line.split()) for line in re.findall('<polyline points="(.*?)"', plots)} == {2}


def test_an_empty_group_is_undefined_rather_than_zero():
    table = synthetic.runs(synthetic.samples(50))
    groups = {"race": (*synthetic.RACES, "Absent"), "age": synthetic.AGES}
    result = synthetic.judged(table, datasets=[synthetic.dataset_info(table, groups=groups)])
    assert "Absent n = 0 undefined" in text_of(section(render_html(result), "groups"))


def test_a_page_too_large_gives_up_detail_first_and_says_so(monkeypatch):
    result = audit("four_sets").result
    monkeypatch.setattr(html, "SECTION_BYTES", 200_000)
    page = render_html(result)
    assert html.SHORTENED in page
    assert html.TOO_LARGE not in page
    monkeypatch.setattr(html, "SECTION_BYTES", 20_000)
    assert html.TOO_LARGE in render_html(result)


@pytest.mark.slow
def test_a_crowded_audit_with_a_gallery_stays_under_2_mb():
    page = render_html(audit("crowded").result, gallery_of(audit("crowded")))
    assert len(page.encode()) < 2_000_000
    assert "<img" in page


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_a_few_ticks_enclose_any_range(low, extent):
    ticks = round_ticks(low, low + extent)
    slack = 1e-5 * (ticks[1] - ticks[0])
    assert 2 <= len(ticks) <= 6
    assert ticks[0] - slack <= low <= low + extent <= ticks[-1] + slack


def test_points_are_drawn_where_the_axes_say():
    series = [Series("a", [Point(0, 0), Point(1, None), Point(2, 0.25, 0, 0.5), Point(4, 1)])]
    assert 'points="0.0,100.0 50.0,75.0 100.0,0.0 "' in line_plot("", series, Axis(), Axis())
    scatter = scatter_plot("", series, Axis(), Axis())
    assert 'x1="50.0%" x2="50.0%" y1="100.0%" y2="50.0%"' in scatter
    assert 'x="50.0%" y="75.0%"' in scatter

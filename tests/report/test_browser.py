"""The page in a real browser."""

import shutil

import pytest

from snnaudit.report.html import render_html
from tests.launching import PATIENCE
from tests.report.examples import EXAMPLES, audit, gallery_of

playwright = pytest.importorskip("playwright.sync_api")
axe = pytest.importorskip("axe_playwright_python.sync_playwright")

pytestmark = pytest.mark.slow

UNFOLD = "document.querySelectorAll('details').forEach(details => details.open = true)"
# Wide tables scroll within their own frame; nothing else may reach past the page.
OVERFLOWING = """() => [...document.querySelectorAll('body *')]
    .filter(element => !element.parentElement.closest('.scroll'))
    .filter(element => {
        const box = element.getBoundingClientRect();
        return box.left < 0 || box.right > innerWidth;
    })
    .map(element => element.outerHTML.slice(0, 100))"""
SCROLLING = """() => [...document.querySelectorAll('html, .scroll')]
    .filter(frame => frame.scrollWidth > frame.clientWidth + 1)
    .map(frame => frame.ariaLabel ?? 'page')"""


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if found is None:
        pytest.skip("needs chromium or google-chrome on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=found, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report, and fail afterwards if it asked for anything or upset the console."""
    page, path, events = browser.new_page(offline=True), tmp_path / "report.html", []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))

    def open_report(name):
        gallery = gallery_of(audit(name)) if name in ("fail", "hostile") else ()
        path.write_text(render_html(audit(name).result, gallery), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]


@pytest.mark.parametrize("name", [*EXAMPLES, "hostile"])
def test_nothing_overflows(visit, name):
    page = visit(name)
    page.evaluate(UNFOLD)
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOWING) == []
        assert "page" not in page.evaluate(SCROLLING)
    assert name == "hostile" or page.evaluate(SCROLLING) == []


@pytest.mark.parametrize(
    ("name", "width"),
    [("pass", 1280), ("inconclusive", 390), ("four_sets", 390), ("hostile", 1280)],
)
def test_axe_finds_nothing_serious(visit, name, width):
    page = visit(name)
    page.set_viewport_size({"width": width, "height": 800})
    if name == "hostile":  # It has every kind of section, and axe takes its time over each.
        page.evaluate(UNFOLD)
    violations = axe.Axe().run(page).response["violations"]
    serious = [found for found in violations if found["impact"] in ("serious", "critical")]
    assert [(found["id"], found["nodes"][0]["html"]) for found in serious] == []


@pytest.mark.parametrize("name", ["pass", "fail", "inconclusive"])
@pytest.mark.parametrize(("width", "height"), [(390, 844), (1280, 720)])
def test_the_first_screen_reaches_the_first_next_step(visit, name, width, height):
    page = visit(name)
    page.set_viewport_size({"width": width, "height": height})
    step = page.locator("h2:text('What to do next') + ul li").first.bounding_box()
    assert step["y"] + step["height"] <= height


def test_print_unfolds_everything_and_fits_the_paper(visit):
    page = visit("four_sets")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within the margins.
    assert page.evaluate(OVERFLOWING) == page.evaluate(SCROLLING) == []
    assert page.evaluate("[...document.querySelectorAll('table')].every(t => t.checkVisibility())")

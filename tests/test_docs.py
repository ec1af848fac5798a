"""The manual's links lead somewhere, and it names every option of `check`."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("sample_checkpoints/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    broken = [(t, a) for t, a in targets if not t.exists() or (a and a not in anchors(t))]
    assert broken == []


def test_every_option_of_check_is_documented(cli):
    options = set(re.findall(r"^  (--[\w-]+)", cli("check", "--help").out, re.MULTILINE))
    documented = set(re.findall(r"--[\w-]+", (ROOT / "docs/check.md").read_text(encoding="utf-8")))
    assert options - documented == {"--help"}

"""The manual's links lead somewhere, its examples are valid, and it names `check`'s options."""

import re
import tomllib

import pytest

from snnaudit.hardware import load_profile
from snnaudit.schema.card import Card
from tests.conftest import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("sample_checkpoints/**/*.md")]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    broken = [(t, a) for t, a in targets if not t.exists() or (a and a not in anchors(t))]
    assert broken == []


def test_every_option_of_check_is_documented(cli):
    options = set(re.findall(r"^  (--[\w-]+)", cli("check", "--help").out, re.MULTILINE))
    documented = set(re.findall(r"--[\w-]+", (ROOT / "docs/check.md").read_text(encoding="utf-8")))
    assert options - documented == {"--help"}


def toml_blocks(name):
    return re.findall(r"```toml\n(.*?)```", (ROOT / name).read_text(encoding="utf-8"), re.DOTALL)


def test_the_example_tables_make_one_card():
    card = Card.model_validate(tomllib.loads("".join(toml_blocks("docs/cards.md"))))
    assert (card.timesteps, [*card.neurons]) == (4, ["MyLIF"])


def test_the_example_profile_loads(tmp_path):
    (tmp_path / "our-board.toml").write_text(toml_blocks("docs/profiles.md")[0], encoding="utf-8")
    assert load_profile(tmp_path / "our-board.toml").limits.weight_bits == 6

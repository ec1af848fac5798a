"""Self-contained HTML pages: one base template, one style sheet, and no script."""

import base64
import hashlib
import html
import inspect
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from snnaudit.report import wording
from snnaudit.schema.measures import METRIC_NAMES
from snnaudit.text import printable, sentence_case, words

TEMPLATES = Path(__file__).parent / "templates"


def render_page(template: Path, **context: object) -> str:
    """Render a template that extends "base.html". Every value is escaped."""
    style = (TEMPLATES / "style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = _environment().from_string(template.read_text(encoding="utf-8"))
    return printable(page.render(context, style=Markup(style), style_digest=Markup(digest))) + "\n"


def render_part(name: str, **context: object) -> Markup:
    return Markup(_environment().get_template(name).render(context).strip())


def macro(name: str) -> Callable[..., Markup]:
    return getattr(_environment().get_template("plots.html").module, name)


def _prose(sentence: str) -> Markup:
    """Set a sentence's commands and options as code. No option may break at its hyphens."""
    text = re.sub(r"`(snnaudit [^`]*)`", r"<code>\1</code>", html.escape(sentence))
    return Markup(re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"<kbd>\g<0></kbd>", text))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(SYMBOLS=wording.SYMBOLS, METRIC_NAMES=METRIC_NAMES)
    environment.filters.update(inspect.getmembers(wording, inspect.isfunction))
    environment.filters.update(prose=_prose, sentence_case=sentence_case, words=words)
    return environment

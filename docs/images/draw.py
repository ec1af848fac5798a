"""Draw the terminal and HTML reports' pictures. Needs the test extra, and Chromium on PATH."""

import io
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme

import snnaudit
from snnaudit.report.terminal import WIDTH, render_terminal
from snnaudit.schema.result import Result

HERE = Path(__file__).parent
# Relative to the repository, since the report repeats the path.
MODEL = Path("sample_checkpoints/sketch-biased.pt")
THEME = TerminalTheme(
    background=(23, 33, 43),
    foreground=(226, 232, 238),
    normal=[(0, 0, 0), (255, 128, 102), (94, 207, 177), (240, 198, 98), *[(226, 232, 238)] * 4],
)


def draw_terminal(result: Result) -> None:
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(render_terminal(result))
    svg = console.export_svg(title=f"snnaudit check {MODEL.name} --hw spinnaker", theme=THEME)
    without_web_fonts = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    (HERE / "terminal.svg").write_text(without_web_fonts, encoding="utf-8")


def draw_page(report: Path) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        contents = page.locator("nav").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1120, "height": contents["y"] + contents["height"] + 32}
        picture = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True)))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8).save(
        HERE / "report.png", optimize=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out, chdir(HERE.parents[1]):
        draw_terminal(snnaudit.audit(MODEL, hardware=["spinnaker"], out=out))
        draw_page(Path(out) / "report.html")

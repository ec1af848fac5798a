"""report.html: the verdict, then the sections that this audit has something for."""

from collections.abc import Sequence

from markupsafe import Markup

from snnaudit.report.figures import conditions, groups, network
from snnaudit.report.gallery import GalleryImage
from snnaudit.report.page import TEMPLATES, render_page, render_part
from snnaudit.report.view import dataset_views
from snnaudit.schema.result import Result

SECTIONS = {
    "datasets": "Across data sets",
    "checks": "Checks",
    "baseline": "Against the baseline",
    "groups": "Groups",
    "conditions": "Conditions and hardware",
    "intersections": "Intersections",
    "gallery": "Gallery",
    "chip": "What ran on the chip",
    "activity": "Spiking behaviour",
    "training": "Training",
    "data": "Data coverage",
    "limits": "Method and limits",
    "provenance": "Provenance",
}
SECTION_BYTES = 1_600_000  # With the first screen and the style, a page stays under 2 MB.

TOO_LARGE = Markup("<p>This section is too large for the page. Its figures are in report.json.</p>")
SHORTENED = Markup("<p>To keep the page small, further detail is left to report.json.</p>")


def render_html(result: Result, gallery: Sequence[GalleryImage] = ()) -> str:
    context = {
        "result": result,
        "views": dataset_views(result),
        "gallery": gallery,
        "groups": groups,
        "conditions": conditions,
        "network": network,
    }

    def render(name: str, *, brief: bool) -> Markup:
        return render_part(f"sections/{name}.html", brief=brief, **context)

    sections = {name: body for name in SECTIONS if (body := render(name, brief=False))}
    shortened = set()
    while sum(len(body.encode()) for body in sections.values()) > SECTION_BYTES:
        name = max(sections, key=lambda name: len(sections[name]))
        if name in shortened:
            sections[name] = TOO_LARGE
        else:
            sections[name] = render(name, brief=True) + SHORTENED
            shortened.add(name)
    return render_page(TEMPLATES / "report.html", sections=sections, titles=SECTIONS, **context)

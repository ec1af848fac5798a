"""checks.csv and groups.csv. Rates are fractions, and an undefined figure is an empty cell."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from operator import attrgetter

from snnaudit.report.wording import one_line
from snnaudit.schema.result import Result

RUN_COLUMNS = ("dataset", "condition", "hardware")
CHECK_COLUMNS = (
    "kind",
    "attribute",
    "outcome",
    "value",
    "low",
    "high",
    "must_be",
    "tolerance",
    "harmed",
    "more_images",
    "detail",
)
RATE_COLUMNS = ("count", "total", "value", "low", "high")

# Where a spreadsheet would see a formula begin; some split cells at semicolons.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')

_run = attrgetter(*RUN_COLUMNS)


def render_checks(result: Result) -> str:
    figures = attrgetter(*CHECK_COLUMNS)
    rows = ((check.id, *_run(check.run), *figures(check)) for check in result.checks)
    return render_csv(("id", *RUN_COLUMNS, *CHECK_COLUMNS), rows)


def render_groups(result: Result) -> str:
    figures = attrgetter(*RATE_COLUMNS)
    rows = (
        (*_run(run), attribute, group.name, metric, *figures(rate))
        for run in result.runs
        for attribute, groups in run.groups.items()
        for group in groups
        for metric, rate in group.rates.items()
    )
    return render_csv((*RUN_COLUMNS, "attribute", "group", "metric", *RATE_COLUMNS), rows)


def render_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    file = io.StringIO()
    file.write("\ufeff")  # Without it, Excel does not read UTF-8.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows(map(_inert, row) for row in rows)
    return file.getvalue()


def _inert(cell: object) -> object:
    return _FORMULA.sub(r"\1'", one_line(cell)) if isinstance(cell, str) else cell

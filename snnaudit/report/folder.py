"""The output folder. Imports wait until they are needed, so that an old report goes at once."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from snnaudit.errors import SnnauditError
from snnaudit.locks import locked, remove_scratch

if TYPE_CHECKING:
    import pandas as pd

    from snnaudit.report.gallery import GalleryImage
    from snnaudit.schema.result import Result

Mark = Callable[[Path], bool]
"""Tells from a file's contents whether snnaudit wrote it."""


def starts_with(pattern: bytes) -> Mark:
    def mark(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(512)) is not None

    return mark


def _is_predictions(path: Path) -> bool:
    from pyarrow import ArrowException, parquet

    from snnaudit.fairness.predictions import VERSION_KEY

    try:
        return VERSION_KEY in (parquet.read_schema(path).metadata or {})
    except ArrowException:
        return False


is_page = starts_with(rb'(?s)<!doctype html>.*<meta name="generator" content="snnaudit">')

# report.json stands for the whole report: it is the first to go and the last to arrive.
REPORT_FILES: dict[str, Mark] = {
    "report.json": starts_with(rb'\{\s*"schema": \d+,\s*"verdict": "\w+",\s*"exit_code": \d,'),
    "report.html": is_page,
    "summary.md": starts_with(rb"<!-- snnaudit report -->"),
    "junit.xml": starts_with(rb'<\?xml [^>]*>\s*<testsuites name="snnaudit" '),
    "checks.csv": starts_with(rb'\xef\xbb\xbf"id","dataset","condition","hardware","kind",'),
    "groups.csv": starts_with(rb'\xef\xbb\xbf"dataset","condition","hardware","attribute",'),
    "predictions.parquet": _is_predictions,
}


def holding(out: Path) -> AbstractContextManager[None]:
    return locked(out, out / ".snnaudit-lock")


@contextmanager
def cleared(
    out: Path, *, inputs: Iterable[Path] = (), marks: Mapping[str, Mark] = REPORT_FILES
) -> Iterator[None]:
    """Clear `out`, and keep other runs out of it until the block ends."""
    with holding(out):
        clear_reports(out, inputs=inputs, marks=marks)
        yield


def clear_reports(
    out: Path, *, inputs: Iterable[Path] = (), marks: Mapping[str, Mark] = REPORT_FILES
) -> None:
    """Remove an earlier report from `out`, and refuse now a folder that cannot take a new one.

    `inputs` are the predictions table and the baseline folder that the audit is about to read.
    """
    try:
        at_risk = (out, *(out / name for name in marks))
        for path in inputs:
            if any(same_place(path, other) for other in at_risk):
                raise SnnauditError(
                    f"{path}: this audit reads it, and would replace it. Choose another --out."
                )
        with holding(out):
            for name, mark in marks.items():
                if _is_ours(out / name, mark):
                    (out / name).unlink()
            for name in marks:
                remove_scratch(out / name)
            _refuse_other_files(out, marks)
            nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise SnnauditError(
            f"{out}: cannot write a report there ({error.strerror}). Choose another --out."
        ) from error


def write_reports(
    result: "Result",
    predictions: "pd.DataFrame",
    out: Path,
    *,
    gallery: "Sequence[GalleryImage] | None" = None,
) -> None:
    """Write every format into `out`. If one of them fails, the folder stays as it was."""
    from snnaudit.fairness import write_predictions
    from snnaudit.report import html, junit, markdown, spreadsheet

    contents: dict[str, str | Callable[[Path], object]] = {
        "report.json": result.model_dump_json(indent=2) + "\n",
        "report.html": html.render_html(result, gallery or ()),
        "summary.md": markdown.render_markdown(result),
        "junit.xml": junit.render_junit(result),
        "checks.csv": spreadsheet.render_checks(result),
        "groups.csv": spreadsheet.render_groups(result),
        "predictions.parquet": partial(write_predictions, predictions),
    }
    publish(out, contents)


def publish(
    out: Path,
    contents: Mapping[str, str | Callable[[Path], object]],
    marks: Mapping[str, Mark] = REPORT_FILES,
) -> None:
    """Write each file's text, or call its writer, then move them all into place, the first last."""
    from snnaudit.files import replacing

    with holding(out):
        _refuse_other_files(out, marks)
        new = [out / name for name in contents if not (out / name).exists()]
        try:
            with ExitStack() as staged:
                for name, content in contents.items():
                    scratch = staged.enter_context(replacing(out / name))
                    if isinstance(content, str):
                        scratch.write_bytes(content.encode())
                    else:
                        content(scratch)
        except BaseException:
            for path in filter(Path.exists, new):
                path.unlink()
            raise


def same_place(one: Path, other: Path) -> bool:
    """Ask the file system, since one that ignores letter case has many names for a folder."""
    return one.exists() and other.exists() and one.samefile(other)


def _is_ours(path: Path, mark: Mark) -> bool:
    try:
        return path.is_file() and not path.is_symlink() and mark(path)
    except OSError:
        return False


def _refuse_other_files(out: Path, marks: Mapping[str, Mark]) -> None:
    for name, mark in marks.items():
        path = out / name
        if (path.exists() or path.is_symlink()) and not _is_ours(path, mark):
            raise SnnauditError(
                f"{path}: snnaudit did not write this, and will not replace it. "
                "Move it, or choose another --out."
            )

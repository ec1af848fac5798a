"""Prints what `data stats` and `data clean` found."""

import pandas as pd
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from snnaudit.cli.show import print_renderable
from snnaudit.datasets.cleaning import ABNORMAL_COLOUR, BLACK_AND_WHITE
from snnaudit.datasets.survey import NO_GROUP, Survey
from snnaudit.fairness import size_warning
from snnaudit.schema.policy import Policy
from snnaudit.text import counted, printable

MAX_RATE_COLUMNS = 4
MAX_COUNT_COLUMNS = 5


def print_stats(survey: Survey, policy: Policy) -> None:
    dataset, info = survey.dataset, survey.dataset.info
    _print_heading(survey)
    for attribute in info.groups:
        _print_table(attribute, _coverage(survey, attribute))
    for first, second in info.intersections:
        by, values = ("label", dataset.classes)
        if second != info.target:
            by, values = second, info.groups[second]
        counts = survey.count(first, by, values)
        for start in range(0, len(values), MAX_COUNT_COLUMNS):
            _print_table(f"{first} × {second}", counts.iloc[:, start : start + MAX_COUNT_COLUMNS])

    sets, files, disputed = survey.duplicates()
    detail = f"{files:,} in {counted(sets, 'set')}, of which {disputed:,} with conflicting labels"
    _print(f"\nIdentical files: {detail if sets else 'none'}.")
    _print(_evidence(survey, policy))


def print_removals(survey: Survey) -> None:
    _print_heading(survey)
    _print(f"Cleaning keeps {len(survey.kept):,} of {len(survey.readable):,} readable images.")
    for attribute in survey.dataset.info.groups:
        counts = survey.count(attribute, "removed", [NO_GROUP, BLACK_AND_WHITE, ABNORMAL_COLOUR])
        counts.columns = ["kept", "black and white", "abnormal colour"]
        total = counts.sum(axis=1)
        _print_table(attribute, counts.assign(removed=_shares(total - counts["kept"], total)))


def _coverage(survey: Survey, attribute: str) -> pd.DataFrame:
    dataset = survey.dataset
    problems = survey.count(attribute, "problem", [NO_GROUP, "missing", "unreadable"])
    images = problems.pop(NO_GROUP)
    columns = [("images", images), ("share", _shares(images, images * 0 + images.sum()))]
    if dataset.info.has_identities:
        people = survey.readable.groupby(survey.readable[attribute].fillna(NO_GROUP))["identity"]
        columns.append(("people", people.nunique().reindex(images.index, fill_value=0)))
    if dataset.info.target not in (None, attribute):
        labels = survey.count(attribute, "label", dataset.classes)
        problems["unlabelled"] = images - labels.sum(axis=1)
        if len(dataset.classes) <= MAX_RATE_COLUMNS:
            columns += [(name, _shares(labels[name], labels.sum(axis=1))) for name in labels]
    columns += [(name, counts) for name, counts in problems.items() if counts.any()]
    return pd.concat([column.rename(name) for name, column in columns], axis=1)


def _evidence(survey: Survey, policy: Policy) -> str:
    info, classes = survey.dataset.info, survey.dataset.classes
    if not info.target or not info.gated:
        return "Pass --target and --attribute to see how many images a verdict needs."
    if (
        len(classes) < 2
        or survey.readable.empty
        or any(len(info.groups[a]) < 2 for a in info.gated)
    ):
        return "A verdict needs readable images of two classes, and two groups of each attribute."
    warning = size_warning(survey.readable.reset_index(drop=True), info, policy, classes=classes)
    return warning or "There are enough images for a fair model of typical accuracy to pass."


def _shares(counts: pd.Series, totals: pd.Series) -> pd.Series:
    shares = [f"{n / total:.1%}" if total else "-" for n, total in zip(counts, totals, strict=True)]
    return pd.Series(shares, counts.index)


def _print_heading(survey: Survey) -> None:
    info, images = survey.dataset.info, survey.images
    problems = "".join(f", {n:,} {name}" for name, n in images["problem"].value_counts().items())
    _print(f"{info.name}, {info.split}: {len(images):,} images{problems}", "bold")
    for line in (info.origin, *info.notes):
        _print(line)


def _print_table(title: str, rows: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(Text(printable(title)), overflow="fold")
    for name in rows.columns:
        table.add_column(Text(printable(name)), justify="right", overflow="fold")
    for cells in rows.itertuples():
        table.add_row(*(Text(printable(c) if isinstance(c, str) else f"{c:,}") for c in cells))
    print_renderable(Group("", table))


def _print(text: str, style: str = "") -> None:
    print_renderable(Text(printable(text), style))

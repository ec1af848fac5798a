"""Spiking behaviour, from each image's figures to each group's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from snnaudit.schema.activity import Activity, GroupActivity


def summarise_activity(
    *,
    dataset: str,
    hardware: str,
    attribute: str,
    layers: Sequence[str],
    groups: pd.Series,
    firing_rate: np.ndarray,
    first_spike: np.ndarray,
    silent: np.ndarray,
    tied: np.ndarray,
    operations: np.ndarray,
    correct_by_step: np.ndarray | None = None,
    order: Sequence[str] = (),
) -> Activity:
    """Average over each group's images. Every array has a row for each entry of `groups`.

    `first_spike` is NaN where a layer stayed silent, and `correct_by_step` where an image has no
    label. Groups come in `order`, then by name; one without images is left out.
    """
    groups = pd.Series(np.asarray(groups, dtype=object))
    members = groups.groupby(groups).indices
    summaries = []
    for name in dict.fromkeys([*(name for name in order if name in members), *members]):
        rows = members[name]
        steps = [] if correct_by_step is None else _means(correct_by_step[rows])
        summaries.append(
            GroupActivity(
                group=name,
                images=len(rows),
                firing_rate=firing_rate[rows].mean(axis=0, dtype=float).tolist(),
                first_spike=tuple(_means(first_spike[rows])),
                silent=int(silent[rows].sum()),
                tied=int(tied[rows].sum()),
                synaptic_operations=float(operations[rows].mean(dtype=float)),
                accuracy_by_step=tuple(step for step in steps if step is not None) or None,
            )
        )
    return Activity(
        dataset=dataset,
        hardware=hardware,
        attribute=attribute,
        layers=tuple(layers),
        groups=tuple(summaries),
    )


def _means(values: np.ndarray) -> list[float | None]:
    """Each column's mean over its known entries."""
    return np.ma.masked_invalid(values.astype(float)).mean(axis=0).tolist()

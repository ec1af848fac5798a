"""From the engine's arrays to the predictions table and the records that a report shows."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from snnaudit.conditions import Condition
from snnaudit.datasets import Dataset
from snnaudit.engine import Evaluation, Machine
from snnaudit.engine.activity import FIRING_RATE, FIRST_SPIKE, OPERATIONS
from snnaudit.engine.evaluation import ALL_ZERO, PREDICTION, STEP_PREDICTIONS, TIED
from snnaudit.fairness import summarise_activity
from snnaudit.hardware import Lowered
from snnaudit.schema.activity import Activity
from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import ORIGINAL


def prediction_rows(
    dataset: Dataset,
    found: Evaluation,
    hardware: Sequence[str],
    conditions: Sequence[Condition],
    classes: Sequence[str],
) -> pd.DataFrame:
    """A row for each image and run. Categories keep a million rows small."""
    images = dataset.table.assign(
        hash=found.hashes, problem=found.problems, dataset=dataset.info.name
    )
    images = images.astype("string").astype("category")
    readable, names = found.readable, [condition.name for condition in conditions]
    runs = []
    for chip_number, chip in enumerate(hardware):
        for number, condition in enumerate(conditions):
            values = found.runs[chip, ORIGINAL if condition.is_subset else condition.name]
            predicted = np.where(readable, values[PREDICTION], -1)
            run = images.assign(
                condition=pd.Categorical.from_codes(np.full(len(images), number), names),
                hardware=pd.Categorical.from_codes(np.full(len(images), chip_number), hardware),
                prediction=pd.Categorical.from_codes(predicted, classes),
                tied=values[TIED] & readable,
            )
            runs.append(run[pd.isna(found.removed)] if condition.is_subset else run)
    return pd.concat(runs, ignore_index=True)


def activities(
    dataset: Dataset, found: Evaluation, machines: Mapping[str, Machine], classes: Sequence[str]
) -> Iterator[Activity]:
    info, readable = dataset.info, found.readable
    table = dataset.table[readable]
    labels = pd.Index(classes).get_indexer(table["label"])[:, None]
    for hardware, machine in machines.items():
        if not machine.meter.neuron_layers:
            continue
        values = {name: value[readable] for name, value in found.runs[hardware, ORIGINAL].items()}
        by_step = values.get(STEP_PREDICTIONS)
        for attribute in info.gated:
            yield summarise_activity(
                dataset=info.name,
                hardware=hardware,
                attribute=attribute,
                layers=machine.meter.neuron_layers,
                groups=table[attribute],
                order=info.groups[attribute],
                firing_rate=values[FIRING_RATE],
                first_spike=values[FIRST_SPIKE],
                silent=values[ALL_ZERO] | (values[FIRING_RATE][:, -1] == 0),
                tied=values[TIED],
                operations=values[OPERATIONS].sum(1),
                correct_by_step=(
                    None if by_step is None else np.where(labels < 0, np.nan, by_step == labels)
                ),
            )


def deployments(
    dataset: Dataset,
    found: Evaluation,
    machines: Mapping[str, Machine],
    chips: Mapping[str, Lowered],
) -> Iterator[Deployment]:
    readable = found.readable
    for hardware, lowered in chips.items():
        machine, values = machines[hardware], found.runs[hardware, ORIGINAL]
        totals = {name: float(values[name][readable].sum()) for name in machine.totals}
        means = values[OPERATIONS][readable].mean(0).tolist()
        operations = dict(zip(machine.meter.synapse_layers, means, strict=True))
        yield lowered.outline.deployment(dataset.info.name, totals, operations, int(readable.sum()))

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnaudit.datasets import (
    Dataset,
    hold_out,
    inject_coverage_gap,
    inject_leakage,
    open_for_training,
)
from snnaudit.datasets.splits import sample
from snnaudit.datasets.stores import Store
from snnaudit.errors import SnnauditError

SKETCH = open_for_training("sketch")


class Memory(Store):
    def __init__(self, files):
        self.files = files

    def read(self, names):
        return enumerate(map(self.files.get, names))

    def holds(self, name):
        return name in self.files


def made_of(contents, identities=None):
    names = [f"{n}.png" for n in range(len(contents))]
    files = {n: str(c).encode() for n, c in zip(names, contents, strict=True) if c is not None}
    table = pd.DataFrame({"image": names, "identity": identities}, dtype="string")
    return Dataset(SKETCH.info, table, Memory(files), ())


def names(dataset):
    return set(dataset.table["image"])


@given(st.lists(st.tuples(st.integers(0, 25), st.none() | st.integers(0, 12)), min_size=1))
def test_no_identity_or_content_is_on_both_sides(images):
    dataset = made_of(*zip(*images, strict=True))
    rest, held = hold_out(dataset, 0.5)
    assert len(rest) + len(held) == len(dataset)
    assert not {*rest.table["identity"].dropna()} & {*held.table["identity"].dropna()}
    assert not {*map(dataset.store.files.get, names(rest))} & {
        *map(dataset.store.files.get, names(held))
    }
    assert names(hold_out(dataset.take(np.arange(len(dataset))[::-1]), 0.5)[1]) == names(held)


@pytest.mark.parametrize("identities", [None, [n % 300 for n in range(2000)]])
def test_a_split_is_stable_as_files_are_added(identities):
    grown = made_of(range(2000), identities)
    first = grown.take(np.arange(700))
    held = hold_out(grown, 0.2)[1]
    assert len(held) == pytest.approx(400, abs=100)
    assert names(hold_out(first, 0.2)[1]) == names(held) & names(first)
    assert names(hold_out(grown, 0.2, seed=1)[1]) != names(held)


def test_a_sample_has_the_same_images_whatever_else_is_listed_but_missing():
    present, listed = made_of(range(100)), made_of([*range(100), *[None] * 100])
    assert len(sample(present, 30)) == 30
    assert sample(present, 30).info.sampled_from == 100
    assert names(sample(listed, 30)) & names(present) == names(sample(present, 30))
    assert len(sample(listed, 30)) > 30
    assert sample(present, 100).info.sampled_from is None


def test_a_coverage_gap_thins_one_group_only():
    thinned = inject_coverage_gap(SKETCH, "Skin tone = DARK", 0.1)
    counts = {"light": 2000, "medium": 2000, "brown": 2000, "dark": 200}
    assert thinned.table["skin_tone"].value_counts().to_dict() == counts
    assert names(thinned) < names(inject_coverage_gap(SKETCH, "dark", 0.5))
    assert "200 of the 2,000" in thinned.info.notes[-1]


@pytest.mark.parametrize("start", ["sketch", "sketch:leak=0.6"])
@pytest.mark.parametrize("correlation", [-1, -0.4, 0, 0.3, 0.9, 1])
def test_leakage_reaches_the_correlation_asked_for(start, correlation):
    table = inject_leakage(open_for_training(start), "dark", correlation).table
    flags = (table["skin_tone"] == "dark").astype(int), (table["label"] == "smiling").astype(int)
    assert np.corrcoef(*flags)[0, 1] == pytest.approx(correlation, abs=0.002)


@pytest.mark.parametrize(
    ("inject", "group", "amount", "message"),
    [
        (inject_coverage_gap, "green", 0.5, "must be one of skin_tone=light"),
        (inject_coverage_gap, "dark", 10, "from 0 to 1"),
        (inject_leakage, "dark", float("nan"), "from -1 to 1"),
    ],
)
def test_a_bad_injection_is_refused(inject, group, amount, message):
    with pytest.raises(SnnauditError, match=message):
        inject(SKETCH, group, amount)

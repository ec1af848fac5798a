import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from snnaudit.fairness import intervals
from snnaudit.fairness.outcomes import certain
from snnaudit.fairness.tally import Grouping, Outcomes, Tally


def rates(successes, totals):
    return Tally.of_rates(np.array(successes), np.array(totals))


def changes(lost, gained, totals):
    counts = np.stack([lost, np.array(totals) - lost - np.array(gained), gained], axis=1) * 1.0
    names = tuple(map(str, range(len(counts))))
    return Tally(
        names, counts, np.ones(len(counts)), 0 * counts, 0 * counts, 0 * counts[:, 0], paired=True
    )


def covered(draw, truth, trials=1000):
    random = np.random.default_rng(0)
    found = [draw(random) for _ in range(trials)]
    return np.mean([one.low - 1e-9 <= truth <= one.high + 1e-9 for one in found])


@pytest.mark.parametrize(
    ("groups", "expected"),
    [(2, 1.96), (3, 2.3437), (4, 2.569), (5, 2.7278), (6, 2.8497), (7, 2.9483), (14, 3.3536)],
)
def test_tukey_constants(groups, expected):
    assert intervals.tukey(groups, 0.05) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("groups", "alpha"), [(2, 1e-5), (7, 0.002), (63, 0.05), (250, 1e-4)])
def test_tukey_constant_equals_scipys(groups, alpha):
    tail = stats.studentized_range.sf(intervals.tukey(groups, alpha) * 2**0.5, groups, np.inf)
    assert tail == pytest.approx(alpha, rel=1e-4)


@pytest.mark.parametrize(
    ("successes", "total", "low", "high"),
    [
        ([90, 80], 100, 0, 0.2019),
        ([1296, 1150, 1010, 487], 1500, 0.4998, 0.5683),
        ([30, 30, 30], 30, 0, 0.1019),
    ],
)
def test_gap_values(successes, total, low, high):
    gap = intervals.gap(rates(successes, [total] * len(successes)))
    assert gap.value == pytest.approx((max(successes) - min(successes)) / total)
    assert (gap.low, gap.high) == pytest.approx((low, high), abs=5e-5)


def test_uneven_effect_value():
    uneven = intervals.gap(changes([30, 120], [25, 20], [1000, 1000]))
    assert (uneven.low, uneven.high) == pytest.approx((0.0674, 0.1222), abs=5e-5)
    assert (uneven.value, uneven.below) == (pytest.approx(0.095), "1")


def test_equal_groups_are_still_two_groups():
    gap = intervals.gap(rates([50, 50], [50, 50]))
    assert (gap.below, gap.above) == ("0", "1")


def test_one_group_has_no_gap():
    assert intervals.gap(rates([5, 0], [10, 0]).occupied()) is None


@pytest.mark.parametrize(("count", "total"), [(0, 10), (7, 30), (812, 1000), (40, 40)])
def test_a_rates_interval_is_wilsons(count, total):
    low, high = intervals.each(rates([count], [total]))
    wilson = stats.binomtest(count, total).proportion_ci(method="wilson")
    assert (low[0], high[0]) == pytest.approx(tuple(wilson))


def test_the_group_named_is_the_one_the_evidence_points_to():
    gap = intervals.gap(rates([1, 700, 900], [2, 1000, 1000]))
    assert (gap.value, gap.below, gap.above) == (pytest.approx(0.4), "1", "2")


counts = st.lists(st.tuples(st.integers(0, 300), st.integers(1, 300)), min_size=2, max_size=8)


@given(counts, st.sampled_from([intervals.gap, intervals.ratio, intervals.least, intervals.mean]))
def test_bounds_are_ordered_fractions_and_widen_with_confidence(pairs, statistic):
    tally = rates([x for x, _ in pairs], [x + y for x, y in pairs])
    plain, strict = statistic(tally, 0.05), statistic(tally, 0.001)
    if plain:
        assert 0 <= strict.low <= plain.low <= plain.value <= plain.high <= strict.high <= 1


@pytest.mark.slow
@pytest.mark.parametrize("truth", [0, 0.03, 0.10])
@pytest.mark.parametrize("sizes", [[150] * 2, [30] * 7, [1500] * 7, [30, 110, 400, 1500]])
def test_gap_coverage(sizes, truth):
    chances = np.linspace(0.85 - truth, 0.85, len(sizes))

    def draw(random):
        return intervals.gap(rates(random.binomial(sizes, chances), sizes))

    assert covered(draw, truth) >= 0.935


@pytest.mark.slow
@pytest.mark.parametrize("chances", [[0.5, 0.5, 0.5], [0.32, 0.36, 0.4]])
def test_ratio_coverage(chances):
    def draw(random):
        return intervals.ratio(rates(random.binomial(200, chances), [200] * 3))

    assert covered(draw, chances[0] / chances[-1]) >= 0.935


@pytest.mark.parametrize(("classes", "size", "recall"), [(2, 50, 0.6), (7, 30, 0.3), (50, 8, 0.05)])
def test_balanced_accuracy_coverage(classes, size, recall):
    def draw(random):
        return intervals.mean(rates(random.binomial(size, recall, classes), [size] * classes))

    assert covered(draw, recall) >= 0.935


@pytest.mark.slow
@pytest.mark.parametrize("extra", [0, 0.05])
def test_paired_coverage(extra):
    # Kept, lost, gained and never; the first group starts lowest and loses `extra` more.
    cells = np.array([[0.72 - extra, 0.03 + extra, 0.03, 0.22], *[[0.82, 0.03, 0.03, 0.12]] * 3])
    totals = [400] * 4

    def tallies(random):
        kept, lost, gained, _ = random.multinomial(400, cells).T
        return (
            rates(kept + lost, totals),
            rates(kept + gained, totals),
            changes(lost, gained, totals),
        )

    assert covered(lambda random: intervals.gap(tallies(random)[2]), extra, 600) >= 0.935
    assert covered(lambda random: intervals.loss(tallies(random)[2]), extra, 600) >= 0.935
    assert covered(lambda random: intervals.gap_change(*tallies(random)), extra, 600) >= 0.935


def test_gap_change_equals_its_definition():
    kept, lost, gained, n = np.array([[700, 820, 500], [150, 20, 30], [10, 25, 20], [1000] * 3])
    p0, p1 = (kept + lost + 1) / 1002, (kept + gained + 1) / 1002
    v0, v1, cov = p0 * (1 - p0) / 1002, p1 * (1 - p1) / 1002, ((kept + 0.5) / 1002 - p0 * p1) / 1002
    pairs = [np.eye(3)[i] - np.eye(3)[j] for i in range(3) for j in range(3) if i != j]

    def bound(c):
        return max(
            min(
                a @ p1 - b @ p0 + c * (a**2 @ v1 + b**2 @ v0 - 2 * a * b @ cov) ** 0.5
                for b in pairs
            )
            for a in pairs
        )

    found = intervals.gap_change(
        rates(kept + lost, n), rates(kept + gained, n), changes(lost, gained, n)
    )
    assert (found.low, found.high) == pytest.approx((bound(-2.3437), bound(2.3437)), abs=1e-5)


@pytest.mark.parametrize("paired", [False, True])
def test_design_effect_equals_its_definition(paired):
    random = np.random.default_rng(0)
    people = random.integers(0, 40, 300)
    outcome = (random.random(300) < random.random(40)[people]) - paired * (people % 3 == 0) * 1
    everyone = np.ones(300, bool)
    grouping = Grouping(("one",), np.zeros(300, int), people)
    design = grouping.tally(Outcomes(everyone, ~everyone, outcome, outcome, paired)).design

    m, x, p = np.bincount(people), np.bincount(people, outcome), outcome.mean()
    variance = 40 / 39 * ((x - p * m) ** 2).sum() / 300**2
    ratio = variance / ((np.abs(outcome).mean() - p**2) / 300)
    assert 1 < ratio < (m**2).sum() / 300
    assert design[0] == pytest.approx(ratio * (stats.t.ppf(0.975, 39) / 1.96) ** 2, rel=1e-4)


@pytest.mark.slow
def test_identities_restore_coverage():
    people = np.arange(4 * 100 * 18) // 18
    names, everyone = tuple("abcd"), np.ones(len(people), bool)

    def coverage(grouping):
        def draw(random):
            # A beta distribution with mean 0.85 and within-person correlation 0.3.
            chances = random.beta(0.85 * 7 / 3, 0.15 * 7 / 3, 400)[people]
            right = random.random(len(people)) < chances
            return intervals.gap(grouping.tally(certain(everyone, right)))

        return covered(draw, 0, 500)

    assert coverage(Grouping(names, people // 100, people)) >= 0.93
    assert coverage(Grouping(names, people // 100, None)) < 0.5

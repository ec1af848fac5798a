"""Each kernel against the plain torch operation that it stands for."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from snnaudit.compiling.vectors import ABREAST
from snnaudit.engine.kernels import cuts, dense_synapse, event_synapse
from snnaudit.engine.kernels.dense_synapse import DenseSynapse
from snnaudit.engine.kernels.elementwise import AddCounts, FastReadout
from snnaudit.engine.kernels.event_synapse import EventSynapse, FiringSynapse
from snnaudit.engine.kernels.firing import FastNeuron
from snnaudit.engine.kernels.geometry import Geometry
from snnaudit.engine.kernels.pooling import FastPool
from snnaudit.engine.kernels.products import SpikeProduct
from snnaudit.engine.kernels.table_synapse import TableSynapse
from snnaudit.hardware.chips.loihi2 import Loihi2Cell
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.neuron import ChipNeuron, Readout
from snnaudit.hardware.wiring import divided
from snnaudit.network import Axis, Dynamics, Neuron, Node, Spikes, Synapse

seeds = st.integers(0, 1000)


def whole(low, high, *shape):
    return torch.randint(low, high + 1, shape).float()


def in_any_layout(x, channels_last):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


def sides(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@pytest.fixture(autouse=True, scope="module")
def integers_at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_synapse, "MANY_WEIGHTS", 0)
        yield


def exactly(synapse, x):
    bias = None if synapse.bias is None else synapse.bias.double()
    return replace(synapse, weight=synapse.weight.double(), bias=bias)(x.double())


def event_driven(synapse, counts, steps=1, unit=1.0):
    spikes = Spikes(unit, max(int(counts.max()), 1))
    return EventSynapse(Geometry(synapse, counts.shape), spikes, steps)(counts.byte())


@settings(max_examples=150)
@given(
    rank=st.integers(0, 2),
    inputs=st.sampled_from([1, 8, 13, 64, 67, 130]),
    outputs=st.sampled_from([2, 11, 24, 47, 100]),
    geometry=st.tuples(sides(1, 4), sides(1, 3), sides(0, 2)),
    shape=st.tuples(st.integers(1, 5), st.integers(1, 3)),
    rate=st.sampled_from([0, 0.1, 0.6, 1]),
    peak=st.sampled_from([1, 4, 255]),
    step=st.sampled_from([0.5, 1, 4]),
    caches=st.sampled_from([1000, 32 << 10]),
    channels_last=st.booleans(),
    seed=seeds,
)
def test_events_give_exact_sums_where_float32_can_hold_them(
    rank, inputs, outputs, geometry, shape, rate, peak, step, caches, channels_last, seed
):
    torch.manual_seed(seed)
    (steps, images), (kernel, stride, padding) = shape, (sizes[:rank] for sizes in geometry)
    weight, bias = step * whole(-25, 25, outputs, inputs, *kernel), whole(-9, 9, outputs)
    synapse = Synapse(weight, bias, stride, padding, (1,) * rank)
    x = whole(1, peak, steps * images, inputs, *(5, 7)[:rank])
    x = in_any_layout(x * (torch.rand_like(x) < rate), channels_last)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_synapse, "PASS_BYTES", caches)
        patch.setattr(event_synapse, "BLOCK_BYTES", caches)
        # Every cut must be right, whether or not it is the cheapest.
        patch.setattr(cuts, "WORD_CYCLES", [0, 18, 1000][seed % 3])
        patch.setattr(cuts, "LASTING_PASSES", seed % 2)
        found = event_driven(synapse, x, steps, unit=0.25)
    assert torch.equal(found.double(), exactly(synapse, x / 4))


@pytest.mark.parametrize("weight", [127, 128, -128, -129, 32767, 32769, 2**16 + 1])
@pytest.mark.parametrize("peak", [1, 3])
def test_sums_beyond_16_bits_do_not_wrap(weight, peak):
    synapse = Synapse(torch.full((24, 64 if abs(weight) > 999 else 1024), float(weight)))
    synapse.weight[:, 0] = 1
    x = torch.full((4, synapse.fan_in), peak)
    assert torch.equal(event_driven(synapse, x, steps=2).double(), exactly(synapse, x))


def test_places_in_the_scan_may_pass_16_bits():
    torch.manual_seed(0)
    synapse = Synapse(whole(-9, 9, 24, 40, 3, 3) / 2, None, (1, 1), (1, 1))
    x = whole(0, 1, 4, 40, 33, 31)
    assert torch.equal(event_driven(synapse, x, steps=4).double(), exactly(synapse, x))


def test_the_tiles_for_avx512_are_right_on_any_processor(monkeypatch):
    monkeypatch.setattr(event_synapse, "TILE_WIDTHS", (64, 128))
    monkeypatch.setattr(dense_synapse, "GROUPS", {32: 6})
    torch.manual_seed(0)
    synapse, x = Synapse(whole(-9, 9, 250, 40)), whole(0, 1, 8, 40)
    assert torch.equal(event_driven(synapse, x, steps=4), synapse(x))
    assert torch.equal(DenseSynapse(Geometry(synapse, x.shape))(x), synapse(x))


def test_an_images_sums_do_not_depend_on_its_neighbours():
    torch.manual_seed(0)
    synapse = Synapse(torch.randn(48, 64, 3, 3), None, (1, 1), (1, 1))
    x = (torch.rand(4, 5, 64, 6, 6) < 0.4).float()
    together, alone = (event_driven(synapse, part.flatten(0, 1), 4) for part in (x, x[:, 3:4]))
    assert torch.equal(together[3::5], alone)


def test_a_linear_layer_takes_any_leading_axes():
    torch.manual_seed(0)
    synapse, x = Synapse(whole(-5, 5, 9, 16)), whole(0, 1, 2, 16, 3, 4).permute(3, 0, 2, 1)
    assert torch.equal(event_driven(synapse, x, steps=2), synapse(x))
    assert torch.equal(DenseSynapse(Geometry(synapse, x.shape))(x), synapse(x))


@settings(max_examples=100)
@given(
    rank=st.integers(0, 2),
    inputs=st.sampled_from([1, 3, 20]),
    outputs=st.sampled_from([1, 8, 13, 24, 37]),
    geometry=st.tuples(sides(1, 3), sides(1, 3), sides(0, 2), sides(1, 2)),
    images=st.integers(1, 3),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    seed=seeds,
)
def test_dense_sums_are_exact_where_float32_can_hold_them(
    rank, inputs, outputs, geometry, images, flags, seed
):
    torch.manual_seed(seed)
    (by_channel, in_bytes, channels_last), (kernel, *rest) = flags, (g[:rank] for g in geometry)
    groups = outputs if by_channel and rank and outputs >= 8 else 1
    weight = whole(-99, 99, outputs, 1 if groups > 1 else inputs, *kernel)
    synapse = Synapse(weight, whole(-9, 9, outputs), *rest, groups)
    x = in_any_layout(
        whole(0, 255, images, weight.shape[1] * groups, *(6, 7)[:rank]), channels_last
    )
    assert DenseSynapse.takes(synapse)
    found = DenseSynapse(Geometry(synapse, x.shape), 0.5)(x.byte() if in_bytes else x)
    assert torch.equal(found.double(), exactly(synapse, x / 2))


@settings(max_examples=100)
@given(
    rank=st.integers(0, 2),
    inputs=st.sampled_from([4, 8, 12, 40]),
    outputs=st.sampled_from([2, 8, 19, 24, 70]),
    geometry=st.tuples(sides(1, 3), sides(1, 3), sides(0, 2), sides(1, 2)),
    peak=st.integers(1, 4),
    step=st.sampled_from([0.5, 1, 4]),
    channels_last=st.booleans(),
    seed=seeds,
)
def test_tables_give_exact_sums_where_float32_can_hold_them(
    rank, inputs, outputs, geometry, peak, step, channels_last, seed
):
    torch.manual_seed(seed)
    kernel, *rest = (sizes[:rank] for sizes in geometry)
    synapse = Synapse(step * whole(-99, 99, outputs, inputs, *kernel), whole(-9, 9, outputs), *rest)
    x = in_any_layout(whole(0, peak, 3, inputs, *(6, 7)[:rank]), channels_last)
    layer = Geometry(synapse, x.shape), Spikes(0.25, peak)
    assert math.isfinite(TableSynapse.cycles(*layer))
    assert torch.equal(TableSynapse(*layer)(x.byte()).double(), exactly(synapse, x / 4))


@pytest.mark.parametrize("weight", [1023, 1025, -1023, -1025, 32769])
@pytest.mark.parametrize(("peak", "inputs"), [(1, 32), (4, 8)])
def test_tables_do_not_wrap_at_16_bits(weight, peak, inputs):
    synapse, x = Synapse(torch.full((32, inputs), float(weight))), torch.full((2, inputs), peak)
    found = TableSynapse(Geometry(synapse, x.shape), Spikes(peak=peak))(x.byte())
    assert torch.equal(found.double(), exactly(synapse, x))


def test_tables_take_bytes_at_any_address_and_read_no_row_past_their_last():
    synapse, x = Synapse(whole(-9, 9, 8, 4)), whole(0, 2, 1, 5)
    tables = TableSynapse(Geometry(synapse, (1, 4)), Spikes(peak=2))
    assert torch.equal(tables(x.byte()[:, 1:]), synapse(x[:, 1:]))
    assert torch.equal(tables(torch.full((1, 4), 255).byte()), synapse(torch.full((1, 4), 2.0)))


@pytest.mark.parametrize("varies", [(), (5, 1, 1), (7,), (5, 30, 7), (6, 1, 30, 1)], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("divisor", [1, 8])
def test_a_readout_in_one_pass_rounds_as_its_parts_do(varies, channels_last, divisor):
    x = in_any_layout(whole(-999, 999, 6, 5, 30, 7), channels_last)
    layout = Layout.split(x.shape, Axis(0, 3, 2), Axis(0, 2))
    cell = Loihi2Cell(1.0, *torch.tensor([4095.0, 4095, 2**17 - 1]).double())
    neuron = ChipNeuron(Dynamics(), 3, cell=cell, layout=layout)
    readout = Readout(neuron, 3.7, bias=torch.randn(varies))
    expected = readout(divided(x, divisor))
    torch.testing.assert_close(FastReadout(readout, divisor)(x), expected, rtol=0, atol=0)


@given(layouts=st.tuples(st.booleans(), st.booleans()), stride=st.integers(1, 2))
def test_counts_are_added_in_any_layout(layouts, stride):
    x, counts = map(in_any_layout, (torch.randn(2, 5, 3, 8), whole(0, 255, 2, 5, 3, 8)), layouts)
    x, counts = x[..., ::stride], counts[..., ::stride]
    assert torch.equal(AddCounts(0.3)(x, counts.byte()), x + counts * 0.3)


@given(
    sizes=st.tuples(st.integers(1, 9), st.integers(1, 140), st.sampled_from([8, 13])), seed=seeds
)
def test_a_product_of_spikes_equals_torchs(sizes, seed):
    torch.manual_seed(seed)
    rows, inner, columns = sizes
    first = (whole(0, 3, 2, 3, inner, rows) * whole(0, 1, 2, 3, inner, rows)).transpose(2, 3)
    second = whole(0, 99, 2, inner, 3, columns).transpose(1, 2)
    assert torch.equal(SpikeProduct(0.25)(first.byte(), second), first / 4 @ second)


NEURONS = {
    "integrating": Dynamics(),
    "leaky, strict": Dynamics(decay=0.5, fires=">"),
    "resting": Dynamics(decay=0.9, gain=0.3, drift=-0.03, reset_value=-0.3, initial=-0.3),
    "subtracting": Dynamics(decay=0.75, threshold=0.5, reset="subtract", spike_size=2.0),
    "never reset": Dynamics(decay=0.5, reset="none"),
    "late subtraction": Dynamics(
        decay=0.5, fires=">", reset="subtract", reset_timing="after_input"
    ),
    "late zero": Dynamics(decay=0.5, reset_timing="after_input"),
    "zero before the leak": Dynamics(decay=0.5, fires=">", reset_timing="before_leak"),
    "with a current": Dynamics(decay=0.8, current_decay=0.6, fires=">"),
    "many spikes": Dynamics(fires="floor", threshold=0.375, reset="subtract", floor=-1.0),
    "quantiser": Dynamics(decay=0, fires="round", max_spikes=2, spike_size=0.25, reset="none"),
    "by channel": Dynamics(
        decay=torch.linspace(0, 1, 5).view(5, 1, 1), threshold=torch.arange(1, 8) / 4, fires=">"
    ),
}


@pytest.mark.parametrize("name", NEURONS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_the_fused_neuron_gives_the_same_spikes_ties_included(name, channels_last):
    torch.manual_seed(0)
    neuron = Neuron(NEURONS[name], steps=6, keeps_state=False)
    x = whole(-8, 20, 6 * 4, 5, 9, 7) / 8
    x[:, :, :3] = 2 * torch.randn(24, 5, 3, 7)
    x = in_any_layout(x, channels_last)
    assert FastNeuron.takes(neuron, x.shape)
    assert torch.equal(FastNeuron(neuron)(x).spikes, neuron(x).spikes)
    counts = FastNeuron(neuron, in_bytes=True)(x).spikes
    assert counts.dtype == torch.uint8
    assert torch.equal(counts * NEURONS[name].spike_size, neuron(x).spikes)
    repeated = neuron(x[:4].repeat(6, 1, 1, 1)).spikes
    assert repeated.any()
    assert torch.equal(FastNeuron(neuron, constant_input=True)(x[:4]).spikes, repeated)


@pytest.mark.parametrize("neurons", [1, ABREAST - 1, ABREAST, ABREAST + 1, 2 * ABREAST - 1])
def test_the_fused_neuron_takes_any_layer_that_fills_a_vector(neurons):
    dynamics = Dynamics(decay=torch.rand(neurons), threshold=0.5)
    neuron, x = Neuron(dynamics, steps=3, keeps_state=False), torch.rand(3, neurons)
    assert FastNeuron.takes(neuron, x.shape) == (neurons >= ABREAST)
    if neurons >= ABREAST:
        assert torch.equal(FastNeuron(neuron)(x).spikes, neuron(x).spikes)


@pytest.mark.parametrize(("outputs", "images"), [(8, 1), (8, 7), (13, 3), (70, 2)])
def test_a_synapse_fires_blocks_of_any_size(outputs, images, monkeypatch):
    monkeypatch.setattr(event_synapse, "BLOCK_BYTES", 300)
    monkeypatch.setattr(cuts, "LASTING_PASSES", 0)
    synapse, x = Synapse(whole(-4, 5, outputs, 40) / 4), whole(0, 1, 3 * images, 40)
    neuron = Neuron(Dynamics(decay=0.5), steps=3, keeps_state=False)
    events = EventSynapse(Geometry(synapse, x.shape), Spikes(peak=1), steps=3)
    fused = FiringSynapse(events, FastNeuron(neuron, in_bytes=True).constants())
    assert torch.equal(fused(x.byte()).spikes.float(), neuron(synapse(x)).spikes)


@given(
    operation=st.sampled_from([functional.max_pool2d, functional.avg_pool2d]),
    kernel=sides(2, 3),
    options=st.fixed_dictionaries(
        {"stride": sides(1, 3), "padding": sides(0, 1), "ceil_mode": st.booleans()}
    ),
    channels=st.sampled_from([5, 19]),
    seed=seeds,
)
def test_pooling_equals_torchs(operation, kernel, options, channels, seed):
    torch.manual_seed(seed)
    x = whole(-9, 9, 2, channels, 8, 7)
    expected = operation(x, kernel, **options)
    fast = FastPool.of(Node(operation, (None, kernel), options, shape=tuple(expected.shape)))
    if fast is None:
        assert operation is functional.avg_pool2d and options["ceil_mode"]
    else:
        assert torch.equal(fast(x), expected)
        counts = fast((x + 9).byte()) / (fast.divisor or 1)
        assert torch.equal(counts, operation(x + 9, kernel, **options))

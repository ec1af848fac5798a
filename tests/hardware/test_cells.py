from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from snnaudit.hardware.cell import FloatCell, Register
from snnaudit.hardware.chips.chip import exact
from snnaudit.hardware.chips.loihi2 import Loihi2Cell
from snnaudit.hardware.chips.spinnaker import (
    ONE,
    SpinnakerCell,
    decay_of,
    multiply,
    ring_buffer_shift,
    time_constant,
)
from snnaudit.hardware.layers import READOUT
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.neuron import ChipNeuron, Readout
from snnaudit.hardware.rounding import wrap
from snnaudit.network import Axis, Dynamics
from tests.hardware.cells import IMAGES, LAYOUT, NEURONS, STEPS, Trial

INT32 = st.integers(-(2**31), 2**31 - 1)


def test_the_loihi2_neuron_reproduces_the_chips_recording(third_party):
    spikes_in, voltage, spikes = np.loadtxt(
        third_party("loihi2") / "lif_lava_loihi_fixed.csv", delimiter=",", unpack=True
    )
    steps = len(spikes)
    cell = Loihi2Cell(1.0, du=exact(4095), dv=exact(163), vth=exact(25))
    layout = Layout.split((steps, 1), Axis(0, steps), None)
    # The synapse, of weight 10, delivers a step late.
    x = torch.tensor(10 * np.roll(spikes_in, 1))[:, None]
    firing = ChipNeuron(Dynamics(), steps, cell=cell, layout=layout)(x, offset=exact(0))
    assert firing.spikes.flatten().tolist() == spikes.tolist()
    assert spikes.sum() == 4
    # While it spikes the chip reports 128, where Lava has 0, with no later effect.
    assert firing.membrane.flatten().tolist() == np.where(spikes, 0, voltage).tolist()


def test_spinnaker_decays():
    decays = decay_of(time_constant(exact([0, 0.25, 0.5, 0.75, 0.9, 0.95, 1])))
    assert decays.tolist() == [0, 8192, 16384, 24576, 29491, 31130, 32766]


def test_a_longer_time_constant_than_the_longest_would_let_no_input_in():
    assert decay_of(time_constant(exact(1)) + 1) == ONE


@pytest.mark.parametrize(
    ("largest_sum", "shift"), [(0, 0), (0.99, 0), (1, 1), (1.5, 1), (2, 2), (255.9, 8), (256, 9)]
)
def test_ring_buffer_shift(largest_sum, shift):
    assert ring_buffer_shift(largest_sum) == shift


@given(INT32, INT32)
def test_fixed_point_products_are_exact_at_any_size(x, y):
    assert int(multiply(exact(x), exact(y))) == x * y >> 15
    assert int(wrap(multiply(exact(x), exact(y)), 32)) == ((x * y >> 15) + 2**31) % 2**32 - 2**31


@pytest.mark.parametrize("chip", ["loihi2", "spinnaker"])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), bits=st.none() | st.integers(2, 24), tame=st.booleans())
def test_the_kernel_equals_the_torch_form(chip, seed, bits, tame):
    trial = Trial(chip, seed)
    if tame:
        trial.x[:, 1:] = trial.x[:, 1:] % 1999 - 999
        trial.offset = trial.offset[:1, :1] % 99_999 / 7
        # No current, or R = 1: the kernel's short way.
        cell = trial.cell
        plain = {"du": exact(4095)} if chip == "loihi2" else {"cm": cell.tau_m}
        trial.cell = replace(cell, **plain)
    register = bits and Register.of(trial.cell, bits)
    fast, plain = (trial.replay(form, register=register) for form in ("replay_compiled", "replay"))
    for ours, reference in zip(fast[:3], plain[:3], strict=True):
        assert torch.equal(ours.double(), reference.double())
    torch.testing.assert_close(fast.counts, plain.counts, rtol=0, atol=0)


@pytest.mark.parametrize("chip", ["loihi2", "spinnaker"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_short_way_ends_before_anything_can_overflow(chip, sign):
    """One neuron in each image, whose input and bias are near a power of two for many steps."""
    sizes = (2 ** torch.arange(8, 25)[:, None] + torch.tensor([-1, 0])).flatten()
    x, offset = (sign * part.float() for part in torch.cartesian_prod(sizes, 128 * sizes).T)
    cell = Loihi2Cell(1.0, du=exact(4095), dv=exact(0), vth=exact(2**17 - 1))
    if chip == "spinnaker":
        cell = SpinnakerCell(1.0, exact(3 * ONE), exact(3 * ONE), exact(2**31 - 1), (7, 7), 128)
    steps, images = 24, len(x)
    turns = torch.where(torch.arange(steps) < 20, 1, -1).view(-1, 1, 1)
    layout = Layout.split((steps * images, 1), Axis(0, steps, images), Axis(0, images))
    neuron = ChipNeuron(Dynamics(), steps, cell=cell, layout=layout)
    rows = (turns * x[:, None], turns * offset[:, None], None, None)
    fast, plain = neuron.replay_compiled(layout, *rows), neuron.replay(layout, *rows)
    torch.testing.assert_close(fast, plain, rtol=0, atol=0, check_dtype=False)
    assert 0 < sum(plain.counts).count_nonzero() < images


def test_a_sum_too_long_for_float32_keeps_its_last_bit():
    """As where the buffer of one sign is shifted far more than the other."""
    cell = SpinnakerCell(1.0, exact(2048), exact(2048), exact(2**31 - 1), (10, 0), 1)
    neuron = ChipNeuron(Dynamics(), cell=cell, layout=Layout.split((1, 1), None, None))
    assert neuron(exact([[2**25 - 1]]), offset=exact(0)).membrane.item() == 2**25 - 1


@pytest.mark.parametrize("neurons", [1, 3, 33, 47])
def test_each_event_counts_once_in_a_layer_of_any_size(neurons):
    layout = Layout.split((3 * 2, neurons), Axis(0, 3, 2), Axis(0, 2))
    cell = Loihi2Cell(1.0, du=exact(4095), dv=exact(0), vth=exact(2**17 - 1))
    neuron = ChipNeuron(Dynamics(), 3, cell=cell, layout=layout)
    calm, wild = (top * torch.randn(3, 2, neurons).round() for top in (9, 10**5))
    # The calm way, once it has failed, is not tried again.
    for x in (calm, wild, calm):
        for offset in (torch.full((1, 1, 1), 1e6), 10 * x[:1], 10 * x[:, :1]):
            rows = (layout, x, offset, None, None)
            fast, plain = neuron.replay_compiled(*rows), neuron.replay(*rows)
            torch.testing.assert_close(fast, plain, rtol=0, atol=0, check_dtype=False)


def test_the_kernel_rounds_loihi2_biases_as_the_torch_form_does_at_every_edge():
    edges = exact([0, 0.5, 1.5, 2047.5, 2048.5, 4094.5, 4095, 4095.5, 4096, 4096.5, 4097, 1e30])
    edges = torch.outer(2.0 ** torch.arange(10), torch.cat([edges, -edges])).flatten()
    offset = torch.cat([edges, edges.nextafter(0 * edges), edges.nextafter(2 * edges)])
    layout = Layout.split((len(offset), 1), None, Axis(0, len(offset)))
    cell = Loihi2Cell(1.0, du=exact(4095), dv=exact(0), vth=exact(2**17 - 1))
    firing = ChipNeuron(Dynamics(), cell=cell, layout=layout)(None, offset=offset[:, None])
    bias, clipped = cell.load(offset)
    assert torch.equal(firing.membrane.flatten(), bias)
    assert torch.equal(firing.saturations, clipped.long())


@pytest.mark.parametrize("fires", [">", ">="])
@pytest.mark.parametrize("reset", ["value", "subtract"])
@pytest.mark.parametrize("bits", [3, 12])
def test_the_float_kernel_equals_the_torch_form(fires, reset, bits):
    torch.manual_seed(0)
    thresholds = torch.randint(1, 30, (NEURONS,)).double()
    dynamics = Dynamics(decay=0.7, drift=1.0, threshold=thresholds, fires=fires, reset=reset)
    cell = FloatCell(3.3, dynamics)
    neuron = ChipNeuron(
        dynamics, STEPS, False, cell=cell, layout=LAYOUT, register=Register.of(cell, bits)
    )
    x = torch.randint(-40, 40, (STEPS, IMAGES, NEURONS)).float()
    offset = torch.randn(1, IMAGES, NEURONS).clamp(min=0)
    fast, plain = (
        form(LAYOUT, x, offset, None, None) for form in (neuron.replay_compiled, neuron.replay)
    )
    assert torch.equal(fast.spikes.float(), plain.spikes)
    torch.testing.assert_close(fast.counts, plain.counts, rtol=0, atol=0)


def test_channels_last_input_gives_the_same_spikes_in_the_same_memory_order():
    torch.manual_seed(0)
    x = torch.randint(-50, 90, (8, 5, 3, 4)).float()
    vth = torch.arange(5.0).view(5, 1, 1) * 20
    cell = Loihi2Cell(64.0, du=exact(2000), dv=exact(900), vth=vth)
    layout = Layout.split(x.shape, Axis(0, 4, 2), Axis(0, 2))
    neuron, offset = ChipNeuron(Dynamics(), 4, cell=cell, layout=layout), torch.rand(2, 5, 3, 4)
    last = neuron(x.contiguous(memory_format=torch.channels_last), offset=offset).spikes
    assert torch.equal(last, neuron(x, offset=offset).spikes)
    assert last.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("chip", ["loihi2", "spinnaker"])
@pytest.mark.parametrize("varies", [(), (7, 1, 1), (1, 1, 19), (7, 23, 19), (2, 7, 1, 1)], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_biases_and_registers_that_repeat_reach_the_right_neurons(chip, varies, channels_last):
    torch.manual_seed(0)
    x = torch.randint(-50, 90, (6, 7, 23, 19)).float()
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    levels = torch.randint(20, 99, (7, 1, 1)).double()
    cell = Loihi2Cell(64.0, du=exact(4095), dv=exact(900), vth=levels)
    if chip == "spinnaker":
        cell = SpinnakerCell(8.0, exact(3 * ONE), exact(3 * ONE), 2 * levels, (3, 3), 8)
    layout = Layout.split(x.shape, Axis(0, 3, 2), Axis(0, 2))
    neuron = ChipNeuron(Dynamics(), 3, cell=cell, layout=layout)
    offset = 30 * torch.randn(varies)
    offset.view(-1)[0] = 1e9 if varies else 5
    fast = neuron(x, offset=offset)
    plain = neuron.replay(layout, layout.rows(x), layout.rows(offset), None, None)
    assert 0 < fast.spikes.mean() < 1
    assert torch.equal(fast.spikes, layout.restore(plain.spikes))
    torch.testing.assert_close(list(fast[3:]), plain.counts, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("cell", "largest"),
    [
        (Loihi2Cell(1.0, du=exact(4095), dv=exact(4095), vth=exact(2**17 - 1)), 2**15 - 1),
        (SpinnakerCell(1.0, exact(2048), exact(2048), exact(2**31 - 1), (9, 9), 512), 2**21 - 1),
    ],
    ids=["loihi2", "spinnaker"],
)
def test_a_readout_that_holds_its_sums_need_not_be_run(cell, largest):
    assert cell.holds(largest) and not cell.holds(largest + 1)
    torch.manual_seed(0)
    x = torch.randint(-largest, largest + 1, (STEPS * IMAGES, NEURONS)).float()
    x[:, :700] = largest * x[:, :700].sign()
    neuron = ChipNeuron(READOUT, cell=cell, layout=LAYOUT)
    short, long = (Readout(neuron, 3.7, lossless)(x) for lossless in (True, False))
    torch.testing.assert_close(short, long, rtol=0, atol=0)


def test_loihi2_biases_keep_thirteen_bits_and_saturate():
    cell = Loihi2Cell(1.0, exact(0), exact(0), exact(0))
    bias, clipped = cell.load(exact([4095, 4097, 8195, -524288, 600000]))
    assert bias.tolist() == [4095, 4096, 8196, -524288, 4095 * 128]
    assert clipped.tolist() == [False, False, False, False, True]


def test_a_register_has_half_of_its_bits_below_the_threshold():
    cell = FloatCell(1.0, Dynamics(threshold=16.0))
    kept, saturated = Register.of(cell, 4).store(exact([3.9, -5, 15, -100]))
    assert kept.tolist() == [0, -4, 12, -28]
    assert saturated.tolist() == [False, False, False, True]
    assert Register.of(replace(cell, dynamics=Dynamics()), 16) == Register(2**-8, 128 - 2**-8)

"""Each kernel against the plain torch operation that it stands for."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from snnaudit.engine.kernels import synapse as synapse_kernels
from snnaudit.engine.kernels.firing import FastNeuron
from snnaudit.engine.kernels.pooling import FastPool
from snnaudit.engine.kernels.synapse import EventSynapse
from snnaudit.network import Dynamics, Neuron, Node, Synapse

seeds = st.integers(0, 1000)


def whole(low, high, *shape):
    return torch.randint(low, high + 1, shape).float()


def in_any_layout(x, channels_last):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


def sides(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=80)
@given(
    rank=st.integers(0, 2),
    inputs=st.sampled_from([8, 13, 24, 64]),
    outputs=st.sampled_from([8, 11, 16, 37, 64, 100]),
    geometry=st.tuples(sides(1, 4), sides(1, 3), sides(0, 2)),
    images=st.integers(1, 4),
    rate=st.sampled_from([0, 0.1, 1]),
    small_cache=st.booleans(),
    channels_last=st.booleans(),
    seed=seeds,
)
def test_events_give_the_exact_sums_of_whole_weights(
    rank, inputs, outputs, geometry, images, rate, small_cache, channels_last, seed
):
    torch.manual_seed(seed)
    kernel, stride, padding = (sizes[:rank] for sizes in geometry)
    weight, bias = whole(-254, 254, outputs, inputs, *kernel), whole(-9, 9, outputs)
    synapse = Synapse(weight, bias, stride, padding, (1,) * rank)
    x = whole(1, 4, images, inputs, *(5, 7)[:rank])
    x = in_any_layout(x * (torch.rand_like(x) < rate), channels_last)
    with pytest.MonkeyPatch.context() as patch:
        if small_cache:
            patch.setattr(synapse_kernels, "CACHE_BYTES", 1000)
        # The widest tile is for AVX-512, but must be right on any processor.
        patch.setattr(synapse_kernels, "TILE_WIDTHS", (8, 16, 32, 64))
        fast = EventSynapse(synapse, x.shape)
    exact = Synapse(weight.double(), bias.double(), stride, padding)(x.double())
    assert torch.equal(fast(x).double(), exact)


def test_an_images_sums_do_not_depend_on_its_neighbours():
    torch.manual_seed(0)
    synapse = Synapse(torch.randn(40, 24, 3, 3), None, (1, 1), (1, 1))
    x = (torch.rand(5, 24, 6, 6) < 0.2).float()
    together, alone = (EventSynapse(synapse, part.shape)(part) for part in (x, x[3:4]))
    assert torch.equal(together[3], alone[0])


def test_a_linear_layer_takes_any_leading_axes():
    torch.manual_seed(0)
    synapse, x = Synapse(whole(-5, 5, 9, 16)), whole(0, 1, 2, 16, 3, 4).permute(3, 0, 2, 1)
    assert torch.equal(EventSynapse(synapse, x.shape)(x), synapse(x))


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
    assert FastNeuron.takes(neuron)
    assert torch.equal(FastNeuron(neuron)(x).spikes, neuron(x).spikes)
    repeated = neuron(x[:4].repeat(6, 1, 1, 1)).spikes
    assert repeated.any()
    assert torch.equal(FastNeuron(neuron, constant_input=True)(x[:4]).spikes, repeated)


@given(
    operation=st.sampled_from([functional.max_pool2d, functional.avg_pool2d]),
    kernel=sides(2, 3),
    options=st.fixed_dictionaries(
        {"stride": sides(1, 3), "padding": sides(0, 1), "ceil_mode": st.booleans()}
    ),
    seed=seeds,
)
def test_pooling_equals_torchs(operation, kernel, options, seed):
    torch.manual_seed(seed)
    x = whole(-9, 9, 2, 5, 8, 7)
    expected = operation(x, kernel, **options)
    fast = FastPool.of(Node(operation, (None, kernel), options, shape=tuple(expected.shape)))
    if fast is None:
        assert operation is functional.avg_pool2d and options["ceil_mode"]
    else:
        assert torch.equal(fast(x), expected)

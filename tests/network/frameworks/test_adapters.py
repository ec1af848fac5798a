"""Each adapter against its framework's own neuron, step by step in float64."""

import itertools

import norse.torch as norse
import pytest
import sinabs.activation as rules
import sinabs.layers as sl
import snntorch as snn
import torch
from norse.torch.functional.reset import reset_subtract
from spikingjelly.activation_based import neuron as sj
from spikingjelly.activation_based import surrogate
from torch import Tensor, nn

from snnaudit.network import frameworks
from snnaudit.network.graph import leaves
from snnaudit.network.precision import Float64, float64_copy

T, B, N = 24, 6, 5
EACH = torch.linspace(0.5, 1, N)
RESETS = ("subtract", "zero", "none")


def drive():
    """Multiples of a quarter, so that membranes often equal the threshold."""
    seeded = torch.Generator().manual_seed(0)
    return torch.randint(-3, 9, (T, B, N), generator=seeded).double() / 4


def assert_same(layer, run):
    original, twin = float64_copy(layer), float64_copy(layer)
    with Float64().active():
        twin.forward = frameworks.adapt(twin)
        assert twin.forward is not None
        expected, found = (leaves(run(module, drive()), Tensor) for module in (original, twin))
    assert len(expected[0].unique()) > 1
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)


def stepwise(layer, x):
    results = [layer(now) for now in x]
    return [torch.stack(part) for part in zip(*(leaves(r, Tensor) for r in results), strict=True)]


SNNTORCH = {
    "Leaky": lambda **o: snn.Leaky(0.5, **o),
    "Leaky, learnt": lambda **o: snn.Leaky(EACH * 1.2, EACH, learn_beta=True, **o),
    "Leaky, at once": lambda **o: snn.Leaky(0.5, reset_delay=False, graded_spikes_factor=2.0, **o),
    "Leaky, own surrogate": lambda **o: snn.Leaky(0.5, spike_grad=lambda u: (u >= 0).float(), **o),
    "Synaptic": lambda **o: snn.Synaptic(0.5, 0.5, **o),
    "Synaptic, at once": lambda **o: snn.Synaptic(EACH / 2, 0.5, reset_delay=False, **o),
    "Lapicque": lambda **o: snn.Lapicque(R=2.0, C=1.0, time_step=0.5, **o),
    "RLeaky": lambda **o: snn.RLeaky(0.5, linear_features=N, **o),
    "RLeaky, one to one": lambda **o: snn.RLeaky(0.5, V=-0.5, all_to_all=False, **o),
    "RSynaptic": lambda **o: snn.RSynaptic(0.25, 0.5, linear_features=N, **o),
}


@pytest.mark.parametrize(("name", "reset"), list(itertools.product(SNNTORCH, RESETS)))
def test_snntorch(name, reset):
    def by_hand(layer, x):
        state, results = leaves(layer.reset_mem(), Tensor), []
        for now in x:
            results.append(layer(now, *state))
            state = results[-1][-len(state) :]
        return [torch.stack(part) for part in zip(*results, strict=True)]

    assert_same(SNNTORCH[name](reset_mechanism=reset), by_hand)
    assert_same(SNNTORCH[name](reset_mechanism=reset, init_hidden=True), stepwise)


@pytest.mark.parametrize("v_reset", [0.0, -0.25, None])
@pytest.mark.parametrize(
    "make",
    [
        sj.IFNode,
        sj.LIFNode,
        lambda **o: sj.LIFNode(4.0, decay_input=False, **o),
        sj.ParametricLIFNode,
        lambda **o: sj.ParametricLIFNode(3.0, decay_input=False, v_threshold=0.7, **o),
    ],
)
def test_spikingjelly(make, v_reset):
    assert_same(make(v_reset=v_reset), lambda layer, x: [*stepwise(layer, x), layer.v])
    assert_same(
        make(v_reset=v_reset, step_mode="m", store_v_seq=True),
        lambda layer, x: [layer(x[:9]), layer(x[9:]), layer.v_seq, layer.v],
    )


FAST = {"tau_mem_inv": torch.tensor(500.0), "v_leak": torch.tensor(0.125)}
LIF = norse.LIFParameters(**FAST, v_reset=torch.tensor(-0.25))


@pytest.mark.parametrize(
    "cell",
    [
        norse.LIFCell(),
        norse.LIFCell(norse.LIFParameters(tau_mem_inv=EACH * 300, v_th=EACH, method="tanh")),
        norse.LIFRecurrentCell(N, 4, LIF),
        norse.LIFBoxCell(norse.LIFBoxParameters(**FAST, reset_method=reset_subtract)),
        norse.IAFCell(),
        norse.LICell(),
        norse.LIBoxCell(),
        norse.LILinearCell(N, 4),
    ],
    ids=lambda cell: type(cell).__name__,
)
def test_norse_cells(cell):
    def run(layer, x):
        outputs, state = [], None
        for now in x:
            output, state = layer(now, state)
            outputs.append(output)
        return [torch.stack(outputs), state.v, getattr(state, "i", None)]

    assert_same(cell, run)


@pytest.mark.parametrize(
    "sequence",
    [norse.LIF(LIF), norse.LIFRecurrent(N, 4, LIF), norse.LI(), norse.IAF()],
    ids=lambda layer: type(layer).__name__,
)
def test_norse_sequences(sequence):
    def run(layer, x):
        early, state = layer(x[:9])
        late, state = layer(x[9:], state)
        return [early, late, state.v]

    assert_same(sequence, run)


@pytest.mark.parametrize(
    "layer",
    [
        sl.IAF(),
        sl.IAF(spike_threshold=EACH, min_v_mem=-0.25, tau_syn=2.0),
        sl.IAF(spike_fn=rules.SingleSpike, reset_fn=rules.MembraneReset()),
        sl.IAF(spike_threshold=0.25, spike_fn=rules.MaxSpike(2), reset_fn=rules.MembraneReset()),
        sl.LIF(tau_mem=EACH * 3),
        sl.LIF(tau_mem=3.0, tau_syn=2.0, train_alphas=True, norm_input=False),
        sl.IAFRecurrent(nn.Linear(N, N)),
        sl.ExpLeak(tau_mem=4.0),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_sinabs(layer):
    def run(layer, x):
        parts = x.transpose(0, 1).split([9, 1, T - 10], 1)
        if hasattr(layer, "rec_connect"):
            parts = [torch.cat(parts, 1)]
        return [*map(layer, parts), layer.v_mem, layer.i_syn]

    assert_same(layer, run)


class Renamed(sj.LIFNode):
    def __init__(self):
        super().__init__(tau=3.0)


class Altered(snn.Leaky):
    def fire(self, mem):
        return super().fire(mem * 2)


def test_a_subclass_that_only_sets_options_is_recognised():
    assert frameworks.adapt(Renamed()).dynamics.gain == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "layer",
    [
        Altered(0.5),
        snn.Leaky(0.5, state_quant=torch.round),
        snn.Leaky(0.5, spike_grad=torch.sigmoid),
        snn.Alpha(0.9, 0.5),
        sj.LIFNode(surrogate_function=surrogate.Sigmoid(spiking=False)),
        sj.QIFNode(),
        norse.LIFAdExCell(),
        norse.LIFCell(norse.LIFParameters(method="adjoint")),
        sl.IAF(reset_fn=rules.MembraneReset(0.5)),
        sl.IAF(reset_fn=rules.MembraneSubtract(0.5)),
        sl.ALIF(tau_mem=2.0, tau_adapt=3.0),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_what_cannot_be_stated_exactly_is_left_unrecognised(layer):
    assert frameworks.adapt(layer) is None

import copy
import math

import pytest
import torch

from snnaudit.zoo.blocks import Unit
from snnaudit.zoo.neurons import IF, LIF, PLIF, TLIF, HalfUpQuantiser, Quantiser

STEPS = 4
FUSED = {
    "if": lambda: IF(STEPS),
    "lif": lambda: LIF(STEPS),
    "lif-half": lambda: LIF(STEPS, threshold=0.5),
    "tlif": lambda: TLIF(STEPS),
    "quantiser": lambda: Quantiser(4),
}
EVERY = FUSED | {"plif": lambda: PLIF(STEPS), "half-up": lambda: HalfUpQuantiser(4)}
PRECISIONS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gradient(neuron, x, weights=1.0):
    x = x.clone().requires_grad_()
    return torch.autograd.grad((neuron(x) * weights).sum(), x)[0]


def sigmoid_slope(u):
    return 4 * torch.sigmoid(4 * u) * (1 - torch.sigmoid(4 * u))


@PRECISIONS
@pytest.mark.parametrize(
    ("neuron", "formula"),
    [
        (IF(1), lambda x: 1 / (1 + (math.pi * (x - 1)) ** 2)),
        (LIF(1), lambda x: sigmoid_slope(x / 2 - 1) / 2),
        (LIF(1, threshold=0.5), lambda x: sigmoid_slope(x / 2 - 0.5) / 2),
        (PLIF(1), lambda x: sigmoid_slope(x / 2 - 1) / 2),
        (TLIF(1), lambda x: (1 - (x - 1).abs()).clamp(min=0)),
        (Quantiser(4), lambda x: ((x >= 0) & (x <= 4)) / 4),
        (HalfUpQuantiser(4), lambda x: ((x > 0) & (x < 4)) / 4),
    ],
)
def test_surrogate_gradients_follow_their_formulas(neuron, formula, dtype):
    x = (torch.arange(-160, 161, dtype=dtype) / 8).reshape(1, -1)
    torch.testing.assert_close(gradient(neuron, x), formula(x).to(dtype), atol=2e-6, rtol=0)


@PRECISIONS
def test_only_the_tet_neuron_learns_through_its_reset(dtype):
    x = torch.tensor([[1.25], [0.75]], dtype=dtype)
    second_spike = torch.tensor([[0.0], [1.0]], dtype=dtype)
    # ds₂/dx₁ = slope(0.75) · decay · (1 − s₁ − h₁·slope(1.25))
    expected = 0.75 * 0.5 * (0 - 1.25 * 0.75)
    assert gradient(TLIF(2), x, second_spike)[0].item() == pytest.approx(expected, abs=1e-6)
    assert gradient(IF(2), x, second_spike)[0].item() == 0


@PRECISIONS
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("neuron", "inputs", "outputs"),
    [
        (IF(1), [0.99, 1], [0, 1]),
        (LIF(1), [1.99, 2], [0, 1]),
        (TLIF(1), [1, 1.01], [0, 1]),
        (Quantiser(4), [-1, 0.5, 1.5, 2.5, 9], [0, 0, 0.5, 0.5, 1]),
        (HalfUpQuantiser(4), [-1, 0.5, 1.5, 2.5, 9], [0, 0.25, 0.5, 0.75, 1]),
    ],
)
def test_ties(neuron, inputs, outputs, training, dtype):
    assert neuron.train(training)(torch.tensor([inputs], dtype=dtype)).tolist() == [outputs]


@PRECISIONS
@pytest.mark.parametrize("name", EVERY)
def test_training_and_evaluation_fire_alike(name, dtype):
    neuron, x = EVERY[name](), 1 + 2 * torch.randn(STEPS * 3, 5, 4, 4, dtype=dtype)
    assert torch.equal(neuron.train()(x), neuron.eval()(x))


@pytest.mark.parametrize("shape", [(STEPS * 3, 7), (STEPS * 3, 5, 4, 3), (STEPS * 2, 2, 9, 1)])
@pytest.mark.parametrize("name", FUSED)
def test_the_fused_gradient_is_the_stepwise_one(name, shape):
    neuron, x, weights = FUSED[name](), 1 + 2 * torch.randn(shape), torch.randn(shape)
    expected = gradient(neuron.stepwise, x, weights)
    torch.testing.assert_close(gradient(neuron.fused, x, weights), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("first_layer", [False, True])
@pytest.mark.parametrize("name", FUSED)
def test_a_fused_unit_learns_as_batchnorm_and_neurons_do_in_float64(name, first_layer):
    neuron = FUSED[name]()
    fused = Unit(3, 5, 3, neuron, bias=True, repeats=neuron.steps if first_layer else 1)
    torch.nn.init.uniform_(fused.norm.weight, -2, 2)
    torch.nn.init.normal_(fused.norm.bias, 0.5)
    plain, x = copy.deepcopy(fused).double(), torch.randn(STEPS * 2, 3, 6, 5)
    weights = torch.randn(len(x) * fused.repeats, 5, 6, 5)
    results = []
    for unit, inputs in ((fused, x), (plain, x.double())):
        by_input = gradient(unit, inputs, weights)
        spikes = unit(inputs)
        by_parameters = torch.autograd.grad((spikes * weights).sum(), list(unit.parameters()))
        results.append([spikes, by_input, *by_parameters, *unit.buffers()])
    torch.testing.assert_close(*results, check_dtype=False, atol=1e-4, rtol=1e-4)
    assert 0 < results[0][0].mean() < 1


@pytest.mark.parametrize("kind", ["IF", "LIF", "PLIF"])
def test_gradients_through_time_equal_spikingjellys(kind):
    jelly = pytest.importorskip("spikingjelly.activation_based.neuron")
    from spikingjelly.activation_based.surrogate import ATan, Sigmoid

    ours, node, surrogate = {
        "IF": (IF, jelly.IFNode, ATan(2.0)),
        "LIF": (LIF, jelly.LIFNode, Sigmoid(4.0)),
        "PLIF": (PLIF, jelly.ParametricLIFNode, Sigmoid(4.0)),
    }[kind]
    theirs = node(surrogate_function=surrogate, detach_reset=True, step_mode="m")
    x, weights = 1 + 2 * torch.randn(STEPS, 3, 50), torch.randn(STEPS, 3, 50)
    found = gradient(ours(STEPS), x.flatten(0, 1), weights.flatten(0, 1))
    torch.testing.assert_close(found, gradient(theirs, x, weights).flatten(0, 1))

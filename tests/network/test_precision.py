"""Passes in float64: their quicker forms, and what they leave of torch's settings."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from snnaudit import SnnauditError
from snnaudit.network import Dynamics, Neuron, capture, quick, run
from snnaudit.network.precision import Float64
from snnaudit.network.tracing import record
from tests.network.models import MultiStep, built, pictures
from tests.network.test_spellings import Parts, before, between, captured


def test_the_default_type_and_the_generator_are_restored():
    def seeding(x):
        assert torch.ones(1).element_size() == 8
        torch.manual_seed(3)
        return x

    model, images = Parts(before(seeding)), pictures(3)
    state = torch.get_rng_state()
    capture(model, images)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.ones(1).dtype == torch.float32
    assert torch.get_default_dtype.__module__ == torch.FloatTensor.__module__ == "torch"


@pytest.mark.parametrize(
    "branch",
    [
        lambda x: x if x.dtype == torch.float32 else x.float() / 255,
        lambda x: x if x.type() == "torch.FloatTensor" else x.float() / 255,
        lambda x: x + 1e6 * torch.finfo(x.dtype).eps,
        lambda x: x + torch.ones(1, dtype=x.dtype).type(x.type()),
        lambda x: x if x.dtype == torch.get_default_dtype() else x / 255,
        lambda x: x + 1e6 * torch.finfo(torch.get_default_dtype()).eps,
        lambda x: x if isinstance(x, torch.FloatTensor) else x / 255,
        lambda x: x / 255 if isinstance(x > 0, torch.FloatTensor) else x,
        lambda x: x + torch.FloatTensor([0.5]) + (x > 0).type(torch.FloatTensor),
        lambda x: x + torch.ones(1, dtype=torch.FloatTensor.dtype),
    ],
)
def test_code_that_asks_for_the_type_takes_its_usual_branch(branch):
    captured(before(branch))


def test_so_does_a_model_that_was_written_for_float64():
    model = Parts(before(lambda x: x if x.dtype == torch.float64 else x / 255)).double()
    images = pictures(3).double()
    graph = capture(model, images, dtype=torch.float64)
    torch.testing.assert_close(run(graph, images)["scores"], model(images))


def test_a_compiled_part_is_followed():
    assert captured(before(torch.compile(lambda x: x * 2, backend="eager"))).batch_size == 3


def test_a_scripted_function_is_refused_with_the_way_out():
    scripted = torch.jit.CompilationUnit("def twice(x):\n    return x * 2\n").twice
    with pytest.raises(SnnauditError, match="PYTORCH_JIT=0"):
        captured(before(lambda x: x + scripted(x)))


@torch.library.custom_op("tests::rare_noise", mutates_args=())
def rare_noise(x: torch.Tensor) -> torch.Tensor:
    return x + (torch.rand_like(x) < 1e-9)


@pytest.mark.parametrize("noise", [functional.gumbel_softmax, rare_noise])
def test_a_draw_inside_one_call_is_refused(noise):
    with pytest.raises(SnnauditError, match="cannot be seeded"):
        captured(before(noise))


def test_a_neuron_fed_truth_values_is_followed_while_it_is_silent():
    graph = captured(before(lambda x: x + Neuron(Dynamics(threshold=0.5))(x > 99).spikes))
    assert len(graph.find(Neuron)) == len(captured(before(lambda x: x)).find(Neuron)) + 1


@pytest.mark.parametrize("seed", range(40))
def test_the_quick_convolution_is_torchs(seed, monkeypatch):
    monkeypatch.setattr(quick, "MANY_PRODUCTS", 0)
    monkeypatch.setattr(quick, "BLOCK", 200)
    random = np.random.default_rng(seed)
    frames, channels, outputs = random.integers(1, (5, 9, 70)).tolist()
    kernel, stride, padding = random.integers((1, 1, 0), 5, (2, 3)).T.tolist()
    size = [max(k - 2 * p, 1) + random.integers(6) for k, p in zip(kernel, padding, strict=True)]
    groups, outputs = (1, outputs) if seed % 4 else (channels, channels)
    x = torch.from_numpy(random.normal(size=(frames, channels, *size)))
    x *= x > random.normal()
    weight = torch.from_numpy(random.normal(size=(outputs, channels // groups, *kernel)))
    bias = torch.from_numpy(random.normal(size=outputs)) if seed % 3 else None
    call = (x, weight, bias), {"stride": stride, "padding": padding, "groups": groups}
    found, expected = quick.quickly(torch.conv2d, *call), torch.conv2d(*call[0], **call[1])
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12, check_stride=True)


def channels_last(x):
    return x.to(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    "convolve",
    [
        lambda x, w: functional.conv2d(channels_last(x), w),
        lambda x, w: functional.conv2d(x, channels_last(w[..., :1, :1])),
        lambda x, w: functional.conv2d(x, w, dilation=2),
        lambda x, w: functional.conv2d(x, w, padding="same"),
        lambda x, w: functional.conv2d(x, w[:, :4].contiguous(), groups=2),
        lambda x, w: functional.conv2d(x, w[:, :1].contiguous(), groups=8),
        lambda x, w: functional.conv2d(x[0], w),
        lambda x, w: functional.conv2d(x[:0], w),
        lambda x, w: functional.conv2d(x * 0, w / 0),
        lambda x, w: functional.conv2d(x.log(), weight=w, stride=(2,)),
    ],
)
def test_unusual_convolutions_keep_their_values_and_layout(convolve):
    x, weight = torch.randn(2, 8, 16, 16).double(), torch.randn(16, 8, 3, 3).double()
    with Float64().active():
        found = convolve(x, weight)
    torch.testing.assert_close(found, convolve(x, weight), equal_nan=True, check_stride=True)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(
    ("options", "states"),
    [
        ({}, 0),
        ({"current_decay": 0.7, "reset": "subtract", "reset_timing": "after_input"}, 2),
        ({"threshold": torch.tensor(0.3).double(), "fires": "floor", "initial": 0.2}, 1),
    ],
)
def test_neurons_in_blocks_are_the_neurons(options, states, steps, monkeypatch):
    monkeypatch.setattr(quick, "BLOCK", 16)
    neuron = Neuron(Dynamics(decay=0.9, **options), steps, keeps_state=bool(states))
    x, *state = (torch.randn(rows, 5, 7).double() for rows in (2 * steps, 2, 2))
    args = (x, *state[:states], *[None] * (2 - states))
    found = quick.quickly(neuron, args, {})
    torch.testing.assert_close(found, neuron.run(*args), rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize(("batch", "change"), [(1, lambda s: s), (3, lambda s: s.roll(1, 1))])
def test_a_recording_of_the_first_image_is_not_made_again(batch, change):
    sizes = []
    model, images = Parts(between(change)), pictures(batch)
    first = record(model, images[:1])
    model.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0])))
    graph = capture(model, images, first=first)
    assert graph.batch_size == 1 and sizes.count(1) == 1


def test_a_wide_model_is_captured_through_the_quick_forms(monkeypatch):
    monkeypatch.setattr(quick, "MANY_PRODUCTS", 0)
    monkeypatch.setattr(quick, "BLOCK", 64)
    model, images = built(MultiStep), pictures(3, seed=5)
    graph = capture(model, pictures(3), dtype=torch.float64)
    torch.testing.assert_close(run(graph, images)["scores"], model.double()(images))

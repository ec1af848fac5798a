"""Passes in float64: their quicker forms, and what the rest of the process sees of them."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from snnaudit import SnnauditError
from snnaudit.checkpoints.trial import Bench
from snnaudit.network import Dynamics, Neuron, capture, quick, run
from snnaudit.network.precision import Float64
from snnaudit.network.tracing import record
from tests.network.models import MultiStep, built, pictures
from tests.network.test_spellings import Parts, before, between, captured


def in_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def test_another_thread_keeps_its_default_type():
    seen = set()

    def look(x):
        seen.add(in_another_thread(lambda: torch.ones(1).dtype))
        return x

    captured(before(look))
    assert seen == {torch.float32}


def test_another_threads_draws_are_neither_refused_nor_taken_back():
    drawn = []

    def interrupted(x):
        if torch.overrides.has_torch_function_unary(x):
            return torch.overrides.handle_torch_function(interrupted, (x,), x)
        drawn.append(in_another_thread(lambda: torch.rand((), dtype=torch.float64).item()))
        return x + 0

    captured(before(interrupted))
    assert len(set(drawn)) == len(drawn) > 3


def test_a_draw_inside_one_of_torchs_own_functions_is_refused():
    with pytest.raises(SnnauditError, match="cannot be seeded"):
        captured(before(functional.gumbel_softmax))


FROM_NUMBERS = [
    lambda n: torch.tensor([0.1, 2]),
    lambda n: torch.as_tensor(0.1),
    lambda n: torch.full((2,), 0.1),
    lambda n: torch.arange(0, 1, 0.1),
    lambda n: torch.linspace(0, 1, 7),
    lambda n: torch.arange(n[0], n[2], 0.1),
    lambda n: torch.hann_window(5),
    lambda n: torch.ones(2, dtype=None),
    lambda n: n * 0.1,
    lambda n: 0.1 - n,
    lambda n: 0.9**n,
    lambda n: 1 / n,
    lambda n: n / n.sum(),
    lambda n: n // 0.1,
    lambda n: n.clamp(min=1.1),
    lambda n: torch.sigmoid(n),
    lambda n: (n > 1) * 0.1,
    lambda n: torch.where(n > 1, 0.1, 0),
    lambda n: torch.where(n > 1, n, other=0.1),
]


@pytest.mark.parametrize("make", FROM_NUMBERS)
def test_values_are_those_of_a_float64_default(make):
    with Float64().active():
        found = make(torch.arange(1, 4))
    torch.set_default_dtype(torch.float64)
    try:
        expected = make(torch.arange(1, 4))
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("make", [torch.zeros, torch.Tensor])
def test_scores_may_fill_a_tensor_of_the_default_type(make):
    def forward(m, x):
        scores = make(len(x), 2)
        scores[:] = m.read(m.spikes(x))
        return scores

    images = pictures(3)
    trial = Bench(Parts(forward)).run(SimpleNamespace(run=lambda m, x: {0: m(x)}), images)
    torch.testing.assert_close(trial.outputs[0], run(captured(forward), images)["scores"])
    assert trial.kinds == {0: "logits"}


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

import threading

import pytest
import torch

from snnaudit import SnnauditError
from snnaudit.engine import Machine, capture_for_speed, choose_device, in_parallel
from snnaudit.engine.activity import FIRING_RATE, FIRST_SPIKE, OPERATIONS
from snnaudit.engine.devices import on_device
from snnaudit.engine.machine import STEP_SCORES
from snnaudit.hardware import load_profile, lower
from snnaudit.network import Runner, capture
from tests.network.models import Attention, Cell, Lif, Loop, MultiStep, T, built, pictures

MODELS = [(MultiStep,), (Attention,), (Loop,), (Loop, "stack", True)]


def images(count):
    return pictures(count).float()


@pytest.mark.parametrize("style", MODELS, ids=str)
def test_kernels_give_the_models_scores(style):
    model, x = built(*style), images(7)
    with torch.no_grad():
        torch.testing.assert_close(Machine(capture(model, x[:3]))(x)["scores"], model(x))


@pytest.mark.parametrize("style", [*MODELS, (Loop, "stack", False, torch.bernoulli)])
def test_no_value_depends_on_order_or_padding(style):
    x, seeds = images(11), torch.arange(11)
    machine = Machine(capture(built(*style), x[:4]))
    together = machine(x, seeds.tolist(), measure=True)
    for rows in ([10], [3, 9, 1, 0, 7]):
        apart = machine(x[rows], seeds[rows].tolist(), measure=True)
        expected = {name: value[rows] for name, value in together.items()}
        torch.testing.assert_close(apart, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(machine(x, seeds.tolist())["scores"], together["scores"])


@pytest.mark.parametrize("style", MODELS, ids=str)
def test_activity_is_that_of_the_models_own_spikes(style):
    model, x = built(*style), images(5)
    machine = Machine(capture(model, x[:2]))
    found = machine(x, measure=True)
    calls = {name: [] for name in machine.meter.neuron_layers}
    for name, part in model.named_modules():
        if name in calls:
            assert isinstance(part, Lif | Cell)
            part.register_forward_hook(
                lambda part, _, out, name=name: calls[name].append(
                    out[0] if type(part) is Cell else out
                )
            )
    with torch.no_grad():
        model(x)
    for column, outputs in enumerate(calls.values()):
        spikes = torch.stack(outputs).reshape(T, 5, -1)
        first = torch.where(spikes.any(0), spikes.argmax(0) + 1.0, torch.nan).nanmean(1)
        torch.testing.assert_close(found[FIRING_RATE][:, column], spikes.mean((0, 2)))
        torch.testing.assert_close(found[FIRST_SPIKE][:, column], first, equal_nan=True)
    assert torch.equal(found[STEP_SCORES][:, -1], found["scores"])


def test_operations_count_the_analog_layer_once_and_each_spike_at_the_head():
    machine = Machine(capture(built(MultiStep), images(2)))
    found = machine(images(3), measure=True)
    assert machine.meter.synapse_layers == ("first.0", "second.1", "head")
    taps = (3 * 8 - 2) ** 2
    assert found[OPERATIONS][:, 0].tolist() == [taps * 3 * 8] * 3
    spikes = found[FIRING_RATE][:, 1] * T * 8 * 16
    torch.testing.assert_close(found[OPERATIONS][:, 2], spikes * 2)


def test_early_answers_do_not_count_a_head_again():
    found = Machine(capture(built(Attention), images(2)))
    counted = [layer for pairs in found.meter.counters.values() for layer, _ in pairs]
    assert counted.count("head") == 1


@pytest.mark.parametrize("chip", ["loihi2", "spinnaker", "spinnaker2", "edge-4bit"])
@pytest.mark.parametrize("style", MODELS, ids=str)
def test_kernels_leave_a_replay_exact(style, chip):
    x = images(4)
    lowered = lower(
        capture(built(*style), x), load_profile(chip), calibration=[x], normalisation=((0,), (1,))
    )
    with torch.no_grad():
        plain = Runner(lowered.graph)(x)
    fast = Machine(lowered.graph)(x, measure=True)
    torch.testing.assert_close({name: fast[name] for name in plain}, plain)


@pytest.mark.parametrize("chip", [None, "loihi2"])
def test_every_constant_moves_to_the_device(chip):
    """The meta device refuses CPU tensors as CUDA does, and needs no GPU."""
    graph = capture(built(Loop, "stack", True, torch.bernoulli), images(2))
    if chip:
        graph = lower(graph, load_profile(chip), calibration=None, normalisation=((0,), (1,))).graph
    on_device(graph, torch.device("meta"))
    assert Runner(graph)(images(2).to("meta"))["scores"].is_meta


def test_the_batch_size_does_not_depend_on_how_many_images_there_are():
    model = built(MultiStep)
    assert (
        capture_for_speed(model, images(1)).batch_size
        == capture_for_speed(model, images(40)).batch_size
        > 1
    )


def test_workers_keep_order_run_on_one_thread_each_and_restore_torchs_settings():
    threads, precision = torch.get_num_threads(), torch.backends.mkldnn.matmul.fp32_precision
    torch.set_num_threads(2)
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    both = threading.Barrier(2, timeout=30)

    def work(number):
        both.wait()
        return number, torch.get_num_threads(), torch.backends.mkldnn.matmul.fp32_precision

    try:
        assert list(in_parallel(work, range(10))) == [(n, 1, "ieee") for n in range(10)]
        assert (torch.get_num_threads(), torch.backends.mkldnn.matmul.fp32_precision) == (2, "bf16")
    finally:
        torch.set_num_threads(threads)
        torch.backends.mkldnn.matmul.fp32_precision = precision


@pytest.mark.parametrize("name", ["tpu", "cuda:64", "meta", ""])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(SnnauditError, match="device"):
        choose_device(name)

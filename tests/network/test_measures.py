"""Early answers and synaptic operations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from snnaudit.network import (
    Axis,
    Node,
    OperationCounter,
    Spikes,
    Synapse,
    capture,
    first_steps,
    run,
)
from tests.network.models import Loop, MultiStep, T, built, pictures
from tests.network.test_capture import own_scores


@pytest.mark.parametrize("feedback", [False, True])
@pytest.mark.parametrize("readout", ["stack", "batch_first", "running", "peak", "last_membrane"])
def test_first_steps_equal_a_shorter_loop(readout, feedback):
    model, images = built(Loop, readout, feedback), pictures(3)
    graph = capture(model, images, dtype=torch.float64)
    for model.steps in range(1, T + 1):
        early = run(first_steps(graph, model.steps), images)["scores"]
        torch.testing.assert_close(early, own_scores(model, images))


def test_there_is_no_early_answer_where_a_step_sees_later_ones():
    model = built(MultiStep)
    assert first_steps(capture(model, pictures(3)), 2)
    model.lif2.register_forward_pre_hook(lambda _, inputs: inputs[0] + inputs[0].mean(0))
    assert first_steps(capture(model, pictures(3)), 2) is None


@given(
    kernel=st.integers(1, 3),
    stride=st.integers(1, 2),
    padding=st.integers(0, 2),
    dilation=st.integers(1, 2),
    groups=st.sampled_from([1, 2]),
    rank=st.integers(0, 2),
)
def test_operations_are_the_output_of_all_ones_weights(
    kernel, stride, padding, dilation, groups, rank
):
    geometry = [(size,) * rank for size in (stride, padding, dilation)]
    groups = groups if rank else 1
    synapse = Synapse(torch.ones(6, 4 // groups, *[kernel] * rank), None, *geometry, groups)
    shape = (T * 3, 4, *(7, 6)[:rank])
    counts = torch.randint(3, shape, generator=torch.Generator().manual_seed(0)).float()
    source = Node(torch.clone, shape=shape, batch=Axis(0, 3), spikes=Spikes(0.25, 2))
    node = Node(synapse, (source,), shape=tuple(synapse(counts).shape))
    expected = synapse(counts).reshape(T, 3, -1).sum((0, 2))
    assert OperationCounter(node, 3)(counts / 4).tolist() == expected.tolist()
    source.spikes = None
    dense = synapse(torch.ones(shape)).sum().item() / 3
    assert OperationCounter(node, 3)(counts).tolist() == pytest.approx([dense] * 3)

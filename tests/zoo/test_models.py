import pytest
import torch

from snnaudit import zoo
from snnaudit.training import BASELINES
from snnaudit.zoo.blocks import Unit
from snnaudit.zoo.sdt_v2 import _Bordered


def small(architecture, **changes):
    baseline = BASELINES[architecture]
    torch.manual_seed(0)
    task = zoo.Task(classes=3, timesteps=baseline.timesteps, size=(32, 32))
    model = zoo.build(architecture, baseline.small.settings | changes, task)
    model.initialise()
    return model


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        *((name, {}) for name in zoo.ARCHITECTURES),
        ("sdt-v1", {"neuron": "plif"}),
        ("sdt-v3", {"variant": "large", "rep_conv": True, "distilled": True}),
    ],
)
def test_the_loss_reaches_every_weight(architecture, changes):
    model = small(architecture, **changes)
    scores = model.step_scores(torch.randn(4, 3, 32, 32))
    assert scores.shape == (model.timesteps, 4, 3)
    scores.square().mean().backward()
    assert all(weights.grad.isfinite().all() for weights in model.parameters())
    assert next(model.features.parameters()).grad.any()


@pytest.mark.parametrize("architecture", ["vggsnn", "srn18", "qkformer", "sdt-v2"])
def test_a_start_from_edges_is_blind_to_brightness(architecture):
    first = next(unit for unit in small(architecture).modules() if isinstance(unit, Unit)).conv
    dark, bright = (first(torch.full((1, 3, 15, 15), level))[..., 3, 3] for level in (-1.0, 1.0))
    # Up to 147 float32 weights cancel; a filter that saw brightness would differ by about 1.
    torch.testing.assert_close(dark, bright, rtol=0, atol=1e-4)


def test_spikformer_for_cifar_starts_its_blocks_as_the_linear_layers_that_they_are():
    q = small("spikformer", variant="cifar", start="official").features.block[0].attn.q.conv
    assert q.weight.std().item() == pytest.approx(0.02, rel=0.05)
    assert not q.bias.any()


def test_sdt_v2s_border_stays_out_of_the_batch_statistics():
    bordered, plain, x = _Bordered(3), Unit(3, 3), torch.randn(4, 3, 5, 5) + 2
    plain.load_state_dict(bordered.state_dict())
    learning = bordered(x)
    torch.testing.assert_close(learning[..., 1:-1, 1:-1], plain(x))
    torch.testing.assert_close(learning[..., 0, :], bordered.eval()(x)[..., 0, :])

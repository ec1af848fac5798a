import onnx
import pytest
import torch
from torch import nn

from snnaudit.checkpoints import load_model
from snnaudit.errors import SnnauditError
from snnaudit.network import capture, run
from tests.checkpoints.helpers import PIXELS, STEPS, card, images, lively, repeated
from tests.checkpoints.styles.snntorch_nets import Loop, Recurrent, sequential
from tests.checkpoints.test_equations import HIDDEN, Passing

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def exported(tmp_path):
    def export(network, example, kind="onnx", **options):
        path = tmp_path / f"model.{kind}"
        if kind == "onnx":
            torch.onnx.export(network, (example,), path, **{"dynamo": False} | options)
        elif kind == "pt2":
            torch.export.save(torch.export.export(network, (example,)), path)
        else:
            torch.jit.trace(network, example, check_trace=False).save(path)
        return path

    return export


def scores(module):
    graph = capture(module, images())
    assert graph.unreached
    size = graph.batch_size
    return torch.cat([run(graph, x, range(size))["scores"] for x in images().split(size)])


FREE = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        (1, {}),
        (3, {}),
        (STEPS, {}),
        (2, FREE),
        pytest.param(2, {"dynamo": True}, marks=SLOW),
        pytest.param(2, {"kind": "pt2"}, marks=SLOW),
    ],
)
def test_an_export_runs_any_number_of_images(batch, options, exported):
    path = exported(lively(Loop), images(batch), **options)
    loaded = load_model(path, card=card(input={"size": None}), allow_code=True)
    assert loaded.card.input.size == 8
    assert torch.equal(scores(loaded.module), lively(Loop)(images())[0].sum(0))


class Arranged(Loop):
    def __init__(self, order, outputs):
        super().__init__(outputs=outputs)
        self.order = order

    def forward(self, x):
        return super().forward(x)[1].permute(self.order).squeeze(2)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_a_batch_as_long_as_the_steps_is_told_from_them(order, outputs, exported):
    network = lively(lambda: Arranged(order, outputs))
    forward = {"time": "inside", "readout": "sum"} | ({"threshold": 0} if outputs == 1 else {})
    given = card(classes=["a", "b", "c"][: max(outputs, 2)], forward=forward)
    box = load_model(exported(network, images(STEPS)), card=given).module.wrapped
    torch.testing.assert_close(box(images(13))[0], network(images(13)), atol=1e-4, rtol=1e-4)


def test_a_sequence_input_gives_the_time_steps(exported):
    path = exported(lively(Recurrent), repeated(images(1).flatten(1)))
    loaded = load_model(path, card=card(timesteps=None))
    assert (loaded.card.timesteps, loaded.card.forward.time) == (STEPS, "time-first")
    expected = lively(Recurrent)(repeated(images().flatten(1))).sum(0)
    assert torch.equal(scores(loaded.module), expected)


def by_output_channel(weight):
    return weight * torch.linspace(0.5, 2, len(weight)).view(-1, *[1] * (weight.ndim - 1))


def without_bias():
    net = Loop()
    net.fc.bias = None
    return net


@pytest.mark.parametrize(
    ("build", "kind"), [(Loop, "onnx"), (without_bias, "onnx"), (Passing, "ts")]
)
def test_a_profile_can_change_the_weights_alone(build, kind, exported):
    box = load_model(
        exported(lively(build), images(), kind), card=card(), allow_code=True
    ).module.wrapped
    changed, before = lively(build), box(images())[0]
    for layer in changed.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.data = by_output_channel(layer.weight.data)
    expected = changed(images())
    expected = expected[0] if isinstance(expected, tuple) else expected
    assert torch.equal(box.with_weights(by_output_channel)(images())[0], expected)
    assert torch.equal(box(images())[0], before) and not torch.equal(before, expected)


class Noisy(Passing):
    def forward(self, x):
        return super().forward(torch.rand_like(x) + x)


def relus():
    return nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, 5), nn.ReLU(), nn.Linear(5, 3))


@pytest.mark.parametrize(
    ("build", "kind", "cause"),
    [
        (sequential, "onnx", "froze its neurons' state"),
        (HIDDEN.build, "ts", "froze its neurons' state"),
        pytest.param(sequential, "pt2", "froze its neurons' state", marks=SLOW),
        (relus, "onnx", "has no spikes"),
        (relus, "ts", "has no spikes"),
        (Noisy, "onnx", "draws random numbers"),
    ],
)
def test_exports_that_are_not_the_model_are_refused(build, kind, cause, exported):
    with pytest.raises(SnnauditError, match=cause):
        load_model(exported(lively(build), images(), kind), card=card(), allow_code=True)


def test_torchscript_is_not_opened_without_the_flag(exported, monkeypatch):
    path = exported(lively(Passing), images(), "ts")
    monkeypatch.delattr(torch.jit, "load")
    with pytest.raises(SnnauditError, match=r"can run code. If you trust it, add --allow-code"):
        load_model(path, card=card())


def test_a_card_that_contradicts_the_export_is_refused(exported):
    with pytest.raises(SnnauditError, match=r"input\.size is 8 by the exported input, but 32"):
        load_model(exported(lively(Loop), images()), card=card(input={"size": 32}))


def test_a_card_cannot_take_an_exports_batch_for_its_time(exported):
    path = exported(lively(Recurrent), repeated(images(4).flatten(1)))
    with pytest.raises(SnnauditError, match="one image changes another's scores"):
        load_model(path, card=card(timesteps=4))


def test_the_digest_covers_weights_in_a_file_beside_the_graph(exported):
    path, digests = exported(lively(Loop), images()), set()
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=400
    )
    for first in (b"\0", b"\1"):
        with path.with_name("data").open("r+b") as file:
            file.write(first)
        digests.add(load_model(path, card=card()).info.sha256)
    assert len(digests) == 2


PRESERVED = {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}


@pytest.mark.parametrize(
    "options", [PRESERVED, {"kind": "ts"}, pytest.param({"kind": "pt2"}, marks=SLOW)]
)
def test_batch_norm_in_training_mode_is_refused_even_for_one_image(options, exported):
    net = lively(lambda: nn.Sequential(nn.InstanceNorm2d(3), nn.BatchNorm2d(3), Passing()))
    load_model(exported(net, images(1), **options), card=card(), allow_code=True)
    net[1].train()
    with pytest.raises(SnnauditError, match="exported in training mode"):
        load_model(exported(net, images(1), **options), card=card(), allow_code=True)


class TakesBytes(Loop):
    def forward(self, x):
        return super().forward(x.float() / 255)


def test_an_input_of_bytes_gets_the_pixels_themselves(exported):
    net, pixels = lively(TakesBytes), (images() * 255).byte()
    path = exported(net, pixels)
    for wrong in ({}, {"mean": 0.5, "std": 0.003922}):
        with pytest.raises(SnnauditError, match=r"whole numbers.*mean = 0 and std = 0\.003921569"):
            load_model(path, card=card(input=wrong))
    loaded = load_model(path, card=card(input={"std": 0.003922}))
    assert torch.equal(loaded.module(pixels / 255 / 0.003922), net(pixels)[0].sum(0))

"""Small files that ask for endless time or memory. Each is refused before it gets either."""

import pickle
import struct
import zipfile

import h5py
import nir
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from snnaudit.checkpoints import hdf5, inert, inspect_model, load_model
from snnaudit.checkpoints.containers import open_container
from snnaudit.errors import SnnauditError
from snnaudit.limits import OverLimit
from tests.checkpoints.helpers import LOOP, card
from tests.checkpoints.styles.snntorch_nets import Loop
from tests.checkpoints.test_containers import Calls
from tests.checkpoints.test_nir_graph import nir_card, written
from tests.memory import bounded_memory  # noqa: F401

pytestmark = pytest.mark.usefixtures("bounded_memory")

DOUBLED = b")" + b"q\0h\0\x86" * 60  # t = (t, t), sixty times
HUGE = struct.pack("<Q", 1 << 40)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(inert, "MAX_PICKLE_STEPS", 50_000)


@pytest.mark.parametrize(
    ("instructions", "cause"),
    [
        (b"Nr\xff\xff\xff\x7f", "damaged"),
        (b"\x8e" + HUGE, "damaged"),
        (b"\x96" + HUGE, "damaged"),
        (b"\x95" + HUGE + b"N", "holds no weights"),
        (b"N" * 60_000, "steps to unpickle"),
        (b"\x8f" * 6_000, "steps to unpickle"),
        (b")" + b"\x85" * 40_000, "over 100 deep"),
        (b"}" + b")" + b"\x85" * 40_000 + b"Ns", "holds no weights"),
        (b"]q\0h\0a", "over 100 deep"),
        (DOUBLED, "steps to unpickle"),
        (b"}" + DOUBLED + b"Ns", "holds no weights"),
        (b"(" + DOUBLED + b"\x91", "holds no weights"),
        (b"cargparse\nNamespace\n)\x81" + DOUBLED + b"b", "steps to unpickle"),
        (b"(" + pickle.dumps("x" * 10**6, 2)[2:-1] + b"h\0" * 2000 + b"t", "20 times its size"),
        (b"}" + pickle.dumps("x" * 1001, 2)[2:-1] + b"Ns", "key of over 1,000"),
        (b"(Nctorch\nFloatStorage\nU\1aN\x8a\x08" + HUGE + b"tQ", "20 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pickle_instructions(instructions, cause, tmp_path):
    (tmp_path / "model.pt").write_bytes(b"\x80\x02" + instructions + b".")
    with pytest.raises(SnnauditError, match=rf"model\.pt: .*{cause}"):
        inspect_model(tmp_path / "model.pt")


def doubling(depth, wrap, inner):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def within_itself():
    network = nn.Sequential()
    network.append(network)
    return network


def copies_of_one_list():
    numbers = list(range(1000))
    return [Calls(set, numbers) for _ in range(1000)]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (within_itself, "nests its modules over 100 deep"),
        (lambda: doubling(40, lambda m: nn.Sequential(m, m), nn.Linear(1, 1)), "10,000 modules"),
        (lambda: doubling(3, lambda d: dict.fromkeys(map(str, range(999)), d), {}), "steps"),
        (copies_of_one_list, "steps"),
        (lambda: Calls(set, torch.ones(9)), "a Tensor in the place of a list"),
        (lambda: Calls(torch.Size, "text"), "a str in the place of a list"),
        (lambda: {"w": torch.ones(1).expand(10**6, 10**6)}, "20 times its size"),
        (lambda: dict.fromkeys(map(str, range(999)), torch.ones(999, 999)), "20 times its size"),
        (lambda: dict.fromkeys(map(str, range(2000)), torch.ones(999, 999)), "000,000 values"),
        (lambda: nn.Sequential(nn.Conv2d(3, 3, 3, padding=10**4)), "'0' a padding of over 256"),
        (lambda: nn.Sequential(nn.AdaptiveAvgPool2d((9, 10**6))), "of over 256"),
        (lambda: {"net": Loop().state_dict(), "args": {"T": 10**9}}, "'timesteps'.* 1000"),
    ],
)
def test_saved_contents(build, cause, saved):
    with pytest.raises(SnnauditError, match=cause):
        inspect_model(saved(build()))


@pytest.mark.parametrize(
    ("entry", "count"), [(float, 24_000), (np.float64, 2_000), (torch.tensor, 1_000)]
)
def test_a_long_history_is_read(entry, count, saved):
    """A hundredth of what the real limit allows."""
    assert len(open_container(saved([*map(entry, range(count))])).contents) == count


def test_an_expanded_buffer_of_ordinary_size_is_read(saved):
    places = torch.arange(512).expand(64, 512)
    assert torch.equal(open_container(saved(places)).contents, places)


@pytest.mark.parametrize(
    ("compression", "declared", "cause"),
    [
        (zipfile.ZIP_DEFLATED, 21 << 20, "over 20 MiB and over 20 times its size"),
        (zipfile.ZIP_DEFLATED, 9, "damaged"),
        (zipfile.ZIP_BZIP2, 9, "torch did not write"),
    ],
)
def test_archives(compression, declared, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w", compression) as archive:
        archive.writestr("model/data.pkl", bytes(1 << 20))
        archive.filelist[0].file_size = declared
    with pytest.raises(SnnauditError, match=cause):
        inspect_model(tmp_path / "model.pt")


def test_a_file_past_the_size_limit(tmp_path):
    with (tmp_path / "model.pt").open("wb") as file:
        file.truncate(9 << 30)
    with pytest.raises(SnnauditError, match="over 8 GiB"):
        inspect_model(tmp_path / "model.pt")


def test_a_card_or_a_saved_argument_that_asks_for_too_large_an_input(net, saved):
    path = saved({"net": net.state_dict(), "args": {"T": 1000}})
    for steps in (1000, None):
        with pytest.raises(SnnauditError, match="1000 steps at the size 2048 are over"):
            load_model(path, card=card(timesteps=steps, input={"size": 2048}), source=LOOP)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda node: node.create_dataset("x", (10**6, 10**6), "f4", chunks=True), "20 times"),
        (lambda node: node.create_dataset("x", 1, "f4", chunks=10**9, maxshape=10**9), "20 times"),
        (lambda node: node.create_dataset("x", 10**7, h5py.string_dtype()), "100,000 tensors"),
        (lambda node: node.create_group("/".join("x" * 200)), "over 100 deep"),
        (lambda node: node.update(x=node), "'x' is a link"),
        (lambda node: node.update(x=h5py.ExternalLink("other.nir", "/")), "'x' is a link"),
        (lambda node: node.create_dataset("x", 9, "u1", external="other.bin"), "'x' is a link"),
    ],
)
def test_hdf5(spoil, cause, tmp_path):
    with h5py.File(path := written(tmp_path), "r+") as file:
        spoil(file["node"])
    with pytest.raises((OverLimit, ValueError), match=cause):
        list(hdf5.datasets(path))


@pytest.mark.slow
def test_an_hdf5_file_that_expands_or_makes_its_library_loop(tmp_path, monkeypatch):
    data = bytearray((path := written(tmp_path)).read_bytes())
    with h5py.File(path, "r+") as file:
        file["node"].create_dataset("x", (10**6, 10**6), "f4", chunks=True)
    with pytest.raises(SnnauditError, match=r"graph\.nir: expands to over"):
        inspect_model(path)
    heap = data.index(b"GCOL") + 16
    data[heap : heap + 16] = bytes(16)
    path.write_bytes(data)
    monkeypatch.setattr(hdf5, "PATIENCE", 0.5)
    with pytest.raises(SnnauditError, match=r"graph\.nir: truncated or damaged"):
        inspect_model(path)


def test_a_nir_graphs_padding(tmp_path):
    conv = nir.Conv2d((8, 8), np.ones((2, 3, 3, 3)), 1, 10**4, 1, 1, np.zeros(2))
    with pytest.raises(SnnauditError, match="'conv' a padding of over 256"):
        load_model(written(tmp_path, conv=conv), card=nir_card())


def onnx_file(folder, nodes, tensors):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    model = helper.make_model(helper.make_graph(nodes, "g", [x], [y], tensors))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_an_onnx_constant_of_any_size(tmp_path):
    shape = numpy_helper.from_array(np.array([10**6, 10**6]), "shape")
    path = onnx_file(tmp_path, [helper.make_node("ConstantOfShape", ["shape"], ["y"])], [shape])
    with pytest.raises(SnnauditError, match="computes a tensor of over"):
        inspect_model(path)


@pytest.mark.parametrize(("uses", "cause"), [(1500, "20 times"), (3000, "over 2 GiB")])
def test_onnx_weights_that_reuse_one_file(uses, cause, tmp_path):
    place = [onnx.StringStringEntryProto(key="location", value="model.data")]
    tensor = TensorProto(data_location=TensorProto.EXTERNAL, external_data=place)
    path = onnx_file(tmp_path, [], [tensor] * uses)
    with pytest.raises(SnnauditError, match=r"in model\.data, which is not beside it"):
        inspect_model(path)
    (tmp_path / "model.data").write_bytes(bytes(1 << 20))
    with pytest.raises(SnnauditError, match=cause):
        inspect_model(path)

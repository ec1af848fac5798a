"""A valid model file of each format, and how to damage what it holds."""

import io
import json
import zipfile
from unittest import mock

import h5py
import nir
import numpy as np
import onnx
import torch
from google.protobuf import json_format
from safetensors.torch import save

from snnaudit.checkpoints import inspect_model, load_model
from snnaudit.files import naming
from snnaudit.network import capture, run
from tests.checkpoints.helpers import LOOP, STEPS, card, images, lively
from tests.checkpoints.styles import sinabs_nets, spikingjelly_nets
from tests.checkpoints.styles.snntorch_nets import Loop
from tests.checkpoints.test_nir_graph import nir_card, written
from tests.checkpoints.test_pickled import picklable_snntorch
from tests.conftest import ROOT
from tests.fuzz.files import Sample, toml
from tests.fuzz.mutations import ODD, mutate_pickle, mutate_values
from tests.zoo import conformance

SHAPES = [(), (0,), (1,), (3,), (0, 3), (3, 3), (2, 1, 1, 1), (1, 1, 1, 1, 1)]
ARRAYS = [np.ones(shape, kind) for shape in SHAPES for kind in ("f4", "f2", "i8", "u1", "?", "c8")]
ARRAYS += [np.array([10**5, 10**5]), np.array([-1, 2]), np.array([3, 2**40, 2**40])]
TENSORS = [torch.from_numpy(array) for array in ARRAYS]


def scores(path, card=None, source=None):
    """Inspect the model, load it, and run it."""
    if card is not None:
        path.with_suffix(".toml").write_bytes(toml(card))
    inspect_model(path, source=source).model_dump_json()
    loaded = load_model(path, source=source)
    loaded.info.model_dump_json()
    shape = loaded.card.input.shape
    x = torch.linspace(0, 2, 2 * np.prod(shape)).view(2, *shape)
    with naming(path):
        graph = capture(loaded.module, x)
    size = graph.batch_size
    return loaded.card, run(graph, x[:size], range(size))["scores"].tolist()


def saved(contents, **options):
    """The old format names and orders storages by their addresses, so they get numbers instead."""
    numbers, address = {}, torch.UntypedStorage._cdata.__get__
    number = property(lambda storage: numbers.setdefault(address(storage), 10**13 + len(numbers)))
    with mock.patch.object(torch.UntypedStorage, "_cdata", number):
        torch.save(contents, file := io.BytesIO(), **options)
    return file.getvalue()


def with_other_pickle(data, random):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            entry, undated = old.read(name), zipfile.ZipInfo(name)
            new.writestr(undated, mutate_pickle(entry, random) if name.endswith(".pkl") else entry)
    return file.getvalue()


def torch_file(contents, *loading, **options):
    data = saved(contents, **options)

    def restructure(random):
        if not isinstance(contents, dict) or (not options and random.random() < 0.4):
            return with_other_pickle(data, random)
        return saved(mutate_values(contents, random, ODD + TENSORS), **options)

    return Sample("model.pt", data, restructure, lambda path: scores(path, *loading), not options)


def training_state():
    state = {f"model.{name}": value for name, value in lively(Loop).state_dict().items()}
    return {
        "pytorch-lightning_version": "2.0",
        "state_dict": state,
        "hyper_parameters": {"num_steps": STEPS, "mean": [0], "std": [1], "eval_metric": "top1"},
        "class_to_idx": {"a": 0, "b": 1, "c": 2},
        "best_acc": np.float32(81.5),
    }


def lightning(folder):
    return torch_file(training_state(), card(), LOOP)


def legacy(folder):
    return torch_file(training_state(), card(), LOOP, _use_new_zipfile_serialization=False)


def native(folder):
    return torch_file(torch.load(ROOT / "sample_checkpoints" / "sketch-fair.pt"))


def official(folder):
    vector = conformance.load("sdt_v1_mlp_ratio1")
    pooling = conformance.given(vector.manifest)["settings"]["pooling"]
    state = {name: value.float() for name, value in vector.state.items()}
    classes = list(map(str, range(vector.logits.shape[1])))
    contents = {"state_dict": state, "args": {"time_steps": STEPS, "pooling_stat": pooling}}
    return torch_file(contents, card(classes=classes, input={"size": 16}))


def pickled_snntorch(folder):
    return torch_file(lively(picklable_snntorch), card())


def pickled_spikingjelly(folder):
    return torch_file(lively(spikingjelly_nets.STYLES["multi-step"].build), card())


def pickled_sinabs(folder):
    return torch_file(lively(sinabs_nets.dense), card())


def safetensors(folder):
    data = save(lively(Loop).state_dict())
    end = 8 + int.from_bytes(data[:8], "little")

    def restructure(random):
        odd = [*ODD, *["I32", "U32", "C64", "F64", "U64", "F8_E4M3"] * 4]
        header = json.dumps(mutate_values(json.loads(data[8:end]), random, odd)).encode()
        return len(header).to_bytes(8, "little") + header + data[end:]

    return Sample("model.st", data, restructure, lambda path: scores(path, card(), LOOP))


def nir_graph(folder):
    path = written(folder)
    values = nir.read(path, type_check=False).to_dict()
    values["edges"] = [list(edge) for edge in values["edges"]]

    def write(group, values):
        for name, value in values.items():
            try:
                if isinstance(value, dict):
                    write(group.create_group(name), value)
                else:
                    group[name] = value
            except (TypeError, ValueError, OSError):
                continue  # HDF5 cannot hold it, so it is left out.

    def restructure(random):
        with h5py.File(file := io.BytesIO(), "w") as root:
            write(root, {"node": mutate_values(values, random, ODD + ARRAYS)})
        return file.getvalue()

    return Sample(
        "model.nir", path.read_bytes(), restructure, lambda path: scores(path, nir_card())
    )


def onnx_model(folder):
    torch.onnx.export(lively(lambda: Loop(2)), (images(1),), file := io.BytesIO(), dynamo=False)
    values = json_format.MessageToDict(onnx.load_from_string(file.getvalue()))

    def restructure(random):
        while True:
            try:
                model = json_format.ParseDict(mutate_values(values, random), onnx.ModelProto())
                return model.SerializeToString()
            except (json_format.ParseError, ValueError, OverflowError):
                continue

    return Sample(
        "model.onnx", file.getvalue(), restructure, lambda p: scores(p, card(timesteps=2))
    )


def model_card(folder):
    (folder / "model.pt").write_bytes(saved(lively(Loop).state_dict()))
    values = card(
        version=1,
        positive="b",
        trained_on=["sketch"],
        expected_accuracy=0.5,
        overrides=["timesteps"],
        input={"mean": [0, 0, 0], "resize": "box", "shorter_side": 9, "channels": "rgb"},
        settings={"outputs": 3},
        forward={"time": "inside", "flatten": False, "output": 0, "readout": "sum"},
    )
    return Sample(
        "model.toml",
        toml(values),
        lambda random: toml(mutate_values(values, random)),
        lambda path: scores(path.with_suffix(".pt"), source=LOOP),
        names=("model", LOOP),
    )


SAMPLES = [
    *(lightning, legacy, native, official, pickled_snntorch, pickled_spikingjelly, pickled_sinabs),
    *(safetensors, nir_graph, onnx_model, model_card),
]

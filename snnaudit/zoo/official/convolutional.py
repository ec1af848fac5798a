"""The official layouts of the ResNets and of VGGSNN."""

import re

from snnaudit.zoo.official.clues import Clues, Renames


def resnet(clues: Clues) -> Renames:
    """The SEW repository's two layouts, and the flat one of SpikingJelly's own models."""
    flat = clues.has(r"layer2\.0\.conv1\.weight")
    if flat:
        model = str(clues.saved.get("model"))
        names = {"sew_resnet": "sew-resnet", "spiking_resnet": "srn18"}
        architecture = clues.choose_architecture(
            ("srn18", "sew-resnet"),
            next((name for prefix, name in names.items() if model.startswith(prefix)), None),
            "the two have the same keys, as has a ResNet without spikes, which needs --source",
        )
    else:
        is_sew = clues.has(r"layer2\.0\.downsample\.0\.(module\.)?0\.")
        architecture = "sew-resnet" if is_sew else "srn18"
        clues.read(architecture=architecture)
    layers = [f"layer{number}" for number in range(1, 5)]
    clues.read(
        widths=[clues.width(rf"{layer}\.0\.conv1.*") for layer in layers],
        depths=[clues.count(layer) for layer in layers],
        bottleneck=clues.has(r"layer1\.0\.conv3\."),
    )
    clues.timesteps(4, "T")
    # SpikingJelly's models leave both of these to their caller.
    clues.settle("neuron", '"if", or "lif" for τ = 2', official=None if flat else "if")
    if architecture == "sew-resnet":
        clues.settle(
            "connect",
            '"ADD", "AND" or "IAND"',
            saved=("connect_f", "cnf"),
            official=None if flat else "ADD",
            source="the official documented runs",
        )
    return [
        (r"\.module\.", "."),
        (r"downsample\.0\.(\d)\.", r"downsample.\1."),
        *_RESNET,
    ]


def resnet19(clues: Clues) -> Renames:
    aliases: Renames = [
        (r"\.(layer|seqbn)\.module\.", "."),
        (r"conv(\d)_s\.bn\.", r"bn\1."),
        (r"_s\.", "."),
        (r"downsample\.bn\.", "downsample.1."),
        (r"\.bn\.", "."),
        (r"downsample\.weight", "downsample.0.weight"),
    ]
    layers = ("layer1", "layer2", "layer3")
    clues.read(
        architecture="srn19",
        stem=clues.width("conv1.*"),
        widths=[clues.width(rf"{layer}\.0\.conv1.*") for layer in layers],
        depths=[clues.count(layer) for layer in layers],
        hidden=clues.width("fc1.*"),
    )
    clues.timesteps(2)
    return [*aliases, *_RESNET, (r"^fc", "head.fc")]


def vggsnn(clues: Clues) -> Renames:
    found = (re.match(r"features\.(\d+)\.", key) for key in clues.state)
    places = sorted({int(match[1]) for match in found if match})
    clues.read(
        architecture="vggsnn",
        widths=[clues.width(rf"features\.{place}\.fwd\.module\.0") for place in places],
        downsampling="stride" if 2 in places else "avgpool",
        features=clues.shape(r"classifier\.module")[1],
    )
    clues.timesteps(None)
    return [(r"fwd\.module\.0", "conv"), (r"fwd\.module\.1", "norm"), (r"\.module\.", ".")]


_RESNET: Renames = [
    (r"conv(\d)\.weight", r"conv\1.0.weight"),
    (r"bn(\d)\.", r"conv\1.1."),
    (r"(conv\d|downsample)\.0\.", r"\1.conv."),
    (r"(conv\d|downsample)\.1\.", r"\1.norm."),
    (r"^conv1\.", "features.stem."),
    (r"^(layer\d\.\d+)\.conv", r"\1.branch.conv"),
    (r"^layer", "features.layer"),
]

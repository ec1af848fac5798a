"""The official layouts of the six spiking transformers."""

from snnaudit.errors import SnnauditError
from snnaudit.zoo.metaformer import STAGES
from snnaudit.zoo.official.clues import Clues, Renames

# `q_conv` and `q_bn` are the two halves of our unit `q`.
_UNITS: Renames = [
    (r"_(?:conv|linear)(\d?)\.(weight|bias)$", r"\1.conv.\2"),
    (r"_bn(\d?)\.", r"\1.norm."),
    (r"\.rpe\.", ".position.rpe."),
]
_FEATURES: Renames = [(r"^(?!head)", "features.")]

_SPIKFORMER_HEADS = {("cifar", 384): 12, ("imagenet", 512): 8}
_QKFORMER_HEADS = {384: 6, 512: 8, 768: 12}
_SDT_POOLING = dict.fromkeys([(2, 256), (2, 512)], "0011") | dict.fromkeys(
    [(8, 384), (6, 512), (8, 512), (10, 512), (8, 768)], "1111"
)


def spikformer(clues: Clues) -> Renames:
    variant = "cifar" if clues.has(r"block\.0\.attn\.q_linear\.") else "imagenet"
    clues.read(architecture="spikformer", variant=variant)
    _, width = _read_size(clues)
    # The ImageNet model's file fixes both, whatever the saved arguments say.
    clues.timesteps(4, *["time_step"] * (variant == "cifar"))
    clues.heads(_SPIKFORMER_HEADS.get((variant, width)), *["num_heads"] * (variant == "cifar"))
    return [(r"\.norm[12]\.", None), *_UNITS, *_FEATURES]


def spike_driven(clues: Clues) -> Renames:
    if clues.saved.get("dvs_mode"):
        raise SnnauditError(
            "it was trained on event data (dvs_mode), and snnaudit has only images."
        )
    plif = clues.has(r"head_lif\.w")
    if plif:
        architecture = "sdt-v1" if clues.has(r"patch_embed\.proj_lif\.w") else "statten"
        clues.read(architecture=architecture)
    else:
        saved = "statten" if "chunk_size" in clues.saved else "sdt-v1"
        architecture = clues.choose_architecture(
            ("sdt-v1", "statten"),
            saved if "pooling_stat" in clues.saved else None,
            "the two have the same keys",
        )
    size = _read_size(clues)
    clues.read(
        heads=clues.width(r"block\.0\.attn\.talking_heads"), neuron="plif" if plif else "lif"
    )
    clues.timesteps(4, "time_steps")
    clues.settle(
        "pooling",
        'which embedding stages pool: "0011" as for CIFAR, "1111" as for ImageNet',
        saved=("pooling_stat",),
        official=_SDT_POOLING.get(size),
        source="the official configuration of this size",
    )
    if architecture == "statten":
        clues.settle("chunk_size", "", saved=("chunk_size",), official=2)
    two_shortcuts: Renames = [
        (r"mlp\.fc2_lif", "mlp.second.entry"),
        (r"mlp\.fc2", "mlp.second.fc2"),
        (r"mlp\.(fc1|entry)", r"mlp.first.\1"),
    ]
    return [
        (r"talking_heads\.weight|(rpe|attn)_lif\.w", None),
        (r"proj_lif3", "position.entry"),
        (r"shortcut_lif|fc1_lif", "entry"),
        *(two_shortcuts if clues.settings["mlp_ratio"].value == 1 else []),
        (r"fc2_lif", "fc1.neuron"),
        (r"talking_heads_lif", "mix.neuron"),
        (r"head_lif", "head_neuron"),
        (r"_lif(\d?)\.", r"\1.neuron."),
        *_UNITS,
        *_FEATURES,
    ]


def qkformer(clues: Clues) -> Renames:
    variant = "imagenet" if clues.has(r"patch_embed1\.proj2_conv\.") else "cifar"
    width = clues.shape("head")[1]
    clues.read(
        architecture="qkformer",
        variant=variant,
        width=width,
        depth=sum(clues.count(f"stage{stage}") for stage in (1, 2, 3)),
        mlp_ratio=_ratio(clues, r"stage3\.0\.mlp\.(mlp|fc)1_conv"),
    )
    clues.timesteps(4, "time_step")
    clues.heads(8 if variant == "cifar" else _QKFORMER_HEADS.get(width))
    clues.notes.append(
        "The official QKFormer code carries a membrane from each image of a batch to the next. "
        "Here each image runs on its own, as it does there in a batch of one, so accuracy may "
        "differ from a figure that was measured in batches."
    )
    return [
        (r"\.t?ssa\.", ".attn."),
        (r"\.mlp(\d)_", r".fc\1_"),
        *_UNITS,
        (r"patch_embed1\.proj\.", "stem."),
        (r"(patch_embed\d)\.(proj\d)", r"\1.main.\2"),
        *_FEATURES,
    ]


def sdt_v2(clues: Clues) -> Renames:
    clues.read(architecture="sdt-v2")
    _read_stages(clues)
    clues.timesteps(4 if clues.has("head_kd") else 1, "time_steps")
    source = "the official code since 25 March 2024"
    clues.settle("head_input", "", official="spikes", source=source)
    return [
        (r"_conv\.0\.body\.0\.", ".conv1.conv."),
        (r"_conv\.0\.body\.1\.bn\.", ".conv1.norm."),
        (r"_conv\.0\.body\.2\.0\.", ".dwconv."),
        (r"_conv\.0\.body\.2\.1\.", ".conv2.conv."),
        (r"_conv\.0\.body\.2\.2\.", ".conv2.norm."),
        (r"_conv\.1\.", ".norm."),
        (r"Conv\.pwconv(\d)\.", r"separable.pwconv\1.conv."),
        (r"Conv\.bn(\d)\.", r"separable.pwconv\1.norm."),
        *_METAFORMER,
    ]


def sdt_v3(clues: Clues) -> Renames:
    large = clues.has(r"block3\.0\.layer_scale1")
    clues.read(
        architecture="sdt-v3",
        variant="large" if large else "base",
        rep_conv=clues.has(r"block3\.0\.rep_conv\."),
    )
    _read_stages(clues)
    levels = clues.settle("levels", "", official=4)
    clues.record("timesteps", 1, "read", "the architecture, which has no time axis")
    clues.notes.append(
        f"SDT V3 has no time axis. It runs once, and each neuron sends a count of up to {levels} "
        "spikes; a number of time steps in the card has no effect."
    )
    projections: Renames = [
        (r"(ConvBlock.*)\.conv(\d)\.0\.(\d)\.", r"\1.dense.conv\2.\3."),
        (r"_conv\.0\.(conv\d)\.", r".\1."),
        (r"_conv\.1\.", ".norm."),
        (r"layer_scale1", "attn.proj.scale.weight"),
        (r"layer_scale2", "mlp.scale.weight"),
    ]
    return [
        *(projections if large else []),
        (r"_conv\.0\.", ".conv."),
        (r"_conv\.1\.", ".norm."),
        (r"(conv\d?)\.0\.", r"\1.conv."),
        (r"(conv\d?)\.1\.", r"\1.norm."),
        *_METAFORMER,
    ]


_METAFORMER: Renames = [
    (r"(\.\d+)\.[Cc]onv\.", r"\1.separable."),
    (r"(\.\d+)\.conv(\d)\.", r"\1.dense.conv\2.conv."),
    (r"(\.\d+)\.bn(\d)\.", r"\1.dense.conv\2.norm."),
    (r"ConvBlock2_1\.0", "ConvBlock2.0"),
    (r"ConvBlock2_2\.0", "ConvBlock2.1"),
    *_UNITS,
    *_FEATURES,
]


def _read_size(clues: Clues) -> tuple[int, int]:
    depth, width = clues.count("block"), clues.shape("head")[1]
    ratio = _ratio(clues, r"block\.0\.mlp\.fc1_(conv|linear)")
    clues.read(width=width, depth=depth, mlp_ratio=ratio)
    return depth, width


def _read_stages(clues: Clues) -> None:
    stages = [(way_in, blocks) for way_in, _, blocks in STAGES if clues.has(way_in)]
    clues.read(
        widths=[clues.width(rf"{way_in}\.encode_conv") for way_in, _ in stages],
        depths=[clues.count(rf"{blocks}(_\d)?") for _, blocks in stages],
        mlp_ratio=_ratio(clues, r"block3\.0\.mlp\.fc1_conv"),
        distilled=clues.has("head_kd"),
    )
    clues.heads(8)


def _ratio(clues: Clues, layer: str) -> float:
    hidden, width, *_ = clues.shape(layer)
    return hidden / width

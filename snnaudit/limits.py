"""How large and how deeply nested an input may be. docs/limits.md states each figure."""

MIB, GIB = 1 << 20, 1 << 30

MAX_DEPTH = 100
MAX_EXPANSION, FREE_EXPANSION = 20, GIB

MAX_MODEL_BYTES = 8 * GIB
FREE_TORCH_EXPANSION = 20 * MIB  # torch itself compresses no weights
MAX_ONNX_BYTES = 2 * GIB  # protobuf's own limit
MAX_PICKLE_STEPS = 5_000_000
MAX_KEY_LENGTH = 1000
MAX_TENSORS = 100_000
MAX_VALUES = 1_000_000_000
MAX_LAYERS = 10_000
MAX_PADDING = 256

MAX_TOML_BYTES = MIB
MAX_SIDE = 2048
MAX_TIMESTEPS = 1000
MAX_INPUT_VALUES = 200_000_000
MAX_CLASSES = 10_000
MAX_PARENTS = 16

MAX_PIXELS = 40_000_000
MAX_FILE_BYTES = 64 * MIB
MAX_FILES = 2_000_000
MAX_TAR_HEADER_BYTES = MIB

MAX_COLUMNS = 16_384  # as wide as a spreadsheet
MAX_TEXT_CELLS = 50_000_000
MAX_PARQUET_BYTES = 8 * GIB
MAX_GROUPS = 50

MAX_PREDICTIONS = 100_000_000
MAX_SUPPLIED_CLASSES = 100
MAX_SUPPLIED_RUNS = 1000
MAX_REPORT_BYTES = 512 * MIB


class OverLimit(Exception):
    """Raised where the file's name is not known. The reader that knows it tells the user."""


def check_expansion(size: int, expanded: int, free: int = FREE_EXPANSION) -> None:
    """Refuse `size` bytes that stand for far more, by compression or by repetition."""
    if expanded > max(free, MAX_EXPANSION * size):
        raise OverLimit(f"expands to over {in_units(free)} and over {MAX_EXPANSION} times its size")


def check_model_expansion(size: int, expanded: int, free: int = FREE_EXPANSION) -> None:
    check_expansion(size, expanded, free)
    if expanded > MAX_MODEL_BYTES:
        raise OverLimit(f"expands to over {in_units(MAX_MODEL_BYTES)}")


def in_units(size: int) -> str:
    return f"{size // GIB} GiB" if size >= GIB else f"{size // MIB} MiB"

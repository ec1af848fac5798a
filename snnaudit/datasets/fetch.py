"""Gets the published data sets, as far as their terms allow."""

from pathlib import Path

from snnaudit.datasets import registry
from snnaudit.datasets.layouts import KNOWN
from snnaudit.errors import SnnauditError, install_command

FAIRFACE_REPOSITORY = "HuggingFaceM4/FairFace"
LICENSED = {name: layout.HOW_TO_GET for name, layout in KNOWN.items() if name != "fairface"}


def fetch_fairface(*, with_training_part: bool = False) -> Path:
    """Download FairFace's parquet files, unless they are there already, and return their folder."""
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise SnnauditError(
            f"Downloading needs huggingface_hub. Run: {install_command('huggingface_hub')}"
        ) from error
    folder = registry.home() / "downloads" / "fairface"
    patterns = ["0.25/validation-*.parquet", *["0.25/train-*.parquet"] * with_training_part]
    advice = "Try again, or download FairFace yourself and run: snnaudit data add PATH"
    try:
        snapshot_download(
            FAIRFACE_REPOSITORY, repo_type="dataset", allow_patterns=patterns, local_dir=folder
        )
    except Exception as error:  # Its errors come from whichever HTTP library its version uses.
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise SnnauditError(
            f"{FAIRFACE_REPOSITORY}: download failed ({cause}). {advice}"
        ) from error
    # Offline, huggingface_hub returns the folder as it is.
    if absent := [pattern for pattern in patterns if not any(folder.glob(pattern))]:
        raise SnnauditError(f"{FAIRFACE_REPOSITORY}: did not get {absent[0]}. {advice}")
    return folder

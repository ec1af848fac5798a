"""Every layout of face images, as one table of samples and one stream of pixels.

To audit:  `select_for_audit` gives a Dataset for each source, `read_batches` streams its images,
           `complete_info` records what was read, and `calibration_images` finds other images.
To train:  `open_for_training` gives the training part, `hold_out` splits it again, and
           `inject_coverage_gap` and `inject_leakage` plant bias in it.
"""

from snnaudit.datasets.batches import ImageBatch, complete_info, content_hashes, read_batches
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.injections import inject_coverage_gap, inject_leakage
from snnaudit.datasets.selection import select_for_audit
from snnaudit.datasets.sources import Source
from snnaudit.datasets.splits import hold_out
from snnaudit.datasets.training import calibration_images, open_for_training

__all__ = [
    "Dataset",
    "ImageBatch",
    "Source",
    "calibration_images",
    "complete_info",
    "content_hashes",
    "hold_out",
    "inject_coverage_gap",
    "inject_leakage",
    "open_for_training",
    "read_batches",
    "select_for_audit",
]

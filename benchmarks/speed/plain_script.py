"""What a user would write without snnaudit: a framework, a DataLoader and Fairlearn.

python -m benchmarks.speed.plain_script MODULE.pt FAIRFACE_FOLDER LIST.txt SIDE OUT.parquet
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fairlearn import metrics
from PIL import Image
from sklearn.metrics import accuracy_score
from torch.utils.data import DataLoader, Dataset

METRICS = {
    "accuracy": accuracy_score,
    "selection": metrics.selection_rate,
    "true positives": metrics.true_positive_rate,
    "false positives": metrics.false_positive_rate,
}


def hue(image, degrees):
    angle, *others = image.convert("HSV").split()
    turned = angle.point(lambda value: (value + round(degrees * 255 / 360)) % 256)
    return Image.merge("HSV", (turned, *others)).convert("RGB")


CONDITIONS = {
    "original": lambda image: image,
    "grayscale": lambda image: image.convert("L").convert("RGB"),
    "hue:15": lambda image: hue(image, 15),
    "hue:-15": lambda image: hue(image, -15),
}


class Faces(Dataset):
    def __init__(self, files, side, change):
        self.files, self.side, self.change = files, side, change

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        image = Image.open(self.files[index]).convert("RGB")
        image = self.change(image.resize((self.side, self.side), Image.BILINEAR))
        return (torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255 - 0.5) / 0.5


def main(module, folder, listed, side, out):
    model = torch.load(module, weights_only=False)
    table = pd.read_csv(Path(folder, "fairface_label_val.csv"))
    table = table[table["file"].isin(Path(listed).read_text().split())]
    files = [Path(folder, name) for name in table["file"]]
    for name, change in CONDITIONS.items():
        with torch.no_grad():
            batches = DataLoader(Faces(files, int(side), change), batch_size=16)
            table[name] = torch.cat([model(batch).argmax(1) for batch in batches]).numpy()
        frame = metrics.MetricFrame(
            metrics=METRICS,
            y_true=(table["gender"] == "Male").astype(int),
            y_pred=table[name],
            sensitive_features=table["race"],
        )
        print(name, frame.difference().to_dict())
    table.to_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])

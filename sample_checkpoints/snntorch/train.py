"""Train and evaluate the network without snnaudit: python train.py FAIRFACE_FOLDER"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
from net import Net
from PIL import Image
from torch.nn import functional

CLASSES = ["Female", "Male"]
EPOCHS, BATCH = 10, 128


def read(folder, split):
    with (folder / f"fairface_label_{split}.csv").open() as file:
        rows = list(csv.DictReader(file))
    pixels = [
        np.asarray(Image.open(folder / row["file"]).convert("RGB").resize((32, 32), Image.BILINEAR))
        for row in rows
    ]
    images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255
    return (images - 0.5) / 0.5, torch.tensor([CLASSES.index(row["gender"]) for row in rows])


def fit(net, images, labels):
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.02)
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            x = images[batch].flip(-1) if torch.rand(()) < 0.5 else images[batch]
            loss = functional.cross_entropy(net(x)[1].mean(0), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


@torch.no_grad()
def predict(net, images):
    net.eval()
    return torch.cat([net(batch)[1].mean(0).argmax(1) for batch in images.split(BATCH)])


if __name__ == "__main__":
    torch.manual_seed(0)
    folder, net = Path(sys.argv[1]), Net()
    fit(net, *read(folder, "train"))
    images, labels = read(folder, "val")
    accuracy = (predict(net, images) == labels).float().mean().item()
    print(f"validation accuracy {accuracy:.4f}")
    torch.save(
        {"state_dict": net.state_dict(), "val_acc": accuracy}, Path(__file__).with_name("gender.pt")
    )

"""Whole commands, start-up included."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch

from benchmarks.speed import networks, peers
from snnaudit.checkpoints import native
from snnaudit.schema.card import Card

SNNAUDIT = Path(sys.executable).with_name("snnaudit")


def timed(*command):
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode == 2 or "Traceback" in done.stderr:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start


def help_seconds():
    return min(timed(SNNAUDIT, "--help") for _ in range(5))


def whole_check(data, images):
    """VGGSNN at its published width, under four conditions in float."""
    model, side = networks.calibrated("vggsnn", "paper", data)
    card = Card(
        timesteps=4,
        target="gender",
        classes=("Female", "Male"),
        architecture="vggsnn",
        input={"size": side, "mean": networks.MEAN, "std": networks.STD},
    )
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs, listed, table, out = (
            Path(scratch, name) for name in ("ours.pt", "theirs.pt", "list.txt", "table", "out")
        )
        training = native.Training(baseline="vggsnn", command="", history=(), best_epoch=1)
        native.write(native.Native(card, training, model.state_dict(), frozenset()), ours)
        torch.save(peers.in_spikingjelly(model), theirs)
        listed.write_text("\n".join(f"val/{n}.jpg" for n in range(1, images + 1)))
        script = (sys.executable, "-m", "benchmarks.speed.plain_script")
        seconds = {
            "snnaudit": timed(
                SNNAUDIT, "check", ours, "--data", data, "--split", listed, "--out", out
            ),
            "script": timed(*script, theirs, data, listed, side, table),
        }
        rows = pd.read_parquet(out / "predictions.parquet").query("condition == 'original'")
        both = rows.merge(pd.read_parquet(table), left_on="image", right_on="file")
    agreement = ((both["prediction"] == "Male") == both["original"]).mean()
    return seconds | {"images": len(both), "agreement": agreement}

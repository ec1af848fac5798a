"""A small snnTorch network, written as the snnTorch tutorials write theirs."""

import snntorch as snn
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, num_steps=4, beta=0.5):
        super().__init__()
        self.num_steps = num_steps
        self.conv1 = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16))
        self.lif1 = snn.Leaky(beta)
        self.conv2 = nn.Sequential(nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32))
        self.lif2 = snn.Leaky(beta)
        self.conv3 = nn.Sequential(nn.Conv2d(32, 48, 3, 2, 1), nn.BatchNorm2d(48))
        self.lif3 = snn.Leaky(beta)
        self.fc = nn.Linear(48 * 4 * 4, 2)
        self.out = snn.Leaky(beta, reset_mechanism="none")

    def forward(self, x):
        mem1, mem2, mem3, mem = (
            layer.init_leaky() for layer in (self.lif1, self.lif2, self.lif3, self.out)
        )
        spk_rec, mem_rec = [], []
        current = self.conv1(x)
        for _ in range(self.num_steps):
            spk1, mem1 = self.lif1(current, mem1)
            spk2, mem2 = self.lif2(self.conv2(spk1), mem2)
            spk3, mem3 = self.lif3(self.conv3(spk2), mem3)
            spk, mem = self.out(self.fc(spk3.flatten(1)), mem)
            spk_rec.append(spk)
            mem_rec.append(mem)
        return torch.stack(spk_rec), torch.stack(mem_rec)

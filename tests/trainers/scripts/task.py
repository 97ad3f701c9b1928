"""The model and data that the scripts share. Like them, it knows nothing of hvdrun."""

import os
import time

import torch

EPOCHS = 6
BATCH = 4
STEPS_PER_EPOCH = 2


class Samples(torch.utils.data.Dataset):
    """With HANG set, rank 1 of the first attempt gets stuck in its fourth epoch."""

    def __init__(self):
        generator = torch.Generator().manual_seed(1)
        self.inputs = torch.randn(2 * BATCH * STEPS_PER_EPOCH, 4, generator=generator)
        self.reads = 0

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        self.reads += 1
        is_victim = os.environ["RANK"] == "1" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
        if "HANG" in os.environ and is_victim and self.reads > 3.5 * BATCH * STEPS_PER_EPOCH:
            time.sleep(9999)  # The planted hang.
        return {"inputs": self.inputs[index], "labels": self.inputs[index].sum(0, keepdim=True)}


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = torch.nn.Linear(4, 8)
        self.second = torch.nn.Linear(8, 1)

    def forward(self, inputs, labels):
        return {"loss": (self.second(self.first(inputs).tanh()) - labels).square().mean()}


def report(weights, resumed):
    total = sum(float(each.detach().double().square().sum()) for each in weights)
    print(f"rank {os.environ['RANK']} on {os.uname().nodename}: {resumed=} weights={total:.6f}")

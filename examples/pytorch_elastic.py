"""Trains on scikit-learn's handwritten digits while ranks come and go.

hvdrun -np 3 --min-np 1 python examples/pytorch_elastic.py

Kill one of the processes meanwhile: the others go on, and a new one joins them a little later.
"""

import argparse
import os

import hvdrun.torch as hvd
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


def own_device() -> torch.device:
    """This rank's GPU, which it shares if there are too few, or else the CPU."""
    for kind, gpus in (("cuda", torch.cuda), ("xpu", torch.xpu)):  # "cuda" covers ROCm too.
        if gpus.is_available():
            gpus.set_device(hvd.local_rank() % gpus.device_count())
            return torch.device(kind)
    return torch.device("cpu")


@hvd.elastic.run
def train(state: hvd.elastic.TorchState, data: TensorDataset, args: argparse.Namespace) -> None:
    # This is called again after each change, so whatever depends on the size belongs here.
    print(f"process {os.getpid()} is rank {hvd.rank()} of {hvd.size()}")
    per_rank = max(1, args.batch_size // hvd.size())
    loader = DataLoader(data, per_rank, sampler=state.sampler)
    device = own_device()
    while state.sampler.epoch < args.epochs:
        for index, (images, labels) in enumerate(loader):
            state.optimizer.zero_grad()
            nn.functional.cross_entropy(
                state.model(images.to(device)), labels.to(device)
            ).backward()
            state.optimizer.step()
            state.sampler.record_batch(index, per_rank)
            state.commit()
        state.sampler.set_epoch(state.sampler.epoch + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=96, help="over all ranks together")
    args = parser.parse_args()

    # A new worker does this part while the others train. From init() on, they wait for it.
    torch.set_num_threads(1)
    images, labels = load_digits(return_X_y=True)
    data = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(labels))
    train_data, test_data = random_split(data, [0.8, 0.2], torch.Generator().manual_seed(0))
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    hvd.init()
    model.to(own_device())  # The parameters move in place, so the optimizer still has them.
    optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())
    sampler = hvd.elastic.ElasticSampler(train_data)
    train(hvd.elastic.TorchState(model, optimizer, sampler=sampler), train_data, args)

    if hvd.rank() == 0:
        images, labels = data[test_data.indices]
        accuracy = (model.cpu()(images).argmax(1) == labels).float().mean()
        print(f"test accuracy: {accuracy:.2%} on {hvd.size()} ranks")


if __name__ == "__main__":
    main()

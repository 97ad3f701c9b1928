"""Trains a small classifier on scikit-learn's handwritten digits, on any number of ranks.

hvdrun -np 4 python examples/pytorch_digits.py
"""

import argparse

import hvdrun.torch as hvd
import torch
from sklearn.datasets import load_digits
from torch import nn


def load_data() -> tuple[torch.Tensor, ...]:
    images, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    images, labels = torch.tensor(images / 16).float()[order], torch.tensor(labels)[order]
    return images[360:], labels[360:], images[:360], labels[:360]


def own_device() -> torch.device:
    """This rank's GPU, which it shares if there are too few, or else the CPU."""
    for kind, gpus in (("cuda", torch.cuda), ("xpu", torch.xpu)):  # "cuda" covers ROCm too.
        if gpus.is_available():
            gpus.set_device(hvd.local_rank() % gpus.device_count())
            return torch.device(kind)
    return torch.device("cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--batch-size", type=int, default=96, help="over all ranks together")
    parser.add_argument("--save", metavar="FILE", help="where rank 0 writes the trained weights")
    args = parser.parse_args()

    hvd.init()
    torch.set_num_threads(1)
    device = own_device()
    train_images, train_labels, test_images, test_labels = (t.to(device) for t in load_data())

    # Each rank starts from weights of its own, and then takes those of rank 0.
    torch.manual_seed(hvd.rank())
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)).to(device)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())

    per_rank = max(1, args.batch_size // hvd.size())
    steps = len(train_labels) // (per_rank * hvd.size())
    shuffler = torch.Generator().manual_seed(1)
    for epoch in range(1, args.epochs + 1):
        # All ranks shuffle alike, and each takes its own part of every batch.
        order = torch.randperm(len(train_labels), generator=shuffler)
        batches = order[: steps * hvd.size() * per_rank].view(steps, hvd.size(), per_rank)
        total = torch.zeros((), device=device)
        for batch in batches[:, hvd.rank()].to(device):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(train_images[batch]), train_labels[batch])
            loss.backward()
            optimizer.step()
            total += loss.detach()
        mean_loss = hvd.allreduce(total / steps, name="loss")
        if hvd.rank() == 0:
            print(f"epoch {epoch}: loss {mean_loss:.4f}")

    own = slice(hvd.rank(), None, hvd.size())
    with torch.no_grad():
        correct = (model(test_images[own]).argmax(1) == test_labels[own]).sum()
    accuracy = hvd.allreduce(correct, name="correct", op=hvd.Sum) / len(test_labels)
    if hvd.rank() == 0:
        print(f"test accuracy: {accuracy:.2%} on {hvd.size()} ranks")
        if args.save:
            torch.save(model.cpu().state_dict(), args.save)


if __name__ == "__main__":
    main()

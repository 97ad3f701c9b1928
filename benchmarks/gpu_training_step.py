"""A whole training step with hvdrun's DistributedOptimizer and with PyTorch's DDP, in one job.

hvdrun -np 2 python -m benchmarks.gpu_training_step

Both average float32 gradients of the same model and data, and compute in bfloat16. hvdrun has its
default settings. The target is to be no slower.
"""

import copy

import hvdrun.torch as hvd
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from benchmarks.gpu_comparison import Comparison, Step


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(convolution(inputs, width, 1), nn.ReLU()),
            *(convolution(width, width, 3, stride), nn.ReLU()),
            convolution(width, 4 * width, 1),
        )
        # Small branches keep rounding errors from growing on their way through the network.
        nn.init.constant_(self.branch[-1][1].weight, 0.1)
        same = inputs == 4 * width
        self.shortcut = nn.Identity() if same else convolution(inputs, 4 * width, 1, stride)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (self.branch(images) + self.shortcut(images)).relu()


def resnet_50(width: int) -> nn.Module:
    layers, inputs = [convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
            inputs = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def transformer(width: int, words: int) -> nn.Module:
    blocks = [
        nn.TransformerEncoderLayer(width, 8, 4 * width, 0.0, batch_first=True, norm_first=True)
        for _ in range(6)
    ]
    head = [nn.LayerNorm(width), nn.Linear(width, words), nn.Flatten(0, 1)]
    return nn.Sequential(nn.Embedding(words, width), *blocks, *head)


def weights_of(model: nn.Module) -> torch.Tensor:
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


def check_weights(comparison: Comparison, models: list[nn.Module], steps: list[Step]) -> None:
    """The ranks must hold equal weights, and from those one step of each must go the same way.

    Whole runs cannot be compared, since a GPU's rounding varies and training magnifies that.
    """
    start = weights_of(models[0])
    assert torch.equal(hvd.broadcast(start, 0), start), "the ranks' weights differ"
    models[1].load_state_dict(models[0].state_dict())
    for step in steps:
        comparison.finish()
        step()
    comparison.finish()
    ours, theirs = (weights_of(model) - start for model in models)
    error = (ours - theirs).norm() / theirs.norm()
    assert error < 0.05, f"hvdrun's step differs from DDP's by {error:.1%}"


def compare(
    comparison: Comparison, title: str, model: nn.Module, inputs: torch.Tensor, classes: int
) -> None:
    device = comparison.device
    models = [model.to(device), copy.deepcopy(model)]
    inputs = inputs.to(device)
    count = len(inputs) if inputs.is_floating_point() else inputs.numel()
    labels = torch.randint(classes, [count], device=device)

    def step_of(network: nn.Module, optimizer: torch.optim.Optimizer) -> Step:
        def step() -> None:
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=not comparison.rehearse):
                loss = nn.functional.cross_entropy(network(inputs), labels)
            loss.backward()
            optimizer.step()

        return step

    plain = [torch.optim.SGD(each.parameters(), lr=0.01) for each in models]
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    ours = step_of(model, hvd.DistributedOptimizer(plain[0], model.named_parameters()))
    comparison.finish()
    # These options spare DDP a broadcast and a copy in each step.
    ddp = DistributedDataParallel(models[1], broadcast_buffers=False, gradient_as_bucket_view=True)
    theirs = step_of(ddp, plain[1])
    # The first steps also warm up: both libraries arrange their buckets in them.
    for step in (ours, theirs):
        comparison.seconds_per_step(step, 3)
    comparison.compare(title, ours, theirs)
    check_weights(comparison, models, [ours, theirs])


def main() -> None:
    comparison = Comparison(__doc__, "DDP", turn_seconds=0.7)
    small = comparison.rehearse
    torch.manual_seed(hvd.rank())
    images = torch.randn((4, 3, 64, 64) if small else (64, 3, 224, 224))
    layout = {"memory_format": torch.channels_last}
    model = resnet_50(4 if small else 64).to(**layout)
    compare(comparison, "ResNet-50", model, images.to(**layout), 1000)
    words = 64 if small else 8192
    text = torch.randint(words, (2, 8) if small else (32, 512))
    compare(comparison, "transformer", transformer(16 if small else 768, words), text, words)
    comparison.close()


if __name__ == "__main__":
    main()

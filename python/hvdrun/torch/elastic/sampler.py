"""The elastic sampler, as a type that a DataLoader knows."""

import torch

from hvdrun.common import elastic


class ElasticSampler(elastic.ElasticSampler, torch.utils.data.Sampler):
    """Divides the rest of an epoch among the ranks. Pass it to a DataLoader and the TorchState."""

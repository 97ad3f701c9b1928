"""The elastic sampler, as a type that a DataLoader knows."""

import torch

from hvdrun.common import elastic


class ElasticSampler(elastic.ElasticSampler, torch.utils.data.Sampler):
    """Shares out what is left of an epoch. Give it to a DataLoader and to the TorchState."""

"""Lets an elastic `fit` resume an epoch of a DataLoader, whose sampler decides the order."""

import torch

from hvdrun.common import basics
from hvdrun.common.elastic import ElasticSampler
from hvdrun.keras import _torch_internals
from hvdrun.keras._internals import EpochData


class _LoaderData(_torch_internals.LoaderEpochData):
    def __init__(self, data: EpochData) -> None:
        super().__init__(data)
        self.sampler = getattr(self.loader.batch_sampler, "sampler", self.loader.sampler)

    @property
    def is_shuffled(self) -> bool:
        """PyTorch's random samplers, such as that of `shuffle=True`, all have a generator."""
        return hasattr(self.sampler, "generator")

    def seed_shuffle(self, epoch: int) -> bool:
        if self.is_shuffled:
            # By rank too, since ranks that draw from the same data must get different batches.
            self.sampler.generator = torch.Generator().manual_seed(epoch * 65537 + basics.rank())
        elif not super().seed_shuffle(epoch) and hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)
        return True


def begin_epoch(data: EpochData, number: int) -> EpochData:
    """Returns the data to use. `number` counts the epochs over all calls of an elastic `fit`."""
    if not _LoaderData.suits(data):
        return data
    data = _LoaderData(data)
    if isinstance(sampler := data.sampler, ElasticSampler):
        sampler.reset()
        # A resumed epoch keeps its progress, even if Keras has read a batch to build the model.
        if sampler.epoch != number or not len(sampler):
            sampler.set_epoch(number)
        data.measure_again()
    return data


# Keras numbers epochs within one `fit`, so its `set_epoch` would restart a resumed epoch.
_torch_internals.filter_loader_epochs(lambda sampler: not isinstance(sampler, ElasticSampler))

"""Lightning 1.9's strategy="horovod", beside one process that has the ranks' batches together."""

import sys

import horovod.torch as hvd
import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.utils.data import DataLoader, TensorDataset

BATCH, BATCHES = 2, 5


class Module(pl.LightningModule):
    def __init__(self, seed, rate):
        super().__init__()
        torch.manual_seed(seed)
        self.first, self.second, self.rate = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1), rate

    def loss(self, batch):
        return (self.second(self.first(batch[0]).tanh()) - batch[1]).square().mean()

    def training_step(self, batch, batch_idx):
        return self.loss(batch)

    def validation_step(self, batch, batch_idx):
        # This release ignores sync_dist=True unless torch.distributed has been started.
        self.log("held_out", self.trainer.strategy.reduce(self.loss(batch)))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), self.rate, momentum=0.9)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


class TwoOptimizers(Module):
    def training_step(self, batch, batch_idx, optimizer_idx):
        return self.loss(batch)

    def configure_optimizers(self):
        return [torch.optim.Adam(part.parameters(), self.rate) for part in self.children()]


class OneProcess(SingleDeviceStrategy):
    # As under the Horovod strategy, Lightning then steps after every batch while it accumulates.
    handles_gradient_accumulation = True


def train(kind, is_distributed, epochs=2, checkpoint=None, **options):
    """The strategy shares out the data, and multiplies the rate by the number of ranks."""
    ranks = 1 if is_distributed else hvd.size()
    inputs = torch.randn(BATCH * BATCHES * hvd.size(), 4, generator=torch.manual_seed(1))
    data = TensorDataset(inputs, inputs.sum(1, keepdim=True))
    sampler = torch.utils.data.DistributedSampler(data, hvd.size(), hvd.rank(), shuffle=False)
    module = kind(hvd.rank() * is_distributed, 0.02 * ranks)
    trainer = pl.Trainer(
        accelerator="cpu",
        strategy="horovod" if is_distributed else OneProcess("cpu"),
        max_epochs=epochs,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
        **options,
    )
    training = DataLoader(data, BATCH * ranks, sampler=sampler if is_distributed else None)
    trainer.fit(module, training, DataLoader(data, BATCH * ranks), ckpt_path=checkpoint)
    return trainer


def check(name, trainer, alone):
    weights, expected = (
        torch.nn.utils.parameters_to_vector(each.model.parameters()).detach()
        for each in (trainer, alone)
    )
    assert (hvd.allgather(weights[None]) == weights).all(), name
    torch.testing.assert_close(weights, expected, msg=lambda text: f"{name}: {text}")
    torch.testing.assert_close(trainer.callback_metrics, alone.callback_metrics)
    print(f"{name} is right")


hvd.init()
for name, kind, options in [
    ("plain", Module, {}),
    ("clipping", Module, {"gradient_clip_val": 0.5}),
    ("accumulation", Module, {"accumulate_grad_batches": 2}),
    ("two optimizers", TwoOptimizers, {}),
]:
    check(name, train(kind, True, **options), train(kind, False, **options))

train(Module, True, epochs=1).save_checkpoint(sys.argv[1])
hvd.barrier()
check("resuming", train(Module, True, checkpoint=sys.argv[1]), train(Module, False))

import glob
import os

import lightning
import task
import torch


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = task.Regression()

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


samples = task.Samples()
sampler = torch.utils.data.DistributedSampler(samples, 2, int(os.environ["RANK"]), shuffle=False)
last = max(glob.glob("checkpoints/*.ckpt"), default=None)
module = Module()
lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=1,
    num_nodes=2,
    max_epochs=task.EPOCHS,
    logger=False,
    enable_progress_bar=False,
).fit(module, torch.utils.data.DataLoader(samples, task.BATCH, sampler=sampler), ckpt_path=last)
task.report(module.parameters(), resumed=last is not None)

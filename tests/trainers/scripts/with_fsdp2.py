import os

import task
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
model = task.Regression()
for part in (model.first, model.second, model):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
samples = task.Samples()
sampler = torch.utils.data.DistributedSampler(samples, shuffle=False)
done = max((n for n in range(task.EPOCHS) if os.path.exists(f"epoch{n}/.metadata")), default=0)
if done:
    dcp.load(model.state_dict(), checkpoint_id=f"epoch{done}")
for epoch in range(done, task.EPOCHS):
    for batch in torch.utils.data.DataLoader(samples, task.BATCH, sampler=sampler):
        optimizer.zero_grad()
        model(**batch)["loss"].backward()
        optimizer.step()
    dcp.save(model.state_dict(), checkpoint_id=f"epoch{epoch + 1}")
task.report([each.full_tensor() for each in model.parameters()], resumed=done > 0)
dist.destroy_process_group()

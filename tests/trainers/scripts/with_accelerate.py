import os

import accelerate
import task
import torch

accelerator = accelerate.Accelerator(cpu=True)
model = task.Regression()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
loader = torch.utils.data.DataLoader(task.Samples(), task.BATCH)
saved = torch.load("checkpoint.pt") if os.path.exists("checkpoint.pt") else None
if saved:
    model.load_state_dict(saved["model"])
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for epoch in range(saved["epoch"] if saved else 0, task.EPOCHS):
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(model(**batch)["loss"])
        optimizer.step()
    if accelerator.is_main_process:
        torch.save({"model": model.module.state_dict(), "epoch": epoch + 1}, "checkpoint.pt")
task.report(model.parameters(), resumed=saved is not None)
accelerator.end_training()

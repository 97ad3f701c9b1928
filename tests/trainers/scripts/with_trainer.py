import os

import task
import transformers
from transformers.trainer_utils import get_last_checkpoint

arguments = transformers.TrainingArguments(
    "checkpoints",
    num_train_epochs=task.EPOCHS,
    per_device_train_batch_size=task.BATCH,
    learning_rate=0.01,
    save_strategy="epoch",
    use_cpu=True,
    ddp_backend="gloo",
    disable_tqdm=True,
    report_to="none",
)
model = task.Regression()
last = get_last_checkpoint("checkpoints") if os.path.isdir("checkpoints") else None
transformers.Trainer(model, arguments, train_dataset=task.Samples()).train(last)
task.report(model.parameters(), resumed=last is not None)

"""Training loops that are composed at random of many habits agree with one process."""

import contextlib
import copy
import os
import pickle
import random
import warnings

import horovod.torch as hvd
import torch
from torch import nn, optim
from torch.utils.checkpoint import checkpoint

from tests.python.suites.models import assert_same_weights, loss_of, make_model
from tests.python.suites.one_process import Run

LOOPS = int(os.environ.get("SUITE_LOOPS", "60"))
STEPS = 7


class Doubling:
    """A compressor that loses nothing, and works on a copy as real ones do."""

    @staticmethod
    def compress(tensor):
        return 2 * tensor, None

    @staticmethod
    def decompress(tensor, _):
        return tensor / 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(12, 5, sparse=True)
        self.body = nn.Sequential(nn.Linear(5, 5), nn.Tanh())
        self.heads = nn.ModuleList(nn.Linear(5, 3) for _ in range(3))

    def dense(self):
        return [*self.body.parameters(), *self.heads.parameters()]

    def forward(self, x, head, rows, recompute):
        x = (x if rows is None else x + self.table(torch.tensor(rows))).requires_grad_()
        for _ in range(2):
            x = checkpoint(self.body, x, use_reentrant=True) if recompute else self.body(x)
        return self.heads[head](x)


def replace_gradients(parameters):
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad = parameter.grad.clamp(-0.1, 0.1)


def edit_data(parameters):
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad.data.sin_()


EDITS = [lambda ps: nn.utils.clip_grad_norm_(ps, 0.1), replace_gradients, edit_data]
OPTIMIZERS = [
    lambda ps: optim.SGD(ps, 0.02, momentum=0.9, weight_decay=0.1),
    lambda ps: optim.AdamW(ps, 0.02, eps=1e-3, weight_decay=0.1),
    lambda ps: optim.RMSprop(ps, 0.01, eps=1e-3),
]


class Loop:
    """Every choice comes from the seed, so all ranks and the one process make the same."""

    def __init__(self, seed, is_distributed):
        self.random = choose = random.Random(seed)
        self.run = Run(is_distributed, choose.choice([hvd.Average, hvd.Sum]))
        torch.manual_seed(seed)
        self.net = net = Net().double()
        self.passes = choose.choice([1, 1, 2, 3])
        self.heads_differ, self.passes_differ = choose.random() < 0.5, choose.random() < 0.4
        net.body.requires_grad_(choose.random() < 0.7)
        first, second = [*net.body.parameters(), *net.heads[0].parameters()], net.heads[1]
        plain = [
            choose.choice(OPTIMIZERS)(first),
            choose.choice(OPTIMIZERS)([*second.parameters(), *first[: choose.randrange(2)]]),
            optim.SparseAdam(net.table.parameters(), 0.02, eps=1e-3),
        ]
        self.schedulers = [optim.lr_scheduler.StepLR(plain[0], 2, 0.5)]
        self.optimizers = [self.run.wrap(each, **self.options()) for each in plain]
        self.schedulers.append(optim.lr_scheduler.ExponentialLR(self.optimizers[1], 0.9))

    def options(self):
        choose = self.random
        return {
            "named_parameters": choose.choice([None, self.net.named_parameters()]),
            "backward_passes_per_step": self.passes,
            "compression": choose.choice([hvd.Compression.none, Doubling]),
            "groups": choose.choice([None, 1, 2]),
            "sparse_as_dense": choose.random() < 0.5,
        }

    def held(self):
        return list(dict.fromkeys(p for o in self.optimizers for p in parameters_of(o)))

    def between_steps(self, step):
        choose, net = self.random, self.net
        if step == 3:
            net.heads[2].zero_grad()
            self.optimizers[1].add_param_group({"params": net.heads[2].parameters()})
            self.schedulers.pop()
        if choose.random() < 0.3:
            choose.choice([net.body, net.heads[0], net.table]).requires_grad_(choose.random() < 0.6)
        optimizer, event = choose.choice(self.optimizers), choose.randrange(8)
        if event == 0:
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        elif event == 1 and self.run.is_distributed:
            hvd.broadcast_optimizer_state(optimizer, hvd.size() - 1, net)
        elif event == 2:
            self.net, self.optimizers = pickle.loads(pickle.dumps((net, self.optimizers)))
            self.schedulers = [optim.lr_scheduler.ExponentialLR(self.optimizers[0], 0.9)] * 2

    def clear(self):
        set_to_none = self.random.random() < 0.7
        for holder in self.random.choice([self.optimizers, [self.net]]):
            holder.zero_grad(set_to_none=set_to_none)

    def backward_passes(self, even):
        choose, run = self.random, self.run
        common = choose.choice([self.passes, self.passes, 1, self.passes + 1])
        counts = [common if even else choose.randrange(4) for _ in range(hvd.size())]
        recompute = even and not self.heads_differ and choose.random() < 0.3
        for number in range(max(counts)):
            batch, common_head, uses_table = (choose.randrange(n) for n in (100, 3, 3))
            for rank, count in enumerate(counts):
                head = choose.randrange(3) if self.heads_differ else common_head
                rows = choose.choices(range(12), k=4)
                is_used = choose.randrange(3) if self.heads_differ else uses_table
                if rank in run.ranks and number < count:
                    x, y = run.batch(batch, rank)
                    x = x.clone()
                    output = self.net(x, head, rows if is_used else None, recompute)
                    (run.share * (output - y).square().mean()).backward()

    def step(self):
        choose, is_distributed = self.random, self.run.is_distributed
        edit = choose.choice([None, *EDITS])
        # While ranks accumulate gradients for different parameters, only synchronize() tells each
        # script which parameters have one.
        must = self.passes > 1 and (self.heads_differ or self.passes_differ)
        synchronizes = choose.random() < 0.3 or (must and edit)
        skips = synchronizes and choose.random() < 0.7
        if synchronizes and is_distributed:
            for optimizer in self.optimizers:
                optimizer.synchronize()
        if edit:
            edit([p for p in self.held() if p is not self.net.table.weight])
        for optimizer in self.optimizers:
            skipping = skips and is_distributed
            with optimizer.skip_synchronize() if skipping else contextlib.nullcontext():
                optimizer.step()
        for scheduler in self.schedulers:
            scheduler.step()

    def train(self):
        for step in range(STEPS):
            self.between_steps(step)
            self.clear()
            if self.random.random() < 0.2 and not self.heads_differ:  # A batch that is dropped.
                self.backward_passes(even=True)
                self.clear()
            self.backward_passes(even=not self.passes_differ)
            self.step()
        return self.net


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def uneven_epochs(seed, is_distributed):
    """Ranks run out of batches at any point of an accumulation, and join."""
    choose = random.Random(seed)
    run = Run(is_distributed, choose.choice([hvd.Average, hvd.Sum]))
    model, per_step, edit = make_model(), choose.randint(1, 4), choose.choice([None, *EDITS])
    options = {"backward_passes_per_step": choose.choice([1, per_step, per_step])}
    options["groups"] = choose.choice([None, 2])
    optimizer = run.wrap(choose.choice(OPTIMIZERS)(model.parameters()), **options)
    for _ in range(3):
        batches, set_to_none = [choose.randrange(7) for _ in range(hvd.size())], choose.randrange(2)
        for number in range(max(batches[rank] for rank in run.ranks)):
            for rank in (rank for rank in run.ranks if number < batches[rank]):
                (run.share * loss_of(model, run.batch(number, rank))).backward()
            if is_distributed:
                hvd.allreduce(torch.ones(1), name="metric")
            if (number + 1) % per_step == 0:
                if edit:
                    edit(list(model.parameters()))
                optimizer.step()
                optimizer.zero_grad(set_to_none=set_to_none)
        if is_distributed:
            hvd.join()
    return model


def check_each_seed(train, count):
    for seed in range(count):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            together, alone = train(seed, True), train(seed, False)
        try:
            assert_same_weights(together, alone, 1e-9)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from None


def case_random_loops_agree_with_one_process():
    check_each_seed(lambda seed, is_distributed: Loop(seed, is_distributed).train(), LOOPS)


def case_random_uneven_epochs_agree_with_one_process():
    check_each_seed(uneven_epochs, LOOPS // 4)

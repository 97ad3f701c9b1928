"""Runs one script twice: distributed, and in one process that does the work of every rank."""

import functools

import horovod.torch as hvd
import torch

from tests.python.suites.models import assert_same_weights, loss_of, whole_batch


class Run:
    def __init__(self, is_distributed, op=hvd.Average):
        self.is_distributed, self.op = is_distributed, op
        self.ranks = [hvd.rank()] if is_distributed else range(hvd.size())
        self.share = 1 / hvd.size() if op == hvd.Average and not is_distributed else 1

    def wrap(self, optimizer, **options):
        if not self.is_distributed:
            return optimizer
        return hvd.DistributedOptimizer(optimizer, op=self.op, **options)

    def batch(self, number, rank):
        return tuple(part.chunk(hvd.size())[rank] for part in whole_batch(number))

    def loss(self, model, number):
        return self.share * sum(loss_of(model, self.batch(number, rank)) for rank in self.ranks)

    def train(self, model, optimizer, steps, before_step=lambda: None):
        for step in steps:
            optimizer.zero_grad()
            self.loss(model, step).backward()
            before_step()
            optimizer.step()
        return model


def as_one_process(script):
    """Makes a case of `script(run)`, which returns the model that it has trained."""

    @functools.wraps(script)
    def case():
        for op in (hvd.Average, hvd.Sum):
            assert_same_weights(script(Run(True, op)), script(Run(False, op)), 1e-10)

    return case


def clip(model, norm=0.05):
    torch.nn.utils.clip_grad_norm_(model.parameters(), norm)

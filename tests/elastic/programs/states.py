"""What the PyTorch state and sampler promise, on two ranks of a job that does not change."""

import itertools

import hvdrun.torch as hvd
import pytest
import torch
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.torch.elastic.module_copier import ModuleCopier


def case_a_restore_undoes_changes_in_place_and_can_be_repeated():
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        model(torch.ones(2)).sum().backward()
        optimizer.step()

    step()
    state = hvd.elastic.TorchState(model, optimizer, losses=[1])
    weight = model.weight.clone()
    for _ in range(2):
        step()
        state.losses.append(2)
        state.restore()
        assert torch.equal(model.weight, weight) and model.weight.grad is None
        assert optimizer.state[model.weight]["step"] == 1 and state.losses == [1]


def case_a_sync_takes_the_current_values_of_rank_0_and_changes_none_of_them():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    torch.nn.init.constant_(model[0].weight, hvd.rank() + 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=hvd.rank() + 0.5)
    state = hvd.elastic.TorchState(model, optimizer, epoch=0, best=torch.tensor(hvd.rank()))
    state.epoch = 7 + hvd.rank()
    state.sync()
    assert (model[1].weight == 1).all() and not optimizer.state
    assert (state.epoch, state.best, optimizer.param_groups[0]["lr"]) == (7, 0, 0.5)
    state.restore()
    assert (model[1].weight == 1).all() and state.epoch == 7


def case_a_commit_copies_a_frozen_weight_only_if_it_has_changed():
    model = torch.nn.Linear(128, 128)
    frozen = model.weight.requires_grad_(False)
    copier = ModuleCopier(model)
    first, second = copier.copy_state_dict(), copier.copy_state_dict()
    assert first["weight"] is second["weight"] and first["bias"] is not second["bias"]

    state = hvd.elastic.TorchState(model)
    changes = [
        lambda: frozen.add_(1),
        lambda: frozen.data.mul_(3),
        lambda: frozen.data.copy_(frozen.flip(0)),
        lambda: frozen.data.neg_(),
        lambda: frozen.data[2, 2].add_(1),
        lambda: frozen.data[-1, -1].add_(1),
        lambda: setattr(frozen, "data", frozen + 1),
    ]
    for change in changes:
        change()
        state.commit()
        committed = frozen.clone()
        change()
        state.restore()
        assert torch.equal(frozen, committed)
        state.commit()


def case_a_commit_between_two_passes_keeps_their_gradients():
    for passes in (1, 3):
        weight = torch.nn.Parameter(torch.zeros(()))
        optimizer = torch.optim.SGD([weight], 1)
        hvd.DistributedOptimizer(optimizer, backward_passes_per_step=passes)
        state = hvd.elastic.TorchState(torch.nn.ParameterList([weight]), optimizer)
        (weight * (2 + 2 * hvd.rank())).backward()
        state.commit()
        for _ in range(2):
            (weight * 100).backward()
            state.restore()
        state.sync()
        (weight * 10).backward()
        optimizer.step()
        assert weight == -13
        state.commit()
        state.restore()
        assert weight.grad is None


def case_a_loss_can_be_kept_without_detaching_it():
    loss = torch.ones(2, requires_grad=True).sum()
    state = hvd.elastic.TorchState(best=loss, losses=[loss * 2])
    state.best, state.losses = None, None
    state.restore()
    assert (state.best, state.losses) == (2, [4]) and not state.best.requires_grad


def case_the_sampler_pads_from_the_front_and_skips_what_is_done():
    sampler = hvd.elastic.ElasticSampler(range(5), shuffle=False)
    assert hvd.allgather_object(list(sampler)) == [[0, 2, 4], [1, 3, 0]]
    for left in ([4], []):
        sampler.record_batch(0, 2)
        sampler.reset()
        assert list(sampler) == left and len(sampler) == len(left)


def case_set_epoch_keeps_the_progress_only_of_an_epoch_that_is_resumed():
    sampler = hvd.elastic.ElasticSampler(range(8))
    order = list(sampler)
    sampler.load_state_dict({"epoch": 0, "processed_num": 4})
    sampler.set_epoch(0)
    assert list(sampler) == order[2:]
    sampler.set_epoch(0)
    assert list(sampler) == order
    sampler.set_epoch(1)
    assert len(sampler) == 4 and list(sampler) != order


def case_each_epoch_is_whole_wherever_set_epoch_is_called_and_the_loop_is_cut():
    def epochs(place, cut, workers):
        sampler = hvd.elastic.ElasticSampler(range(12))
        state = hvd.elastic.TorchState(sampler=sampler, epoch=0, seen=[[], [], []])
        loader = torch.utils.data.DataLoader(range(12), 2, sampler=sampler, num_workers=workers)
        commits = itertools.count()

        def train():
            while state.epoch < 3:
                if place == "before":
                    sampler.set_epoch(state.epoch)
                for number, batch in enumerate(loader):
                    state.seen[state.epoch] += batch.tolist()
                    sampler.record_batch(number, 2)
                    if next(commits) == cut:
                        raise InterruptedError
                    state.commit()
                if place != "before":
                    sampler.set_epoch(state.epoch + (place == "next"))
                state.epoch += 1

        with pytest.raises(InterruptedError):
            train()
        state.restore()
        train()
        return state.seen

    for place, cut in itertools.product(("before", "after", "next"), range(9)):
        for seen in epochs(place, cut, workers=int(cut == 5)):
            assert sorted(hvd.allgather(torch.tensor(seen)).tolist()) == list(range(12)), place


def case_set_epoch_after_an_iterator_that_is_left_open_or_atop_a_loop_that_reads_ahead():
    sampler = hvd.elastic.ElasticSampler(range(8))
    for steps in (4, 2):
        indices = iter(sampler)
        for number in range(steps):
            next(indices)
            sampler.record_batch(number, 1)
        sampler.set_epoch(0)
        assert len(sampler) == 4
    for number, _ in enumerate(list(sampler)):
        sampler.set_epoch(0)
        sampler.record_batch(number, 1)
        assert sampler.state_dict()["processed_num"] == 2 * number + 2


def case_outside_an_elastic_job_run_syncs_and_errors_pass():
    state = hvd.elastic.TorchState(rank=hvd.rank())
    assert hvd.elastic.run(lambda state, more: state.commit() or state.rank + more)(state, 1) == 1
    with pytest.raises(HorovodInternalError):
        hvd.elastic.run(lambda state: hvd.allreduce(torch.ones(hvd.rank() + 1)))(state)


def case_mistakes_are_named():
    with pytest.raises(TypeError, match="is its state"):
        hvd.elastic.run(print)(torch.nn.ReLU())
    with pytest.raises(ValueError, match="'commit'"):
        hvd.elastic.TorchState(commit=1)

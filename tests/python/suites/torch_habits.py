"""What single-process scripts do with their optimizers and gradients gives the same weights."""

import contextlib
import copy
import pickle
import warnings

import horovod.torch as hvd
import pytest
import torch
from torch import nn, optim
from torch.utils.checkpoint import checkpoint

from tests.python.suites.models import make_model, sgd, train, whole_batch
from tests.python.suites.one_process import as_one_process, clip


def adamw(parameters):
    return optim.AdamW(parameters, 0.05, weight_decay=0.1)


@as_one_process
def case_freezing_and_unfreezing(run):
    model = make_model()
    model[0].requires_grad_(False)
    optimizer = run.wrap(adamw(model.parameters()), groups=1)
    for step in range(6):
        run.train(model, optimizer, [step], lambda: clip(model))
        model[0].requires_grad_(step in (1, 2, 4))
    return model


@as_one_process
def case_parameters_that_are_added_or_removed(run):
    model = make_model()
    optimizer = run.wrap(adamw([model[2].weight]))
    run.train(model[:], optimizer, range(1))
    model.zero_grad()
    optimizer.add_param_group({"params": model[0].parameters()})
    run.train(model, optimizer, range(1, 3), lambda: clip(model[0]))
    optimizer.param_groups[0]["params"][:] = [model[2].bias]
    return run.train(model, optimizer, range(3, 5))


@as_one_process
def case_lazy_parameters(run):
    model = nn.Sequential(nn.LazyLinear(3, dtype=torch.float64))
    optimizer = run.wrap(adamw(model.parameters()), named_parameters=model.named_parameters())
    torch.manual_seed(0)
    return run.train(model, optimizer, range(3), lambda: clip(model))


@as_one_process
def case_a_parameter_that_no_rank_reaches_has_no_gradient(run):
    model = make_model()
    model.spare = nn.Parameter(torch.ones(3, dtype=torch.float64))
    optimizer = run.wrap(adamw(model.parameters()))
    if run.is_distributed:
        hvd.broadcast_optimizer_state(optimizer, 0)
    for step in range(3):
        run.loss(model, step).backward()
        optimizer.step()
        assert model.spare.grad is None
        model.zero_grad(set_to_none=False)
    return model


@as_one_process
def case_state_and_schedulers_from_before_wrapping(run):
    model = make_model()
    optimizer = optim.Adam(model.parameters(), 0.01)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    train(model, optimizer, whole_batch, steps=2)
    optimizer = run.wrap(run.wrap(optimizer))
    optimizer.load_state_dict(optimizer.state_dict())
    for step in range(3):
        optimizer.zero_grad()
        gradients = torch.autograd.grad(run.loss(model, step), list(model.parameters()))
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.grad = gradient
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            optimizer.step()
            scheduler.step()
    return model


@as_one_process
def case_copies_go_on_training(run):
    model = make_model()
    optimizer = run.wrap(adamw(model.parameters()), groups=[list(model[0].parameters())])
    kept = copy.deepcopy(optimizer) if hvd.rank() == 0 else None
    for step, copied in enumerate([copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))] * 2):
        run.train(model, optimizer, [step])
        model, optimizer = copied((model, optimizer))
    assert kept is None or not kept.state
    return run.train(model, optimizer, range(4, 6))


@as_one_process
def case_the_loop_of_a_gan(run):
    judge, maker = make_model(), make_model(1)
    maker[2] = nn.Linear(8, 5).double()
    for_judge, for_maker = (run.wrap(adamw(part.parameters())) for part in (judge, maker))
    for step in range(3):
        judge.zero_grad()
        run.loss(judge, step).backward()
        run.loss(lambda x: judge(maker(x).detach()), 10 + step).backward()
        for_judge.step()
        maker.zero_grad()
        run.loss(lambda x: judge(maker(x)), 20 + step).backward()
        for_maker.step()
    return nn.ModuleList([judge, maker])


@as_one_process
def case_optimizers_that_share_parameters(run):
    model = make_model()
    first, second = run.wrap(sgd(model)), run.wrap(adamw(model[0].parameters()))
    return run.train(model, first, range(3), second.step)


@as_one_process
def case_gradients_that_are_never_cleared_or_used_twice(run):
    model = make_model()
    optimizer = run.wrap(optim.SGD(model.parameters(), 0.01))
    for step in range(3):
        run.loss(model, step).backward()
        optimizer.step()
        optimizer.step()
    return model


@as_one_process
def case_gradients_that_are_views_of_one_buffer(run):
    model = make_model()
    sizes = [parameter.numel() for parameter in model.parameters()]
    flat = torch.zeros(sum(sizes), dtype=torch.float64)
    for parameter, part in zip(model.parameters(), flat.split(sizes), strict=True):
        parameter.grad = part.view_as(parameter)
    optimizer = run.wrap(sgd(model))
    for step in range(3):
        flat.zero_()
        run.loss(model, step).backward()
        run.loss(model, 10 + step).backward()
        flat.div_(flat.norm())
        optimizer.step()
    return model


@as_one_process
def case_clipping_after_fewer_passes_than_announced(run):
    model = make_model()
    optimizer = run.wrap(sgd(model), backward_passes_per_step=3)
    for number in range(8):
        run.loss(model, number).backward()
        if number % 3 == 2 or number == 7:
            clip(model)
            optimizer.step()
            model.zero_grad()
    return model


@as_one_process
def case_a_gradient_penalty_between_two_passes(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    run.loss(model, 0).backward()
    for rank in run.ranks:
        output = model(run.batch(1, rank)[0]).sum()
        (slope,) = torch.autograd.grad(output, model[0].weight, create_graph=True)
        (run.share * slope.square().sum()).backward()
    optimizer.step()
    return model


@as_one_process
def case_activation_checkpointing_with_a_shared_layer(run):
    model = make_model()
    model.insert(1, nn.Linear(8, 8).double())
    optimizer = run.wrap(sgd(model))
    for reentrant in (True, False):

        def forward(x, reentrant=reentrant):
            x = model[0](x)
            for _ in range(3):
                x = checkpoint(model[1:3], x, use_reentrant=reentrant)
            return model[3](x)

        run.train(forward, optimizer, range(2), lambda: clip(model))
        model[3].requires_grad_(False)
        run.train(forward, optimizer, range(2), lambda: clip(model))
        model[3].requires_grad_(True)
    return model


@as_one_process
def case_a_backward_pass_that_raises_is_dropped(run):
    def out_of_memory(_):
        raise MemoryError

    model = make_model()
    optimizer = run.wrap(sgd(model))
    for step, clear in enumerate(
        [optimizer.zero_grad, model.zero_grad, lambda: model.zero_grad(0)]
    ):
        with model[0].weight.register_hook(out_of_memory), pytest.raises(MemoryError):
            run.loss(model, 10).backward()
        clear()
        run.loss(model, step).backward()
        optimizer.step()
        model.zero_grad()
    return model


@as_one_process
def case_hooks_that_mask_gradients_or_step(run):
    model = make_model()

    def mask(parameter):
        parameter.grad[0] = 0

    def step(parameter):
        optimizers[parameter].step()
        optimizers[parameter].zero_grad()

    optimizers = {}
    for i, parameter in enumerate(model.parameters()):
        with contextlib.ExitStack() as later:
            register = parameter.register_post_accumulate_grad_hook
            for hook in (step, mask) if i % 2 else ():
                later.callback(register, hook)
            for hook in () if i % 2 else (mask, step):
                register(hook)
            optimizers[parameter] = run.wrap(adamw([parameter]))
    for number in range(3):
        run.loss(model, number).backward()
    return model


@as_one_process
def case_a_line_search_sees_the_loss_of_the_whole_batch(run):
    model = make_model()
    optimizer = run.wrap(optim.LBFGS(model.parameters(), max_iter=4, line_search_fn="strong_wolfe"))

    def closure():
        optimizer.zero_grad()
        loss = run.loss(model, 0)
        loss.backward()
        return loss

    model.register_buffer("loss", optimizer.step(closure).detach())
    return model


@as_one_process
def case_a_pass_for_some_inputs_and_one_that_keeps_its_graph(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    for step in range(2):
        optimizer.zero_grad()
        loss = run.loss(model, step)
        loss.backward(inputs=list(model[0].parameters()), retain_graph=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Using backward\(\) with create_graph")
            loss.backward(create_graph=True)
        clip(model)
        optimizer.step()
    return model


@as_one_process
def case_a_model_that_changes_type_and_layout_after_wrapping(run):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(5, 3, 2), nn.Flatten())
    optimizer = run.wrap(sgd(model))
    model.double().to(memory_format=torch.channels_last)
    patch = torch.arange(4.0).view(2, 2)
    run.train(lambda x: model(x[..., None, None] * patch), optimizer, range(3), lambda: clip(model))
    return model


@as_one_process
def case_a_gradient_that_is_a_view_of_one_still_in_use(run):
    def let_the_reduction_finish(_):
        if run.is_distributed:
            hvd.allreduce(torch.zeros(100_000), name="later")

    model = make_model()
    model.register_parameter("offset", nn.Parameter(torch.ones(3, dtype=torch.float64)))
    optimizer = run.wrap(sgd(model))
    for rank in run.ranks:
        hidden = model(run.batch(0, rank)[0][:1])
        hidden.register_hook(let_the_reduction_finish)
        (run.share * (hidden + model.offset.unsqueeze(0)).square().sum()).backward()
    optimizer.step()
    return model


@as_one_process
def case_a_computed_gradient_replaces_a_reduced_one(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    run.loss(model, 0).backward()
    (model[2].bias.grad,) = torch.autograd.grad(run.loss(model, 1), model[2].bias)
    optimizer.step()
    optimizer.step()
    return model


@as_one_process
def case_weights_that_are_loaded_by_swapping(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model.load_state_dict(make_model(1).state_dict())
        return run.train(model, optimizer, range(3), lambda: clip(model))
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)

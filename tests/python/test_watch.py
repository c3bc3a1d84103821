"""spotter.torch.watch records the true weights and gradients of loops as people write them."""

import copy

import numpy as np
import pytest
import torch
from loops import assert_reported, batch, gradients, loss_of, network, numbers, read, table, train, weights
from torch import nn
from torch.utils.checkpoint import checkpoint

import spotter
from spotter.torch import watch

pytestmark = pytest.mark.filterwarnings("error:spotter")


@pytest.mark.parametrize("clear_first", [False, True])
@pytest.mark.parametrize("every", [1, 3])
def test_accumulation_of_changing_length_with_clipping(tmp_path, every, clear_first):
    model, truth = network(), {"data": {}, "grad": {}, "update": {}}
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    with watch(model, optimizer, tmp_path, every=every, update=True) as run:
        for step, parts in enumerate([2, 1, 3, 4, 1, 1], 1):
            if clear_first:
                optimizer.zero_grad(set_to_none=False)
            for part in range(parts):
                loss_of(model, 10 * step + part).backward()
            data, grad = weights(model), gradients(model)
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            optimizer.step()
            if not clear_first:
                optimizer.zero_grad()
            run.step(loss=torch.tensor(step / 2), parts=parts)
            if step % every == 0:
                truth["data"][step], truth["grad"][step] = data, grad
                truth["update"][step] = {name: after - data[name] for name, after in weights(model).items()}
    for group, tensors in truth.items():
        assert_reported(tmp_path, f"parameters/{group}", tensors)
    assert read(tmp_path, "main/loss").tolist() == [0.5, 1, 1.5, 2, 2.5, 3]
    assert read(tmp_path, "main/lr").tolist() == [0.01] * 6
    assert spotter.open_report(tmp_path)["parameters/data/max"].sel(parameter="0.bias")[-1] == data["0.bias"].max()


def record(folder, model, optimizer, forward, between=lambda step: None, steps=4, watched=None, **options):
    """Trains, checks the weights and gradients in the report, and returns the run."""
    data, grad = {}, {}
    with watch(watched or model, optimizer, folder, **options) as run:
        for step in range(1, steps + 1):
            between(step)
            model.zero_grad()
            forward(step).backward()
            data[step], grad[step] = weights(model), gradients(model)
            nn.utils.clip_grad_norm_(model.parameters(), 0.01) if not isinstance(model, nn.Embedding) else None
            if optimizer is not None:
                optimizer.step()
            run.step()
    assert_reported(folder, "parameters/data", data)
    assert_reported(folder, "parameters/grad", grad)
    return run


def test_tied_weights_are_one_tensor_with_the_summed_gradient(tmp_path):
    model = nn.Sequential(nn.Embedding(11, 5), nn.Linear(5, 11))
    model[1].weight = model[0].weight
    record(tmp_path, model, torch.optim.SGD(model.parameters(), 0.1), lambda step: model(torch.arange(step)).std())
    assert list(table(tmp_path, "parameters/data/mean")[1]) == ["0.weight", "1.bias"]


def test_frozen_parameters_thaw(tmp_path):
    model = network().requires_grad_(False)
    model[4].requires_grad_()
    optimizer = torch.optim.SGD(model[4].parameters(), 0.1)

    def thaw(step):
        if step == 3:
            model[4].requires_grad_(False)
            optimizer.add_param_group({"params": model[0].requires_grad_().parameters()})

    assert record(tmp_path, model, optimizer, lambda step: loss_of(model, step), thaw).findings == []


def test_sparse_gradients_count_their_zeros_and_sum_repeated_rows(tmp_path):
    model = nn.Embedding(50, 4, sparse=True)
    optimizer = torch.optim.SparseAdam(model.parameters())
    record(tmp_path, model, optimizer, lambda step: model(torch.tensor([step, step, 9])).square().sum())


def test_a_model_cast_after_watch(tmp_path):
    model, casts = network(), {1: torch.float64, 3: torch.bfloat16}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    record(tmp_path, model, optimizer, lambda at: loss_of(model, at), lambda at: at in casts and model.to(casts[at]))


def test_parameters_that_lose_their_hooks_are_sampled_late_once_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with watch(model, optimizer, tmp_path) as run:
        model.double()
        with pytest.warns(UserWarning, match="after any clipping"):
            train(model, optimizer, run, [1])
        loss_of(model, 2).backward()
        truth = gradients(model)["0.bias"].max()
        optimizer.zero_grad()
        run.step()
    assert table(tmp_path, "parameters/grad/max")[2]["0.bias"] == truth


def test_lazy_and_channels_last_modules(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last), nn.Flatten(), nn.LazyLinear(2))
    record(tmp_path, model, torch.optim.SGD(model.parameters(), 0.1), lambda _: model(torch.randn(2, 3, 5, 5)).std())


def test_no_optimizer(tmp_path):
    model = network()
    record(tmp_path, model, None, lambda step: loss_of(model, step))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(tmp_path, reentrant):
    model = network()

    def forward(step):
        hidden = checkpoint(model[:2], batch(step).requires_grad_(), use_reentrant=reentrant)
        return checkpoint(model[2:], hidden, use_reentrant=reentrant).std()

    record(tmp_path, model, torch.optim.SGD(model.parameters(), 0.1), forward)


def test_a_compiled_model_keeps_its_names_and_compiles_once(tmp_path):
    from torch._dynamo.testing import CompileCounterWithBackend

    model, counter = network(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.warns(UserWarning, match="activations cannot be recorded inside '0', '1'") as warned:
        record(tmp_path, model, optimizer, lambda at: loss_of(compiled, at), watched=compiled, activations=True)
    assert counter.frame_count == 1
    assert len([one for one in warned if "spotter" in str(one.message)]) == 1


def test_weights_that_are_mapped_unaligned_from_a_file(tmp_path):
    model = network()
    for one in model.parameters():
        mapped = torch.frombuffer(bytearray(1 + 4 * one.numel()), dtype=torch.float32, offset=1)
        one.data = mapped.view(one.shape).copy_(one.detach())
    record(tmp_path, model, torch.optim.Adam(model.parameters()), lambda step: loss_of(model, step), update=True)
    assert read(tmp_path, "parameters/update/l2").all()


def test_a_backward_pass_that_fails_can_be_tried_again(tmp_path):
    model = network()

    def fail(_):
        raise torch.OutOfMemoryError

    def forward(step):
        inputs = batch(step)
        hidden = model[0](inputs)
        hidden.register_hook(fail)
        with pytest.raises(torch.OutOfMemoryError):
            model[1:](hidden).sum().backward()
        model.zero_grad()
        return loss_of(model, step)

    record(tmp_path, model, torch.optim.Adam(model.parameters()), forward)


def test_a_rate_that_is_a_tensor_is_recorded_as_the_step_used_it(tmp_path):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), torch.tensor(0.5))
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    with watch(model, optimizer, tmp_path) as run:
        for step in range(3):
            loss_of(model, step).backward()
            optimizer.step()
            schedule.step()
            run.step()
    assert read(tmp_path, "main/lr").tolist() == [0.5, 0.25, 0.125]


def test_a_replaced_optimizer_is_noticed(tmp_path):
    model = network()
    first, second = (torch.optim.SGD(model.parameters(), 1e-3) for _ in range(2))
    with pytest.warns(match="has not stepped for 100"), watch(model, first, tmp_path, health=False) as run:
        for step in range(102):
            loss_of(model, step).backward()
            (second if step else first).step()
            run.step()


def test_an_idle_optimizer_has_no_gradient(tmp_path):
    models = {"often": network(), "seldom": network(1)}
    optimizers = {name: torch.optim.Adam(model.parameters()) for name, model in models.items()}
    with watch(models, optimizers, tmp_path) as run:
        for step in range(4):
            for name in ["often", "seldom"][: 1 if step % 3 else 2]:
                optimizers[name].zero_grad()
                loss_of(models[name], step).backward()
                optimizers[name].step()
            run.step()
    gaps = np.isnan(read(tmp_path, "parameters/grad/l2"))
    assert not gaps[:, :6].any() and gaps[:, 6:].tolist() == [[idle] * 6 for idle in (False, True, True, False)]


def test_two_optimizers_each_show_the_gradient_that_they_used(tmp_path):
    models = nn.ModuleDict({"generator": nn.Linear(6, 6), "critic": network()})
    optimizers = {name: torch.optim.Adam(model.parameters()) for name, model in models.items()}
    data, grad = {}, {}
    with watch(dict(models), optimizers, tmp_path) as run:
        for step in range(1, 4):
            data[step], grad[step] = weights(models), {}
            for name, sign in [("critic", 1), ("generator", -1)]:
                models.zero_grad()
                (sign * models["critic"](models["generator"](batch(step + sign)))).mean().backward()
                grad[step] |= {key: one for key, one in gradients(models).items() if key.startswith(name)}
                optimizers[name].step()
            run.step()
    assert_reported(tmp_path, "parameters/data", data)
    assert_reported(tmp_path, "parameters/grad", grad)
    assert read(tmp_path, "critic/lr").tolist() == [0.001] * 3


def test_a_closure_that_is_called_many_times(tmp_path):
    model, data, grad = network(), {}, {}
    optimizer = torch.optim.LBFGS(model.parameters(), 0.1, max_iter=4)

    def closure():
        optimizer.zero_grad()
        loss = loss_of(model, step)
        loss.backward()
        data.setdefault(step, weights(model)), grad.setdefault(step, gradients(model))
        return loss

    with watch(model, optimizer, tmp_path) as run:
        for step in range(1, 4):  # noqa: B007
            run.step(loss=optimizer.step(closure))
    assert_reported(tmp_path, "parameters/data", data)
    assert_reported(tmp_path, "parameters/grad", grad)


@pytest.mark.parametrize("fused", [False, True])
def test_a_loss_scaler_is_divided_out_and_its_overflow_is_no_finding(tmp_path, fused):
    model, grad = network(), {}
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22, growth_interval=2)
    with watch(model, optimizer, tmp_path, scaler=scaler, activations=True) as run:
        for step in range(1, 15):
            with torch.autocast("cpu", torch.float16):
                loss = loss_of(model, step)
            scaler.scale(loss).backward()
            grad[step] = gradients(model, scaler.get_scale())
            if step % 2:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            run.step(loss=loss)
    assert run.findings == []
    overflowed = [step for step, tensors in grad.items() if not all(np.isfinite(one).all() for one in tensors.values())]
    assert 0 < len(overflowed) < 12
    norms, nans = table(tmp_path, "parameters/grad/l2"), table(tmp_path, "parameters/grad/nans")
    for step, tensors in grad.items():
        for name, values in tensors.items():
            assert nans[step][name] == np.isnan(values).sum()
            if np.isfinite(values).any():
                assert norms[step][name] == pytest.approx(np.linalg.norm(values[np.isfinite(values)]), 1e-6)


def test_a_scaler_that_was_not_passed_is_refused(tmp_path):
    model, scaler = network(), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.raises(ValueError, match="scaler="), watch(model, optimizer, tmp_path):
        scaler.scale(loss_of(model, 0)).backward()
        scaler.step(optimizer)


def test_gradients_that_the_loop_sets_itself(tmp_path):
    model, grad = network(), {}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with watch(model, optimizer, tmp_path) as run:
        for step in range(1, 4):
            found = torch.autograd.grad(loss_of(model, step), list(model.parameters()))
            for parameter, gradient in zip(model.parameters(), found, strict=True):
                parameter.grad = gradient
            grad[step] = gradients(model)
            assert run.before_update()
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            optimizer.step()
            run.step()
    assert_reported(tmp_path, "parameters/grad", grad)


def test_adams_moments(tmp_path):
    model, moments = network(), {"exp_avg": {}, "exp_avg_sq": {}}
    optimizer = torch.optim.Adam(model.parameters())
    with watch(model, optimizer, tmp_path, optimizer_state=True, every=2) as run:
        for step in (2, 4):
            train(model, optimizer, run, [step - 1, step])
            for key, truth in moments.items():
                truth[step] = {name: numbers(optimizer.state[one][key]) for name, one in model.named_parameters()}
    for key, truth in moments.items():
        assert_reported(tmp_path, f"parameters/{key}", truth)


def test_watching_changes_no_weight_and_no_random_state(tmp_path):
    def outcome(start):
        model = nn.Sequential(network(), nn.Dropout(0.2))
        optimizer = torch.optim.AdamW(model.parameters())
        run = start(model, optimizer)
        for _ in range(5):
            model(torch.randn(8, 6)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            run and run.step()
        twin = copy.deepcopy(model)
        run and run.close()
        assert not any(module._forward_hooks for module in model.modules())
        return [one.tobytes() for one in weights(twin).values()], torch.get_rng_state().tolist()

    options = dict.fromkeys(["activations", "update", "optimizer_state", "channels", "kurtosis", "fingerprints"], True)
    assert outcome(lambda *both: watch(*both, tmp_path, **options)) == outcome(lambda *_: None)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"model": "net"}, TypeError, "torch.nn.Module"),
        ({"model": nn.Linear(2, 2)}, ValueError, "none of the model's parameters"),
        ({"optimizer": "adam"}, TypeError, "torch.optim.Optimizer"),
        ({"folder": None}, TypeError, "a path"),
        ({"every": 0}, ValueError, "1 or more"),
        ({"every": 0.5}, TypeError, "whole number"),
        ({"scaler": 1024}, TypeError, "GradScaler"),
        ({"activations": "nothing.*"}, ValueError, "matches no module"),
        ({"activations": 3}, TypeError, "a pattern"),
        ({"update": "yes"}, TypeError, "True or False"),
        ({"percentiles": [200]}, ValueError, "200"),
        ({"health": "stop"}, TypeError, "HealthCheck"),
    ],
)
def test_a_wrong_argument_says_what_to_pass(tmp_path, change, error, words):
    model = network()
    given = {"model": model, "optimizer": torch.optim.SGD(model.parameters()), "folder": tmp_path / "run"}
    with pytest.raises(error, match=words):
        watch(**given | change)
    assert not (tmp_path / "run").exists()


def test_a_wrong_value_leaves_the_run_going(tmp_path):
    model = network()
    optimizer = torch.optim.SGD(model.parameters())
    with watch(model, optimizer, tmp_path) as run:
        with pytest.raises(TypeError, match="a number"):
            run.step(loss="low")
        with pytest.raises(TypeError, match="loss=loss"):
            run.step(torch.tensor(1.0))
        train(model, optimizer, run, [1, 2])
    with pytest.raises(ValueError, match="had ended"):
        run.step()
    assert read(tmp_path, "main/iteration").tolist() == [1, 2]

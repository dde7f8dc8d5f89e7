"""What a block sees and what it leaves behind: nesting, threads, checkpoints and errors."""

import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import CheckpointFunction, checkpoint

import absa_kernels as ak
from tests.kernels.penalised.expected import close, gradients


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(*[nn.TransformerEncoderLayer(8, 2, 8, 0.0) for _ in range(3)])


@pytest.fixture
def x():
    return torch.arange(80.0).sin().view(5, 2, 8).requires_grad_()


def terms_of(model, penalty, x):
    with ak.penalised(model, penalty) as terms:
        model(x)
    return terms


def test_a_function_chooses_by_name_and_index(model, x):
    asked = []

    def choose(name, index):
        asked.append((name, index))
        return [ak.Sparse(), None, ak.Entropy()][index]

    wanted = [terms_of(model, ak.Sparse(), x)[0], terms_of(model, ak.Entropy(), x)[2]]
    close(terms_of(model, choose, x), wanted)
    assert asked == [(f"{index}.self_attn", index) for index in range(3)]


def test_blocks_nest(model, x):
    with ak.penalised(model, ak.Sparse()) as outer, ak.captured(model) as targets:
        with ak.penalised(model[1], ak.Entropy()) as inner:
            model(x)
        model(x)
    close(outer, terms_of(model, ak.Sparse(), x) * 2)
    close(inner, terms_of(model, ak.Entropy(), x)[1:2])
    close(terms_of(model, lambda _, index: targets[index + 3], x), [torch.zeros(2)] * 3)


def test_nothing_is_left_behind_even_after_an_exception(model, x):
    def state():
        classes = nn.MultiheadAttention, nn.TransformerEncoderLayer, CheckpointFunction
        return pickle.dumps(model), [dict(vars(each)) for each in classes]

    def fail(name, index):
        raise KeyError(name)

    before = state()
    with ak.penalised(model, ak.Entropy()):
        model(x)
        assert pickle.dumps(model) == before[0]
    with pytest.raises(KeyError), ak.penalised(model, fail):
        model(x)
    assert state() == before


def test_threads_have_their_own_blocks(model, x):
    together = threading.Barrier(3, timeout=30)

    def run(penalty):
        if penalty is None:
            return together.wait(), model(x), together.wait()
        with ak.penalised(model, penalty) as terms:
            together.wait(), model(x), together.wait()
        return terms

    with ThreadPoolExecutor(3) as pool:
        sparse, entropy, plain = pool.map(run, [ak.Sparse(), ak.Entropy(), None])
    close([sparse, entropy], [terms_of(model, ak.Sparse(), x), terms_of(model, ak.Entropy(), x)])
    assert plain[1].equal(model(x))


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("outer", [False, True])
def test_checkpoints_within_checkpoints_and_a_loss_of_terms_alone(model, x, outer, inner, inside):
    def checkpointed(x):
        def rest(x):
            return "anything", checkpoint(model[2], model[1](x), use_reentrant=inner)

        return checkpoint(rest, checkpoint(model[0], x, use_reentrant=outer), use_reentrant=outer)

    def step(forward):
        choices = iter([ak.Sparse(), None, ak.Guided(0.2)] * 2)  # so each is asked for only once

        def backward():
            sum(n * term.sum() for n, term in enumerate(first + second, 1)).backward()

        with ak.penalised(model, lambda *_: next(choices)) as first:
            with ak.penalised(model, ak.Entropy()) as second:
                forward(x), forward(2 * x)
            if inside:
                backward()
        if not inside:
            backward()
        return first, second, gradients(model)

    close(step(checkpointed), step(model))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_block_inside_a_checkpoint(model, x, reentrant):
    def loss(x):
        return sum(terms_of(model, ak.Entropy(), x)).sum()

    loss(x).backward()
    wanted = gradients(model)
    checkpoint(loss, x, use_reentrant=reentrant).backward()
    close(gradients(model), wanted)


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_backward_of_an_earlier_forward_gives_no_terms(model, x, reentrant):
    earlier = checkpoint(model, x, use_reentrant=reentrant)
    with ak.penalised(model, ak.Entropy()) as terms:
        earlier.sum().backward()
        model(x)
    assert len(terms) == 3


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_terms_are_freed_without_the_collector(model, x, reentrant):
    gc.disable()
    try:
        with ak.penalised(model, ak.Entropy()) as terms:
            output = checkpoint(model, x, use_reentrant=reentrant)
        term = weakref.ref(terms[0])
        del terms, output
        assert term() is None
    finally:
        gc.enable()


def test_another_kind_of_checkpoint_is_refused(model, x):
    class Own(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return model(x)

    with pytest.raises(RuntimeError, match="no gradient"), ak.penalised(model, ak.Entropy()):
        Own.apply(x)
    for mode in torch.no_grad, torch.inference_mode:
        with ak.penalised(model, ak.Entropy()), mode():
            model(x)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Dynamo detected")
def test_a_compiled_model_and_a_compiled_step(model, x):
    wanted, compiled = terms_of(model, ak.Entropy(), x), torch.compile(model, backend="eager")
    compiled(x)
    close(terms_of(compiled, ak.Entropy(), x), wanted)
    close(torch.compile(terms_of, backend="eager")(model, ak.Entropy(), x), wanted)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("dtype", [None, torch.int8])
@pytest.mark.parametrize("padded", [False, True])
@torch.no_grad()
def test_a_frozen_model_keeps_its_own_outputs(dtype, padded):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 2, 64, batch_first=True), 2).eval()
    call = {"src": torch.randn(2, 9, 64)}
    call["src_key_padding_mask"] = torch.arange(9) >= torch.tensor([[9], [4]]) if padded else None
    with ak.penalised(model, ak.Entropy()) as wanted:
        model(**call)
    frozen = ak.freeze(model, dtype)(**call)
    with ak.penalised(model, ak.Entropy()) as terms:
        close(model(**call), frozen)
    torch.testing.assert_close(terms, wanted, rtol=1e-2, atol=0)


def test_a_wrapper_that_is_put_on_inside_a_block_stays_and_doubles_nothing(model, x, monkeypatch):
    monkeypatch.setattr(nn.MultiheadAttention, "forward", nn.MultiheadAttention.forward)
    with ak.penalised(model, ak.Entropy()):
        model(x)
        ours = nn.MultiheadAttention.forward
        nn.MultiheadAttention.forward = theirs = lambda *given, **named: ours(*given, **named)
    assert nn.MultiheadAttention.forward is theirs
    assert len(terms_of(model, lambda _, index: ak.Sparse() if index % 2 else None, x)) == 1


def test_errors_name_their_cause(model, x):
    with pytest.raises(ValueError, match="Linear has no attention"):
        terms_of(nn.Linear(8, 8), ak.Entropy(), x)
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        terms_of(model.forward, ak.Entropy(), x)
    with pytest.raises(TypeError, match="instance of a penalty"):
        terms_of(model, ak.Entropy, x)
    with pytest.raises(ValueError, match=r"in 0\.self_attn: the teacher's query"):
        terms_of(model, ak.Distilled(torch.ones(2, 3, 5, 4), torch.ones(2, 3, 5, 4)), x)
    with pytest.raises(RuntimeError, match="no attention call"), ak.penalised(model, ak.Entropy()):
        pass


def test_transformers_is_not_imported():
    code = """if True:
        import sys, torch, absa_kernels as ak
        layer = torch.nn.TransformerEncoderLayer(8, 2)
        with ak.penalised(layer, ak.Entropy()):
            layer(torch.ones(3, 8))
        assert "transformers" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)

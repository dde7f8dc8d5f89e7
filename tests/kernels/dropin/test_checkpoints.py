"""A checkpoint of either kind runs a layer again as it ran it first, and so with the same masks."""

import contextlib
import copy
import functools
import gc
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from absa_kernels.backends.internals import DispatchMode

WIDTH = 64
X = torch.linspace(-300, 300, 16 * 20 * WIDTH).sin().view(16, 20, WIDTH)
SMALL = X[:2, :16]

either_kind = pytest.mark.parametrize("reentrant", [False, True], ids=["frames", "reentrant"])


class Dropped(nn.Module):
    """A layer and then dropout, whose mask follows the layout of the layer's output."""

    def __init__(self, layer, call=lambda layer, x: layer(x)):
        super().__init__()
        self.layer, self.call, self.dropout = layer, call, nn.Dropout(0.3)

    def forward(self, x):
        output = self.call(self.layer, x)
        return self.dropout(output[0] if isinstance(output, tuple) else output)


def bert():
    transformers = pytest.importorskip("transformers")
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": WIDTH}
    config = transformers.BertConfig(hidden_size=WIDTH, attn_implementation="sdpa", **sizes)
    return Dropped(transformers.models.bert.modeling_bert.BertLayer(config))


STACK = {"num_layers": 2, "dropout": 0.3, "batch_first": True}
BLOCK = WIDTH, 4, WIDTH, 0.3, "gelu"
LAYERS = {
    "linear": lambda: Dropped(nn.Sequential(nn.Linear(WIDTH, 512), nn.SiLU())),
    "convolution": lambda: Dropped(
        nn.Conv1d(*[WIDTH] * 2, 15, 1, 7, 1, WIDTH), lambda f, x: f(x.mT)
    ),
    "LSTM": lambda: Dropped(nn.LSTM(WIDTH, WIDTH, **STACK)),
    "GRU in bfloat16": lambda: Dropped(
        nn.GRU(WIDTH, WIDTH, **STACK).bfloat16(), lambda f, x: f(x.bfloat16())
    ),
    "cell": lambda: Dropped(nn.GRUCell(WIDTH, WIDTH), lambda f, x: f(x.flatten(0, 1))),
    "any cell": lambda: Dropped(ak.LayerNormLSTM(WIDTH, 8, recurrent_dropout=0.3, zoneout=0.3)),
    "attention with weights": lambda: Dropped(
        nn.MultiheadAttention(WIDTH, 4, 0.3, batch_first=True), lambda f, x: f(x, x, x)
    ),
    "encoder": lambda: Dropped(nn.TransformerEncoderLayer(*BLOCK, batch_first=True)),
    "decoder": lambda: Dropped(nn.TransformerDecoderLayer(*BLOCK), lambda f, x: f(x, x.flip(0))),
    "BERT": bert,
}


class Onlooker(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **keywords or {})


class Watcher(DispatchMode):
    __torch_dispatch__ = Onlooker.__torch_function__


BLOCKS = {
    "nothing": contextlib.nullcontext,
    "torch": lambda: ak.use_backend("torch"),
    "native": lambda: ak.use_backend("native"),
    "dispatch mode": Watcher,
    "function mode": Onlooker,
}


def step(model, run, x, forward="nothing", backward="nothing", between=lambda model: None):
    """The output and all the gradients."""
    torch.manual_seed(0)
    x, weights = x.clone().requires_grad_(), list(model.parameters())
    with BLOCKS[forward]():
        output = run(model, x)
    between(model)
    with BLOCKS[backward]():
        output.float().sin().mean(0).sum().backward()
    found = [output, x.grad, *[weight.grad for weight in weights]]
    model.zero_grad()
    return found


def plainly(model, x):
    return model(x)


def checkpointed(reentrant):
    return functools.partial(checkpoint, use_reentrant=reentrant)


def assert_alike(found, expected):
    """A run without gradients may round otherwise, and another mask changes a third of them."""
    for ours, theirs in zip(found, expected, strict=True):
        bound = 1e-4 if theirs.dtype == torch.float32 else 1e-2
        assert (ours - theirs).norm() <= bound * theirs.norm() + 1e-5


@either_kind
@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_block_around_either_pass(layer, block, reentrant):
    model = ak.convert(LAYERS[layer]())
    for x in SMALL, X:
        for around in [(block, "nothing"), ("nothing", block)][: 1 + (block != "nothing")]:
            expected = step(model, plainly, x, *around)
            assert_alike(step(model, checkpointed(reentrant), x, *around), expected)


@either_kind
@pytest.mark.parametrize("block", ["torch", "dispatch mode"])
def test_a_block_around_both_passes(block, reentrant):
    model = ak.convert(LAYERS["encoder"]())
    expected = step(model, plainly, X, block, block)
    assert_alike(step(model, checkpointed(reentrant), X, block, block), expected)


@either_kind
@pytest.mark.parametrize("change", [ak.convert, ak.freeze, ak.revert])
@pytest.mark.parametrize("nested", [False, True])
def test_a_model_that_changes_between_the_passes(change, nested, reentrant):
    layers = LAYERS["encoder"](), LAYERS["LSTM"](), Dropped(ak.GRU(WIDTH, WIDTH, **STACK))
    model, run = nn.Sequential(*layers), checkpointed(reentrant)
    if change is ak.revert:
        ak.convert(model)
    expected, changed = step(model, plainly, X), change(copy.deepcopy(model))
    outer = (lambda model, x: run(functools.partial(run, model), x)) if nested else run
    assert_alike(step(model, outer, X, between=change), expected)
    assert_close(step(model, plainly, X), step(changed, plainly, X), rtol=0, atol=0)


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_dropout_after_attention_that_first_takes_its_fast_path(block, need_weights, nested):
    stock = nn.MultiheadAttention(WIDTH, 4, batch_first=True).eval()
    layer, dropout = ak.convert(copy.deepcopy(stock)), nn.Dropout()

    def dropped(*three):
        return dropout(layer(*three, need_weights=need_weights)[0])

    inner = functools.partial(checkpointed(False), dropped) if nested else dropped
    for x in SMALL, X:
        found = step(layer, lambda _, x: checkpointed(True)(inner, x, x, x), x, block)
        mask = 2 * (found[0] != 0)
        assert_alike(found, step(stock, lambda f, x, mask=mask: f(x, x, x)[0] * mask, x))


def test_a_layer_that_is_converted_inside_the_checkpoint():
    def convert_once(x):
        return (pending.pop()(model) if pending else model)(x)

    model, pending = LAYERS["linear"](), [ak.convert]
    found = step(model, lambda _, x: checkpoint(convert_once, x, use_reentrant=True), X)
    assert_alike(found, step(model, plainly, X))


@either_kind
def test_a_frozen_layer_trains_on_its_float_weights(reentrant):
    stock = nn.Linear(WIDTH, 1024)
    layer = ak.freeze(copy.deepcopy(stock), torch.int8)
    with torch.no_grad():
        assert not torch.allclose(layer(X), stock(X), atol=1e-3)  # which is recorded, too
    found = step(layer, lambda f, x: checkpoint(lambda x: f(x * 1), x, use_reentrant=reentrant), X)
    assert_alike(found, step(stock, plainly, X))


def test_a_waiting_checkpoint_keeps_no_other_layer_alive():
    output = checkpoint(torch.sin, X.clone().requires_grad_(), use_reentrant=True)
    gc.disable()
    try:
        layer = weakref.ref(ak.convert(nn.Dropout()))
        assert layer() is None
    finally:
        gc.enable()
    output.sum().backward()

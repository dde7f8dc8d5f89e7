"""Converted attention, in PyTorch's transformer layers and in Hugging Face's models."""

import copy
import itertools
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import absa_kernels as ak
from absa_kernels.adoption import packing
from tests.kernels.dropin.converted import backends_of, reloaded

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning"
)

X = torch.linspace(-99, 99, 3 * 7 * 128).view(3, 7, 128).sin()
PADDING = torch.arange(7) >= torch.tensor([[6], [2], [4]])
IDS = torch.arange(21).view(3, 7) + 3


@pytest.fixture(autouse=True)
def _pack_small_layers(monkeypatch):
    monkeypatch.setattr(packing, "_SMALL", 1 << 13)


def error(found, exact):
    return float((found - exact).detach().norm() / exact.detach().norm())


def forced(call):
    with ak.use_backend("native") as ran:
        result = call()
    assert ran == {"native"}
    return result


def gradients(model, output):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return output, torch.autograd.grad(output.sin().mean(), weights, materialize_grads=True)


def transformer(**options):
    return nn.Transformer(128, 4, 2, 1, 136, 0.0, **({"batch_first": True} | options))


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
@pytest.mark.parametrize("training", [False, True])
def test_a_transformer_has_stocks_outputs_and_gradients(options, training):
    def run(model):
        masks = {"src_key_padding_mask": PADDING, "memory_key_padding_mask": PADDING}
        future = nn.Transformer.generate_square_subsequent_mask(5)
        return gradients(model, model(X, X[:, :5], tgt_mask=future, **masks))

    model = transformer(**options).train(training)
    expected = run(model)
    assert_close(forced(lambda: run(ak.convert(model))), expected)


@pytest.mark.parametrize("dtype", [None, torch.int8], ids=str)
@pytest.mark.parametrize("padding", [None, PADDING, PADDING.flip(1)], ids=["no", "right", "left"])
@pytest.mark.parametrize("hooked", [False, True])
def test_a_frozen_encoder_does_not_take_the_fast_path(dtype, padding, hooked):
    """With padding on the right, PyTorch passes nested tensors and gives zeros there."""
    encoder = transformer().encoder.eval()
    if hooked:
        encoder.layers[1].linear2.register_forward_hook(lambda _, __, output: output * 2)
    with torch.no_grad():
        expected = encoder(X, src_key_padding_mask=padding)
        found = forced(lambda: ak.freeze(encoder, dtype)(X, src_key_padding_mask=padding))
    assert (1e-4 < error(found, expected) < 0.02) if dtype else error(found, expected) < 1e-5


@pytest.mark.parametrize("options", [{}, {"kdim": 128, "vdim": 136, "add_bias_kv": True}])
def test_frozen_attention_follows_its_weights(options):
    stock = nn.MultiheadAttention(128, 4, **options).eval()
    layer = ak.freeze(copy.deepcopy(stock), torch.int8)
    values = torch.randn(3, 7, stock.vdim)
    calls = [(X, -X, values), *([] if options else [(X, X, X), (X, values, values)])]
    for _ in range(2):
        for call in calls:
            assert all(1e-5 < e < 0.03 for e in map(error, layer(*call), stock(*call)))
        for weight in *stock.parameters(), *layer.parameters():
            weight.data.mul_(-1.1)


@pytest.mark.parametrize("length", [4, 96])
def test_the_mask_of_its_dropout_does_not_depend_on_the_back_end(length):
    layer, x, found = ak.convert(nn.MultiheadAttention(8, 4, 0.5)), torch.randn(length, 8), []
    for backend in "auto", "native", "torch":
        torch.manual_seed(0)
        with ak.use_backend(backend) as ran:
            found.append(layer(x, x, x, need_weights=False)[0])
    assert ran == ({"torch"} if length == 96 else set())
    assert_close(found[1:], found[:1] * 2)


@pytest.mark.parametrize("hugging_face", [False, True])
def test_counting_flops_changes_neither_the_masks_nor_the_count(hugging_face):
    layer = pretrained("bert") if hugging_face else nn.TransformerEncoderLayer(8, 4, 8)
    x = torch.arange(96)[None] if hugging_face else torch.randn(96, 1, 8)
    counts, outputs = [], []
    for adopt in ak.revert, ak.convert:
        torch.manual_seed(0)
        with FlopCounterMode(display=False) as counter:
            outputs.append(adopt(layer.train())(x)[0])
        counts.append(counter.get_total_flops())
    torch.manual_seed(0)
    assert_close(layer(x)[0], outputs[1])
    assert counts[0] == counts[1]
    assert not torch.equal(*outputs)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("heads", [1, 4])
@pytest.mark.parametrize("mask", [None, PADDING, PADDING * -1e9], ids=["no", "bool", "float"])
def test_attention_has_stocks_strides(batch_first, heads, mask):
    stock = nn.MultiheadAttention(128, heads, batch_first=batch_first)
    layers, x = (stock, ak.convert(copy.deepcopy(stock))), X if batch_first else X.transpose(0, 1)
    for training, recorded, key in itertools.product([False, True], [False, True], [x, -x]):
        with torch.set_grad_enabled(recorded), ak.use_backend("native"):
            outputs = [layer.train(training)(x, key, key, mask)[0] for layer in layers]
        assert_close(*outputs, check_stride=True)


def test_an_encoder_too_narrow_to_pack_its_attention_rounds_every_batch_alike():
    layer = ak.freeze(nn.TransformerEncoderLayer(32, 8, 512, batch_first=True).eval(), torch.int8)
    x = torch.randn(9, 64, 32)
    with torch.no_grad():
        assert_close(layer(x)[:1], layer(x[:1]))


def test_what_the_fast_path_ignores_is_still_ignored():
    layer = nn.TransformerEncoderLayer(128, 4, 128, batch_first=True).eval()
    layer.dropout1.train()
    with torch.no_grad():
        expected = layer(X)
        assert torch.equal(ak.freeze(layer, torch.int8)(X), expected)


def test_wrong_arguments_get_stocks_error():
    layer = ak.freeze(nn.MultiheadAttention(128, 4), torch.int8)
    with pytest.raises(AssertionError, match="embedding dimension"):
        layer(X[..., :64], X, X)
    with pytest.raises(TypeError, match=r"forward\(\) missing 1 required"):
        layer(X, X)


@pytest.mark.parametrize(
    "tool",
    [
        lambda model: reloaded(torch.jit.script(model)),
        lambda model: torch.export.export(model, (X,)).module(),
        lambda model: torch.compile(model, backend="eager", fullgraph=True),
    ],
)
def test_tracers_get_pytorchs_layer(tool):
    layer = transformer().encoder.layers[0].eval()
    expected = layer(X)
    assert_close(tool(ak.freeze(layer, torch.int8))(X), expected)


def pretrained(name, **options):
    import transformers

    sizes = {
        "hidden_size": 128,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "vocab_size": 140,
    }
    sizes |= {
        "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
        "llama": {"intermediate_size": 128, "num_key_value_heads": 2},
        "bert": {"intermediate_size": 128},
        "t5": {"d_ff": 128, "d_kv": 16, "num_decoder_layers": 1, "decoder_start_token_id": 0},
    }[name]
    kind = {"bert": "MaskedLM", "t5": "Seq2SeqLM"}.get(name, "CausalLM")
    config = transformers.AutoConfig.for_model(name, **sizes)
    return getattr(transformers, f"AutoModelFor{kind}").from_config(config, **options).eval()


@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "t5"])
@pytest.mark.parametrize("mask", [None, (~PADDING).long()], ids=["full", "padded"])
def test_a_hugging_face_model_has_stocks_outputs_and_gradients(name, mask, monkeypatch):
    def run(model):
        return gradients(model, model(IDS, attention_mask=mask, labels=IDS).logits)

    model = pretrained(name)
    expected = run(model)
    monkeypatch.delattr(nn.functional, "scaled_dot_product_attention")
    assert_close(forced(lambda: run(ak.convert(model))), expected)


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
def test_generate_save_and_pickle(name, tmp_path):
    def run(model):
        options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
        return model.generate(IDS, attention_mask=(~PADDING.flip(1)).long(), **options).logits

    stock = pretrained(name)
    model = ak.freeze(copy.deepcopy(stock))
    assert_close(forced(lambda: run(pickle.loads(pickle.dumps(model)))), run(stock))
    model.save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path)
    assert backends_of(lambda: assert_close(run(loaded), run(stock))) == set()


def test_an_example_may_return_the_cache():
    model = pretrained("gpt2")
    expected = model(IDS).logits
    ak.freeze(model, torch.int8, example=lambda: model(IDS))
    assert 0 < error(model(IDS).logits, expected) < 0.01


def test_eager_attention_still_gives_its_weights():
    model = pretrained("bert", attn_implementation="eager")
    expected = model(IDS, output_attentions=True).attentions
    assert_close(
        forced(lambda: ak.convert(model)(IDS, output_attentions=True).attentions), expected
    )


def test_a_hugging_face_model_compiles_whole():
    model = pretrained("gpt2")
    expected = model(IDS, use_cache=False).logits
    compiled = torch.compile(ak.freeze(model, torch.int8), backend="eager", fullgraph=True)
    assert_close(compiled(IDS, use_cache=False).logits, expected)

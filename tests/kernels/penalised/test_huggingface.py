"""`penalised` on tiny random models, against the weights that their own eager attention gives."""

import pytest
import torch

import absa_kernels as ak
from absa_kernels.adoption import huggingface
from tests.kernels.penalised.expected import PENALTIES, close, gradients, term

transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 20}
WIDE = SIZES | {"intermediate_size": 16, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = WIDE | {"num_key_value_heads": 2, "head_dim": 4}
BOTH = {"decoder_layers": 2, "decoder_attention_heads": 4}
FAMILIES = {
    "bert": WIDE,
    "distilbert": SIZES | {"hidden_dim": 16},
    "modernbert": WIDE | {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    "gpt2": WIDE | {"scale_attn_by_inverse_layer_idx": True},
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 3},
    "gemma2": GROUPED | {"sliding_window": 3, "attn_logit_softcapping": 0.2},
    "t5": SIZES | {"d_kv": 4, "d_ff": 16, "num_decoder_layers": 2},
    "bart": SIZES | BOTH | {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16},
    "vit": WIDE | {"image_size": 8, "patch_size": 4},
}
# Padding on the right, on the left, and none. The decoder's is another, at the same length.
REAL = torch.tensor([[1, 1, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1], [1, 1, 1, 1, 1, 1]])
DECODED = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0]])
IDS = torch.arange(18).view(3, 6) * 7 % 17 + 3


def build(family, implementation="eager", seed=0, **more):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **FAMILIES.get(family, WIDE) | more)
    model = transformers.AutoModel.from_config(config, attn_implementation=implementation)
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=0.3)  # so that the attention is far from uniform
    return model.eval()


def batch_for(model, padded=True):
    if model.config.model_type == "vit":
        return {"pixel_values": torch.arange(576.0).sin().view(3, 3, 8, 8)}
    batch = {"input_ids": IDS} | ({"attention_mask": REAL} if padded else {})
    if model.config.is_encoder_decoder:
        batch["decoder_input_ids"] = IDS.flip(0)
        batch |= {"decoder_attention_mask": DECODED} if padded else {}
    return batch


def calls_of(eager, batch):
    """The weights, real queries and real keys of each call, in order."""
    output = eager(**batch, output_attentions=True)
    real, decoded = batch.get("attention_mask"), batch.get("decoder_attention_mask")
    if not eager.config.is_encoder_decoder:
        return [(weights, real, real) for weights in output.attentions]
    calls = [(weights, real, real) for weights in output.encoder_attentions]
    for own, cross in zip(output.decoder_attentions, output.cross_attentions, strict=True):
        calls += [(own, decoded, decoded), (cross, decoded, real)]
    return calls


CASES = [(f, i) for f in FAMILIES for i in ("eager", "sdpa") if (f, i) != ("gemma2", "sdpa")]


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize(("family", "implementation"), CASES)
def test_outputs_terms_and_gradients(family, implementation, padded):
    model, eager = build(family, implementation), build(family)
    batch = batch_for(model, padded)
    stock = model(**batch).last_hidden_state
    for name, penalty in PENALTIES.items():
        with ak.penalised(model, penalty) as terms:
            close(model(**batch).last_hidden_state, stock)
        wanted = [term(name, *call) for call in calls_of(eager, batch)]
        close(terms, wanted)
        if name == "entropy":
            sum(terms).mean().backward()
            sum(wanted).mean().backward()
            torch.testing.assert_close(gradients(model), gradients(eager), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("implementation", ["flash_attention_2", "flex_attention"])
@pytest.mark.parametrize("family", ["bert", "llama", "mistral", "modernbert", "bart"])
@pytest.mark.parametrize("padded", [True, False])
def test_the_masks_of_the_fused_implementations(family, implementation, padded):
    model = build(family)
    batch = batch_for(model, padded)
    wanted = [term("guided", *call) for call in calls_of(model, batch)]
    model.config._attn_implementation = implementation  # which is never called
    with ak.penalised(model, PENALTIES["guided"]) as terms:
        model(**batch)
    close(terms, wanted)


@pytest.mark.parametrize("implementation", ["sdpa", "flash_attention_2"])
def test_sequences_that_are_packed_into_one_row(implementation):
    model = build("llama", "sdpa")
    with ak.penalised(model, ak.Entropy()) as apart:
        wanted = model(IDS).last_hidden_state
    model.config._attn_implementation = implementation
    with ak.penalised(model, ak.Entropy()) as packed:
        positions = torch.arange(6).repeat(3)[None]
        found = model(IDS.view(1, -1), position_ids=positions, use_cache=False).last_hidden_state
    close(found.view_as(wanted), wanted)
    close(packed, [each.sum(0, keepdim=True) for each in apart])


@pytest.mark.parametrize("implementation", ["eager", "sdpa", "flash_attention_2"])
@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("family", ["llama", "mistral"])
@torch.no_grad()
def test_the_steps_with_a_cache_add_up_to_the_whole(family, static, implementation):
    model = build(family)
    with ak.penalised(model, ak.Entropy()) as whole:
        model(IDS, attention_mask=REAL)
    model.config._attn_implementation = implementation
    cache = transformers.StaticCache(model.config, 9) if static else None
    with ak.penalised(model, ak.Entropy()) as steps:
        for start, end in (0, 2), (2, 5), (5, 6):
            step = {"attention_mask": REAL[:, :end], "past_key_values": cache}
            cache = model(IDS[:, start:end], **step).past_key_values
    close([sum(steps[0::2]), sum(steps[1::2])], whole)


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("end", [4, 6])
@pytest.mark.parametrize(
    ("family", "layers"), [("llama", "self_attn"), ("bart", "encoder_attn"), ("t5", "EncDec")]
)
@torch.no_grad()
def test_guided_refuses_a_step_that_reads_a_cache(family, layers, end, implementation):
    model = build(family)
    model.set_attn_implementation(implementation)

    def run(ids, cache=None):
        given = {"input_ids": IDS, "decoder_input_ids": ids}
        given = given if model.config.is_encoder_decoder else {"input_ids": ids}
        with ak.penalised(model, lambda name, _: ak.Guided(0.3) if layers in name else None):
            return model(**given, past_key_values=cache, use_cache=True).past_key_values

    cache = run(IDS[:, :3])
    with pytest.raises(NotImplementedError, match=f"{layers}.* goes on from a cache"):
        run(IDS[:, 3:end], cache)


@pytest.mark.filterwarnings("ignore:.*gradient_checkpointing_enable")  # its successor is recent
@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("family", ["bert", "t5", "llama"])
def test_gradient_checkpointing_with_dropout(family, reentrant, inside):
    model = build(family, "sdpa").train()

    def step():
        torch.manual_seed(1)
        with ak.penalised(model, PENALTIES["guided"]) as terms:
            loss = model(**batch_for(model)).last_hidden_state[:, 3, 0].sum() + sum(terms).sum()
            if inside:
                loss.backward()
        if not inside:
            loss.backward()
        return terms, gradients(model)

    wanted = step()
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    close(step(), wanted)


def test_eager_attention_keeps_its_weights_and_its_dropout():
    model = build("bert").train()
    torch.manual_seed(1)
    with ak.penalised(model, ak.Entropy()):
        found = model(IDS, attention_mask=REAL, output_attentions=True)
    torch.manual_seed(1)
    close(dict(found), dict(model(IDS, attention_mask=REAL, output_attentions=True)))


@pytest.mark.parametrize("family", ["bert", "llama", "t5", "gemma2"])
def test_a_teacher_keeps_its_own_position_bias_and_soft_cap(family):
    teacher, student = build(family, seed=1, hidden_size=32), build(family)
    batch = batch_for(student)
    with torch.no_grad(), ak.captured(teacher) as targets:
        teacher(**batch)
    with ak.penalised(student, lambda name, index: targets[index]) as terms:
        student(**batch)
    pairs = zip(calls_of(student, batch), calls_of(teacher, batch), strict=True)
    wanted = [term("distilled", *own, teacher=taught[0].detach()) for own, taught in pairs]
    close(terms, wanted)
    sum(terms).mean().backward()
    sum(wanted).mean().neg().backward()
    assert not gradients(teacher)
    assert all(grad.abs().max() < 2e-3 for grad in gradients(student).values())


def test_cross_attention_alone_still_knows_its_padded_queries():
    model = build("bart", "sdpa")
    with ak.penalised(model, lambda name, _: ak.Sparse() if "encoder_attn" in name else None) as ts:
        model(**batch_for(model))
    close(ts, [term("sparse", *call) for call in calls_of(build("bart"), batch_for(model))[3::2]])


def test_a_converted_model():
    model = build("bert", "sdpa")
    with ak.use_backend("native"), ak.penalised(ak.convert(model), ak.Sparse()) as terms:
        model(**batch_for(model))
    close(terms, [term("sparse", *call) for call in calls_of(build("bert"), batch_for(model))])


def test_sinks_are_refused_where_a_penalty_is_asked_for():
    model = build("gpt_oss", **GROUPED, num_local_experts=2, num_experts_per_tok=1)
    refusal = pytest.raises(NotImplementedError, match=r"layers\.0\.self_attn .* sinks")
    with refusal, ak.penalised(model, ak.Entropy()):
        model(IDS)
    with ak.penalised(model, lambda name, index: None) as terms:
        model(IDS)
    assert terms == []


def test_an_unknown_implementation_is_refused(monkeypatch):
    model = build("bert")
    functions = transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS
    monkeypatch.setattr(functions, "_local_mapping", {"mine": functions["sdpa"]})
    model.config._attn_implementation = "mine"
    with pytest.raises(NotImplementedError, match='"mine"'), ak.penalised(model, ak.Entropy()):
        model(IDS)


def test_a_family_that_bypasses_the_interface_is_never_silent():
    own = build("mpnet")
    with pytest.raises(ValueError, match="MPNetSelfAttention"), ak.penalised(own, ak.Entropy()):
        pass
    both = torch.nn.ModuleList([own, build("bert")])
    with pytest.warns(UserWarning, match="MPNetSelfAttention"), ak.penalised(both, ak.Entropy()):
        both[1](IDS)
    upcast = build("gpt2", reorder_and_upcast_attn=True)
    with pytest.raises(RuntimeError, match="no attention call"), ak.penalised(upcast, ak.Entropy()):
        upcast(IDS)


@pytest.mark.parametrize("family", ["bert", "llama", "t5"])
def test_attend_stands_in_for_sdpa(family, monkeypatch):
    model = build(family, "sdpa")
    wanted = [model(**batch_for(model, padded)).last_hidden_state for padded in (False, True)]
    functions = transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS
    monkeypatch.setattr(functions, "_local_mapping", {"sdpa": huggingface.attend})
    close([model(**batch_for(model, padded)).last_hidden_state for padded in (False, True)], wanted)


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
def test_guided_measures_within_each_packed_sequence(implementation):
    model, positions = build("llama", implementation), torch.tensor([[0, 1, 2, 3, 0, 1]])
    with ak.penalised(model, ak.Guided(0.2)) as terms:
        model(IDS[:1], position_ids=positions, use_cache=False)
        model(IDS[:1, :4])
        model(IDS[:1, 4:])
    together, first, second = torch.cat(terms).view(3, -1)
    torch.testing.assert_close(together, first + second)


@pytest.mark.parametrize("family", ["bert", "t5"])
def test_a_teacher_may_run_in_inference_mode(family):
    teacher, student, found = build(family, seed=1), build(family), []
    for mode in torch.inference_mode, torch.no_grad:
        with mode(), ak.captured(teacher) as targets:
            teacher(**batch_for(teacher))
        with ak.penalised(student, lambda name, index, each=targets: each[index]) as terms:
            student(**batch_for(student))
        weights = list(student.parameters())
        found.append(torch.autograd.grad(sum(terms).sum(), weights, materialize_grads=True))
    torch.testing.assert_close(*found)
    with pytest.raises(TypeError, match="lambda name, index"), ak.penalised(student, targets):
        pass

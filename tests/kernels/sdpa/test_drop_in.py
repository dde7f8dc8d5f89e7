"""`scaled_dot_product_attention` where PyTorch's was."""

import pytest
import torch
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels import scaled_dot_product_attention as attention
from absa_kernels.backends import native

stock = functional.scaled_dot_product_attention
sweep = pytest.mark.slow_if_interpreted


def both_ways(function, *arguments, **keywords):
    floats = [t for t in (*arguments, *keywords.values()) if getattr(t, "requires_grad", False)]
    output = function(*arguments, **keywords)
    cotangent = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    return output, *torch.autograd.grad(output, floats, cotangent, materialize_grads=True)


def leaves(*shapes, device="cpu"):
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


@sweep
@pytest.mark.parametrize(
    ("query", "key", "value", "mask", "grouped"),
    [
        ((5, 8), (7, 8), (7, 3), (5, 7), False),
        ((2, 5, 8), (2, 7, 8), (2, 7, 3), (2, 1, 7), False),
        ((2, 5, 8), (7, 8), (1, 7, 3), (5, 7), False),
        ((4, 5, 8), (2, 7, 8), (1, 7, 3), (4, 5, 7), True),
        ((1, 3, 5, 8), (2, 1, 7, 8), (2, 3, 7, 8), (3, 5, 7), False),
        ((2, 1, 5, 8), (2, 3, 7, 8), (3, 7, 8), (2, 1, 1, 7), False),
        ((2, 6, 5, 8), (2, 2, 7, 8), (2, 3, 7, 8), (1, 7), True),
        ((2, 6, 1, 8), (2, 2, 7, 8), (2, 2, 7, 8), (2, 1, 1, 7), True),
        ((2, 6, 1, 8), (2, 2, 7, 8), (2, 2, 7, 8), (2, 6, 1, 7), True),
        ((2, 3, 4, 5, 8), (2, 3, 2, 7, 8), (2, 1, 2, 7, 8), (3, 1, 5, 7), True),
        ((2, 3, 4, 5, 8), (3, 4, 7, 8), (4, 7, 8), (2, 1, 1, 5, 7), False),
    ],
    ids=str,
)
def test_any_leading_dimensions(target, query, key, value, mask, grouped):
    tensors = leaves(query, key, value, mask, device=target.device)
    found, expected = (both_ways(f, *tensors, enable_gqa=grouped) for f in (attention, stock))
    assert_close(found, expected, rtol=1e-4, atol=1e-5)


@sweep
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (1, 2, 0, 3), (0, 1, 3, 2)])
def test_the_output_is_laid_out_as_pytorchs(target, order):
    (words,) = leaves((3, 4, 5, 6), device=target.device)
    words = words.permute(order)
    found, expected = (both_ways(f, words, words, words) for f in (attention, stock))
    assert_close(found, expected, rtol=1e-4, atol=1e-5)
    if target.backend == "native":
        assert found[0].stride() == expected[0].stride()


@sweep
def test_a_mask_of_the_lowest_float_hides_keys_but_no_whole_row(target):
    tensors = leaves((1, 2, 5, 8), *[(1, 2, 150, 8)] * 2, device=target.device)
    mask = torch.zeros(5, 150, device=target.device)
    mask[0] = mask[1, :140] = mask[2, 70:] = torch.finfo(torch.float32).min
    mask[3] = -torch.inf
    teacher = ak.Distilled(tensors[0].flip(3), tensors[1])
    for penalty in ak.Entropy(), teacher:
        output, value = attention(*tensors, mask, penalty=penalty)
        with ak.use_backend("torch"):
            assert_close(value, attention(*tensors, mask, penalty=penalty)[1])
        assert_close(output, stock(*tensors, mask))


@pytest.mark.parametrize("make", [causal_lower_right, causal_upper_left])
def test_pytorchs_causal_biases(make):
    tensors = leaves((2, 2, 3, 8), *[(2, 2, 7, 8)] * 2)
    expected = stock(*tensors, make(3, 7))
    assert_close(attention(*tensors, make(3, 7)), expected)
    assert_close(attention(*tensors, make(3, 7), penalty=ak.Sparse())[0], expected)


@sweep
@pytest.mark.parametrize("which", range(3))
def test_nan_in_a_real_token_propagates(target, which):
    tensors = [torch.randn(2, 1, 70, 8, device=target.device) for _ in range(3)]
    tensors[which][0, 0, 66, 3] = torch.nan
    output, penalty = attention(*tensors, penalty=ak.Entropy())
    assert output.isnan().flatten(1).any(1).tolist() == [True, False]
    assert penalty.isnan().tolist() == [which != 2, False]


def test_every_float16_is_read_exactly(target):
    values = torch.arange(-(2**15), 2**15).short().view(torch.float16).view(64, 1, 1, 1024)
    if target.interpreted:
        values = values[::16]
    values = values.to(target.device)
    one = torch.ones_like(values[..., :1])
    assert_close(attention(one, one, values), values, rtol=0, atol=0, equal_nan=True)


@sweep
def test_dropout_is_fair_and_backward_uses_its_mask(target):
    zeros = torch.zeros(2, 3, 128, 4, device=target.device)
    identity = torch.eye(128, device=target.device).repeat(2, 3, 1, 1).requires_grad_()
    dropped = attention(zeros, zeros, identity, dropout_p=0.25)
    cotangent = torch.randn_like(dropped)
    assert_close(torch.autograd.grad(dropped, identity, cotangent)[0], dropped.mT @ cotangent)

    assert_close(dropped.unique(), torch.tensor([0, 1 / 96], device=target.device))
    kept = ((dropped != 0).float() - 0.75) / (0.75 * 0.25) ** 0.5  # of mean 0 and variance 1
    later = ((attention(zeros, zeros, identity, dropout_p=0.25) != 0).float() - 0.75) / 0.433
    neighbours = [kept * kept.roll(1, dim) for dim in range(4)]
    square = neighbours[2] * neighbours[2].roll(1, 3)
    for products in kept, *neighbours, square, kept * later:
        assert products.mean().abs() < 5 / products.numel() ** 0.5


def test_dropout_follows_the_seed_on_every_back_end(target):
    words = torch.randn(1, 2, 9, 4)
    found = []
    for backend in target.backend, "torch":
        torch.manual_seed(3)
        with ak.use_backend(backend):
            found.append(attention(*[words.to(target.device)] * 3, dropout_p=0.5))
    assert_close(*found)
    assert not attention(*[words.to(target.device)] * 3, dropout_p=1).any()


def test_checkpointing_draws_the_same_mask_again():
    from torch.utils.checkpoint import checkpoint

    def run(wrap):
        torch.manual_seed(3)
        return both_ways(wrap(lambda x: attention(x, x, x, dropout_p=0.5)), words)

    (words,) = leaves((2, 2, 9, 4))
    assert_close(run(lambda f: f), run(lambda f: lambda x: checkpoint(f, x, use_reentrant=False)))


@pytest.mark.parametrize("penalty", ["orthogonal", "supervised", "pooled"])
def test_the_penalties_that_store_the_weights(penalty):
    (words,) = leaves((2, 2, 6, 4))
    target, lengths = torch.rand(2, 2, 6, 6), torch.tensor([6, 4])
    real = torch.arange(6) < lengths[:, None]
    penalty = {
        "orthogonal": ak.Orthogonal(),
        "supervised": ak.Supervised(target, target > 0.5),
        "pooled": ak.Sparse(pooled=torch.rand(2, 6) > 0.5),
    }[penalty]
    given = {"lengths": lengths, "penalty": penalty, "scale": 0.5}
    found = both_ways(lambda x: attention(x, x, x, query_lengths=lengths, **given)[1], words)
    expected = both_ways(lambda x: ak.dot_attention(x, x, x, query_mask=real, **given)[2], words)
    assert_close(found, expected)


def test_supervised_skips_what_is_masked():
    words, ones = torch.zeros(1, 3, 4), torch.ones(1, 3, 3)
    mask = torch.tensor([True, True, False])
    penalty = ak.Supervised(ones, ones.bool())
    # The rows are (1), (½, ½) and (½, ½).
    assert attention(words, words, words, mask, is_causal=True, penalty=penalty)[1].tolist() == [1]


@pytest.mark.parametrize(("dropout", "backend"), [(0, "torch"), (0.1, "native")])
def test_bfloat16_is_left_to_pytorch_where_it_has_amx(monkeypatch, dropout, backend):
    monkeypatch.setattr(native, "has", lambda feature: feature == "amx")
    query, key = torch.randn(2, 4, 40, 8).bfloat16(), torch.randn(2, 2, 40, 8).bfloat16()
    given = query.requires_grad_(), key, key, None, dropout, True
    with ak.use_backend(None) as ran:
        output = attention(*given, enable_gqa=True)
    assert ran == {backend}
    assert torch.equal(output, stock(*given, enable_gqa=True)) == (backend == "torch")


def test_it_can_be_patched_in_for_pytorchs(monkeypatch):
    words, step = torch.randn(1, 2, 3, 4), torch.randn(1, 2, 1, 4)
    calls = [
        [words.double()] * 3,
        [step, words, words],
        [step, words, words, causal_lower_right(1, 3)],
    ]
    expected = [stock(*arguments) for arguments in calls]
    monkeypatch.setattr(functional, "scaled_dot_product_attention", attention)
    assert_close([attention(*arguments) for arguments in calls], expected)
    assert attention(*[words.to("meta")] * 3).shape == words.shape
    assert_close(torch.fx.symbolic_trace(lambda x: attention(x, x, x))(words), expected[0].float())


@pytest.mark.parametrize(("keys", "backend"), [(30, "torch"), (3000, "native")])
def test_a_short_step_of_decoding_is_left_to_pytorch(keys, backend):
    query, key = torch.randn(1, 4, 1, 64), torch.randn(1, 4, keys, 64)
    with ak.use_backend(None) as ran:
        assert_close(attention(query, key, key), stock(query, key, key))
    assert ran == {backend}
    with pytest.raises(ValueError, match="value must have shape"):
        attention(query, key, key[:, :, 1:])


@pytest.mark.parametrize("dropout", [0, 0.5])
@pytest.mark.parametrize(
    ("key", "value"), [((7, 2, 4),) * 2, ((7, 2, 4), (7, 2, 6)), ((7, 1, 4),) * 2], ids=str
)
def test_a_result_in_three_dimensions_is_laid_out_as_this_pytorchs(key, value, dropout):
    tensors = [tensor.transpose(0, 1) for tensor in leaves((5, 2, 4), key, value)]
    found, expected = (function(*tensors, None, dropout) for function in (attention, stock))
    assert found.stride() == expected.stride()


@pytest.mark.parametrize("shapes", [[(2, 2, 5, 3, 4)] * 3, [(2, 5, 3, 4)] * 2 + [(2, 5, 3, 6)]])
def test_a_result_may_be_edited_where_pytorchs_may(shapes):
    def edited(function):
        return lambda *tensors: function(*[t.transpose(-2, -3) for t in tensors]).view(-1).mul_(2)

    tensors = leaves(*shapes)
    assert_close(both_ways(edited(attention), *tensors), both_ways(edited(stock), *tensors))


@pytest.mark.parametrize("edited", ["output", "mask", "bias"])
def test_backward_raises_if_what_it_needs_was_edited(edited):
    (words,), mask = leaves((2, 2, 5, 4)), torch.ones(5, 5)
    mask = mask if edited == "bias" else mask.bool()
    for _ in range(3):  # the later calls are replayed
        output = attention(words, words, words, mask)
        (output if edited == "output" else mask).mul_(True)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            output.sum().backward()


def test_a_mask_and_a_teacher_from_inference_mode():
    def run(mask, teacher):
        penalty = ak.Distilled(teacher, teacher)
        return both_ways(lambda x: attention(x, x, x, mask, penalty=penalty)[1], words)

    (words,), constants = leaves((1, 2, 5, 4)), (torch.rand(5, 5) > 0.3, torch.randn(1, 2, 5, 4))
    with torch.inference_mode():
        made = [tensor.clone() for tensor in constants]
    assert_close(run(*made), run(*constants))


def test_a_teacher_is_not_rounded_to_its_students_dtype():
    teacher = torch.randn(2, 2, 20, 16)
    words, penalty = teacher.bfloat16(), ak.Distilled(teacher, teacher)
    output, found = attention(words, words, words, penalty=penalty)
    assert output.dtype == torch.bfloat16
    assert found.min() > 0
    assert_close(found, attention(*[words.float()] * 3, penalty=penalty)[1])


def test_second_derivatives_can_be_checked_in_float64():
    words = torch.randn(1, 1, 3, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: attention(x, x, x), words)


def test_autocast():
    (words,) = leaves((2, 2, 6, 4))
    with torch.autocast("cpu"):
        output, penalty = attention(words, words, words, words[0, 0, :, :1], penalty=ak.Entropy())
        assert output.dtype == stock(words, words, words).dtype == torch.bfloat16
    assert penalty.dtype == torch.float32
    assert torch.autograd.grad(output.sum() + penalty.sum(), words)[0].dtype == torch.float32


def test_double_backward():
    (words,) = leaves((1, 2, 5, 4))

    def second(backend):
        torch.manual_seed(3)
        with ak.use_backend(backend):
            output, penalty = attention(words, words, words, None, 0.2, penalty=ak.Guided(0.3))
        (first,) = torch.autograd.grad(output.square().sum() + penalty, words, create_graph=True)
        return torch.autograd.grad(first.square().sum(), words)

    assert_close(second("native"), second("torch"), rtol=1e-4, atol=1e-4)


class Layer(torch.nn.Module):
    def __init__(self, penalty):
        super().__init__()
        self.penalty = penalty

    def forward(self, words, lengths):
        heads = words.unflatten(2, (2, -1)).transpose(1, 2)
        given = {"lengths": lengths, "query_lengths": lengths, "penalty": self.penalty}
        output, penalty = attention(heads, heads, heads, is_causal=True, **given)
        return output.transpose(1, 2).flatten(2) + penalty[:, None, None]


@pytest.mark.parametrize("penalty", [ak.Guided(0.2), ak.Orthogonal(across="heads")], ids=repr)
def test_it_compiles_whole_and_exports(penalty):
    layer = Layer(penalty)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape, lengths in ((2, 9, 8), [9, 4]), ((3, 5, 8), [1, 5, 0]):
        given = *leaves(shape), torch.tensor(lengths)
        assert_close(both_ways(compiled, *given), both_ways(layer, *given))
    exported = torch.export.export(layer, given).module()
    assert_close(both_ways(exported, *given), both_ways(layer, *given))


def test_a_plain_call_exports_as_pytorchs_own():
    class Plain(torch.nn.Module):
        def forward(self, words):
            return attention(words, words, words)

    assert (
        "absa_kernels"
        not in torch.export.export(Plain(), (torch.ones(1, 2, 3, 4),)).graph_module.code
    )


WORDS = torch.ones(2, 4, 5, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": WORDS[..., :7]}, "key must have shape"),
        ({"value": WORDS[:, :, :3]}, "value must have shape"),
        ({"key": WORDS.double()}, "key must be torch.float32"),
        ({"key": WORDS[:, :2], "value": WORDS[:, :2]}, "enable_gqa=True"),
        ({"key": WORDS[:, :3], "value": WORDS[:, :3], "enable_gqa": True}, "3 heads"),
        ({"query": WORDS[0, 0, 0]}, "query must be"),
        ({"query": WORDS.long()}, "query must be float32"),
        ({"value": None}, "value must be a tensor"),
        ({"attn_mask": torch.ones(5, 4)}, "attn_mask must have shape"),
        ({"attn_mask": torch.ones(1, 2, 4, 5, 5)}, "attn_mask must have shape"),
        ({"attn_mask": torch.ones(5, 5).long()}, "attn_mask must be bool"),
        ({"is_causal": "False"}, "is_causal must be a bool"),
        ({"dropout_p": 1.5}, "dropout_p must be between"),
        ({"scale": float("nan")}, "scale must be between"),
        ({"scale": torch.ones((), requires_grad=True)}, "scale the query"),
        ({"lengths": [5, 6]}, r"lengths\[1\] is 6"),
        ({"query_lengths": [5]}, "query_lengths has 1 entries"),
        ({"penalty": ak.Entropy}, "penalty must be an instance"),
        ({"penalty": ak.Distilled(WORDS[:, :2], WORDS[:, :2])}, "the teacher's query must have"),
        ({"penalty": ak.Distilled(WORDS, WORDS[:, :, :4])}, "the teacher's key must have"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises(RuntimeError, match=message):
        attention(**{"query": WORDS, "key": WORDS, "value": WORDS} | change)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ak.Guided(torch.ones((), requires_grad=True)), "width requires a gradient"),
        (lambda: ak.Guided(0), "width must be between"),
        (lambda: ak.Orthogonal(across="layers"), "across must be"),
        (lambda: ak.Orthogonal(torch.ones(2).bool(), across="heads"), "compare queries"),
        (lambda: ak.Distilled(WORDS, None), "the teacher's key must be a tensor"),
    ],
)
def test_a_wrong_penalty_is_named(make, message):
    with pytest.raises(RuntimeError, match=message):
        make()

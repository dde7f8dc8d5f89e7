"""Bad arguments raise one line that names the cause, before any kernel runs."""

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

import absa_kernels as ak
from absa_kernels import ragged

QUERY, KEY, ROWS = torch.zeros(2, 3, 4), torch.zeros(2, 5, 4), torch.zeros(7, 4)
WEIGHTS, GATES, WEIGHT_HH = torch.zeros(2, 3, 5), torch.zeros(2, 5, 1, 12), torch.zeros(1, 12, 3)
STATE = torch.zeros(1, 2, 3)


def attend(query=QUERY, key=KEY, value=None, score=ROWS[0], **keywords):
    return ak.additive_attention(query, key, key if value is None else value, score, **keywords)


def lstm(*arguments, **keywords):
    return ak.LSTM(4, 3, batch_first=True)(*arguments, **keywords)


def flags(*shape):
    return torch.ones(shape, dtype=torch.bool)


VALUE_ERRORS = {
    r"lengths\[1\] is negative: -1": lambda: attend(lengths=[2, -1]),
    r"lengths\[0\] is 6, but the padded length is 5": lambda: attend(lengths=[6, 1]),
    r"lengths sum to 8, but there are only 7 rows": lambda: attend(key=ROWS, lengths=[4, 4]),
    r"lengths sum to \d{20}": lambda: attend(key=ROWS, lengths=[2**63 - 1] * 2),
    r"lengths has 3 entries for 2 sentences": lambda: attend(lengths=[1, 1, 1]),
    r"lengths must have shape \[B\]": lambda: attend(lengths=[[1, 1]]),
    r"key is ragged.*needs lengths": lambda: attend(key=ROWS),
    r"max_length is 3, but a sentence has 4": lambda: attend(lengths=[4, 1], max_length=3),
    r"max_length is 3, but a sentence has 5": lambda: attend(max_length=3),
    r"max_length must not be negative": lambda: attend(max_length=-1),
    r"2-D query.*needs query_lengths": lambda: attend(query=ROWS),
    r"with query_lengths, query must be \[Q, D\]": lambda: attend(query_lengths=[1, 1]),
    r"query_lengths sum to 9": lambda: attend(query=ROWS, query_lengths=[5, 4]),
    r"query has a batch of 3 for 2": lambda: attend(query=torch.zeros(3, 3, 4)),
    r"query must have shape \[2, 3, 4\]": lambda: attend(query=torch.zeros(2, 3, 6)),
    r"key must be \[B, L, D\] or \[N, D\]": lambda: attend(key=KEY[None]),
    r"value must have shape \[2, 5, 4\], not \[2, 4, 4\]": lambda: attend(value=KEY[:, :4]),
    r"score must have shape \[4\]": lambda: attend(score=ROWS),
    r"score must be on cpu, not meta": lambda: attend(score=ROWS[0].to("meta")),
    r"^mask must have shape \[2, 5\]": lambda: attend(mask=flags(2, 4)),
    r"query_mask must have shape \[2, 3\]": lambda: attend(query_mask=flags(1, 3)),
    r"bias must have shape \[3, 7\]": lambda: attend(key=ROWS, lengths=[3, 4], bias=WEIGHTS),
    r"pooled must have shape \[2, 3\]": lambda: attend(penalty=ak.Sparse(flags(2))),
    r"overlapping must have shape \[2\]": lambda: attend(penalty=ak.Orthogonal(flags(3))),
    r"where must have shape": lambda: attend(penalty=ak.Supervised(WEIGHTS, flags(2, 5))),
    r"target requires a gradient": lambda: attend(
        penalty=ak.Supervised(WEIGHTS.clone().requires_grad_(), flags(2, 3, 5))
    ),
    r"weights is ragged": lambda: ak.attention_penalty(ROWS, ak.Sparse()),
    r"key must have shape \[2, 5, 6\]": lambda: ak.AdditiveAttention(4, 6, 2)(QUERY, KEY),
    r"key_dim must be positive": lambda: ak.BilinearAttention(4, 0),
    r"gates must end in \[1 or 2, 4H\]": lambda: ak.lstm_recurrence(GATES[..., :11], WEIGHT_HH),
    r"weight_hh must have shape \[1, 12, 3\]": lambda: ak.lstm_recurrence(GATES, WEIGHT_HH[0]),
    r"gates is ragged": lambda: ak.lstm_recurrence(GATES[0], WEIGHT_HH),
    r"input has 3 features, but input_size is 4": lambda: lstm(STATE),
    r"input must be \[B, L, I\] or \[N, I\]": lambda: lstm(ROWS[0]),
    r"input must be on cpu, not meta": lambda: lstm(KEY.to("meta")),
    r"hx\[1\] must have shape \[1, 2, 3\]": lambda: lstm(KEY, (STATE, STATE[0])),
    r"bias_hh must have shape \[12\]": lambda: torch.func.functional_call(
        ak.LSTM(4, 3), {"bias_hh_l0": ROWS[0]}, KEY
    ),
    r"lengths\[1\] is 9": lambda: lstm(KEY, lengths=torch.tensor([1, 9])),
    r"PackedSequence, which has its own": lambda: lstm(pack_sequence([ROWS]), lengths=[7]),
    r"lengths sum to 9": lambda: ragged.mean(ROWS, [9]),
    r"max_length is 2, but a sentence has 3": lambda: ragged.pad(ROWS, [3], max_length=2),
    r"lengths\[0\] is 6": lambda: ragged.unpad(KEY, [6, 1]),
    r"lengths has 1 entries for 7": lambda: ragged.expand(ROWS, [1]),
}
TYPE_ERRORS = {
    r"lengths must hold integers, not torch.float32": lambda: attend(lengths=[2.5, 1]),
    r"lengths must hold integers, not torch.bool": lambda: attend(lengths=flags(2)),
    r"lengths must be a list or tensor of integers": lambda: attend(lengths=3),
    r"max_length must be an integer": lambda: attend(max_length=5.0),
    r"key must be a tensor, not list": lambda: attend(key=[1.0]),
    r"key must be float32.*not torch.int64": lambda: attend(key=KEY.long()),
    r"value must be torch.float32, not torch.float64": lambda: attend(value=KEY.double()),
    r"mask must be torch.bool, not torch.int64": lambda: attend(mask=flags(2, 5).long()),
    r"score must be a tensor, not NoneType": lambda: attend(score=None),
    r"penalty must be an instance.*class": lambda: attend(penalty=ak.Sparse),
    r"penalty must be an instance.*None": lambda: ak.attention_penalty(WEIGHTS, None),
    r"scale must be a number": lambda: ak.dot_attention(QUERY, KEY, KEY, scale=ROWS[0, 0]),
    r"hx must be a pair of tensors": lambda: lstm(KEY, STATE),
    r"input must be torch.float32, not torch.float64": lambda: lstm(KEY.double()),
}


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("message", VALUE_ERRORS | TYPE_ERRORS)
def test_bad_argument(backend, message):
    kind = ValueError if message in VALUE_ERRORS else TypeError
    with ak.use_backend(backend):  # the plans of good calls must not let a bad one through
        pair = torch.tensor([1, 1])
        attend(), attend(lengths=pair), attend(key=ROWS, lengths=pair), lstm(KEY, lengths=pair)
        attend(query=ROWS, query_lengths=pair), attend(penalty=ak.Supervised(WEIGHTS, WEIGHTS > 0))
    with ak.use_backend(backend) as ran, pytest.raises(kind, match=message) as caught:
        (VALUE_ERRORS | TYPE_ERRORS)[message]()
    assert "\n" not in str(caught.value)
    assert not ran
    assert isinstance(caught.value, RuntimeError) or message == "key_dim must be positive"


@pytest.mark.parametrize(
    "lengths",
    [(4, 2), torch.tensor([4, 2]).numpy(), torch.tensor([4, 0, 2], dtype=torch.uint8)[::2]],
)
def test_any_sequence_of_integers_serves_as_lengths(lengths):
    assert (attend(lengths=lengths).weights[:, 0] > 0).sum(1).tolist() == [4, 2]


@pytest.mark.parametrize("scale", [torch.nan, torch.inf, -1e39])
def test_a_scale_that_would_give_nan_is_refused_on_any_call(scale):
    words = torch.ones(1, 2, 3)
    ak.dot_attention(words, words, words)
    with pytest.raises(ValueError, match="scale must be finite"):
        ak.dot_attention(words, words, words, scale=scale)

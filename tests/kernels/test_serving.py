"""`FrozenLinear` and `FrozenRecurrence`, in each precision and on each instruction set."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import absa_kernels as ak
from tests.targets import only

pytestmark = pytest.mark.usefixtures("fenced")
each_precision = pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.int8], ids=str)
ERROR = {None: 2e-6, torch.bfloat16: 1e-2, torch.int8: 2e-2}  # relative to the result's norm


target = only("native")


def assert_near(found, expected, dtype):
    assert found.shape == expected.shape
    assert (found - expected).norm() <= ERROR[dtype] * expected.norm()


@each_precision
@given(rows=st.integers(0, 140), width=st.integers(8, 90), columns=st.integers(8, 70))
def test_linear_matches_pytorch_whatever_the_other_rows(target, dtype, rows, width, columns):
    torch.manual_seed(0)
    layer, x = nn.Linear(width, columns, bias=rows % 2 == 0), torch.randn(width, rows).T
    frozen = ak.FrozenLinear(layer.weight, layer.bias, dtype)
    found = frozen(x)
    assert not found.requires_grad
    assert_near(found, layer(x), dtype)
    assert torch.equal(frozen(x[None, 3:5]), found[None, 3:5])


@each_precision
@given(
    lengths=st.lists(st.integers(0, 5), min_size=1, max_size=8),
    copies=st.sampled_from([1, 20]),
    hidden=st.integers(8, 70),
    spare=st.integers(0, 2),
)
def test_the_recurrence_matches_an_lstm(target, dtype, lengths, copies, hidden, spare):
    torch.manual_seed(0)
    lengths, lstm, words = lengths * copies, ak.LSTM(6, hidden), torch.randn(11, 6)
    ids = torch.randint(11, (sum(lengths) + spare,))
    table = F.linear(words, lstm.weight_ih_l0, lstm.bias_ih_l0 + lstm.bias_hh_l0)
    with ak.use_backend("torch"):
        expected, _ = lstm(words[ids], lengths=lengths)
    assert_near(ak.FrozenRecurrence(lstm.weight_hh_l0, dtype)(table, ids, lengths), expected, dtype)


@each_precision
@pytest.mark.parametrize("rows", [2, 131])
def test_threads_share_rows_and_columns_that_have_outliers(target, threads, dtype, rows):
    layer, x = nn.Linear(333, 407), torch.randn(rows, 333) ** 5 / 30
    frozen = ak.FrozenLinear(layer.weight, layer.bias, dtype)
    alone = frozen(x[-1])
    threads(3)
    assert_near(found := frozen(x), layer(x), dtype)
    assert torch.equal(found[-1], alone)


@pytest.mark.parametrize("signed", [False, True])
def test_int8_is_what_its_definition_gives(target, signed):
    """Bytes at their extremes would saturate a 16-bit sum of two products.

    Weights of one sign meet only rows of one sign. Otherwise the bytes' sum and the row's offset
    would cancel, and float32's rounding of either would decide the test.
    """
    weight, x = torch.rand(40, 67).sub(0.5).sign(), torch.randn(5, 67)
    if not signed:
        weight[:20], x = 1, x.abs()
    weight[30:] *= torch.rand(10, 67)
    x[0], x[1, 7] = 1, 6
    found, candidates = ak.FrozenLinear(weight, dtype=torch.int8)(x), []
    weight, x = weight.double(), x.double()

    def rounded(rows, low, step):
        return ((rows - low) / step).round() * step + low

    scales = weight.norm(dim=0)
    rows, equalised = x * scales, weight / scales
    squares = rows.square()
    outlying = squares > 2.75**2 * squares.mean(1, True)
    rest = squares * ~outlying
    hidden = rest.sum(1, True) < 0.8 * squares.sum(1, True)
    outlying |= hidden & (rest > 2.75**2 * rest.mean(1, True))
    rows = rows * ~outlying
    low, high = rows.amin(1, True).clamp(max=0), rows.amax(1, True).clamp(min=0)
    pairs = F.pad(equalised, (0, 1)).view(40, 2, 2, 17).sum(2).abs().amax((1, 2))[:, None]
    for row_steps, pair_steps in (255, 254), (211, 154):  # the second on x86 without VNNI
        step = torch.maximum(equalised.abs().amax(1, True) / 127, pairs / pair_steps)
        expected = rounded(rows, low, (high - low) / row_steps) @ rounded(equalised, 0, step).T
        candidates.append(expected + (x * outlying) @ weight.bfloat16().double().T)
    assert_close(found, min(candidates, key=found.dist).float())


@given(rows=st.integers(1, 40), sizes=st.tuples(st.integers(120, 260), st.integers(60, 170)))
def test_skipping_zeros_changes_no_bit(target, rows, sizes):
    torch.manual_seed(0)
    layer, x = nn.Linear(*sizes), (torch.randn(rows, sizes[0]) - 1).relu()
    frozen = ak.FrozenLinear(layer.weight, layer.bias)
    assert_near(found := frozen(x), layer(x), None)
    assert torch.equal(found, frozen(torch.cat([torch.ones(3 * rows, sizes[0]), x]))[-rows:])


def test_a_zero_times_an_infinite_weight_is_nan(target):
    weight, x = torch.randn(128, 128), torch.zeros(8, 128)
    weight[5, 7] = torch.inf
    assert_close(ak.FrozenLinear(weight)(x), F.linear(x, weight), equal_nan=True)


@given(exponents=st.lists(st.integers(-8, 8), min_size=8, max_size=40))
def test_int8_takes_features_in_any_units(target, exponents):
    torch.manual_seed(0)
    units = 10.0 ** torch.tensor(exponents)
    weight, x = torch.randn(30, len(units)) / units, torch.randn(9, len(units)) * units
    assert_near(ak.FrozenLinear(weight, dtype=torch.int8)(x), x @ weight.T, torch.int8)


def test_an_input_too_wide_for_sums_of_bytes_is_right(target):
    weight, x = torch.ones(1, 70_000), torch.full((1, 70_000), 1e-3)
    assert_near(ak.FrozenLinear(weight, dtype=torch.int8)(x), x @ weight.T, torch.int8)


def test_a_gradient_passes_through():
    weight, table = torch.randn(12, 3), torch.randn(4, 12, requires_grad=True)
    linear, recurrence = ak.FrozenLinear(weight), ak.FrozenRecurrence(weight)
    ids = torch.tensor([3, 0, 3])
    found = linear(recurrence(table, ids, [1, 2])) + table[ids]
    states, _ = ak.lstm_recurrence(table[ids, None], weight[None], lengths=[1, 2])
    expected = states @ weight.T + table[ids]
    assert_close(*[torch.autograd.grad(y.square().sum(), table) for y in (found, expected)])


def test_threads_share_the_work(target):
    recurrence = ak.FrozenRecurrence(torch.randn(160, 40) / 6, torch.int8)
    linear = ak.FrozenLinear(torch.randn(50, 40))
    table, lengths = torch.randn(9, 160), torch.randint(12, (150,))
    ids, before, found = torch.randint(9, (int(lengths.sum()),)), torch.get_num_threads(), []
    try:
        for count in 1, 3:
            torch.set_num_threads(count)
            found.append(linear(recurrence(table, ids, lengths)))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*found)


def test_a_layer_owns_its_weights_and_survives_copying():
    weight, x = torch.randn(5, 20), torch.randn(3, 20)
    frozen, exact = ak.FrozenLinear(weight, dtype=torch.int8), F.linear(x, weight)
    weight.zero_()
    expected = frozen(x)
    assert_near(expected, exact, torch.int8)
    for twin in copy.deepcopy(frozen), pickle.loads(pickle.dumps(frozen)):
        assert torch.equal(twin(x), expected)
    with ak.use_backend("torch"):
        assert_close(frozen(x), exact)


def test_the_recurrence_runs_on_another_back_end():
    frozen = ak.FrozenRecurrence(torch.randn(12, 3))
    arguments = torch.randn(4, 12), torch.tensor([3, 0, 3]), [1, 2]
    with ak.use_backend("torch") as ran:
        found = frozen(*arguments)
    assert list(ran) == ["torch"]
    assert_close(found, frozen(*arguments))


TABLE, IDS = torch.ones(4, 12), torch.tensor([0, 1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TABLE, IDS + 2, [3]), "ids has 4, and the table has 4 rows"),
        ((TABLE, IDS - 1, [3]), "ids has -1"),
        ((TABLE, IDS.int(), [3]), "ids must be torch.int64"),
        ((TABLE, IDS[None], [3]), r"ids must have shape \[3\]"),
        ((TABLE[:, :8], IDS, [3]), r"table must have shape \[4, 12\]"),
        ((TABLE.double(), IDS, [3]), "table must be torch.float32"),
        ((TABLE, IDS, [2, 2]), "lengths sum to 4"),
        ((TABLE, IDS, [-1, 2]), "negative"),
    ],
)
def test_a_wrong_call_is_named(target, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ak.FrozenRecurrence(torch.ones(12, 3))(*arguments)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ak.FrozenRecurrence(torch.ones(9, 3)), r"weight_hh must have shape \[12, 3\]"),
        (lambda: ak.FrozenLinear(TABLE, torch.ones(3)), r"bias must have shape \[4\]"),
        (lambda: ak.FrozenLinear(TABLE[:0]), "empty"),
        (lambda: ak.FrozenLinear(TABLE, dtype=torch.half), "dtype must be None"),
        (lambda: ak.FrozenLinear(TABLE)(torch.ones(2, 5)), r"input must have shape \[2, 12\]"),
    ],
)
def test_a_wrong_layer_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()

"""The error bounds of docs/ops.md, as an assertion.

They hold for activations scaled by 1e-3 and by 1e2. Where the softmax saturates, errors are pooled
over several draws. The query's gradient cancels for tiny inputs, so for it alone an error under
1e-6 of the call's largest gradient norm also passes. On cuDNN, stock's error is cuDNN's own.
"""

from collections import defaultdict
from functools import partial

import torch

from tests.kernels import plain_cudnn

NAN = float("nan")
DTYPES = [torch.float32, torch.bfloat16, torch.float16]


def evaluate(function, inputs, cotangents, dtype, device="cpu"):
    """The outputs of `function(**inputs)` and the gradients `d_<input>`, as float64 on the CPU."""
    leaves = {name: x.to(device, dtype, copy=True).requires_grad_() for name, x in inputs.items()}
    outputs = function(**leaves)
    used = [name for name in cotangents if outputs[name].requires_grad]
    given = [cotangents[name].to(outputs[name]) for name in used]
    grads = [torch.zeros_like(leaf) for leaf in leaves.values()]
    if used:
        grads = torch.autograd.grad(
            [outputs[name] for name in used], list(leaves.values()), given, materialize_grads=True
        )
    results = outputs | {f"d_{name}": grad for name, grad in zip(leaves, grads, strict=True)}
    return {name: result.detach().to("cpu", torch.float64) for name, result in results.items()}


def assert_parity(draws, dtype, device):
    """Compares `draw.ours` on `device` with `draw.stock` in float64, pooling errors over draws.

    A draw has `inputs` and `cotangents`, two dicts of tensors that are rounded to `dtype` here.
    Where `ours` runs on cuDNN, so does the stock layer whose error sets the bound.
    """
    ours, stock, size = defaultdict(float), defaultdict(float), defaultdict(float)  # all squared
    for draw in draws:
        data = [{k: v.to(dtype) for k, v in d.items()} for d in (draw.inputs, draw.cotangents)]
        exact = evaluate(draw.stock, *data, torch.float64)
        run = partial(evaluate, draw.ours, *data, dtype, device)
        actual, rounded = run(), [evaluate(draw.stock, *data, dtype)]
        if device != "cpu" and (own := plain_cudnn.in_place_of_our_route(run)):
            rounded.append(own)
        assert actual.keys() == exact.keys()
        for name, expected in exact.items():
            assert actual[name].shape == expected.shape, name
            assert actual[name].isfinite().all(), f"{name} is not finite"
            padding = draw.inputs.get(name.removeprefix("d_"), draw.cotangents.get(name))
            if padding is not None:
                assert (actual[name][padding.isnan()] == 0).all(), f"{name} is not 0 on padding"
            ours[name] += float((actual[name] - expected).square().sum())
            errors = [(each[name] - expected).nan_to_num(0) for each in rounded]
            stock[name] += max(float(error.square().sum()) for error in errors)
            size[name] += float(expected.square().sum())

    largest_gradient = max(value for name, value in size.items() if name.startswith("d_")) ** 0.5
    for name in size:
        error, norm, stock_error = ours[name] ** 0.5, size[name] ** 0.5, stock[name] ** 0.5
        bound = max(1e-5 * norm, 4 * stock_error) if dtype == torch.float32 else 2 * stock_error
        if name == "d_query":  # it cancels for tiny inputs
            bound = max(bound, 1e-6 * largest_gradient)
        assert error <= bound, f"{name}: error {error:.3g} over {bound:.3g}, at norm {norm:.3g}"


def poisoned(values, real):
    """`values` with NaN outside `real`, which covers its leading dimensions."""
    return values.where(real.view(*real.shape, *[1] * (values.dim() - real.dim())), NAN)


def rows_of(lengths, ragged, spare):
    """The shape of a batch with `spare` rows of extra padding, and each sentence's index in it."""
    if not ragged:
        shape = len(lengths), max(lengths, default=0) + spare
        return shape, [(torch.full((n,), b), torch.arange(n)) for b, n in enumerate(lengths)]
    return (sum(lengths) + spare,), [(rows,) for rows in torch.arange(sum(lengths)).split(lengths)]


def marked(shape, indices):
    mask = torch.zeros(shape, dtype=torch.bool)
    for index in indices:
        mask[index] = True
    return mask

"""PyTorch's own recurrent layer on one sentence at a time, to measure cuDNN's own error.

On a GPU, an unpacked narrow layer takes cuDNN's persistent kernel, which is some thirty times as
far from float64 as PyTorch's CPU kernels are. No route to cuDNN can be closer than that.
"""

import warnings
from unittest import mock

from absa_kernels.diagnostics.timings.workload import without_tf32
from absa_kernels.layout.padded import Padded
from absa_kernels.ops.recurrent import batch_first, cudnn
from absa_kernels.ops.recurrent.cell import as_state


def in_place_of_our_route(run):
    """`run()` with `layer` wherever it would take our route to cuDNN. None if it would nowhere."""
    stand_in = mock.patch.object(cudnn, "_layer", side_effect=lambda x: batch_first.call(layer, x))
    with stand_in as route, without_tf32(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights are not part of")
        found = run()
    return found if route.called else None


def layer(x):
    tokens, initial = Padded(x.tokens(), x.input.device), x.initial_state()
    weights = [w for own in cudnn._directions(x) for w in own if w is not None]
    options = True, 1, 0.0, True, x.directions() == 2, True
    input, lengths = tokens.pad(x.input), tokens.real().sum(1).tolist()
    output = input.new_zeros(*input.shape[:2], x.output_shape()[-1])
    finals = [each.clone() for each in initial]
    for b, length in enumerate(lengths):
        if length:
            state = as_state([each[:, b, None].contiguous() for each in initial])
            found = x.cell.stock_layer(input[b, None, :length], state, weights, *options)
            output[b, :length] = found[0][0]
            for final, own in zip(finals, found[1:], strict=True):
                final[:, b] = own[:, 0]
    return tokens.unpad(output), *finals

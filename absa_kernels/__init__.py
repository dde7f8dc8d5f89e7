"""Fused attention and recurrent operators for PyTorch.

The names in `__all__` are the public interface. Everything else may change between releases.
The examples in docstrings assume `import torch` and `from absa_kernels import *`.

Shape letters, here and in csrc/:

    B  sentences                    L  padded length         N  tokens of a ragged batch
    K  queries per sentence         Q  ragged queries        R  rows of tokens: B·L or N
    D  width of queries and keys    Dv width of values       H  hidden units
    I  recurrent layer's input      dirs  its directions, 1 or 2
"""

import sys

from absa_kernels import migration
from absa_kernels.__about__ import __version__ as __version__
from absa_kernels.adoption.converting import convert, revert
from absa_kernels.adoption.freezing import freeze
from absa_kernels.adoption.penalising import captured, penalised
from absa_kernels.adoption.profiling import profile
from absa_kernels.adoption.serving import FrozenLinear, FrozenRecurrence
from absa_kernels.backends import info, use_backend
from absa_kernels.layout import ragged
from absa_kernels.ops.adam.functional import adam_step
from absa_kernels.ops.attention.functional import AttentionOutput, additive_attention, dot_attention
from absa_kernels.ops.attention.modules import AdditiveAttention, BilinearAttention
from absa_kernels.ops.dropout.functional import dropout
from absa_kernels.ops.highway.op import highway
from absa_kernels.ops.linear.op import linear
from absa_kernels.ops.penalty.kinds import (
    Distilled,
    Entropy,
    Guided,
    Orthogonal,
    Sparse,
    Supervised,
)
from absa_kernels.ops.penalty.op import attention_penalty
from absa_kernels.ops.recurrent.cells import GRUCell, LSTMCell
from absa_kernels.ops.recurrent.functional import lstm_recurrence
from absa_kernels.ops.recurrent.modules import GRU, LSTM
from absa_kernels.ops.scan.cells import LayerNormLSTM, LayerNormLSTMCell, RecurrentDropout, Zoneout
from absa_kernels.ops.scan.module import Recurrent
from absa_kernels.ops.sdpa.functional import scaled_dot_product_attention

migration.install(migration.MOVED)
sys.modules[f"{__name__}.ragged"] = ragged  # so that it can be imported from, like `os.path`

__all__ = [
    "GRU",
    "LSTM",
    "AdditiveAttention",
    "AttentionOutput",
    "BilinearAttention",
    "Distilled",
    "Entropy",
    "FrozenLinear",
    "FrozenRecurrence",
    "GRUCell",
    "Guided",
    "LSTMCell",
    "LayerNormLSTM",
    "LayerNormLSTMCell",
    "Orthogonal",
    "Recurrent",
    "RecurrentDropout",
    "Sparse",
    "Supervised",
    "Zoneout",
    "adam_step",
    "additive_attention",
    "attention_penalty",
    "captured",
    "convert",
    "dot_attention",
    "dropout",
    "freeze",
    "highway",
    "info",
    "linear",
    "lstm_recurrence",
    "penalised",
    "profile",
    "ragged",
    "revert",
    "scaled_dot_product_attention",
    "use_backend",
]

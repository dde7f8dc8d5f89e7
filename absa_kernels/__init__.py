"""Fused attention and LSTM operators for PyTorch.

The names in `__all__` are the public interface. Everything else may change between releases.

Shape letters, here and in csrc/:

    B  sentences                    L  padded length         N  tokens of a ragged batch
    K  queries per sentence         Q  ragged queries        R  rows of tokens: B·L or N
    D  width of queries and keys    Dv width of values       H  hidden units
    I  width of an LSTM's input     dirs  its directions, 1 or 2
"""

from absa_kernels import ragged
from absa_kernels.attention.functional import AttentionOutput, additive_attention, dot_attention
from absa_kernels.attention.modules import AdditiveAttention, BilinearAttention
from absa_kernels.backends import info, use_backend
from absa_kernels.dense.functional import linear
from absa_kernels.gate.functional import highway
from absa_kernels.lstm.functional import lstm_recurrence
from absa_kernels.lstm.modules import LSTM, convert
from absa_kernels.penalty.functional import attention_penalty
from absa_kernels.penalty.kinds import Orthogonal, Sparse, Supervised

__version__ = "0.1.0"

__all__ = [
    "LSTM",
    "AdditiveAttention",
    "AttentionOutput",
    "BilinearAttention",
    "Orthogonal",
    "Sparse",
    "Supervised",
    "additive_attention",
    "attention_penalty",
    "convert",
    "dot_attention",
    "highway",
    "info",
    "linear",
    "lstm_recurrence",
    "ragged",
    "use_backend",
]

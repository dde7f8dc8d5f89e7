"""Training takes memory that grows with the length, and not with its square."""

import subprocess
import sys

import pytest

# The whole process is measured, since the kernels' scratch memory is not PyTorch's.
SCRIPT = """
import resource, torch, absa_kernels as ak

def peak_after(tokens):
    words = torch.randn(1, 2, tokens, 8, requires_grad=True)
    bias = torch.zeros(tokens, requires_grad=True)
    heads, teacher = ak.Orthogonal(across="heads"), ak.Distilled(words.flip(3), words)
    for penalty in ak.Sparse(), ak.Entropy(), heads, teacher, ak.Guided(0.2):
        output, value = ak.scaled_dot_product_attention(
            words, words, words, bias, 0.1, is_causal=True, penalty=penalty
        )
        (output.sum() + value.sum()).backward()
    assert words.grad.isfinite().all()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

small = peak_after(256)
print(peak_after(8192) - small)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count in other units")
def test_no_penalty_stores_the_weights():
    kilobytes = int(subprocess.check_output([sys.executable, "-c", SCRIPT]))
    assert kilobytes * 1024 < 8192**2 / 4  # a quarter of a byte for each pair of tokens

"""A whole back end. With more ops, `status` and `unsupported_reason` would move to backends/."""

import numpy as np
import torch

from absa_kernels.backends.status import Status
from absa_kernels.core import plan


def status():
    return Status(built=True, available=True)


def unsupported_reason(device):
    return None if device.type == "cpu" else "it runs on the CPU"


class Plan(plan.Plan):
    def __init__(self, x):
        """Works out whatever follows from shapes alone. Here nothing does."""

    def forward(self, x, keep):
        input = x.input.detach().numpy()
        return (torch.from_numpy(input / (1 + np.exp(-input))),)

    def backward(self, x, saved, grads, wanted):
        input = x.input.detach().numpy()
        gate = 1 / (1 + np.exp(-input))
        return {"input": grads[0] * torch.from_numpy(gate * (1 + input * (1 - gate)))}

"""Small recurrent models, and what the tests of `convert` share."""

import copy
import io
import zipfile

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import absa_kernels as ak

LAYERS = [nn.LSTM, nn.GRU]
KINDS = [*LAYERS, nn.LSTMCell, nn.GRUCell]
converted_and_own = pytest.mark.parametrize("own", [False, True], ids=["converted", "own"])
X, OTHER = torch.linspace(-1, 1, 90).view(3, 5, 6), torch.linspace(2, -1, 216).view(4, 9, 6)


class Tagger(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        options |= {"batch_first": True, "num_layers": 2, "bidirectional": True}
        self.rnn, self.head = kind(6, 4, **options), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.rnn(x)[0])


class PackingTagger(Tagger):
    def forward(self, x, lengths):
        output, state = self.rnn(pack_padded_sequence(x, lengths, True, False))
        output, _ = self.rnn(pack_padded_sequence(x, lengths, True, False), state)
        return self.head(pad_packed_sequence(output, True)[0])


class Stepper(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = kind(6, 4)

    def forward(self, x):
        return self.rnn(x[:, 1], self.rnn(x[:, 0]))[0]


def twins(kind, model=None, own=False):
    """A stock model, and a copy that is converted or, with `own`, has this package's class."""
    model = model or (Tagger if kind in LAYERS else Stepper)
    stock = nn.Sequential(model(kind)) if model is not PackingTagger else model(kind)
    twin = copy.deepcopy(stock.eval())
    if own:
        layer_of(twin).__class__ = getattr(ak, kind.__name__)
    return stock, ak.convert(twin)


def layer_of(model):
    return next(m for m in model.modules() if isinstance(m, (nn.RNNBase, nn.RNNCellBase)))


def backends_of(call):
    with ak.use_backend(None) as ran:
        call()
    return ran


def reloaded(scripted):
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    archive = zipfile.ZipFile(file)
    assert not any(b"ops.absa_kernels" in archive.read(name) for name in archive.namelist())
    return torch.jit.load(io.BytesIO(file.getvalue()))


class HalvedLSTM(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0] / 2


class HalvedGRU(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0] / 2

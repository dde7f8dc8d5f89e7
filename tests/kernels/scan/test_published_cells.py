"""Cells from the literature, as people write them. Each is fused, and matches its loop."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.kernels.scan.common import Cell, assert_fused

L, B, D = 4, 5, 12
CELLS = {}


def published(*states, input=(D,), context=(), **parts):
    """A shape in a tuple is that of normal values, and an int is a bound on ids."""

    def made(kind, *leading):
        if callable(kind):
            return kind()
        return torch.randint(kind, leading) if type(kind) is int else torch.randn(*leading, *kind)

    def add(step):
        def example():
            cell = Cell(step, **{name: x() if callable(x) else x for name, x in parts.items()})
            state = tuple(made(each, B) for each in states)
            return cell, made(input, L, B), state, *[made(each, B) for each in context]

        CELLS[step.__name__] = example

    return add


def linear(inputs, outputs):
    return lambda: nn.Linear(inputs, outputs)


def gru():
    return nn.GRUCell(D, D)


def padding():
    return torch.arange(6) >= torch.randint(1, 7, (B, 1))


@published((D,), (D,), gates=linear(2 * D, 4 * D + 6))
def ordered_neurons(cell, x, state):
    masters, gates = cell.gates(torch.cat([x, state[0]], 1)).split([6, 4 * D], 1)
    forget, keep = masters.view(-1, 2, 3, 1).softmax(2).cumsum(2).unbind(1)
    i, f, o, g = gates.view(-1, 12, D // 3).chunk(4, 1)
    both = forget * (1 - keep)
    c = (f.sigmoid() * both + forget - both) * state[1].view_as(g)
    c = c + (i.sigmoid() * both + 1 - keep - both) * g.tanh()
    h = (o.sigmoid() * c.tanh()).view(-1, D)
    return h, (h, c.view(-1, D))


@published((D,), project=linear(D, 3 * D), v=(2, D))
def simple_recurrent_unit(cell, x, state):
    u, (c,) = cell.project(x).view(-1, D, 3), state
    f, r = (u[..., 1] + cell.v[0] * c).sigmoid(), (u[..., 2] + cell.v[1] * c).sigmoid()
    c = u[..., 0] + (c - u[..., 0]) * f
    return r * c + (1 - r) * x * math.sqrt(3), (c,)


@published((3, 4, 4), (3, 4), (3,), qkv=linear(D, 3 * D), gates=linear(D, 6))
def matrix_lstm(cell, x, state):
    memory, n, before = state
    q, k, v = cell.qkv(x).view(x.size(0), 3, 3, 4).unbind(1)
    i, f = cell.gates(x).chunk(2, -1)
    m = torch.max(F.logsigmoid(f) + before, i)
    i, f = torch.exp(i - m)[..., None], torch.exp(F.logsigmoid(f) + before - m)[..., None]
    memory = f[..., None] * memory + i[..., None] * torch.einsum("bhv,bhk->bhvk", v, k)
    n = f * n + i * k
    scale = torch.maximum(torch.einsum("bhk,bhk->bh", n, q).abs(), (-m).exp())
    return ((memory @ q.unsqueeze(-1)).squeeze(-1) / scale[..., None]).flatten(1), (memory, n, m)


@published(
    (D,),
    (D,),
    lstm=lambda: nn.LSTMCell(D, D),
    rounds=lambda: nn.ModuleList(nn.Linear(D, D) for _ in range(3)),
)
def mogrifier(cell, x, state):
    h, c = state
    for i, layer in enumerate(cell.rounds):
        x, h = (x, 2 * layer(x).sigmoid() * h) if i % 2 else (2 * layer(h).sigmoid() * x, h)
    h, c = cell.lstm(x, (h, c))
    return h, (h, c)


@published((D,), input=7, gru=lambda: nn.GRUCell(7, D), table=(7, D))
def characters(cell, ids, state):
    h = cell.gru(F.one_hot(ids, num_classes=7).to(state[0].dtype), state[0] + cell.table[ids - 7])
    return h, (h,)


@published((D,), input=(2,), embed=lambda: nn.Embedding(9, D), gru=gru)
def ids_among_features(cell, x, state):
    ids = (x[:, 0].abs() * 10).long() % 8 + 1
    h = cell.gru(cell.embed(ids) * x[:, 1:], state[0])
    return h, (h,)


@published((D,), input=4, values=linear(D, 4), embed=lambda: nn.Embedding(4, D), gru=gru)
def chosen_actions(cell, action, state):
    h = cell.gru(cell.embed(action), state[0])
    q = cell.values(h)
    return (q.gather(1, action.unsqueeze(1)), q[torch.arange(len(q)), action]), (h,)


@published((D,), (9,), embed=lambda: nn.Embedding(9, D, padding_idx=2), gru=gru, out=linear(D, 9))
def greedy_decoder(cell, x, state):
    h = cell.gru(x + cell.embed(state[1].argmax(-1)), state[0])
    logits = cell.out(h)
    return logits, (h, logits)


@published((D,), codes=(6, D), gru=gru)
def vector_quantised(cell, x, state):
    h = cell.gru(x, state[0])
    nearest = cell.codes[(h[:, None] - cell.codes).pow(2).sum(-1).argmin(1)]
    return nearest, (h + (nearest - h).detach(),)


@published((D,), router=linear(2 * D, 5), experts=(5, D, D))
def mixture_of_experts(cell, x, state):
    logits = cell.router(torch.cat([x, state[0]], -1))
    best, chosen = logits.topk(2, dim=-1)
    gates = torch.zeros_like(logits).scatter_(1, chosen, best.softmax(-1))
    h = torch.einsum("be,bi,eio->bo", gates, state[0] + x, cell.experts).tanh()
    return h, (h,)


@published((4, 3), key=linear(D, 3), blocks=(4, 3, 3))
def independent_mechanisms(cell, x, state):
    (h,), key = state, cell.key(x).unsqueeze(1)
    scores = (h * key).sum(-1)
    active = torch.zeros_like(scores).scatter(1, torch.topk(scores, 2).indices, 1).unsqueeze(-1)
    new = (torch.bmm(h.transpose(0, 1), cell.blocks).transpose(0, 1) + key).tanh()
    h = active * new + (1 - active) * h
    return h, (h,)


@published((D,), context=[(6, D)], gru=gru)
def sparsemax_attention(cell, x, state, memory):
    z = torch.einsum("bd,bsd->bs", state[0], memory) / 4
    ordered = z.sort(dim=1, descending=True).values
    support = 1 + torch.arange(1, 7) * ordered > ordered.cumsum(1)
    threshold = ((ordered * support).sum(1, True) - 1) / support.sum(1, True)
    h = cell.gru(x + ((z - threshold).relu().unsqueeze(1) @ memory).squeeze(1), state[0])
    return h, (h,)


@published(
    (D,),
    context=[(6, D), padding],
    attention=lambda: nn.MultiheadAttention(D, 3, batch_first=True),
    gru=gru,
)
def multihead_attention(cell, x, state, memory, padding):
    read, weights = cell.attention(state[0][:, None], memory, memory, key_padding_mask=padding)
    h = cell.gru(x + read[:, 0], state[0])
    return (h, weights), (h,)


@published(
    (D,), (6,), context=[(6, D)], place=lambda: nn.Conv1d(1, D, 3, padding=1), v=(D,), gru=gru
)
def location_attention(cell, x, state, memory):
    h, seen = state
    weights = ((memory + h[:, None] + cell.place(seen[:, None]).mT).tanh() @ cell.v).softmax(1)
    h = cell.gru(x + (weights[..., None] * memory).sum(1), h)
    return h, (h, seen + weights)


@published((D,), context=[(6, D)], gru=gru)
def pointer(cell, x, state, memory):
    best = torch.bmm(memory, state[0].unsqueeze(2)).max(1)
    read = memory.gather(1, best.indices.unsqueeze(2).expand(-1, -1, D)).squeeze(1)
    return best.values, (cell.gru(x + read, state[0]),)


@published((6, 4), (6,), head=linear(D, 12))
def turing_machine(cell, x, state):
    memory, last = state
    key, write, shift, gate = cell.head(x).split([4, 4, 3, 1], 1)
    w = F.cosine_similarity(memory, key.unsqueeze(1), dim=-1).softmax(1).lerp(last, gate.sigmoid())
    shift = shift.softmax(1)
    w = sum(shift[:, [i]] * w.roll(i - 1, 1) for i in range(3))
    return torch.einsum("bn,bnm->bm", w, memory), (memory + w[..., None] * write[:, None], w)


@published((D,), periods=(D,), gru=gru)
def phased(cell, x, state):
    period = cell.periods.exp()
    phase = (x[:, :1] * 3) % period / period
    opening = torch.where(phase < 0.5, phase * 2, phase / 100)
    h = opening * cell.gru(x, state[0]) + (1 - opening) * state[0]
    return h, (h,)


@published((D, 3), (D, 4), taps=(D, 3), rates=(D, 4), select=linear(D, D + 8))
def selective_state_space(cell, x, state):
    window = torch.cat([state[0][..., 1:], x.unsqueeze(-1)], -1)
    u = F.silu((window * cell.taps).sum(-1))
    delta, into, out = cell.select(u).split([D, 4, 4], -1)
    delta = F.softplus(delta)
    h = state[1] * torch.einsum("bd,dn->bdn", delta, -cell.rates.exp()).exp()
    h = h + torch.einsum("bd,bn->bdn", delta * u, into)
    return torch.einsum("bdn,bn->bd", h, out), (window, h)


@published((D,), (D,), synapses=linear(2 * D, D))
def spiking(cell, x, state):
    voltage = 0.9 * state[0] + cell.synapses(torch.cat([x, state[1]], 1)) - state[1]
    smooth = torch.atan(math.pi * (voltage - 1)) / math.pi
    spikes = (voltage > 1).type_as(x) + smooth - smooth.detach()
    return spikes, (voltage, spikes)


@pytest.mark.parametrize("name", CELLS)
def test_a_published_cell(name):
    assert_fused(*CELLS[name](), lengths=[4, 1, 3, 4, 2])

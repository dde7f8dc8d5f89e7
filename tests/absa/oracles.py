"""Each model's equations for one sentence, in stock PyTorch, reading our modules' weights.

Every function takes a classifier and a sentence, and gives its logits [aspects, labels] and loss.
"""

import torch
import torch.nn.functional as F
from torch import nn

from absa.data.tokens import tokenize


def embed(classifier, tokens, table=0):
    words = classifier.module.words
    vectors = torch.cat([words.tables[table], words.frozen[1:]]) if words.trained else words.frozen
    return vectors[classifier.schema.word_ids(token.word for token in tokens)]


def run_lstm(weights, x):
    size, both = weights["weight_hh_l0"].shape[1], "weight_hh_l0_reverse" in weights
    stock = nn.LSTM(x.shape[1], size, bidirectional=both, dtype=x.dtype)
    stock.load_state_dict(weights)
    return stock(x)[0]


def convolve(linear, x, width, shortest):
    x = F.pad(x, (0, 0, 0, max(shortest - len(x), 0)))
    kernel = linear.weight.view(len(linear.weight), width, -1).mT
    return F.conv1d(x.T, kernel, linear.bias).T


def attend(attention, category, states):
    hidden = torch.tanh(states @ attention.key.weight.T + attention.query.weight @ category)
    return (hidden @ attention.score).softmax(0)


def constraint(name, rows, sentence):
    rows = torch.stack(rows)
    if name == "ro" and not sentence.overlaps:
        return (rows @ rows.T - torch.eye(len(rows))).square().sum().sqrt()
    return (rows.square().sum(1) - 1).abs().sum() if name else 0


def polarity_loss(classifier, sentence, logits):
    gold = torch.tensor([classifier.schema.labels.index(a.label) for a in sentence.aspects])
    return torch.stack(logits), F.cross_entropy(torch.stack(logits), gold, reduction="sum")


def category_ids(classifier, sentence):
    return [classifier.schema.categories.index(aspect.category) for aspect in sentence.aspects]


def lstm(classifier, sentence):
    m = classifier.module
    states = run_lstm(m.lstm.state_dict(), embed(classifier, tokenize(sentence.text)))
    return polarity_loss(classifier, sentence, [m.polarity(states.mean(0))] * len(sentence.aspects))


def gcae(classifier, sentence):
    m, x = classifier.module, embed(classifier, tokenize(sentence.text))
    logits = []
    for i in category_ids(classifier, sentence):
        features = []
        for width, linear in zip((3, 4, 5), m.convolutions, strict=True):
            content, gate = convolve(linear, x, width, 5).chunk(2, 1)
            features.append((content.tanh() * (gate + m.gate(m.categories[i])).relu()).amax(0))
        logits.append(m.polarity(torch.cat(features)))
    return polarity_loss(classifier, sentence, logits)


def can(classifier, sentence):
    name, m = classifier.architecture.name, classifier.module
    x, ids = embed(classifier, tokenize(sentence.text)), category_ids(classifier, sentence)
    logits, alphas = [], []
    for u in m.categories[ids]:
        if name.startswith("atae"):
            weights = {
                "weight_ih_l0": torch.cat([m.word_gates.weight, m.category_gates.weight], 1),
                "weight_hh_l0": m.weight_hh[0],
                "bias_ih_l0": m.word_gates.bias,
                "bias_hh_l0": m.category_gates.bias,
            }
            states = run_lstm(weights, torch.cat([x, u.expand(len(x), -1)], 1))
        else:
            states = run_lstm(m.lstm.state_dict(), x)
        alphas.append(attend(m.attention, u, states))
        r = torch.tanh(m.polarity.context(alphas[-1] @ states) + m.polarity.last(states[-1]))
        logits.append(m.polarity.output(r))
    logits, loss = polarity_loss(classifier, sentence, logits)
    kind = name[-2:] if "can" in name else None
    loss = loss + constraint(kind, alphas, sentence)

    if name.startswith("m-"):
        betas = torch.stack([attend(m.detection_attention, u, states) for u in m.categories])
        mentioned = torch.tensor([i in ids for i in range(len(betas))])
        found = m.detection(betas @ states)[:, 0].sigmoid()
        loss = loss + F.binary_cross_entropy(found, mentioned.double(), reduction="sum") / len(
            betas
        )
        rest = [] if mentioned.all() else [betas[~mentioned].mean(0)]
        if "2" in name:
            divisor = len(betas) if classifier.settings["divide_penalty"] else 1
            loss = loss + constraint(kind, [*betas[mentioned], *rest], sentence) / divisor
    return logits, loss


def terms(sentence):
    """For each term, the sentence's tokens and the term's first and last positions."""
    for aspect in sentence.aspects:
        tokens = tokenize(sentence.text, aspect.span)
        inside = [i for i, token in enumerate(tokens) if token.start in range(*aspect.span)]
        yield tokens, inside[0], inside[-1]


def mn(classifier, sentence):
    m, logits = classifier.module, []
    for tokens, s, e in terms(sentence):
        context = tokens[:s] + tokens[e + 1 :]
        keys, values = embed(classifier, context, 0), embed(classifier, context, 1)
        v = embed(classifier, tokens[s : e + 1], 2).mean(0)
        for _ in range(classifier.settings["layers"]):
            v = (keys @ m.match.weight @ v).softmax(0) @ values + m.carry.weight @ v
        logits.append(m.polarity(v))
    return polarity_loss(classifier, sentence, logits)


def tnet(classifier, sentence):
    name, m, logits = classifier.architecture.name, classifier.module, []
    for tokens, s, e in terms(sentence):
        h = run_lstm(m.body.sentence.state_dict(), embed(classifier, tokens))
        t = run_lstm(m.body.term.state_dict(), embed(classifier, tokens[s : e + 1]))
        distances = [e - i if i < s else i - s for i in range(len(tokens))]
        weights = [[max(0, 1 - d / classifier.settings["max_distance"])] for d in distances]
        for _ in range(2):
            u = m.body.from_word(h) + m.body.from_term((h @ t.T).softmax(1) @ t)
            if name == "tnet-lf":
                h = h + u.relu()
            else:
                z = m.body.gate(h).sigmoid()
                h = z * u.tanh() + (1 - z) * h
            h = h.new_tensor(weights) * h
        if name == "tnet-att":
            half = t.shape[1] // 2
            final = (h @ torch.cat([t[-1, :half], t[0, half:]])).softmax(0) @ h
        else:
            final = convolve(m.convolutions[0], h, 3, 3).relu().amax(0)
        logits.append(m.polarity(final))
    return polarity_loss(classifier, sentence, logits)


def oracle(name):
    return {"lstm": lstm, "gcae": gcae, "mn": mn}.get(name, tnet if "tnet" in name else can)

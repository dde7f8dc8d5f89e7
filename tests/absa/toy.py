"""A small task whose answer depends on the aspect, and models small enough to learn it quickly."""

import random
from unittest import mock
from xml.sax.saxutils import escape

import absa
from absa import Aspect, Sentence
from absa.models.corpus import Sources
from absa.training.schedule import Stage
from absa.training.steps import Steps

OPINIONS = {
    "food": {"positive": "tasty", "negative": "bland"},
    "staff": {"positive": "friendly", "negative": "rude"},
    "room": {"positive": "cozy", "negative": "noisy"},
}
FILLERS = ("really", "so", "quite", "very", "always", "today")


def sentences(count, seed=0):
    """Each praises one aspect and faults another, so a model blind to the aspect scores 50%."""
    draw = random.Random(seed)
    result = []
    for number in range(count):
        text, aspects = "", []
        labels = draw.sample(["positive", "negative"], 2)
        for name, label in zip(draw.sample(sorted(OPINIONS), 2), labels, strict=True):
            text += " but " if text else ""
            aspects.append(Aspect(category=name, span=(len(text), len(text + name)), label=label))
            text += " ".join(
                [name, *draw.sample(FILLERS, draw.randrange(3)), OPINIONS[name][label]]
            )
        result.append(Sentence(text, aspects, id=str(number)))
    return result


def mentions(count, seed=0):
    """Each aspect is named or not by a draw of its own, so that none follows from the others.

    In `sentences` exactly one is absent, and detection can settle for finding it by elimination.
    """
    draw = random.Random(seed)
    result = []
    for _ in range(count):
        clauses, aspects = [], []
        for name in draw.sample(sorted(OPINIONS), len(OPINIONS)):
            label, fillers = draw.choice(["positive", "negative"]), draw.sample(FILLERS, 1)
            if draw.random() < 0.4:
                clauses.append(" ".join(["the", name, *fillers, OPINIONS[name][label]]))
                aspects.append(Aspect(category=name, label=label))
        result.append(Sentence(" but ".join(clauses) or " ".join(["the", *fillers]), aspects))
    return result


def marked(text, *categories, labels=("positive", "negative", "neutral"), **keywords):
    """A sentence whose [bracketed] terms have these categories."""
    plain, aspects = "", []
    for i, part in enumerate(text.replace("]", "[").split("[")):
        if i % 2:
            span, n = (len(plain), len(plain + part)), len(aspects)
            aspects.append(Aspect(category=categories[n], span=span, label=labels[n % len(labels)]))
        plain += part
    return Sentence(plain, aspects, **keywords)


AWKWARD = [
    marked("the [fish soup] was good , the [waiter] was not", "food", "staff"),
    marked("[pasta]", "food", labels=["neutral"]),  # no context at all
    marked("[pie] and [tea] in a [room]", "food", "food", "room"),  # overlapping
    marked("nice [bar]", "room"),
    marked("[food] , [staff] , [room] !", "food", "staff", "room"),  # nothing left to pool
]


def small(model, size=16, **changes):
    """Settings that shrink `model`, with weights large enough for attention to be uneven."""
    shrunk = {"hidden_size": size, "filters": size, "dropout": 0.0}
    shrunk |= {"init_range": 0.5, "category_range": 0.5}
    shrunk |= {"blend": False, "select": "both"}  # so that it is the network that is tested
    own = {name: value for name, value in shrunk.items() if name in absa.MODELS[model].defaults}
    return {"embedding_size": size, **own, **changes}


def train(model, count=40, **changes):
    quick = {"optimizer": "adam", "learning_rate": 0.02, "batch_size": 16, "epochs": 2}
    return absa.train(model, sentences(count), **small(model, **(quick | changes)))


def learnable(model, **changes):
    """The data and settings to learn from, with room to spare for any machine's rounding."""
    enough = {"embedding_size": 64, "optimizer": "adam", "learning_rate": 0.01, "batch_size": 16}
    enough |= {"epochs": 20 if absa.MODELS[model].task == "category" else 10, "patience": 99}
    enough |= {} if model == "gcae" else {"init_range": 0.3}
    sources = Sources(sentences(160), dev=sentences(120, 2), test=sentences(60, 1))
    return small(model, 32, **(enough | changes)), sources


def learn(model, **changes):
    settings, sources = learnable(model, **changes)
    return absa.train(model, **vars(sources), **settings)


def stopping(when):
    """Inside this block, a stage also ends once `when(stage, history)` holds."""
    is_over = Stage.is_over

    def sooner(stage, history):
        return is_over(stage, history) or (bool(history) and when(stage, history))

    return mock.patch.object(Stage, "is_over", sooner)


def unbeatable(stage, history):
    """Whether no later epoch could be kept in place of the last, so that they would be wasted."""
    perfect = 2 if stage.select == "both" else 1
    return (
        stage.keep_best
        and len(history) > stage.unpenalised
        and stage._score(history[-1]) == perfect
    )


def step(module, batch, optimiser, penalty_weight):
    """Updates the weights once, and returns the loss."""
    steps = Steps(module, optimiser)
    steps.run(batch, penalty_weight)
    return steps.take_sums()[0]


def flags(settings):
    words = []
    for name, value in settings.items():
        flag = ("--no-" if value is False else "--") + name.replace("_", "-")
        words += [flag] if isinstance(value, bool) else [flag, str(value)]
    return words


def write_xml(path, sentences, terms=True, categories=True):
    lines = ["<sentences>"]
    for sentence in sentences:
        lines.append(f'<sentence id="{sentence.id}"><text>{escape(sentence.text)}</text>')
        for aspect in sentence.aspects:
            (start, end), polarity = aspect.span, f'polarity="{aspect.label}"'
            if terms:
                term = sentence.text[start:end]
                lines.append(f'<aspectTerm term="{term}" from="{start}" to="{end}" {polarity}/>')
            if categories:
                lines.append(f'<aspectCategory category="{aspect.category}" {polarity}/>')
        lines.append("</sentence>")
    path.write_text("\n".join([*lines, "</sentences>"]), encoding="utf-8")
    return path

"""Made the folder 431261e, when run in a checkout of that commit.

It records what the fixtures are, and the tests take their cases from it. Never run it again.
"""

import json
import os
import pickle
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import absa
from tests.absa import tiny, toy

HERE = Path(__file__).parent / "431261e"
TEXTS = ["food so tasty but staff rude", "room really noisy", "so very today", "unheard of"]
UNLABELLED = [sentence.text for sentence in toy.sentences(30, seed=7)]

_WORDS = {"hidden_size": 4, "dropout": 0.0, "vectors": "vectors.txt", "epochs": 3}
_ENCODER = {"encoder": "encoder", "dropout": 0.0, "epochs": 3, "mixed_precision": False}
CASES = {
    "blended": ("m-can-2ro", _WORDS),
    "unblended": ("m-can-2ro", _WORDS | {"blend": False}),
    "terms": ("tnet-att", _WORDS),
    "finder": ("tnet-att", _WORDS | {"find_terms": True}),
    "encoder-categories": ("m-can-2ro", _ENCODER | {"blend": True}),
    "encoder-finder": ("tnet-att", _ENCODER | {"adversarial": 0.1}),
    "student": ("m-can-2ro", _WORDS),
}
RESUMED = ("blended", "unblended", "terms", "encoder-categories", "encoder-finder")


def train(name, **more):
    """Call it in `HERE`."""
    model, settings = CASES[name]
    data = tiny.reviews(24)
    if name == "student":
        return absa.distil(train("encoder-categories"), UNLABELLED, model, data, **settings)
    return absa.train(model, data, test=toy.sentences(2, seed=1), **settings, **more)


def distil_in_int8(teacher, checkpoint, **more):
    """`teacher` is the saved folder of "blended"."""
    model, settings = CASES["student"]
    more |= {"precision": "int8", "checkpoint": checkpoint}
    return absa.distil(teacher, UNLABELLED, model, tiny.reviews(24), **settings, **more)


def answers(classifier):
    """Its answers about named aspects, and about those that it finds at a low threshold."""
    found = classifier.predict(toy.sentences(3, seed=2))
    if classifier.architecture.finds:
        found += classifier.predict(TEXTS, threshold=0.01)
    return [
        [p.aspect, *p.probabilities.values(), *(p.attention or ())] for own in found for p in own
    ]


def records():
    """The other public things that a user may have pickled."""
    sentences = toy.sentences(2)
    batches = [next(absa.build(m, sentences).batches(sentences)) for m in ("at-lstm", "mn")]
    return sentences, absa.Reader("reviews.csv", task="term"), absa.MODELS["m-can-2ro"], batches


def interrupt(stage, history):
    if len(history) == 2:  # before it is kept
        raise KeyboardInterrupt


def store(name, folder):
    classifier = train(name)
    if name == "finder":  # so that its tagger's 100 units compress
        classifier.module.lstm.weight_hh_l0.data[:, 2:] = 0
        classifier.module.lstm.weight_hh_l0_reverse.data[:, 2:] = 0
    classifier.save_pretrained(folder / "saved")
    (folder / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    expected = {"settings": classifier.settings, "answers": answers(classifier)}
    (folder / "expected.json").write_text(json.dumps(expected))
    if name in RESUMED:
        with toy.stopping(interrupt), suppress(KeyboardInterrupt):
            train(name, checkpoint=folder / "unfinished")


def store_int8_student():
    with tempfile.TemporaryDirectory() as teacher, tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive("blended.zip", teacher)
        with toy.stopping(interrupt), suppress(KeyboardInterrupt):
            distil_in_int8(Path(teacher, "saved"), folder)
        shutil.make_archive("int8-student", "zip", folder)


def main():
    import transformers

    os.chdir(HERE)
    words = [*tiny.WORDS, "tasty", "unheard"]
    rows = (f"{w} {i % 3 - 1} {i % 5 / 4} {i % 7 / -6} {i % 2}\n" for i, w in enumerate(words))
    Path("vectors.txt").write_text("".join(rows))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes["hidden_dropout_prob"] = 0.0  # each back end draws other masks
    config = transformers.AutoConfig.from_pretrained(tiny.save_encoder("encoder"), **sizes)
    transformers.AutoModel.from_config(config).save_pretrained("encoder")

    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            store(name, Path(folder))
            shutil.make_archive(name, "zip", folder)
    store_int8_student()
    Path("records.pickle").write_bytes(pickle.dumps(records()))


if __name__ == "__main__":
    main()

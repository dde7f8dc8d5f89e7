import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, InputError, Sentence
from absa.data.datasets import encode
from absa.data.examples import Example, examples_of
from absa.data.pretrained import Pretrained
from absa.data.tasks import CATEGORY
from absa.inference import prediction
from absa.models import transformer
from absa.models.config import resolve_config
from absa.models.encoders import Data
from absa.settings import Settings
from absa.training.optimiser import AdamW
from tests.absa import tiny, toy
from tests.absa.applying import output, refusal, rows
from tests.absa.launching import torchrun

library = pytest.importorskip("transformers")

TEXTS = ["food tasty", "Staff so rude, but room really cozy today", "room", "food very bland"]


@pytest.fixture(scope="module")
def can(encoder):
    return tiny.train("m-can-2ro", encoder, count=200, epochs=12)


@pytest.fixture(scope="module")
def terms(encoder):
    return tiny.train("tnet-att", encoder, count=200, epochs=12)


def batch_of(model, texts):
    examples = [e for text in texts for e in examples_of(Sentence(text), (), CATEGORY)]
    return encode(examples, model.schema, CATEGORY).batch(np.arange(len(texts)))


def answers(model, texts=TEXTS, **keywords):
    found = model.predict(texts, **keywords)
    return [(p.aspect, p.span, p.probabilities) for own in found for p in own]


@pytest.mark.parametrize("name", ["can", "terms"])
def test_a_model_learns_to_find_aspects_and_label_each(name, request):
    scores = request.getfixturevalue(name).evaluate(tiny.reviews(40, seed=1))
    assert scores["accuracy"] > 0.75  # one that is blind to the aspect gets half
    assert scores["detection"]["f1"] > 0.9


@pytest.mark.parametrize(
    "kind",
    ["bert", "roberta", "distilbert", "mpnet"]
    + [pytest.param(k, marks=pytest.mark.slow) for k in ("camembert", "electra", "xlm-roberta")],
)
def test_a_word_has_the_mean_of_the_states_that_the_stock_model_gives_its_subwords(kind, tmp_path):
    folder = tiny.save_encoder(tmp_path, kind)
    model = absa.build("at-lstm", toy.sentences(4), encoder=folder)
    (states,) = model.module.eval().encoder(batch_of(model, TEXTS))
    stock, expected = library.AutoModel.from_pretrained(folder), []
    for text in TEXTS:
        subwords = library.AutoTokenizer.from_pretrained(folder)(text)
        own = stock(torch.tensor([subwords.input_ids])).last_hidden_state[0]
        words = np.array(subwords.word_ids()[1:-1])
        expected += [own[1:-1][words == word].mean(0) for word in range(words.max() + 1)]
    torch.testing.assert_close(states, torch.stack(expected), atol=2e-5, rtol=0)


@given(st.lists(st.integers(1, 512), min_size=1, max_size=40))
def test_packed_windows_do_not_overlap_or_leave_their_rows(lengths):
    (count, width), starts = transformer.pack(lengths)
    slots = np.concatenate([np.arange(s, s + n) for s, n in zip(starts, lengths, strict=True)])
    assert len(set(slots)) == len(slots)
    assert slots.max() < count * width
    assert (starts % width + lengths <= width).all()


@given(st.lists(st.sampled_from([*tiny.WORDS, "tasty"]), min_size=1, max_size=90))
def test_windows_hold_every_word_of_a_long_text(can, words):
    encoder = can.schema.encoder
    (row,) = batch_of(can, [" ".join(words)]).subwords
    read = [row.windows[w][p] for w, p in zip(row.window, row.place, strict=True)]
    assert max(map(len, row.windows)) <= tiny.LIMIT
    assert encoder._tokenizer.decode(read).replace(" ##", "").split() == words
    assert row.counts.tolist() == [5 if word == "tasty" else 1 for word in words]


@given(st.text(st.characters() | st.sampled_from(" \x00\u200b\ud800é好"), max_size=60))
def test_any_text_gets_attention_on_its_own_words(can, text):
    for found in can.predict([text, "[SEP] [MASK]"], aspects="food")[0]:
        assert len(found.attention) == len(found.tokens)
        assert not found.tokens or sum(found.attention) == pytest.approx(1, abs=1e-4)


def test_the_end_of_a_long_text_is_read(terms):
    start, end = "very today " * 40 + "staff", Aspect(span=(440, 445))
    one, other = (answers(terms, [Sentence(f"{start} {last}", [end])]) for last in ("rude", "cozy"))
    assert one != other
    assert max(p.span for p in terms.predict([start * 2], threshold=1e-15)[0])[1] == 890


def test_words_of_a_text_without_spaces_share_subwords(tmp_path):
    text, folder = "菜很好但是汤很差", tiny.save_encoder(tmp_path, spaces=False)
    aspects = [Aspect(span=(0, 1), label="positive"), Aspect(span=(5, 6), label="negative")]
    model = absa.build("tnet-att", [Sentence(text, aspects)], encoder=folder)
    (row,) = batch_of(model, [text]).subwords
    subwords = [model.schema.encoder._tokenizer.id_to_token(row.windows[0][p]) for p in row.place]
    assert [c in subword for c, subword in zip(text, subwords, strict=True)] == [True] * 8
    assert subwords[-2:] == ["很差", "很差"]
    model.module.tagger.bias.data = torch.tensor([0.0, 99.0, 0.0])  # every subword begins a term
    assert model.predict([text])[0][-1].aspect == "很差"
    assert [p.aspect for p in model.predict([Sentence(text, aspects)])[0]] == ["菜", "汤"]


def test_a_sentence_is_encoded_once_for_finding_and_all_of_its_terms(terms, monkeypatch):
    read, run = [], transformer.TransformerEncoder._run
    noting = lambda self, windows, packs: read.extend(windows) or run(self, windows, packs)  # noqa: E731
    monkeypatch.setattr(transformer.TransformerEncoder, "_run", noting)
    assert len(terms.predict(["food bland but staff rude"])[0]) == 2
    assert len(read) == 1
    terms.module(next(terms.batches(toy.sentences(5))))
    assert len(read) == 1 + 5


@pytest.mark.parametrize("spacious", [True, False])
def test_a_long_text_is_encoded_once_however_many_terms_are_named(terms, monkeypatch, spacious):
    read, run = [], transformer.TransformerEncoder._run
    noting = lambda self, windows, packs: read.extend(windows) or run(self, windows, packs)  # noqa: E731
    monkeypatch.setattr(transformer.TransformerEncoder, "_run", noting)
    if not spacious:  # then the states of only part of the text are kept
        monkeypatch.setattr(transformer._Memory, "room", 150 * tiny.LIMIT * 32)
    text = " ".join(sentence.text for sentence in toy.sentences(400))
    (found,) = terms.predict([text], aspects="food")
    assert len(found) > 50
    assert len(read) == len(set(read)) > 150
    read.clear()
    terms.evaluate([Sentence(text, [Aspect(span=p.span, label="positive") for p in found])])
    assert max(map(read.count, read)) == (1 if spacious else 2)  # to label, then to find


def test_a_long_texts_terms_are_answered_a_few_at_a_time(terms, monkeypatch):
    texts = [" ".join(sentence.text for sentence in toy.sentences(30)), "food bland"]
    whole, sizes = answers(terms, texts, aspects="food"), []
    monkeypatch.setattr(prediction, "_ROWS", 8)
    monkeypatch.setattr(
        prediction, "encode", lambda x, *rest: sizes.append(len(x)) or encode(x, *rest)
    )
    for part, (*term, chances) in zip(answers(terms, texts, aspects="food"), whole, strict=True):
        assert part == (*term, pytest.approx(chances, abs=1e-5))
    assert max(sizes) == 8 < sum(sizes) == len(whole)


def test_serving_gives_the_same_answers(can):
    served, plain = answers(can, TEXTS * 25), answers(can)
    for (name, _, chances), (other, _, expected) in zip(served, plain, strict=False):
        assert (name, chances) == (other, pytest.approx(expected, abs=1e-4))


def test_bfloat16_gives_nearly_the_same_gradients(encoder, monkeypatch):
    monkeypatch.setattr(transformer, "has_bfloat16", lambda device: True)
    found = []
    for halved in (False, True):
        model = absa.build("m-can-2ro", toy.sentences(8), encoder=encoder, mixed_precision=halved)
        for part in model.module.modules():
            part.p = 0.0
        batch = next(model.batches(toy.sentences(8)))
        absa.loss(model.module(batch), batch).backward()
        weights = [w for w in model.module.encoder.parameters() if w.requires_grad]
        found.append(torch.cat([weight.grad.flatten() for weight in weights]))
    assert 0 < (found[0] - found[1]).norm() / found[0].norm() < 0.03


def test_the_optimiser_is_adamw_with_clipping_and_a_triangular_rate(encoder):
    models = [absa.build("at-lstm", toy.sentences(4), encoder=encoder) for _ in range(2)]
    ours, stock = (model.module for model in models)
    optimiser = AdamW(ours, Settings(encoder_rate=0.01, learning_rate=0.1), total=20)
    groups = [{"params": stock.encoder.parameters()}, {"params": stock.head.parameters()}]
    adam = torch.optim.AdamW(groups)
    for share in (1 / 2, 1, 18 / 19, 17 / 19):
        for mine, theirs in zip(ours.parameters(), stock.parameters(), strict=True):
            if mine.requires_grad:
                theirs.grad = torch.randn_like(mine) * share**8
                mine.grad = theirs.grad.clone()
        adam.param_groups[0]["lr"], adam.param_groups[1]["lr"] = 0.01 * share, 0.1 * share
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 5.0)
        adam.step()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())


@pytest.mark.parametrize(
    ("changes", "learning"),
    [({}, {"0", "1"}), ({"frozen_layers": 1}, {"1"}), ({"encoder_rate": 0}, set())],
)
def test_only_the_chosen_layers_learn(encoder, changes, learning):
    before = library.AutoModel.from_pretrained(encoder).state_dict()
    after = tiny.train("at-can-ro", encoder, **changes).module.encoder.transformer.state_dict()
    assert {
        name.split(".")[2] for name in before if not before[name].equal(after[name])
    } == learning


def test_defaults_follow_the_encoders_width_and_the_amount_of_data():
    def found(width, count, **flags):
        rows = [Example(Sentence(str(i)), (), []) for i in range(count)]
        values = resolve_config(
            "at-lstm", {"encoder": "x", **flags}, Data(rows, [], width, False)
        ).values
        return values["encoder_rate"], values["epochs"], values["adversarial"]

    assert found(384, 5000) == (2e-4, 4, 0.15)
    assert found(768, 5000) == (5e-5, 4, 0.15)
    assert found(384, 200) == (2e-4, 20, 0)
    assert found(768, 200, epochs=4, encoder_rate=2e-4, adversarial=0.1) == (2e-4, 4, 0.1)


def test_pss_cannot_mine_an_encoder_by_gradient(encoder):
    with pytest.raises(InputError, match="saliency gradient needs word vectors"):
        tiny.train("tnet-att", encoder, pss="as", saliency="gradient")


def test_pss_masks_mined_words_and_supervises_attention(encoder):
    model = tiny.train("tnet-att", encoder, pss="as", rounds=2, gamma=5.0, epochs=4)
    pss = model.report.metrics["pss"]
    assert pss["active"] + pss["misleading"] == len(model.report.mined) > 0
    assert pss["distance"] < pss["baseline_distance"]
    data = encode(
        examples_of(s := toy.marked("[food] tasty so", "x"), s.aspects, model.architecture.task),
        model.schema,
        "term",
    )
    (row,) = data.hiding(np.array([False, True, False]), attendable=False).subwords
    assert row.windows[0][2:7] == (4,) * 5
    assert row.windows[0].count(4) == 5 != data.subwords[0].windows[0].count(4)


@pytest.mark.parametrize("name", ["can", "terms"])
def test_a_saved_folder_is_complete(name, request, tmp_path, monkeypatch):
    model = request.getfixturevalue(name)
    model.save_pretrained(tmp_path)
    for kind in (library.AutoModel, library.AutoConfig, library.AutoTokenizer):
        monkeypatch.setattr(kind, "from_pretrained", None)
    opened = absa.Classifier.from_pretrained(tmp_path)
    assert (answers(opened), opened.settings) == (answers(model), model.settings)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 3
    opened.save_pretrained(tmp_path, overwrite=True)
    assert answers(absa.Classifier.from_pretrained(tmp_path)) == answers(model)

    (tmp_path / "encoder.json").write_text("{}")
    with pytest.raises(InputError, match=r"encoder\.json is damaged"):
        absa.Classifier.from_pretrained(tmp_path)


def test_a_resumed_run_matches_an_unbroken_one(encoder, tmp_path):
    whole = tiny.train("tnet-att", encoder, epochs=3, adversarial=0.1)

    def interrupt(stage, history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with toy.stopping(interrupt), pytest.raises(KeyboardInterrupt):
        tiny.train("tnet-att", encoder, epochs=3, adversarial=0.1, checkpoint=tmp_path)
    resumed = tiny.train("tnet-att", encoder, epochs=3, adversarial=0.1, checkpoint=tmp_path)
    torch.testing.assert_close(
        resumed.module.state_dict(), whole.module.state_dict(), atol=0, rtol=0
    )


@pytest.mark.usefixtures("desk")
def test_the_commands_work_on_an_encoder(encoder, can, capsys):
    train = "train", "--train", "test.xml", "--encoder", encoder, "--epochs", 1, "--quiet"
    assert "detection" in output(capsys, *train, "--blend", "--out", "new")
    assert "nothing to resume" in refusal(capsys, *train, "--out", "new", "--resume")
    can.save_pretrained("can")
    assert "food" in output(capsys, "explain", "can", "--text", "food tasty", "--detection")
    assert rows(capsys, "can", "--text", "food tasty but staff rude", "--precision", "int8")
    output(capsys, "predict", "can", "test.xml", "--split", "--out", "found.csv")
    output(capsys, "report", "found.csv")
    assert "<mark>" in Path("report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("desk")
def test_torchrun_trains_and_distils(encoder):
    toy.write_xml(Path("train.xml"), tiny.reviews(12))
    Path("texts.txt").write_text("\n".join(s.text for s in toy.sentences(600, seed=5)))
    common = "--train", "train.xml", "--epochs", "2"
    teach = "train", "--model", "tnet-att", "--encoder", encoder, "--pss", "as", "--batch-size", "2"
    teach += "--adversarial", "0.1"
    for command in ((*teach, "--out", "t"), ("distil", "pss", "texts.txt", "--out", "s")):
        done = torchrun("-m", "absa", *command, *common)
        assert done.returncode == 0, done.stderr
    assert absa.Classifier.from_pretrained("t").architecture.tags
    assert absa.Classifier.from_pretrained("s").predict(["food bland"], aspects="food")[0]


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("gcae", {}, "gcae takes no encoder; models that do: at-lstm.*tnet-att"),
        ("at-lstm", {"vectors": "glove.txt"}, "takes the place of word vectors"),
        ("at-lstm", {"hidden_size": 8}, "hidden_size does not apply to at-lstm on an encoder"),
        ("at-lstm", {"frozen_layers": 3}, "the encoder has 2 layers"),
        ("at-lstm", {"recipe": "paper"}, "no recipe for an encoder"),
        ("at-lstm", {"encoder": None, "encoder_rate": 0.1}, "applies only with an encoder"),
        ("at-lstm", {"encoder": ""}, "must be a name or a folder"),
        ("at-lstm", {"encoder": "/no/such/folder"}, "/no/such/folder: it is no folder"),
    ],
)
def test_unsuitable_settings_are_refused(encoder, model, changes, message):
    with pytest.raises(InputError, match=message):
        absa.build(model, toy.sentences(4), **{"encoder": encoder} | changes)


def test_pickled_objects_and_a_models_own_code_are_refused(encoder, tmp_path):
    folder = Path(shutil.copytree(encoder, tmp_path / "copy"))
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Sentence("no tensor")}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="holds more than tensors"):
        Pretrained.open(str(folder))
    (folder / "own.py").write_text("raise SystemExit")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="custom code"):
        Pretrained.open(str(folder))


def test_without_transformers_the_error_says_how_to_install_it(encoder, can, tmp_path, monkeypatch):
    can.save_pretrained(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r'pip install "absa-kernels\[encoders\]"'):
        tiny.train("at-lstm", encoder)
    with pytest.raises(InputError, match=r'pip install "absa-kernels\[encoders\]"'):
        absa.Classifier.from_pretrained(tmp_path)

"""Whole models from other projects, unmodified, each with a batch of the size that it is used at.

Install them with `pip install --no-deps --target FOLDER -r benchmarks/third_party.txt`, and put
FOLDER on PYTHONPATH. The word language model is in no package: set PYTORCH_EXAMPLES to a clone of
github.com/pytorch/examples.
"""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TEXT = """The ferry left the harbour an hour late, because the fog had not lifted. Most of the
passengers slept, but a retired teacher stood at the rail and counted the buoys as they passed. She
had made the crossing every spring for thirty years, and she knew that the coffee would be bad and
the soup surprisingly good. Prices had risen by 12% since last April, the steward told her, although
nobody's wages had. On the island, the council was arguing about whether to build a bridge. Farmers
wanted it, since milk spoils while lorries wait; the hotel owners feared that visitors would no
longer stay the night. An engineer's report put the cost at 40 million, and warned of the tides."""


class Case(NamedTuple):
    model: nn.Module
    inputs: tuple[Tensor, ...]
    call: Callable[..., Tensor]  # takes a model and the inputs
    loss: Callable[[Tensor], Tensor] = lambda output: output.square().mean()
    trained: bool = False  # whether the weights are published ones


def word_language_model() -> Case:
    path = Path(os.environ.get("PYTORCH_EXAMPLES", "examples"), "word_language_model", "model.py")
    if not path.exists():
        raise ModuleNotFoundError("set PYTORCH_EXAMPLES to a clone of pytorch/examples")
    spec: Any = importlib.util.spec_from_file_location("word_language_model", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    model = module.RNNModel("LSTM", 33278, 200, 200, 2, 0.2)  # its defaults, on WikiText-2
    words = torch.randint(33278, (36, 20))
    return Case(
        model,
        (words[:-1],),
        lambda model, words: model(words, model.init_hidden(20))[0],
        lambda output: F.nll_loss(output, words[1:].flatten()),
    )


def joeynmt() -> Case:
    from joeynmt.model import build_model
    from joeynmt.vocabulary import Vocabulary

    special: dict[str, Any] = {"sep_token": None, "lang_tags": []}
    for index, name in enumerate(["unk", "pad", "bos", "eos"]):
        special |= {f"{name}_token": f"<{name}>", f"{name}_id": index}
    vocabulary = Vocabulary(list(map(str, range(4000))), SimpleNamespace(**special))
    both = {"rnn_type": "gru", "hidden_size": 256, "dropout": 0.2, "num_layers": 1}
    both |= {"type": "recurrent", "embeddings": {"embedding_dim": 256}}
    decoder = both | {"attention": "bahdanau", "hidden_dropout": 0.2}
    settings = {"encoder": both | {"bidirectional": True}, "decoder": decoder}
    lengths = torch.linspace(30, 10, 32).long()
    source, target = torch.randint(4, 4000, (32, 30)), torch.randint(4, 4000, (32, 26))

    def call(model: Any, source: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        real = (torch.arange(30) < lengths[:, None])[:, None]
        given = {"src_mask": real, "trg_input": target, "unroll_steps": target.shape[1]}
        states, last, *_ = model("encode", src=source, src_length=lengths, src_mask=real)
        return model("decode", encoder_output=states, encoder_hidden=last, **given)[0]

    return Case(
        build_model(settings, vocabulary, vocabulary),
        (source, lengths, target[:, :-1]),
        call,
        lambda output: F.cross_entropy(output.flatten(0, 1), target[:, 1:].flatten()),
    )


def recurrent_ppo() -> Case:
    """A minibatch of its update: 128 steps in four sequences, some of which begin an episode."""
    from gymnasium.spaces import Box, Discrete
    from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
    from sb3_contrib.common.recurrent.type_aliases import RNNStates

    policy = RecurrentActorCriticPolicy(Box(-1, 1, (8,)), Discrete(4), lambda _: 3e-4)
    state, starts = (torch.zeros(1, 4, 256),) * 2, (torch.arange(128) % 64 == 0).float()

    def call(policy: Any, seen: Tensor, actions: Tensor, starts: Tensor) -> Tensor:
        value, *others = policy.evaluate_actions(seen, actions, RNNStates(state, state), starts)
        return torch.stack([value[:, 0], *others])

    return Case(policy, (torch.randn(128, 8), torch.randint(4, (128,)), starts), call)


def open_unmix() -> Case:
    model = _alone("openunmix.model", "torchaudio").OpenUnmix(nb_bins=2049, max_bin=1487)
    return Case(model, (torch.rand(2, 2, 2049, 255),), _called)


def deepar() -> Case:
    importlib.import_module("gluonts")  # for its version
    module = _alone("gluonts.torch.model.deepar.module")
    model = module.DeepARModel("h", context_length=168, prediction_length=24)
    inputs = [torch.zeros(32, 1).long(), torch.zeros(32, 1)]
    for steps in model._past_length, 24:
        inputs += [torch.rand(32, steps, 1), torch.rand(32, steps), torch.ones(32, steps)]
    return Case(model, tuple(inputs), lambda model, *inputs: model.loss(*inputs), torch.mean)


def tacotron2() -> Case:
    """Its prenet drops values even in `eval()` mode, so every call draws the same ones."""
    model = _alone("torchaudio.models.tacotron2").Tacotron2()
    letters, frames = torch.tensor([40, 33, 28, 21]), torch.tensor([32, 27, 24, 18])

    def call(model: Any, *inputs: Tensor) -> Tensor:
        torch.manual_seed(0)
        return model(*inputs)[1]

    return Case(model, (torch.randint(148, (4, 40)), letters, torch.randn(4, 80, 32), frames), call)


def minilm() -> Case:
    """Sixteen texts of 16 to 64 subwords."""
    model, ids = _pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2", 16, 64)
    real = torch.arange(64) < torch.linspace(64, 16, 16)[:, None]

    def call(model: Any, ids: Tensor, real: Tensor) -> Tensor:
        return model(ids, real).last_hidden_state * real[..., None]

    return Case(model, (ids * real, real.long()), call, trained=True)


def distilgpt2() -> Case:
    model, ids = _pretrained("AutoModelForCausalLM", "distilbert/distilgpt2", 2, 64)
    return Case(
        model,
        (ids,),
        lambda model, ids: model(ids, use_cache=False).logits,
        lambda logits: F.cross_entropy(logits.flatten(0, 1), ids.roll(-1, 1).flatten()),
        trained=True,
    )


def t5() -> Case:
    model, ids = _pretrained("AutoModelForSeq2SeqLM", "google-t5/t5-small", 4, 64)
    target = ids[:, :16].contiguous()
    return Case(
        model,
        (ids, F.pad(target, (1, -1))),
        lambda model, ids, target: model(ids, decoder_input_ids=target, use_cache=False).logits,
        lambda logits: F.cross_entropy(logits.flatten(0, 1), target.flatten()),
        trained=True,
    )


def conformer() -> Case:
    """At the size of the paper's small model, on four utterances of 4 to 8 seconds."""
    model = _alone("torchaudio.models.conformer").Conformer(144, 4, 576, 8, 31, dropout=0.1)
    inputs = torch.randn(4, 200, 144), torch.tensor([200, 170, 130, 100])
    return Case(model, inputs, lambda model, *inputs: model(*inputs)[0])


def torch_transformer() -> Case:
    """PyTorch's own, on sixteen pairs of 16 to 48 tokens."""
    model = nn.Transformer(256, 8, 3, 3, 1024, batch_first=True)
    padding = torch.arange(48) >= torch.linspace(48, 16, 16)[:, None]
    future = nn.Transformer.generate_square_subsequent_mask(32)

    def call(model: Any, source: Tensor, target: Tensor, padding: Tensor) -> Tensor:
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        return model(source, target, tgt_mask=future, tgt_is_causal=True, **masks)

    return Case(model, (torch.randn(16, 48, 256), torch.randn(16, 32, 256), padding), call)


def _called(model: nn.Module, *inputs: Tensor) -> Tensor:
    return model(*inputs)


def _pretrained(kind: str, name: str, texts: int, length: int) -> tuple[nn.Module, Tensor]:
    """The model, and the ids of overlapping passages."""
    import transformers

    tokenizer, words = transformers.AutoTokenizer.from_pretrained(name), TEXT.split()
    passages = [" ".join(words[3 * start :]) for start in range(texts)]
    ids = tokenizer(passages, truncation=True, max_length=length, return_tensors="pt").input_ids
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32), ids


def _alone(name: str, *others: str) -> Any:
    """A module, without running its packages' `__init__`, which need far more than it does."""
    parents = [name.rsplit(".", depth)[0] for depth in range(name.count("."), 0, -1)]
    for package in (*others, *parents):
        if package not in sys.modules:
            if (spec := importlib.util.find_spec(package)) is None:
                raise ModuleNotFoundError(f"No module named {package!r}")
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(name)


MODELS: dict[str, Callable[[], Case]] = {
    "word_language_model": word_language_model,
    "JoeyNMT": joeynmt,
    "RecurrentPPO": recurrent_ppo,
    "Open-Unmix": open_unmix,
    "DeepAR": deepar,
    "Tacotron2": tacotron2,
    "MiniLM": minilm,
    "DistilGPT2": distilgpt2,
    "T5-small": t5,
    "Conformer": conformer,
    "nn.Transformer": torch_transformer,
}

"""What reads a model's words: word vectors, or a pretrained encoder. Each has its own defaults."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from absa.data.batches import Batch
from absa.data.examples import Example
from absa.data.pretrained import Pretrained
from absa.data.schema import Schema, Start, initial_vectors
from absa.data.tasks import TERM, Task
from absa.errors import InputError
from absa.io.files import PathLike
from absa.models.frozen import WordLSTM
from absa.models.layers import WordModel
from absa.settings import Layer, Settings, Values
from absa_kernels import LSTM

_STEPS, _MOST_EPOCHS = 300, 20  # of a pretrained encoder on small data
_NARROW = 128  # units; such an LSTM costs less than the Python around a small batch
_ADVERSARIAL_FROM = 1_000  # sentences; it lowers dev accuracy on 300, and raises it on 2,000


class Data(NamedTuple):
    """What a default may depend on."""

    train: Sequence[Example]  # without what is held out
    taught: Sequence[Example]  # by a student's teacher
    width: int  # of the word vectors, or of the pretrained encoder
    vectors: bool  # whether there is a file of them


class Encoder:
    """Word vectors, which a model's own layers then read."""

    where = ""  # what follows the model's name in a message
    recipes: Sequence[str] = ("tuned", "paper")
    keywords: Sequence[str] = ()  # the settings that the model's module passes on to it
    fixed: ClassVar[Values] = {}  # settings that no flag can change, and that are not saved
    whole_sentences: Sequence[Task] = ()  # the tasks whose rows of one sentence it reads together

    def open(self, schema: Schema, settings: Settings, path: PathLike | None, shown: bool) -> Start:
        """Reads the vector file at `path`, with a progress bar if that is `shown`."""
        return initial_vectors(schema, settings, path, shown)

    def for_student(self, data: Data | None) -> Values:
        """With so many rows it needs few epochs, and little to keep it from learning by heart."""
        values = {"epochs": 20, "patience": 3, "batch_size": 64, "dropout": 0.3, "blend": False}
        values |= {"freeze_vectors": bool(data and data.vectors), "penalty_weight": 0.01}
        return {**values, "warmup": 1, "select": "both"}

    def remedies(self, settings: Settings, vectors: bool, can_blend: bool) -> list[str]:
        """What to try on a model that does not beat the baselines."""
        found = [] if vectors else ["add --vectors for the texts' language"]
        if can_blend and not settings.blend:
            found.append("use m-can-2ro with its default settings")
        return found


class PretrainedEncoder(Encoder):
    """A transformer in place of the word vectors and of the layers below the head.

    The LSTM is gone, so an ATAE model is the AT one. `encoder_rate` is for a width of 384, and
    falls with the square of a greater one. AdamW clips gradients to a norm of 5, and its rates rise
    over the first tenth of the steps and then fall to zero.
    """

    where, recipes, whole_sentences = " on an encoder", ("tuned",), (TERM,)
    keywords = "dropout", "encoder_rate", "frozen_layers", "mixed_precision", "find_terms"
    # On fewer than 100 dev rows, the best score is too often an early epoch's luck.
    fixed: ClassVar[Values] = {"optimizer": "adamw", "least_dev": 100, "averaging": 0.0} | {
        "embedding_size": 0,
        "keep_vectors": 0,
    }
    defaults: ClassVar[dict[str, Any]] = {"dev_fraction": 0.1, "epochs": 4, "patience": 20}
    defaults |= {"batch_size": 16, "learning_rate": 1e-3, "dropout": 0.1, "encoder_rate": 2e-4}
    defaults |= {"frozen_layers": 0, "mixed_precision": True, "adversarial": 0.15}

    def open(self, schema: Schema, settings: Settings, path: PathLike | None, shown: bool) -> Start:
        if path is not None:
            raise InputError("an encoder takes the place of word vectors; leave out one of the two")
        encoder, table = Pretrained.open(str(settings.encoder)), torch.empty(len(schema.words), 0)
        return Start(replace(schema, encoder=encoder), table, table[: schema.seen], encoder.width)

    @staticmethod
    def for_data(settings: Settings, given: Values, data: Data) -> Layer:
        sentences = len({example.sentence.text for example in [*data.train, *data.taught]})
        steps = math.ceil(sentences / settings.batch_size)
        return "the encoder's width and the data", {
            "encoder_rate": float(f"{settings.encoder_rate * min(384 / data.width, 1) ** 2:.2g}"),
            "epochs": max(settings.epochs, min(math.ceil(_STEPS / steps), _MOST_EPOCHS)),
            "adversarial": settings.adversarial if sentences >= _ADVERSARIAL_FROM else 0.0,
        }

    def for_student(self, data: Data | None) -> Values:
        return {}

    def remedies(self, settings: Settings, vectors: bool, can_blend: bool) -> list[str]:
        return ["choose an encoder that knows the texts' language"]


WORD_VECTORS, PRETRAINED = Encoder(), PretrainedEncoder()


class LSTMEncoder(WordModel):
    """Word vectors and a one-way LSTM, with dropout before and after it."""

    def __init__(
        self, vectors: Tensor, schema: Schema, size: int, dropout: float, freeze_vectors: bool
    ) -> None:
        super().__init__(vectors, schema, dropout, freeze_vectors)
        self.lstm = LSTM(self.words.width, size)

    def encode(self, batch: Batch) -> Tensor:
        """The states `[N, size]` of the batch's N tokens."""
        states, _ = self.lstm(self.embed(batch.words), **batch.layout)
        return self.dropout(states)

    def freeze(self, dtype: torch.dtype, cut: float) -> None:
        super().freeze(dtype, cut)
        # Without gates in memory, `infer` can afford larger batches.
        self.batch_scale = 12 if self.lstm.hidden_size <= _NARROW else 4
        frozen: Any = WordLSTM(self.words, self.lstm, dtype), nn.Identity()
        self.lstm, self.words = frozen

"""Constrained attention networks (Hu et al. 2019). `heads.py` has the paper's equations."""

from functools import partial
from typing import Any

from torch import Tensor

from absa.data.batches import CategoryBatch
from absa.data.schema import Schema
from absa.models.architecture import Architecture
from absa.models.encoders import LSTMEncoder
from absa.models.heads import CategoryHead, Constraint, TransformerCAN
from absa.models.output import Output
from absa.models.recipes import CAN_LSTM, multi_task, multi_task_for


class CAN(CategoryHead, LSTMEncoder):
    """The paper's model. Without detection or a penalty, it is AT-LSTM."""

    takes_padding, on_encoder = True, TransformerCAN

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        hidden_size: int,
        dropout: float,
        init_range: float,
        category_range: float,
        freeze_vectors: bool,
        detection_range: float = 0.0,
        divide_penalty: bool = False,
        **head: Any,
    ) -> None:
        encoder = vectors, schema, hidden_size, dropout, freeze_vectors
        super().__init__(schema, hidden_size, encoder=encoder, **head)
        self.divide_penalty = divide_penalty
        self.initialise(init_range, category_range, detection_range)

    def forward(self, batch: CategoryBatch) -> Output:
        return self.classify(self.encode(batch), batch)


PLAIN = CAN_LSTM.published(category_range=0.01, blend=False)
PENALISED = PLAIN.published(penalty_weight=0.1, warmup=0)


def _multi(name: str, penalty: Constraint, detection: Constraint, summary: str) -> Architecture:
    module = partial(CAN, penalty=penalty, multi_task=True, detection_penalty=detection)
    recipes = multi_task(PENALISED.published(warmup=5) if penalty else PLAIN)
    if detection:
        recipes = recipes.published(divide_penalty=True)
    return recipes.model(name, module, summary, detects=True, for_data=multi_task_for)


ARCHITECTURES = [
    PLAIN.model("at-lstm", CAN, "LSTM with attention for each category"),
    PENALISED.model("at-can-rs", partial(CAN, penalty="rs"), "at-lstm with sparse attention"),
    PENALISED.model("at-can-ro", partial(CAN, penalty="ro"), "at-lstm with orthogonal attention"),
    _multi("m-at-lstm", None, None, "at-lstm that also detects categories"),
    _multi("m-can-rs", "rs", None, "m-at-lstm with Rs on polarity"),
    _multi("m-can-ro", "ro", None, "m-at-lstm with Ro on polarity"),
    _multi("m-can-2rs", "rs", "rs", "m-at-lstm with Rs on both tasks"),
    _multi("m-can-2ro", "ro", "ro", "m-at-lstm with Ro on both tasks"),
]

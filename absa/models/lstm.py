"""The baseline that never sees the aspect."""

from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.schema import Schema
from absa.models.encoders import LSTMEncoder
from absa.models.layers import initialise, rows_of
from absa.models.output import Output
from absa.models.recipes import CAN_LSTM
from absa_kernels import ragged


class MeanLSTM(LSTMEncoder):
    """Gives every aspect of a sentence the polarity of its mean LSTM state."""

    takes_padding = True

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        hidden_size: int,
        dropout: float,
        init_range: float,
        freeze_vectors: bool,
    ) -> None:
        super().__init__(vectors, schema, hidden_size, dropout, freeze_vectors)
        self.polarity = nn.Linear(hidden_size, len(schema.labels))
        initialise(self, init_range)

    def forward(self, batch: CategoryBatch) -> Output:
        mean = ragged.mean(self.encode(batch), **batch.layout)
        return Output(rows_of(self.polarity(mean), batch.owners))


ARCHITECTURES = [
    CAN_LSTM.model("lstm", MeanLSTM, "mean LSTM state, blind to the aspect", attends=False)
]

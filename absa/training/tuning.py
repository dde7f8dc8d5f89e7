"""Fine-tuning a pretrained encoder, and training term models a whole sentence at a time."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

from absa.data.datasets import Dataset
from absa.data.tagging import TaggedTerms
from absa.models.transformer import TransformerEncoder
from absa.settings import Settings
from absa.training.adversary import AdversarialSteps
from absa.training.loop import Fit, Trainer
from absa.training.optimiser import Optimiser
from absa.training.schedule import Stage
from absa.training.steps import Steps

_WARM_UP = 0.1  # of the steps
_WEIGHT_DECAY = 0.01
_LARGEST_NORM = 5.0  # of the whole gradient
_ENOUGH_DEV = 100  # rows; on fewer, the best dev score is too often an early epoch's luck


class AdamW(Optimiser):
    """The encoder and its head each have a rate, which rises linearly and then falls to zero."""

    kinds_of_moment = 2

    def __init__(self, module: nn.Module, settings: Settings, total: int) -> None:
        super().__init__(module, settings)
        self.total, self.encoder_rate = total, settings.encoder_rate
        self.pretrained = {weight for each in _encoders(module) for weight in each.parameters()}

    def _update(self, gradients: list[Tensor | None]) -> None:
        every = zip(self.parameters, gradients, self.moments, strict=True)
        updates = [(weight, grad, *moments) for weight, grad, moments in every if grad is not None]
        step, rising = int(self.steps), max(_WARM_UP * self.total, 1)
        share = min(step / rising, (self.total + 1 - step) / (self.total + 1 - rising))
        norm = nn.utils.get_total_norm([update[1] for update in updates], foreach=True)
        for pretrained, rate in ((True, self.encoder_rate), (False, self.learning_rate)):
            if own := [each for each in updates if (each[0] in self.pretrained) == pretrained]:
                weights, grads, means, squares = zip(*own, strict=True)
                torch._fused_adamw_(
                    *(weights, grads, means, squares, (), (self.steps,) * len(own)),
                    lr=rate * share,
                    beta1=0.9,
                    beta2=0.999,
                    weight_decay=_WEIGHT_DECAY,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                    grad_scale=(norm / _LARGEST_NORM).clamp(min=1),  # it divides the gradients
                )


class Tuner(Trainer):
    """A trainer that also knows encoders and tags. For other models it is a plain one."""

    def fit(self, module: nn.Module, data: Dataset, stage: Stage) -> Fit:
        if isinstance(data, TaggedTerms):
            data = data.sentences.holding(data)
        if data.schema.encoder and len(self.dev) < _ENOUGH_DEV:
            stage = replace(stage, keep_best=False)
        return super().fit(module, data, stage)

    def steps(self, network: nn.Module, optimiser: Optimiser, data: Dataset) -> Steps:
        if data.schema.encoder and self.settings.encoder_rate and self.settings.adversarial:
            (encoder,) = _encoders(network)
            return AdversarialSteps(network, optimiser, encoder, self.settings.adversarial)
        return super().steps(network, optimiser, data)

    def _optimising(
        self, module: nn.Module, data: Dataset, stage: Stage
    ) -> AbstractContextManager[Optimiser]:
        if not data.schema.encoder:
            return super()._optimising(module, data, stage)
        steps = stage.epochs * len(data.batch_rows(self.settings.batch_size))
        return nullcontext(AdamW(module, self.settings, steps))


def _encoders(module: nn.Module) -> list[TransformerEncoder]:
    return [each for each in module.modules() if isinstance(each, TransformerEncoder)]

"""The Trainer, its callbacks, and what `generate` calls for each token."""

import logging
from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark

get_logger = logging.getLogger


class TrainingArguments:
    def __init__(
        self,
        *,
        logging_nan_inf_filter: Any = True,
        logging_steps: Any = 500,
        logging_strategy: Any = "steps",
    ) -> None:
        for _ in mark.batches():
            if mark.is_one_of(logging_steps, 1) and mark.is_one_of(logging_strategy, "steps"):
                mark.waits(Advice.LOGGING_STEPS, strict=True)
            elif mark.is_one_of(logging_nan_inf_filter, True):
                mark.waits(Advice.NO_NAN_FILTER, strict=True)


class Trainer:
    def __drive__(self: Any) -> None:
        self.create_optimizer()
        self.get_train_dataloader()
        for batch in mark.batches():
            self._prepare_inputs(batch)
            self.training_step(self.model, batch)
            self.compute_loss(self.model, batch)
            mark.trains()
        for batch in mark.batches():
            self.prediction_step(self.model, batch)
        self.save_model()


class TrainerCallback:
    def __drive__(self: Any) -> None:
        self.on_init_end()
        self.on_train_begin()
        for _ in range(9):
            self.on_epoch_begin()
            for _ in mark.batches():
                self.on_step_begin()
                mark.trains()
                self.on_substep_end()
                self.on_pre_optimizer_step()
                self.on_optimizer_step()
                self.on_step_end()
            mark.waits()
            self.on_log()
            for batch in mark.batches():
                mark.queues(batch)
                self.on_prediction_step()
            mark.waits()
            self.on_evaluate()
            self.on_save()
            self.on_epoch_end()
        self.on_train_end()


class LogitsProcessor:
    def __drive__(self: Any) -> None:
        for _ in mark.batches():
            self.__call__(mark.on_gpu(), mark.on_gpu())


Seq2SeqTrainer, Seq2SeqTrainingArguments = Trainer, TrainingArguments
LogitsWarper = StoppingCriteria = LogitsProcessor

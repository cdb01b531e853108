"""Lightning, under both of its names."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


def _in_training_step() -> bool:
    """The hooks in which `on_step` is true by default."""
    return mark.is_called_by(
        "backward",
        "clip_gradients",
        "configure_gradient_clipping",
        "on_after_backward",
        "on_before_backward",
        "on_before_optimizer_step",
        "on_before_zero_grad",
        "on_train_batch_end",
        "on_train_batch_start",
        "optimizer_step",
        "optimizer_zero_grad",
        "training_step",
    )


def _in_evaluation_step() -> bool:
    """Here the logger gets every step, whatever `log_every_n_steps` says."""
    return mark.is_called_by(
        "on_test_batch_end",
        "on_test_batch_start",
        "on_validation_batch_end",
        "on_validation_batch_start",
        "test_step",
        "validation_step",
    )


def _read(value: Any, cure: Advice) -> None:
    mark.reads(value, cure)
    mark.waits(cure)  # whatever else can be logged, such as a metric, is read as well


class _Hooks:
    """A hook that no subclass defines does nothing."""

    def __drive__(self: Any) -> None:
        self.prepare_data()
        self.setup("fit")
        self.configure_model()
        self.configure_optimizers()
        self.on_fit_start()
        self.on_train_start()
        for _ in range(9):
            self.on_train_epoch_start()
            for batch in mark.batches():
                self.on_after_batch_transfer(batch, 0)
                self._train_on(batch, mark.counter())
            self.on_validation_start()
            self.on_validation_epoch_start()
            for batch in mark.batches():
                self._evaluate(batch, mark.counter())
            self.on_validation_epoch_end()
            self.on_validation_end()
            self.on_train_epoch_end()
            self.on_save_checkpoint({})
        self.on_train_end()
        self.on_fit_end()
        self.on_test_start()
        self.on_test_epoch_start()
        self.on_test_epoch_end()
        self.on_test_end()
        self.on_predict_start()
        self.on_predict_epoch_start()
        self.on_predict_epoch_end()
        self.on_predict_end()
        self.teardown("fit")


class _Logs(_Hooks):
    def log(
        self, name: str, value: Any, prog_bar: Any = False, logger: Any = None, on_step: Any = None
    ) -> None:
        each_step = mark.is_one_of(on_step, True) or (
            mark.is_one_of(on_step, None) and _in_training_step()
        )
        is_read = each_step and not mark.is_on_host(value)
        if is_read and _in_evaluation_step() and mark.is_one_of(logger, None, True):
            _read(value, Advice.EPOCH_ONLY)
        elif is_read and mark.is_one_of(prog_bar, True):
            _read(value, Advice.NO_BAR)
        elif mark.has_number(value):
            mark.waits(Advice.LOG_A_TENSOR, strict=True)

    def log_dict(
        self, dictionary: Any, prog_bar: Any = False, logger: Any = None, on_step: Any = None
    ) -> None:
        self.log("", dictionary, prog_bar, logger, on_step)


class LightningDataModule(_Hooks):
    pass


class LightningModule(_Logs):
    def _train_on(self: Any, batch: Any, index: int) -> None:
        self.on_train_batch_start(batch, index)
        loss = self.training_step(batch, index)
        self.on_before_zero_grad()
        self.optimizer_zero_grad(mark.counter(), index)
        self.on_before_backward(mark.on_gpu())
        self.backward(mark.on_gpu())
        mark.trains()
        self.on_after_backward()
        self.on_before_optimizer_step()
        self.configure_gradient_clipping()
        self.clip_gradients()
        self.optimizer_step(mark.counter(), index)
        self.on_train_batch_end(mark.on_gpu(loss), batch, index)

    def _evaluate(self: Any, batch: Any, index: int) -> None:
        self.on_validation_batch_start(batch, index)
        self.on_validation_batch_end(self.validation_step(batch, index), batch, index)
        self.on_test_batch_start(batch, index)
        self.on_test_batch_end(self.test_step(batch, index), batch, index)
        self.on_predict_batch_start(batch, index)
        self.on_predict_batch_end(self.predict_step(batch, index), batch, index)

    @property
    def global_step(self) -> int:
        return mark.counter()

    def manual_backward(self, loss: Any) -> None:
        mark.trains()


class Callback(_Logs):
    def _train_on(self: Any, batch: Any, index: int) -> None:
        trainer, module = Trainer(), LightningModule()
        self.on_train_batch_start(trainer, module, batch, index)
        self.on_before_zero_grad(trainer, module)
        mark.queues(batch)
        self.on_before_backward(trainer, module, mark.on_gpu())
        mark.trains()
        self.on_after_backward(trainer, module)
        self.on_before_optimizer_step(trainer, module)
        self.on_train_batch_end(trainer, module, batch, batch, index)

    def _evaluate(self: Any, batch: Any, index: int) -> None:
        trainer, module = Trainer(), LightningModule()
        self.on_validation_batch_start(trainer, module, batch, index)
        self.on_test_batch_start(trainer, module, batch, index)
        self.on_predict_batch_start(trainer, module, batch, index)
        mark.queues(batch)
        self.on_validation_batch_end(trainer, module, batch, batch, index)
        self.on_test_batch_end(trainer, module, batch, batch, index)
        self.on_predict_batch_end(trainer, module, batch, batch, index)


class Trainer:
    def __init__(
        self,
        *,
        precision: Any = None,
        detect_anomaly: Any = False,
        log_every_n_steps: Any = 50,
        logger: Any = None,
    ) -> None:
        for _ in mark.batches():
            if mark.is_one_of(detect_anomaly, True):
                mark.waits(Advice.NO_ANOMALY)
            elif mark.is_one_of(precision, 16, "16", "16-mixed"):
                mark.waits(Advice.BF16_MIXED, strict=True)
            elif mark.is_one_of(log_every_n_steps, 1) and not mark.is_one_of(logger, False):
                mark.waits(Advice.LOG_INTERVAL, strict=True)

    @property
    def global_step(self) -> int:
        return mark.counter()

    def fit(self, model: Any) -> None:
        model.__drive__()
        mark.waits()

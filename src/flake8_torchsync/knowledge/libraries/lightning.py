"""Lightning, under both of its names."""

from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark

_QUIET_BAR = "drop `prog_bar=True`, or pass `on_step=False, on_epoch=True`"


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


class LightningDataModule(_Hooks):
    pass


class LightningModule(_Hooks):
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

    def log(
        self, name: str, value: Any, prog_bar: Any = False, logger: Any = None, on_step: Any = None
    ) -> None:
        if mark.is_called_by("validation_step", "test_step"):
            if mark.is_one_of(on_step, True):
                mark.reads(value, "pass `on_step=False`")
        elif mark.is_one_of(prog_bar, True) and (
            mark.is_one_of(on_step, True)
            or (
                mark.is_one_of(on_step, None)
                and mark.is_called_by("training_step", "on_train_batch_end")
            )
        ):
            mark.reads(value, _QUIET_BAR)
        elif mark.is_number(value):
            mark.waits("log a tensor that is on the GPU, or log it less often", strict=True)

    def log_dict(
        self, dictionary: Any, prog_bar: Any = False, logger: Any = None, on_step: Any = None
    ) -> None:
        self.log("", dictionary, prog_bar, logger, on_step)


class Callback(_Hooks):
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
    def __init__(self, *, precision: Any = None, detect_anomaly: Any = False) -> None:
        for _ in mark.batches():
            if mark.is_one_of(detect_anomaly, True):
                mark.waits("drop `detect_anomaly=True` when you are not debugging")
            elif mark.is_one_of(precision, 16, "16", "16-mixed"):
                mark.waits(
                    'use `precision="bf16-mixed"`, which needs no gradient scaler', strict=True
                )

    @property
    def global_step(self) -> int:
        return mark.counter()

    def fit(self, model: Any) -> None:
        model.__drive__()
        mark.waits("")

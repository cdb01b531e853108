"""TorchMetrics. A class stands for the library's defaults, and `__new__` picks another."""

from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark


class Metric:
    def __drive__(self: Any) -> None:
        for _ in mark.batches():
            self.update(*self.inputs)

    def __call__(self: Any, *values: Any) -> Any:
        self.update(*values)
        return self.compute()

    def update(self, *values: Any) -> None:
        mark.queues(values)

    def compute(self) -> Any:
        return mark.on_gpu()


class _ChecksForNan(Metric):
    def update(self, *values: Any) -> None:
        mark.reads(values, 'create the metric with `nan_strategy="disable"`')


class _Validates(Metric):
    def update(self, *values: Any) -> None:
        mark.reads(values, "create the metric with `validate_args=False`")


class _Counts(Metric):
    def update(self, *values: Any) -> None:
        mark.reads(values, "keep the predictions on the GPU, and update once an epoch", strict=True)


class MeanMetric(Metric):
    def __new__(cls, nan_strategy: Any = "warn") -> Any:
        return _ChecksForNan() if mark.is_none_of(nan_strategy, "disable") else Metric()


class Accuracy(Metric):
    def __new__(cls, task: Any, *, validate_args: Any = True) -> Any:
        if mark.is_one_of(task, "binary") and mark.is_one_of(validate_args, True):
            return _Validates()
        return Metric()


class BinaryAccuracy(Metric):
    def __new__(cls, *, validate_args: Any = True) -> Any:
        return Accuracy("binary", validate_args=validate_args)


class ConfusionMatrix(Metric):
    def __new__(cls) -> Any:
        return _Counts()


class MetricCollection(Metric):
    def __new__(cls, metrics: Any) -> Any:
        if mark.holds(metrics, _ChecksForNan):
            return _ChecksForNan()
        return _Validates() if mark.holds(metrics, _Validates) else mark.unknown()


CatMetric = MaxMetric = MinMetric = SumMetric = MeanMetric
F1Score, BinaryF1Score = Accuracy, BinaryAccuracy
BinaryConfusionMatrix = MulticlassConfusionMatrix = ConfusionMatrix
JaccardIndex = BinaryJaccardIndex = MulticlassJaccardIndex = ConfusionMatrix

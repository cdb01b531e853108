"""TorchMetrics. A class stands for the library's defaults, and `__new__` picks another."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


class Metric:
    def __drive__(self: Any) -> None:
        for _ in mark.batches():
            self.update(*self.inputs)

    def __call__(self: Any, *values: Any, **named: Any) -> Any:
        self.update(*values, **named)
        return self.compute()

    def update(self, *values: Any, **named: Any) -> None:
        mark.queues(values, named)

    def compute(self) -> Any:
        return mark.on_gpu()

    def clone(self) -> Any:
        return self


class _ChecksForNan(Metric):
    def update(self, value: Any, weight: Any = None) -> None:
        if mark.is_one_of(weight, None):
            mark.reads(value, Advice.KEEP_NANS)
        else:
            mark.reads(value, Advice.OWN_TOTALS)


class _Validates(Metric):
    def update(self, *values: Any, **named: Any) -> None:
        mark.reads((values, named), Advice.NO_VALIDATION)


class _ValidatesLabels(Metric):
    """It looks at the values only if the predictions are labels rather than scores."""

    def update(self, preds: Any, *values: Any, **named: Any) -> None:
        mark.queues(preds, values, named)
        if mark.has_integers(preds):
            mark.reads(preds, Advice.NO_VALIDATION)


class _Incurable(Metric):
    """No option spares it its `bincount`, its mask, or the handling of NaNs that was asked for."""

    def update(self, *values: Any, **named: Any) -> None:
        mark.reads((values, named), Advice.ONCE_AN_EPOCH, strict=True)


class _Curve(Metric):
    """An update only stores its inputs. A call also computes the curve, which waits."""

    def __call__(self, *values: Any, **named: Any) -> Any:
        return _Incurable()(*values, **named)


class _ValidatedCurve(_Curve):
    def update(self, *values: Any, **named: Any) -> None:
        _Validates().update(*values, **named)


class SumMetric(Metric):
    def __new__(cls, nan_strategy: Any = "warn") -> Any:
        if mark.is_one_of(nan_strategy, "warn"):
            return _ChecksForNan()
        is_chosen = mark.is_none_of(nan_strategy, "disable") or mark.has_number(nan_strategy)
        return _Incurable() if is_chosen else Metric()


class Accuracy(Metric):
    def __new__(
        cls,
        task: Any,
        *,
        average: Any = "micro",
        top_k: Any = 1,
        ignore_index: Any = None,
        validate_args: Any = True,
    ) -> Any:
        return _scores(task, average, top_k, ignore_index, validate_args)


class BinaryAccuracy(Metric):
    def __new__(cls, *, validate_args: Any = True) -> Any:
        return _Validates() if mark.is_one_of(validate_args, True) else Metric()


class MulticlassAccuracy(Metric):
    def __new__(
        cls,
        num_classes: Any,
        top_k: Any = 1,
        average: Any = "macro",
        *,
        ignore_index: Any = None,
        validate_args: Any = True,
    ) -> Any:
        return _scores("multiclass", average, top_k, ignore_index, validate_args)


def _scores(task: Any, average: Any, top_k: Any, ignore_index: Any, validate_args: Any) -> Any:
    if mark.is_one_of(task, "binary", "multilabel"):
        return BinaryAccuracy(validate_args=validate_args)
    if not (mark.is_one_of(task, "multiclass") and mark.is_one_of(top_k, 1)):
        return Metric()
    if mark.is_none_of(average, "micro") or mark.has_number(ignore_index):
        return _Incurable()
    return _ValidatesLabels() if mark.is_one_of(validate_args, True) else Metric()


class ConfusionMatrix(Metric):
    def __new__(cls) -> Any:
        return _Incurable()


class ROC(Metric):
    def __new__(
        cls,
        task: Any,
        *,
        thresholds: Any = None,
        ignore_index: Any = None,
        validate_args: Any = True,
    ) -> Any:
        masked = None if mark.is_one_of(task, "multilabel") else ignore_index
        if mark.has_number(thresholds) or mark.has_number(masked):
            return _Incurable()
        only_stores = mark.is_one_of(thresholds, None) and mark.is_one_of(masked, None)
        if only_stores and mark.is_one_of(validate_args, True):
            return _ValidatedCurve()
        return _Curve()


class MultilabelROC(Metric):
    def __new__(cls, *, thresholds: Any = None, validate_args: Any = True) -> Any:
        return ROC("multilabel", thresholds=thresholds, validate_args=validate_args)


class AUROC(Metric):
    def __new__(
        cls,
        task: Any,
        *,
        thresholds: Any = None,
        ignore_index: Any = None,
        validate_args: Any = True,
    ) -> Any:
        # The binary one never validates its inputs.
        checks = validate_args if mark.is_none_of(task, "binary") else False
        return ROC(task, thresholds=thresholds, ignore_index=ignore_index, validate_args=checks)


class BinaryAUROC(Metric):
    def __new__(cls, *, thresholds: Any = None, ignore_index: Any = None) -> Any:
        return AUROC("binary", thresholds=thresholds, ignore_index=ignore_index)


class MetricCollection(Metric):
    def __new__(cls, metrics: Any) -> Any:
        if mark.holds(metrics, _Incurable):
            return _Incurable()
        if mark.holds(metrics, _ValidatedCurve):
            return _ValidatedCurve()
        if mark.holds(metrics, _ChecksForNan):
            return _ChecksForNan()
        if mark.holds(metrics, _Validates):
            return _Validates()
        return _ValidatesLabels() if mark.holds(metrics, _ValidatesLabels) else mark.unknown()


def accuracy(
    preds: Any,
    target: Any,
    task: Any = None,
    *,
    average: Any = "micro",
    top_k: Any = 1,
    ignore_index: Any = None,
    validate_args: Any = True,
) -> Any:
    return _once(_scores(task, average, top_k, ignore_index, validate_args), preds, target)


def binary_accuracy(preds: Any, target: Any, *, validate_args: Any = True) -> Any:
    return accuracy(preds, target, "binary", validate_args=validate_args)


def multiclass_accuracy(
    preds: Any,
    target: Any,
    num_classes: Any,
    average: Any = "macro",
    top_k: Any = 1,
    *,
    ignore_index: Any = None,
    validate_args: Any = True,
) -> Any:
    return _once(_scores("multiclass", average, top_k, ignore_index, validate_args), preds, target)


def confusion_matrix(preds: Any, target: Any) -> Any:
    return _once(_Incurable(), preds, target)


def _once(metric: Any, preds: Any, target: Any) -> Any:
    metric.update(preds, target)
    return preds / 1  # floats, on the same device


CatMetric = MaxMetric = MeanMetric = MinMetric = SumMetric

F1Score = FBetaScore = HammingDistance = Precision = Recall = Specificity = StatScores = Accuracy
BinaryF1Score = BinaryFBetaScore = BinaryHammingDistance = BinaryPrecision = BinaryAccuracy
BinaryRecall = BinarySpecificity = BinaryStatScores = MultilabelAccuracy = BinaryAccuracy
MultilabelF1Score = MultilabelFBetaScore = MultilabelHammingDistance = BinaryAccuracy
MultilabelPrecision = MultilabelRecall = MultilabelSpecificity = BinaryAccuracy
MultilabelStatScores = BinaryAccuracy
MulticlassF1Score = MulticlassFBetaScore = MulticlassHammingDistance = MulticlassAccuracy
MulticlassPrecision = MulticlassRecall = MulticlassSpecificity = MulticlassAccuracy
MulticlassStatScores = MulticlassAccuracy

f1_score = fbeta_score = hamming_distance = precision = recall = specificity = accuracy
stat_scores = accuracy
binary_f1_score = binary_fbeta_score = binary_hamming_distance = binary_precision = binary_accuracy
binary_recall = binary_specificity = binary_stat_scores = multilabel_accuracy = binary_accuracy
multilabel_f1_score = multilabel_fbeta_score = multilabel_hamming_distance = binary_accuracy
multilabel_precision = multilabel_recall = multilabel_specificity = binary_accuracy
multilabel_stat_scores = binary_accuracy
multiclass_f1_score = multiclass_fbeta_score = multiclass_hamming_distance = multiclass_accuracy
multiclass_precision = multiclass_recall = multiclass_specificity = multiclass_accuracy
multiclass_stat_scores = multiclass_accuracy

CohenKappa = JaccardIndex = MatthewsCorrCoef = BinaryCohenKappa = ConfusionMatrix
BinaryConfusionMatrix = BinaryJaccardIndex = BinaryMatthewsCorrCoef = ConfusionMatrix
MulticlassCohenKappa = MulticlassConfusionMatrix = MulticlassJaccardIndex = ConfusionMatrix
MulticlassMatthewsCorrCoef = MultilabelConfusionMatrix = MultilabelJaccardIndex = ConfusionMatrix
MultilabelMatthewsCorrCoef = ConfusionMatrix
AveragePrecision = BinaryAveragePrecision = MulticlassAveragePrecision = ROC
PrecisionRecallCurve = BinaryPrecisionRecallCurve = MulticlassPrecisionRecallCurve = ROC
BinaryROC = MulticlassAUROC = MulticlassROC = ROC
MultilabelAUROC = MultilabelAveragePrecision = MultilabelPrecisionRecallCurve = MultilabelROC

cohen_kappa = jaccard_index = matthews_corrcoef = auroc = average_precision = confusion_matrix
precision_recall_curve = roc = binary_cohen_kappa = binary_confusion_matrix = confusion_matrix
binary_jaccard_index = binary_matthews_corrcoef = binary_auroc = confusion_matrix
binary_average_precision = binary_precision_recall_curve = binary_roc = confusion_matrix
multiclass_cohen_kappa = multiclass_confusion_matrix = multiclass_jaccard_index = confusion_matrix
multiclass_matthews_corrcoef = multiclass_auroc = multiclass_average_precision = confusion_matrix
multiclass_precision_recall_curve = multiclass_roc = multilabel_confusion_matrix = confusion_matrix
multilabel_jaccard_index = multilabel_matthews_corrcoef = multilabel_auroc = confusion_matrix
multilabel_average_precision = multilabel_precision_recall_curve = multilabel_roc = confusion_matrix

"""How far fixed point is from float."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .activations import Floats, softmax
from .errors import InputError
from .fixed import FixedNetwork
from .formats import Codes, describe_formats
from .network import Network, as_rows
from .traversal import answer_count, arranged, batches, outputs_of
from .units.heads import Argmax

EXACT_DB = 300.0  # stands for no error at all


def signal_power(reference: Floats) -> Floats:
    """Each value's squared distance from its output's mean.

    A constant output has no signal, so it gets 1: its SQNR then measures its absolute error.
    """
    mean = reference.mean(axis=0)
    power = (reference - mean) ** 2
    constant = np.sqrt(power.mean(axis=0)) <= 1e-7 * np.abs(mean)
    power[:, constant] = 1.0
    return power


def powers(reference: Floats, actual: Floats, pooled: bool) -> tuple[Floats, Floats]:
    """Signal and noise power for each row, by output or pooled into one column."""
    noise = (actual - reference) ** 2
    if not pooled:
        return signal_power(reference), noise
    signal = ((reference - reference.mean(axis=0)) ** 2).mean(axis=1, keepdims=True)
    if signal.mean() <= 1e-14 * (reference**2).mean():
        signal[:] = 1.0
    return signal, noise.mean(axis=1, keepdims=True)


def output_power(reference: Floats, pooled: bool) -> Floats:
    """The power that each output's noise is compared with."""
    power = powers(reference, reference, pooled)[0].mean(axis=0)
    return np.broadcast_to(power, reference.shape[1:])


def decibels(signal: Floats, noise: Floats) -> Floats:
    with np.errstate(divide="ignore", over="ignore"):
        return np.clip(10 * np.log10(signal / noise), -EXACT_DB, EXACT_DB)


def sqnr_db(reference: Floats, actual: Floats, pooled: bool = False) -> float:
    """The SQNR of the worst output, or of all outputs pooled."""
    signal, noise = powers(reference, actual, pooled)
    return float(decibels(signal.sum(axis=0), noise.sum(axis=0)).min())


def judged(fixed: FixedNetwork) -> FixedNetwork:
    """The network whose outputs the accuracy is measured on: argmax is judged on its logits."""
    return replace(fixed, head=None) if isinstance(fixed.head, Argmax) else fixed


@dataclass(frozen=True)
class OutputAccuracy:
    format: str
    sqnr_db: float
    mean_error: float  # of the absolute errors
    max_error: float


@dataclass(frozen=True)
class StageAccuracy:
    """The inputs, or one layer's outputs. The error includes that of all stages before."""

    name: str
    formats: str
    weight_bits: int | None
    sqnr_db: float
    max_error: float
    low: float  # the extremes of the float values
    high: float
    clipped: int


@dataclass(frozen=True)
class ClassAgreement:
    label: int
    rows: int  # that the float network puts in this class
    agreement: float | None


@dataclass(frozen=True)
class Confusion:
    """A cell of the confusion matrix that is not empty."""

    expected: int  # the label or, without labels, the float network's class
    predicted: int  # by the fixed network
    rows: int


@dataclass(frozen=True)
class TaskAccuracy:
    metric: str  # "accuracy" against labels, or "rmse" against targets
    float_network: float
    fixed_network: float


@dataclass(frozen=True)
class Comparison:
    rows: int
    sqnr_db: float
    max_error: float
    overflowed_rows: int
    outputs: list[OutputAccuracy]
    layers: list[StageAccuracy]
    top1_agreement: float | None
    classes: list[ClassAgreement]
    task: TaskAccuracy | None
    confusion: list[Confusion]

    @property
    def accuracy_drop(self) -> float:
        """In percentage points. Without labels, every row whose class changes counts as lost."""
        drop = 1 - (self.top1_agreement or 0.0)
        if self.task and self.task.metric == "accuracy":
            drop = self.task.float_network - self.task.fixed_network
        return round(100 * drop, 9)


def compare(
    network: Network,
    fixed: FixedNetwork,
    x: Floats,
    labels: ArrayLike | None = None,
    targets: ArrayLike | None = None,
    classifies: bool = False,
) -> Comparison:
    """Float beside fixed on the rows `x`, and both against labels or targets if given.

    `classifies` says that the outputs are class scores, where nothing else shows that. For
    sequences with state, labels and targets have a row for each step, one sequence after another.
    """
    network, fixed = _mirrored(network, fixed), judged(fixed)
    rows = as_rows(x, fixed.ports[0], fixed.wiring.stateful)
    tallies = [_Tally() for _ in fixed.sizes]
    if not (count := answer_count(rows)):
        raise InputError("the data has no rows")
    labels = None if labels is None else _for_each_row(labels, count, 1, "labels")[:, 0]
    targets = None if targets is None else _for_each_row(targets, count, fixed.ports[1], "targets")
    reference, actual = (np.empty((count, fixed.ports[1])) for _ in range(2))
    overflow = np.zeros(count, dtype=bool)
    for batch, (_, stages) in zip(batches(network.wiring, rows), fixed.traces(rows), strict=True):
        floats = network.forward(batch).values
        for tally, values, stage, coding in zip(
            tallies, floats, stages, fixed.codings, strict=False
        ):
            tally.add(values, coding.decode(stage.codes.T), int(stage.clipped.sum()))
        scores, last = outputs_of(network.wiring, floats), stages[-1]
        reference[batch.answers] = softmax(scores) if fixed.head else scores
        actual[batch.answers], overflow[batch.answers] = fixed.decode(last.codes.T), last.clipped[0]
    reference, actual = (arranged(each, rows).reshape(count, -1) for each in (reference, actual))
    overflow = fixed.flags(arranged(overflow, rows))

    error = np.abs(actual - reference)
    each_db = decibels(signal_power(reference).sum(axis=0), (error**2).sum(axis=0))
    names = ["input", *(f"{n} {layer.activation.name}" for n, layer in enumerate(fixed.layers, 1))]
    weight_bits = [None, *(layer.weight_bits for layer in fixed.layers)]
    float_class, fixed_class = predicted_class(reference), predicted_class(actual)
    classifies |= fixed.logits or labels is not None
    has_top1 = classifies or (network.gives_probabilities and targets is None)
    agrees = float_class == fixed_class
    expected = float_class if labels is None else labels
    return Comparison(
        rows=len(reference),
        sqnr_db=sqnr_db(reference, actual, fixed.logits),
        max_error=float(error.max()),
        overflowed_rows=int(overflow.sum()),
        outputs=[
            OutputAccuracy(str(format), float(db), float(column.mean()), float(column.max()))
            for format, db, column in zip(fixed.output_formats, each_db, error.T, strict=True)
        ],
        layers=[
            tally.result(name, describe_formats(formats), bits)
            for tally, name, formats, bits in zip(
                tallies, names, fixed.formats, weight_bits, strict=True
            )
        ],
        top1_agreement=float(agrees.mean()) if has_top1 else None,
        classes=_by_class(float_class, agrees, max(fixed.ports[1], 2)) if classifies else [],
        task=_task(reference, actual, labels, targets),
        confusion=_confusion(expected, fixed_class) if classifies else [],
    )


def _mirrored(network: Network, fixed: FixedNetwork) -> Network:
    """With the layers that `quantize` adds, for a log-softmax or for the outputs' formats."""
    if len(network.layers) < len(fixed.layers) and not fixed.logits:
        network = network.with_log_softmax_as_layers()
    if len(network.layers) < len(fixed.layers):
        network = network.followed_by_identity()
    if network.wiring != fixed.wiring:
        raise InputError("the networks' layers differ: give the one that was quantised")
    return network


def _for_each_row(values: ArrayLike, count: int, width: int, what: str) -> Floats:
    array = np.asarray(values)
    if array.size != count * width or (width > 1 and array.shape[-1] != width):
        raise InputError(f"{what}: give {width} for each of {count} rows, not shape {array.shape}")
    return array.reshape(count, width)


def predicted_class(outputs: Floats) -> Codes:
    """The largest output's index. A lone output is the probability of class 1."""
    classes = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] >= 0.5
    return classes.astype(np.int64)


def _by_class(float_class: Codes, agrees: Floats, classes: int) -> list[ClassAgreement]:
    counts = np.bincount(float_class, minlength=classes)
    hits = np.bincount(float_class[agrees], minlength=classes)
    return [
        ClassAgreement(label, int(count), float(hit / count) if count else None)
        for label, (count, hit) in enumerate(zip(counts, hits, strict=True))
    ]


def _confusion(expected: Codes, predicted: Codes) -> list[Confusion]:
    classes = int(predicted.max()) + 1
    cells, counts = np.unique(expected * classes + predicted, return_counts=True)
    return [
        Confusion(*divmod(int(cell), classes), int(count))
        for cell, count in zip(cells, counts, strict=True)
    ]


def _task(
    reference: Floats, actual: Floats, labels: Codes | None, targets: Floats | None
) -> TaskAccuracy | None:
    both = (reference, actual)
    if labels is not None:
        return TaskAccuracy(
            "accuracy", *(float((predicted_class(y) == labels).mean()) for y in both)
        )
    if targets is not None:
        return TaskAccuracy("rmse", *(float(np.sqrt(((y - targets) ** 2).mean())) for y in both))
    return None


class _Tally:
    """Running sums over one stage's values, so that no stage is held for all rows."""

    def __init__(self) -> None:
        self.rows = self.clipped = 0
        self.noise = self.square = self.max_error = 0.0
        self.low, self.high = np.inf, -np.inf
        self.origin: Floats | None = None  # near the mean, which keeps the variance precise
        self.total: Floats = np.zeros(1)

    def add(self, reference: Floats, actual: Floats, clipped: int) -> None:
        if self.origin is None:
            self.origin = reference.mean(axis=0)
        centred, error = reference - self.origin, actual - reference
        self.rows += len(reference)
        self.clipped += clipped
        self.total = self.total + centred.sum(axis=0)
        self.square += float(np.vdot(centred, centred))
        self.noise += float((error**2).sum())
        self.max_error = max(self.max_error, float(np.abs(error).max()))
        self.low = min(self.low, float(reference.min()))
        self.high = max(self.high, float(reference.max()))

    def result(self, name: str, formats: str, weight_bits: int | None) -> StageAccuracy:
        signal = self.square - float((self.total**2).sum()) / self.rows
        signal = signal if signal > 0 else self.rows * len(self.total)
        db = float(decibels(np.array(signal), np.array(self.noise)))
        limits = (self.max_error, self.low, self.high)
        return StageAccuracy(name, formats, weight_bits, db, *limits, self.clipped)

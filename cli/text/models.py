"""A network, and its accuracy, as text."""

from ...flow.evaluation import Summary
from ...model.accuracy import Comparison
from . import facts, percent, table


def summary(model: Summary) -> str:
    sizes = "-".join(map(str, [model.inputs, *(layer.neurons for layer in model.layers)]))
    rows = (
        (n, x.inputs, x.neurons, x.activation, x.largest_weight, x.largest_bias)
        for n, x in enumerate(model.layers, 1)
    )
    return (
        f"{sizes}{', then softmax' * model.softmax}: "
        f"{model.parameters:,} parameters, {model.macs:,} MACs per inference\n\n"
        + table(["layer", "inputs", "neurons", "activation", "max |weight|", "max |bias|"], rows)
    )


def comparison(result: Comparison) -> str:
    outputs = (
        (n, x.format, f"{x.sqnr_db:.1f}", x.mean_error, x.max_error)
        for n, x in enumerate(result.outputs)
    )
    layers = (
        (x.name, x.formats, x.weight_bits, f"{x.sqnr_db:.1f}", x.max_error, x.clipped)
        for x in result.layers
    )
    parts = [
        table(["layer", "formats", "weight bits", "SQNR dB", "max error", "clipped"], layers),
        table(["output", "format", "SQNR dB", "mean error", "max error"], outputs),
    ]
    if result.classes:
        classes = ((x.label, x.rows, percent(x.agreement)) for x in result.classes)
        parts.append(table(["class", "rows", "top-1 agreement"], classes))
    totals = [
        ("SQNR", f"{result.sqnr_db:.1f} dB on {result.rows} rows"),
        ("Overflow", f"{result.overflowed_rows} rows"),
        *task_facts(result),
    ]
    return "\n\n".join([*parts, facts(*totals)])


def task_facts(result: Comparison) -> list[tuple[str, str]]:
    totals = []
    if result.top1_agreement is not None:
        totals.append(("Top-1", f"{percent(result.top1_agreement)} agreement with float"))
    if task := result.task:
        show = percent if task.metric == "accuracy" else "{:.4g}".format
        both = f"{show(task.float_network)} float, {show(task.fixed_network)} fixed"
        totals.append((f"Task {task.metric.replace('accuracy', 'score')}", both))
    return totals

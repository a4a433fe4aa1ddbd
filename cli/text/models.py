"""A network, and its accuracy, as text."""

from itertools import groupby

from ...flow.evaluation import Summary
from ...model.accuracy import Comparison, TaskAccuracy
from ...model.proof.prove import OVERFLOW_VERDICTS, Proof, rounded_up
from ...model.wiring import Operand, Wiring
from . import facts, percent, table

_MOST_LISTED, _MOST_TAPS = 16, 6


def summary(model: Summary) -> str:
    wiring, ending = model.wiring, "softmax" if model.softmax else model.ending
    header = ["layer", "inputs", "neurons", "activation", "max |weight|", "max |bias|"]
    rows = [
        [n, x.inputs, x.neurons, x.activation, x.largest_weight, x.largest_bias]
        for n, x in enumerate(model.layers, 1)
    ]
    title = (
        f"{wiring}{' network' * (not wiring.is_chain)}{f', then {ending}' * bool(ending)}: "
        f"{model.parameters:,} parameters, {model.macs:,} MACs per "
        f"{'step' if model.stateful else 'inference'}"
    )
    quantizers = [("Inputs", model.input_quantizer)]
    quantizers += [(f"Layer {n}", x.quantizer) for n, x in enumerate(model.layers, 1)]
    rounding = [facts(*own)] if (own := [each for each in quantizers if each[1]]) else []
    if wiring.is_chain:
        return "\n\n".join([title, table(header, rows), *rounding])
    for row, layer, operand in zip(rows, model.layers, wiring.reads, strict=True):
        row += [layer.kind, _operand(operand, wiring)]
    legend = "x is the inputs, L1 is layer 1, [2:5] is elements 2 to 4, and @3 is three steps ago."
    layers = table([*header, "kind", "reads"], rows)
    return "\n\n".join([title, _ports(wiring), layers, legend, *rounding])


def _ports(wiring: Wiring) -> str:
    inputs = str(wiring.ports[0])
    if wiring.steps > 1:
        inputs += f": a whole sequence, of {wiring.steps} steps of {wiring.sizes[0]}, oldest first"
    elif wiring.stateful:
        inputs += ": one step, with state kept from step to step"
    outputs = f"{wiring.ports[1]}: {_operand(wiring.output, wiring)}"
    return facts(("Inputs", inputs), ("Outputs", outputs))


def _operand(operand: Operand, wiring: Wiring) -> str:
    """Taps that differ only in their delays are shown as one."""
    words = []
    for (value, start, stop), taps in groupby(operand, lambda x: (x.value, x.start, x.stop)):
        name = f"L{value}" if value else "x"
        name += f"[{start}:{stop}]" * (stop - start < wiring.sizes[value])
        delays = [str(tap.delay) for tap in taps]
        if {*delays} == {"0"}:
            words += [name] * len(delays)
        else:
            words.append(
                f"{name}@{','.join([*delays[:2], '..', delays[-1]] if delays[4:] else delays)}"
            )
    return " ".join(words[:_MOST_TAPS] + ["..."] * (len(words) > _MOST_TAPS))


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
        both = "{} float, {} fixed".format(*task_scores(task))
        totals.append((f"Task {task.metric.replace('accuracy', 'score')}", both))
    return totals


def task_scores(task: TaskAccuracy) -> tuple[str, str]:
    """The float network's, then the fixed one's."""
    show = percent if task.metric == "accuracy" else "{:.4g}".format
    return show(task.float_network), show(task.fixed_network)


def proof(found: Proof) -> str:
    rows = [
        (number, rounded_up(proved), worst, f"{proved / worst:.2f}" if worst else None)
        for number, (proved, worst) in enumerate(zip(found.proved, found.found, strict=True))
    ]
    inputs = found.inputs[found.found.index(max(found.found))]
    grid = f", with {len(found.on_grid)} of the inputs on their ports' steps" * bool(found.on_grid)
    lines = [
        ("Holds for", f"answers with no flag, in the envelope{grid}"),
        ("Worst input", _listed(inputs)),
        ("Overflow", OVERFLOW_VERDICTS[found.overflow]),
        *([("  as with", _listed(found.overflow_input))] if found.overflow_input else []),
        ("Effort", f"{found.boxes:,} boxes"),
    ]
    return f"{table(['output', 'proved bound', 'worst found', 'ratio'], rows)}\n\n{facts(*lines)}"


def _listed(values: list[float]) -> str:
    more = ", ... (--json has all)" * (len(values) > _MOST_LISTED)
    return ", ".join(f"{each:.7g}" for each in values[:_MOST_LISTED]) + more

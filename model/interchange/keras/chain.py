"""A Keras model's configuration as one flat chain of layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ...errors import InputError
from ...files.reading import shown

Entry = dict[str, Any]

_MODELS = ("Sequential", "Functional", "Model")
_KERAS_PACKAGES = ("keras", "tf_keras", "keras_core", "tensorflow")
ONE_CHAIN = "only one chain of layers is supported: train the model without branches or skips"


@dataclass(frozen=True, eq=False)
class Step:
    """A layer, or a model that is used as one."""

    kind: str
    name: str
    config: Entry
    parent: "Step | None" = None  # the nested model that holds it

    @classmethod
    def of(cls, entry: Entry, parent: "Step | None" = None) -> "Step":
        kind, config = entry["class_name"], entry["config"]
        module = entry.get("module") or "keras"
        packages = module.split(".")
        if packages[0] not in _KERAS_PACKAGES or "ops" in packages:  # it may have a layer's name
            kind = f"{module}.{kind}"
        if isinstance(config, list):  # a Sequential before Keras 2.2.3
            config = {"layers": config}
        return cls(kind, str(config.get("name", "")), config, parent)

    def __str__(self) -> str:
        return f"layer {shown(self.name)} of class {shown(self.kind)}"


@dataclass(frozen=True)
class Chain:
    steps: list[Step]
    input_shape: list[int | None] | None  # batch first
    fault: str | None  # why the steps are no chain; an unsupported layer is the better message
    version: int | None  # of Keras, 2 or 3


def read_chain(model: Entry) -> Chain:
    top = Step.of(model)
    if top.kind not in _MODELS or "layers" not in top.config:
        raise InputError(
            f"the model is of class {shown(top.kind)}, whose code is not in the file: "
            f"rebuild it as a Sequential or functional model, or export it to ONNX"
        )
    faults: list[str] = []
    steps = list(_flattened(top, None, faults))
    first = steps[0].config if steps else {}
    # Not every kind of file states its version, but Keras 3 renamed the input's shape.
    shapes = {3: first.get("batch_shape"), 2: first.get("batch_input_shape")}
    version = next((number for number, shape in shapes.items() if shape), None)
    shape = shapes[version] if version else top.config.get("build_input_shape")
    return Chain(steps, shape, next(iter(faults), None), version)


def _flattened(model: Step, parent: Step | None, faults: list[str]) -> Iterator[Step]:
    entries = model.config["layers"]
    steps = [Step.of(entry, parent) for entry in entries]
    if model.kind != "Sequential":
        faults.extend(_wiring_faults(model, entries, steps))
    for step in steps:
        if step.kind in _MODELS:
            yield from _flattened(step, step, faults)
        else:
            yield step


def _wiring_faults(model: Step, entries: list[Entry], steps: list[Step]) -> Iterator[str]:
    """Keras lists layers in the order of use, so in a chain each reads the one before it."""
    for end, step in (("input", steps[0]), ("output", steps[-1])):
        names = _sources(model.config[f"{end}_layers"])
        if names != [step.name]:
            yield f"the model's {end}s are {', '.join(map(shown, names[:4]))}, but {ONE_CHAIN}"
    for (before, step), entry in zip(pairwise(steps), entries[1:], strict=True):
        calls = entry["inbound_nodes"]
        sources = _sources(calls)
        if len(sources) > 1:
            yield f"{step} is used more than once: give each use a layer of its own"
        elif sources != [before.name]:
            yield f"{step} does not read {before}, but {ONE_CHAIN}"
        if any(isinstance(part, dict) and part.get("training") for part in _parts(calls)):
            yield f"{step} is called with training=True: rebuild the model without that argument"


def _sources(wiring: Any) -> list[str]:
    """Each version nests it differently, but a tensor is always [layer, call, index, ...]."""
    return [
        part[0]
        for part in _parts(wiring)
        if isinstance(part, list) and [*map(type, part[:3])] == [str, int, int]
    ]


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts(part)

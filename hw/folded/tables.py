"""What an array's memories hold, and the image that rewrites them in a reloadable core."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...model.fixed_layer import FixedLayer
from ...model.formats import Codes
from ..packing import bus_words
from .gearbox import EMPTY
from .mac import column_skews
from .schedule import Schedule

WORD_BITS = 32


@dataclass(frozen=True, eq=False)
class Table:
    """A memory whose rows are signed fields of `field_bits` bits, the first one lowest."""

    name: str
    fields: Codes
    field_bits: int

    @property
    def depth(self) -> int:
        return len(self.fields)

    @property
    def width(self) -> int:
        return self.fields.shape[1] * self.field_bits

    @property
    def words_per_row(self) -> int:
        return -(-self.width // WORD_BITS)


def weight_cells(schedule: Schedule) -> dict[int, tuple[Codes, Codes]]:
    """Columns that lag alike share a memory. For each lag: the rows and columns of its cells."""
    skews = np.array(column_skews(schedule.columns))
    cells = {skew: np.nonzero(schedule.live & (skews == skew)) for skew in range(skews.max() + 1)}
    return {skew: (rows, columns) for skew, (rows, columns) in cells.items() if len(rows)}


def parameter_tables(schedule: Schedule, layers: Sequence[FixedLayer]) -> list[Table]:
    """The weight memories in the order of `weight_cells`, then the biases, for these layers."""
    run, weights = schedule.run, schedule.weight_table([layer.weights for layer in layers])
    biases = [
        np.where((order := schedule.neuron_order(index)) == EMPTY, 0, layer.rounding_bias[order])
        for index, layer in enumerate(layers)
    ]
    return [
        *(
            Table(f"weights{skew}", weights[:, rows, columns], run.weight_width)
            for skew, (rows, columns) in weight_cells(schedule).items()
        ),
        Table("biases", np.concatenate(biases), run.bias_width),
    ]


def control_table(schedule: Schedule) -> Codes:
    """For each beat of results: every requantiser's mode, then `ends_layer` and `is_output`."""
    run, tables = schedule.run, []
    for index, layer in enumerate(run.layers):
        modes = {each: run.finishes.mode(each) for each in set(layer.finishes)}
        mode = np.array([modes[each] for each in layer.finishes])[schedule.neuron_order(index)]
        route = np.zeros((len(mode), 2), dtype=np.int64)
        route[-1, 0], route[:, 1] = 1, index == len(run.layers) - 1
        tables.append(np.hstack([mode, route]))
    return np.concatenate(tables)


def weight_image(
    arrays: Sequence[Schedule], layers: Sequence[FixedLayer], design_id: int
) -> list[int]:
    """The design ID, then every table's rows in 32-bit words, each row's highest word first."""
    image, remaining = [design_id], iter(layers)
    for array in arrays:
        for table in parameter_tables(array, [next(remaining) for _ in array.run.layers]):
            image += bus_words(table.fields, table.field_bits)
    return image

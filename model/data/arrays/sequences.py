"""Arrays of shape (sequences, steps, inputs) and their answers, as matrices."""

import math

from ...errors import InputError
from ..columns import Columns
from .files import Stored


def one_row_per_sequence(x: Stored, inputs: int) -> Stored:
    """For a model that takes a whole sequence at once, oldest step first."""
    if (values := math.prod(x.shape[1:])) != inputs:
        raise InputError(
            f"{x} has {values} values in each sample, but the network takes {inputs} inputs: "
            f"reshape it to one row for each sample"
        )
    return x.reshaped(x.shape[0], inputs)


def one_row_per_step(array: Stored) -> Stored:
    """For a model with state. Each sequence follows the one before."""
    return array.reshaped(math.prod(array.shape[:2]), math.prod(array.shape[2:]))


def is_per_step(answer: Stored, x: Stored, outputs: int | None, columns: Columns) -> bool:
    """Whether the answer has the sequences and steps of `x`, rather than a row to a sequence."""
    sequences, steps = x.shape[:2]
    if answer.shape == (sequences, steps) and steps == outputs and steps > 1:
        if not columns.answers:
            raise InputError(
                f"{answer} may hold a label for each step or targets for each sequence: "
                f"name it with --label or --targets"
            )
        return columns.label is not None
    if answer.shape[:2] == (sequences, steps):
        return True
    if answer.shape not in ((sequences,), (1, sequences), (sequences, *answer.shape[-1:])):
        raise InputError(f"{x} and {answer} do not match: give an answer for each step")
    return False

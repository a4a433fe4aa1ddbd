"""Rounding in which the values that are still free make up for each error."""

from collections.abc import Callable

import numpy as np

from ..activations import Floats

_BLOCK = 64


def round_in_turn(
    curvature: Floats,
    values: Floats,
    choose: Callable[[int, Floats, float], Floats | float],
    count: int,
) -> Floats:
    """Round the first `count` rows of `values` in turn. The loss is change @ curvature @ change.

    `choose(index, wanted, stiffness)` rounds one row, whose error then costs `stiffness * error²`
    once all later rows have moved to make up for it. Returns the changes of the rounded rows.
    This is the optimal brain quantiser's update, in the form that needs no inverse.
    """
    # curvature = upper @ upper.T, so each term of the loss involves only rows up to its own.
    upper = np.linalg.cholesky(curvature[::-1, ::-1])[::-1, ::-1][:count, :count]
    pull = np.ascontiguousarray((upper / np.diag(upper)).T, dtype=np.float64)
    changes = np.zeros_like(values[:count], dtype=np.float64)
    for start in range(0, count, _BLOCK):
        earlier = pull[start : start + _BLOCK, :start] @ changes[:start]
        for index in range(start, min(start + _BLOCK, count)):
            moved = earlier[index - start] + pull[index, start:index] @ changes[start:index]
            stiffness = float(upper[index, index]) ** 2
            changes[index] = choose(index, values[index] - moved, stiffness) - values[index]
    return changes


def round_together(
    weights: Floats, covariance: Floats, nearest: Callable[[Floats], Floats]
) -> Floats:
    """A layer's weights rounded input by input, the strongest first, all neurons at once.

    A weight of 0 stays 0.
    """
    order = np.argsort(-np.diag(covariance), kind="stable")
    is_free = weights[order] != 0
    changes = round_in_turn(
        covariance[np.ix_(order, order)],
        weights[order],
        lambda index, row, _: nearest(row) * is_free[index],
        len(order),
    )
    rounded = np.rint(weights + changes[np.argsort(order)])
    # Errors that were left to a weight of 0 are never made up for, so plain rounding may be better.
    sparse = np.flatnonzero(~is_free.all(axis=0))
    plain = nearest(weights[:, sparse])
    errors = (each - weights[:, sparse] for each in (plain, rounded[:, sparse]))
    plain_loss, loss = ((each * (covariance @ each)).sum(axis=0) for each in errors)
    rounded[:, sparse] = np.where(plain_loss < loss, plain, rounded[:, sparse])
    return rounded

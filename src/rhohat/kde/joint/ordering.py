"""Weighted rows by their values alone, so that the order in which they came has no say."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rhohat.arrays import Flags, Floats, Ints, Matrix
from rhohat.samples.rows import Samples
from rhohat.summary.survey import Survey


def column_quantiles(rows: Matrix, weights: Floats, levels: Floats, frequency: bool = False) -> Matrix:
    """Exact, with a row for each level."""
    columns = (Samples(column, weights=weights, frequency=frequency) for column in rows.T)
    return np.transpose([Survey(column).quantiles(levels) for column in columns])


def sorted_order(columns: Sequence[Floats]) -> tuple[Ints, Flags]:
    """The order by the first column, then the second and so on; and in it, which rows differ from the one before.

    Unlike `np.lexsort`, it sorts only the columns that break a tie.
    """
    count = len(columns[0])
    order, is_new = np.arange(count), np.arange(count) == 0
    for column in columns:
        if is_new.all():
            break
        values = column[order]
        if ((values[1:] != values[:-1]) & ~is_new[1:]).any():
            finer = np.argsort(values)
            if is_new[1:].any():  # A stable sort back into the runs that are already apart.
                finer = finer[np.sort(np.cumsum(is_new)[finer] * count + np.arange(count)) % count]
            order, values = order[finer], values[finer]
            is_new[1:] |= values[1:] != values[:-1]
    return order, is_new

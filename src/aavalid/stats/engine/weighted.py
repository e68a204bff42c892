"""Column sums in which each row has its own weight in each replicate."""

import numpy as np

from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.machine import compiled

ROWS_PER_ADD = 4  # Each running sum is then loaded and stored once for four products.


def weighted_sums(columns: Floats, weights: Counts) -> Floats:
    """An array of (arm, 1 + column, replicate), from weights of (arm, row, replicate). Column 0 totals the weights."""
    table = padded_table(columns)
    sums = np.zeros((len(weights), len(table), weights.shape[2]))
    for arm, own in enumerate(weights):
        add_weighted(table, 0, np.ascontiguousarray(own, float), sums[arm], 0)
    return sums


def padded_table(columns: Floats) -> Floats:
    """A column of ones and then the columns, padded with zeros to a multiple of ROWS_PER_ADD rows."""
    width, rows = columns.shape
    table = np.zeros((1 + width, -(-rows // ROWS_PER_ADD) * ROWS_PER_ADD))
    table[0, :rows], table[1:, :rows] = 1, columns
    return table


@compiled
def add_weighted(table: Floats, first_row: int, weights: Floats, sums: Floats, first_replicate: int) -> None:
    """Adds a `padded_table`'s rows from `first_row` on, with weights of (row, replicate)."""
    last = len(weights) - 1
    for row in range(0, len(weights), ROWS_PER_ADD):
        one, two = weights[row], weights[min(row + 1, last)]
        three, four = weights[min(row + 2, last)], weights[min(row + 3, last)]
        for column in range(len(table)):
            values, totals = table[column, first_row + row :], sums[column, first_replicate:]
            a, b, c, d = values[0], values[1], values[2], values[3]
            if a or b or c or d:
                for place in range(len(one)):
                    totals[place] += a * one[place] + b * two[place] + c * three[place] + d * four[place]

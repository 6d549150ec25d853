"""Histograms of texture codes, block by block."""

import numpy as np

from rsmdask.compiled import compiled


def block_histograms(codes: np.ndarray, bins: int, grid: int = 4) -> np.ndarray:
    """Count (sample, row, col) codes in ``grid`` x ``grid`` blocks: (sample, block, bin).

    Blocks are in reading order, and their sides differ by at most a pixel.

    >>> block_histograms(np.array([[[0, 1, 1], [1, 1, 0]]], np.uint8), bins=2, grid=2)[0].tolist()
    [[1, 0], [0, 2], [0, 1], [1, 1]]
    """
    if codes.size and not 0 <= codes.min() <= codes.max() < bins:
        raise ValueError(f"Codes must lie between 0 and {bins - 1}.")
    counts = np.zeros((len(codes), grid * grid, bins), np.int32)
    row_edges, col_edges = (np.arange(grid + 1) * side // grid for side in codes.shape[1:])
    _count(np.ascontiguousarray(codes), row_edges, col_edges, counts)
    return counts


@compiled
def _count(
    codes: np.ndarray, row_edges: np.ndarray, col_edges: np.ndarray, counts: np.ndarray
) -> None:
    grid = len(row_edges) - 1
    for sample in range(len(codes)):
        for down in range(grid):
            for row in range(row_edges[down], row_edges[down + 1]):
                for across in range(grid):
                    histogram = counts[sample, down * grid + across]
                    for col in range(np.uintp(col_edges[across]), np.uintp(col_edges[across + 1])):
                        histogram[codes[sample, row, col]] += 1

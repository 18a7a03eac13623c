"""The principal axes of a set of rows."""

import numpy as np

from sfdl_dask.kernels.linalg.subspaces import directions_of_rows

_NEGLIGIBLE = 1e-10  # of a unit row's energy: what centring leaves of equal rows is far below


def principal_axes(
    rows: np.ndarray, most: int | None = None, energy: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The leading right singular vectors (float32 rows) and the squared singular values.

    They are the fewest that hold the share `energy`, at most `most`, and never beyond the rank.
    """
    values, axes = directions_of_rows(rows)
    needed = (values > _NEGLIGIBLE) & (np.cumsum(values) - values < energy * values.sum())
    return axes[needed][:most].copy(), values[needed][:most]

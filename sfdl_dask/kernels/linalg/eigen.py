"""Eigenvectors of large symmetric matrices."""

import numpy as np

from sfdl_dask.kernels.jit import kernel


@kernel
def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and their vectors (columns), from the lower half, in its precision.

    NumPy's would work in double precision. SciPy's holds the GIL, which for some seconds would
    keep a worker from answering the others.
    """
    return np.linalg.eigh(matrix)

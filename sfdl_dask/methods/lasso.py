"""`sparse_code`: the lasso for many signals, on SFDL's coding kernel."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.simd.dot import padded
from sfdl_dask.kernels.sparse.coding import Effort, improve_codes
from sfdl_dask.runtime.tasks import compute, share, task
from sfdl_dask.validation import Number, checked

_EFFORT = Effort(passes=500, new_atoms=20, sweeps=50, newton=True, tol=3e-3)
_SCALE = 1e8  # up to here, products of four values fit in float32
_WORK_FOR_A_TASK = 1 << 29  # multiplications in one pass over its signals


def _matrix(name: str, values: Any) -> np.ndarray:
    try:
        matrix = values.toarray() if issparse(values) else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name}'s rows differ in length.") from error
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a matrix of numbers; got shape {matrix.shape}.")
    largest = max(float(matrix.max()), -float(matrix.min()))
    if not np.isfinite(largest):
        raise InputError(f"{name} holds NaN or infinite values.")
    if largest and not 1 / _SCALE <= largest <= _SCALE:
        raise InputError(f"{name}'s largest value is {largest:g}, not within 1e±8. Rescale it.")
    return matrix


def _code(signals: np.ndarray, dictionary: np.ndarray, alpha: float) -> tuple[csr_array, bool]:
    nothing = csr_array((len(signals), len(dictionary)), dtype=np.float32)
    codes, optimal = improve_codes(signals, padded(dictionary), nothing, alpha, _EFFORT)
    codes.sort_indices()
    return codes, optimal


def sparse_code(Y: Any, D: Any, alpha: float) -> csr_array:
    """Solve the lasso for many signals: each a minimises ½‖y − aD‖² + alpha·‖a‖₁.

    Parameters
    ----------
    Y : array of shape (n, k)
        A signal y in each row.
    D : array of shape (K, k)
        An atom in each row. The largest values of Y and of D must lie between 1e-8 and 1e8.
    alpha : float
        The penalty. SFDL's η₁ is 2·alpha.

    Returns
    -------
    scipy.sparse.csr_array of shape (n, K)
        float32 codes that meet the optimality conditions to 0.3% of alpha, or to float32
        rounding where that is more.

    Examples
    --------
    >>> sparse_code([[1.0, 0.1]], [[1.0, 0.0], [0.0, 1.0]], alpha=0.25).toarray().tolist()
    [[0.75, 0.0]]
    """
    signals, dictionary = _matrix("Y", Y), _matrix("D", D)
    alpha = checked(Number, alpha, "alpha")
    if signals.shape[1] != dictionary.shape[1]:
        raise InputError(
            f"Y's rows have {signals.shape[1]} values, but D's have {dictionary.shape[1]}."
        )
    rows = int(np.clip(_WORK_FOR_A_TASK // dictionary.size, 256, 2048))
    atoms = share("dictionary", dictionary)
    parts = (signals[start : start + rows] for start in range(0, len(signals), rows))
    codes, optimal = zip(*compute(task("code", _code, y, atoms, alpha) for y in parts), strict=True)
    if not all(optimal):
        message = f"Some codes are not optimal after {_EFFORT.passes} passes. Raise alpha."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return vstack(codes, format="csr")

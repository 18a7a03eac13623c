"""Asking a model for its scores."""

import numpy as np


def finite(scores: np.ndarray) -> np.ndarray:
    """Minus infinity is a fair score for "not this subject"; NaN would win or lose at random."""
    values = np.asarray(scores, np.float64)
    if np.isnan(values).any():
        raise FloatingPointError("The method gave NaN scores.")
    return np.nan_to_num(values)

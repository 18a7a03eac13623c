"""A block of training frames."""

from typing import NamedTuple

import numpy as np


class Labelled(NamedTuple):
    frames: np.ndarray  # a row of features each
    numbers: np.ndarray  # their positions among all training frames
    labels: np.ndarray

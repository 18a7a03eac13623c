"""`Picture`: what the decoders hand to the search for faces."""

from dataclasses import dataclass

import numpy as np

from sfdl_dask.data.ingest.pictures.boxes import Box
from sfdl_dask.data.recipe import Size


@dataclass(slots=True)
class Picture:
    """An upright image or video frame, grey or RGB, and its `time` in seconds if it is filmed.

    `pixels` may be smaller than `size`, in which `box` is.
    """

    number: int
    size: Size
    path: str
    pixels: np.ndarray
    box: Box | None = None
    time: float = 0

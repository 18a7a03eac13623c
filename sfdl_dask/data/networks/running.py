"""Running a face network on crops, in the calling thread."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from threading import Lock
from typing import Any

import numpy as np

from sfdl_dask.data.networks.files import Network, split_options
from sfdl_dask.data.networks.hub import PUBLISHED
from sfdl_dask.data.sets import grey
from sfdl_dask.errors import InputError
from sfdl_dask.kernels.images import resize

CROP_SIDE = 112
# Where a crop has the eyes, the tip of the nose and the corners of the mouth, as (x, y).
LANDMARKS = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655),
     (70.7299, 92.2041)]
)  # fmt: skip

_loading = Lock()


def embed(network: Network, crops: Iterable[np.ndarray]) -> np.ndarray:
    """Describe aligned faces.

    Parameters
    ----------
    network : Network
        A face network, from `find_network`.
    crops : ndarray, or a list of them
        Faces with their landmarks at `LANDMARKS`, and levels from 0 to 255: RGB shaped
        (face, 112, 112, 3), or grey shaped (face, 112, 112). Other sizes are resampled.

    Returns
    -------
    ndarray of float32, shaped (face, value)
        The network's own output, not scaled to unit length.
    """
    with _loading:
        run = _runner(network)
    return run([crop if crop.ndim == 3 else np.dstack([crop] * 3) for crop in crops])


@lru_cache(maxsize=4)
def session(network: Network, free_size: bool = False) -> Any:
    """An ONNX Runtime session that works in the calling thread; Dask supplies the parallelism.

    With `free_size`, it takes inputs of any shape, whatever the file says.
    """
    content = network.read()
    import onnxruntime

    from sfdl_dask.data.networks.graphs import prepared

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # unpack weights once
    graph = prepared(content, free_size=free_size)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


@lru_cache(maxsize=4)
def _runner(network: Network) -> Callable[[list[np.ndarray]], np.ndarray]:
    content = network.read()
    from sfdl_dask.data.networks import sface

    as_published = split_options(network.name)[1:] in ((False, None), (False, (0, 255)))
    if (
        network.digest == PUBLISHED["sface"].digest
        and as_published
        and sface.suits_this_processor()
    ):
        return partial(_at_crop_size, sface.SFace(content).run)
    try:
        return _AnyNetwork(network).run
    except Exception as error:  # the libraries' errors share no other base
        raise InputError(
            f"{network.name} is not an ONNX network that turns one image into a vector: {error}"
        ) from error


def resized(crop: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A crop (y, x) or (y, x, channel) at another height and width."""
    planes = resize(np.atleast_3d(crop).transpose(2, 0, 1), size)
    return planes.transpose(1, 2, 0) if crop.ndim == 3 else planes[0]


def _at_crop_size(run: Callable[[np.ndarray], np.ndarray], crops: list[np.ndarray]) -> np.ndarray:
    return run(np.array([resized(crop, (CROP_SIDE, CROP_SIDE)) for crop in crops]))


class _AnyNetwork:
    def __init__(self, network: Network) -> None:
        from sfdl_dask.data.networks.graphs import scales_its_input

        _, self.bgr, levels = split_options(network.name)
        self.levels = levels or ((0, 255) if scales_its_input(network.read()) else (-1, 1))
        self.session = session(network)
        (self.input,) = self.session.get_inputs()
        _, *sides = (n if isinstance(n, int) else CROP_SIDE for n in self.input.shape)
        self.channels_last = sides[0] not in (1, 3)
        self.channels = sides.pop(2 if self.channels_last else 0)
        self.height, self.width = sides
        blank = self._fed(np.zeros((CROP_SIDE, CROP_SIDE, 3), np.uint8))
        first, *others = self.session.run(None, {self.input.name: blank})
        if first.squeeze().ndim != 1 or len(others) > 1:  # some give the vector's length too
            raise ValueError(
                f"it gives {1 + len(others)} output(s), the first shaped {first.shape}."
            )

    def run(self, crops: list[np.ndarray]) -> np.ndarray:
        rows = [self.session.run(None, {self.input.name: self._fed(crop)})[0] for crop in crops]
        return np.array(rows, np.float32).reshape(len(crops), -1)

    def _fed(self, crop: np.ndarray) -> np.ndarray:
        image = resized(crop, (self.height, self.width)).astype(np.float32)
        image = grey(image[None])[0, ..., None] if self.channels == 1 else image
        black, white = self.levels
        image = image[..., :: -1 if self.bgr else 1] * np.float32((white - black) / 255) + black
        return np.ascontiguousarray(image if self.channels_last else image.transpose(2, 0, 1))[None]

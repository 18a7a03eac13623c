"""Bringing faces to the crop that face networks are trained on."""

import numpy as np
from PIL import Image

from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.networks.running import CROP_SIDE, LANDMARKS
from sfdl_dask.data.networks.yunet import candidates

_SEARCHED, _MARGIN = 64, 32  # a crop's side as YuNet sees it, and the black around it
_MIRRORED = [1, 0, 2, 4, 3]
_LEAST_SCORE = 0.02  # the crop is known to be a face, so any sign of it is better than none
_FAINTEST_FACE = 0.1  # noise and lettering score about 0.02, and most faces over 0.8


def similarity(landmarks: np.ndarray) -> tuple[complex, complex]:
    """The factor and the shift that take x + iy from the aligned crop to the landmarks' image."""
    found, wanted = landmarks @ [1, 1j], LANDMARKS @ [1, 1j]
    centred = found - found.mean()
    turn = np.vdot(centred, centred) / np.vdot(centred, wanted)
    return turn, found.mean() - turn * wanted.mean()


def aligned(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """The 112×112 crop in which five (x, y) `landmarks` lie nearest to `LANDMARKS`.

    What lies outside the image is black. Networks are used to that; repeated edges cost accuracy.
    """
    turn, shift = similarity(landmarks)
    # Landmarks count from the centre of the first pixel, and Pillow from its corner.
    shift += (1 - turn) * (0.5 + 0.5j)
    picture, step = Image.fromarray(image), max(1, int(abs(turn)))
    if step > 1:  # or the crop would alias
        picture, turn, shift = picture.reduce(step), turn / step, shift / step
    matrix = (turn.real, -turn.imag, shift.real, turn.imag, turn.real, shift.imag)
    size, bilinear = (CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR
    return np.asarray(picture.transform(size, Image.Transform.AFFINE, matrix, bilinear))


def aligned_crop(crop: np.ndarray, yunet: Network) -> np.ndarray:
    """A crop of one face, aligned by its own landmarks, or left as it is if YuNet sees none."""
    landmarks = _landmarks(crop, yunet)
    return crop if landmarks is None else aligned(crop, landmarks)


def shows_a_face(crop: np.ndarray, yunet: Network) -> bool:
    """Whether YuNet sees even a faint face in a crop that is said to be one."""
    return len(candidates(yunet, _framed(crop)[0], _FAINTEST_FACE)) > 0


def _framed(crop: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The picture that YuNet searches, and the crop's corner and scale in it."""
    scale, side = _SEARCHED / max(crop.shape[:2]), _SEARCHED + 2 * _MARGIN
    size = np.maximum(np.rint(scale * np.array(crop.shape[1::-1])), 1).astype(int)
    corner, canvas = (side - size) // 2, Image.new("RGB", (side, side))
    canvas.paste(Image.fromarray(crop).resize(tuple(size), Image.Resampling.BILINEAR), (*corner,))
    return np.asarray(canvas), corner, scale


def _landmarks(crop: np.ndarray, yunet: Network) -> np.ndarray | None:
    pixels, corner, scale = _framed(crop)
    seen, mirrored = (candidates(yunet, view, _LEAST_SCORE) for view in (pixels, pixels[:, ::-1]))
    if not len(scores := np.append(seen[:, 0], mirrored[:, 0])):
        return None
    reflected = mirrored[:, 5:].reshape(-1, 5, 2)[:, _MIRRORED] * [-1, 1] + [len(pixels) - 1, 0]
    found = np.concatenate([seen[:, 5:].reshape(-1, 5, 2), reflected])
    # Every sighting of the face counts by its confidence, which steadies those of poor frames.
    alike = np.abs(found - found[scores.argmax()]).mean(axis=(1, 2)) < _SEARCHED / 6
    return (np.average(found, 0, alike * scores**4) - corner + 0.5) / scale - 0.5

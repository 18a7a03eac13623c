"""From frames to rows of features: the first stage of every method."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from sfdl_dask.data.networks.files import Network, names_a_face_network
from sfdl_dask.data.networks.running import CROP_SIDE
from sfdl_dask.data.sets import Sets, grey, kind_of
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.methods.features.descriptors import DESCRIPTORS, REGION_WIDTHS
from sfdl_dask.methods.features.embeddings import (
    SECONDS_A_FRAME,
    YUNET,
    Embedder,
    can_align,
    has_unaligned,
    network_for,
)
from sfdl_dask.methods.features.memo import rows_of
from sfdl_dask.runtime.threads import one_blas_thread
from sfdl_dask.runtime.user_code import fingerprint, named
from sfdl_dask.validation import Size, checked

LONGEST_SIDE = 1024

Function = Callable[[np.ndarray], Any]


@dataclass(frozen=True, init=False)
class Features:
    """A descriptor of images resampled to `shape`, or precomputed features if `shape` is (n,).

    The rows of "lpq+gabor" are both descriptors side by side, so their cosines are averaged.
    """

    descriptor: str
    shape: tuple[int, ...]
    digests: tuple[str, ...]  # of the networks in `descriptor`, or of a function's source
    aligns: bool  # whether YuNet aligns the crops that ingest did not, for a network
    resamples: bool  # whether networks too get frames of `shape`, and not as they are

    def __init__(
        self,
        descriptor: str,
        shape: Sequence[int],
        digests: Sequence[str] = (),
        aligns: bool = True,
        resamples: bool = False,
        function: Function | None = None,
    ) -> None:
        self.function: Function | None  # it is no field, since keys know it by its digest
        own = vars(self)
        own.update(descriptor=descriptor, shape=tuple(shape), digests=tuple(digests))
        own.update(aligns=aligns, resamples=resamples, function=function)

    @classmethod
    def of(
        cls,
        sets: Sets,
        descriptor: str | Function,
        frame_size: tuple[int, int] | None,
        *,
        resamples: bool = False,
    ) -> "Features":
        """Features for these sets; without `frame_size`, at the size that most frames have."""
        usual = sets.frame_shapes.most_common(1)[0][0]
        shape = frame_size if frame_size and len(usual) == 2 else usual
        if callable(descriptor):
            source = (fingerprint(descriptor),)
            features = cls(named(descriptor), shape, source, function=descriptor)
        else:
            names = _names(descriptor)
            sought = [name for name in names if name not in DESCRIPTORS and len(shape) == 2]
            networks = {name: network_for(name, sets.recipe) for name in sought}
            joined = "+".join(networks[name].name if name in networks else name for name in names)
            digests = tuple(network.digest for network in networks.values())
            aligns = not networks or can_align(sets)
            features = cls(joined, shape, digests, aligns, resamples and bool(networks))
        if features.costly and max(features.shape) > LONGEST_SIDE and len(shape) == 2:
            raise InputError(
                f"The descriptor {features.descriptor!r} takes at most {LONGEST_SIDE} pixels a "
                f"side; got {features.shape}. Set a smaller frame_size."
            )
        features.check(sets)
        return features

    def saved(self) -> dict[str, Any]:
        """What a model holds, and `Features(**saved)` takes: JSON values, but for a function."""
        own = {"descriptor": self.descriptor, "shape": list(self.shape)}
        if self.digests:
            own = asdict(self) | own | {"digests": list(self.digests)}
        return own | {"function": self.function} if self.function else own

    @cached_property
    def embedders(self) -> dict[str, Embedder]:
        """The networks in `descriptor`, by name."""
        if self.function or not self.digests:
            return {}
        names = [name for name in self.names if name not in DESCRIPTORS]
        how = YUNET if self.aligns else None, self.shape if self.resamples else None
        return {one.name: Embedder(one, *how) for one in map(Network, names, self.digests)}

    @property
    def names(self) -> list[str]:
        return [self.descriptor] if self.function else _names(self.descriptor)

    def only(self, names: list[str]) -> "Features":
        """The features of some of the names."""
        digests = dict(zip(self.embedders, self.digests, strict=True))
        if own := tuple(digests[name] for name in names if name in digests):
            return Features("+".join(names), self.shape, own, self.aligns, self.resamples)
        return Features("+".join(names), self.shape)

    def parts(self) -> list["Features"]:
        """The features of each name in "lpq+gabor". Precomputed ones are used once, as they are."""
        if self.function:
            return [self]
        return [self.only([name]) for name in self.names[: None if len(self.shape) == 2 else 1]]

    def by_kind(self) -> tuple["Features | None", "Features | None"]:
        """The part that may be embeddings, and the hand-made part, if there is one."""
        if self.function or len(self.shape) == 1:
            return self, None
        hand_made = [name for name in self.names if name in DESCRIPTORS]
        embeddings, rest = (self.only(n) if n else None for n in ([*self.embedders], hand_made))
        return embeddings, rest

    @property
    def width(self) -> int:
        """The length of a row."""
        return len(sample_row(self)) if self.costly else math.prod(self.shape)

    @property
    def region_width(self) -> int | None:
        """The values in a region, for a descriptor whose regions are whitened one by one."""
        return REGION_WIDTHS.get(self.descriptor) if self.costly else None

    @property
    def costly(self) -> bool:
        """Whether describing a frame takes longer than reading its row from a cache."""
        return bool(self.digests) or (len(self.shape) == 2 and self.descriptor != "pixels")

    @property
    def seconds_a_frame(self) -> float:
        """What the networks take, beside which the other descriptors take nothing."""
        return SECONDS_A_FRAME * len(self.embedders)

    def check(self, sets: Sets) -> None:
        """Refuse sets that cannot be described in this way, without reading them.

        Networks are found here, before tasks are planned, so that they reach the workers.
        """
        for shape in sets.frame_shapes:
            if shape != self.shape and not len(shape) == len(self.shape) == 2:
                name = sets.names[[source.shape[1:] for source in sets.sources].index(shape)]
                raise InputError(
                    f"Set {name} holds {kind_of(shape)}; expected {kind_of(self.shape)}."
                )
        for embedder in self.embedders.values():
            embedder.network.read()
            if embedder.aligner and has_unaligned(sets):
                embedder.aligner.read()

    def describe(self, frames: np.ndarray) -> np.ndarray:
        """One float32 row of unit length for each frame."""
        if frames.ndim == 2 and not self.function:
            return unit_rows(frames.astype(np.float64))
        return _side_by_side([self._describe(name, frames) for name in self.names])

    def _describe(self, name: str, frames: np.ndarray) -> np.ndarray:
        if name in self.embedders:
            return self.embedders[name].describe(frames, {})
        if len(self.shape) == 2:
            frames = resize(grey(frames), (self.shape[0], self.shape[1]))
        if self.function:
            return _checked_rows(self.function(frames.copy()), len(frames), name)
        return DESCRIPTORS[name](frames)

    def read(self, sets: Sets) -> np.ndarray:
        """The rows of all the sets' frames, stacked in order. Call it inside a task."""
        if self.embedders:
            return _side_by_side([part._read_unscaled(sets) for part in self.parts()])
        if len(self.shape) == 1 and not self.function:  # all at once, for very many short sets
            return self.describe(np.concatenate(sets.read()))
        return np.concatenate(rows_of(sets, self, self.describe))

    def read_each(self, sets: Sets) -> list[np.ndarray]:
        """`read`, cut into each set's rows."""
        return np.split(self.read(sets), np.cumsum(sets.sizes)[:-1])

    def _read_unscaled(self, sets: Sets) -> np.ndarray:
        if embedder := self.embedders.get(self.descriptor):
            return np.concatenate(embedder.read(sets))
        return self.read(sets)


def features_of(method: Any, sets: Sets, default: str = "pixels") -> Features:
    """By the method's `descriptor` and `frame_size`.

    The descriptor None is the network that the sets were made for, or else `default`. A method's
    own default `frame_size` was chosen for other descriptors, so networks are spared it.
    """
    descriptor = method.descriptor
    if descriptor is None:
        descriptor = sets.recipe.get("network") or default
    size = checked(Size | None, method.frame_size, "frame_size")
    usual = getattr(type(method), "frame_size", None)
    return Features.of(sets, descriptor, size, resamples=size not in (None, usual))


def _names(descriptor: str) -> list[str]:
    """Each name once. A piece that is no name begins a path with "+" in it."""
    names, pieces = {}, []
    for piece in str(descriptor).split("+"):
        pieces.append(piece)
        name = "+".join(pieces).strip()
        if name in DESCRIPTORS or names_a_face_network(name):
            names[name], pieces = True, []
    if pieces:
        raise unknown("descriptor", pieces[0].strip(), [*DESCRIPTORS, "sface", "FILE.onnx"])
    return list(names)


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    rows = list(map(unit_rows, parts))
    return rows[0] if len(rows) == 1 else unit_rows(np.hstack(rows))


def _checked_rows(result: Any, frames: int, name: str) -> np.ndarray:
    rows = np.asarray(result)
    if rows.dtype.kind not in "biuf" or rows.ndim < 2 or len(rows) != frames or not rows.size:
        raise InputError(
            f"The descriptor {name} must return a row of numbers for each frame. Given {frames} "
            f"frame(s), it returned {rows.dtype} of shape {rows.shape}."
        )
    if not np.isfinite(rows).all():
        raise InputError(f"The descriptor {name} returned NaN or infinite values.")
    return rows.reshape(frames, -1).astype(np.float64)


@cache
def sample_row(features: Features) -> np.ndarray:
    """The row of one fixed image. It changes if the descriptor's arithmetic does."""
    shape = (CROP_SIDE, CROP_SIDE) if features.embedders else features.shape
    image = np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8)
    with one_blas_thread():
        return features.describe(image)[0]

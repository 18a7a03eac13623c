"""The eigenvectors of XᵀX, which start W, precondition its step and guide the neighbour search."""

from typing import NamedTuple

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.linalg.covariance import Scatter, merged, scatter
from sfdl_dask.kernels.linalg.subspaces import directions_of_gram, directions_of_rows
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.runtime.tasks import Node, persist, task, tree


class Spectrum(NamedTuple):
    energies: np.ndarray  # falling, as many as X's rank
    axes: np.ndarray  # (rank, d)


def _checked(energies: np.ndarray, axes: np.ndarray) -> Spectrum:
    if not len(energies):
        raise InputError("The features of every training frame are zero.")
    return Spectrum(energies, axes)


def _scatter(blocks: list[Labelled]) -> Scatter:
    return merged(scatter(block.frames, centred=False) for block in blocks)


def _of_scatter(sums: Scatter) -> Spectrum:
    return _checked(*directions_of_gram(sums.matrix()))


def _of_few_frames(blocks: list[Labelled]) -> Spectrum:
    return _checked(*directions_of_rows(np.concatenate([block.frames for block in blocks])))


def find_spectrum(blocks: ClassBlocks) -> Node:
    if blocks.bounds[-1] < blocks.n_features:  # the frames are smaller than XᵀX
        spectrum = task("spectrum", _of_few_frames, blocks.nodes)
    else:
        parts = [task("spectrum-sums", _scatter, blocks.nodes[group]) for group in blocks.groups]
        spectrum = task("spectrum", _of_scatter, tree("spectrum-add", merged, parts))
    persist([spectrum])
    return spectrum

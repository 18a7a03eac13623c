"""The eigenvectors of XᵀX, which start W, precondition its step and guide the neighbour search."""

from typing import NamedTuple

import numpy as np

from sfdl_dask.errors import InputError
from sfdl_dask.kernels.linalg.subspaces import directions_of_gram, directions_of_rows, gram
from sfdl_dask.kernels.neighbors import Queries
from sfdl_dask.methods.sfdl.blocks import Blocks
from sfdl_dask.runtime.tasks import Node, add, few_sums, persist, task


class Spectrum(NamedTuple):
    energies: np.ndarray  # falling, as many as X's rank
    axes: np.ndarray  # (rank, d)


def _checked(energies: np.ndarray, axes: np.ndarray) -> Spectrum:
    if not len(energies):
        raise InputError("The features of every training frame are zero.")
    return Spectrum(energies, axes)


def _gram(blocks: list[Queries]) -> np.ndarray:
    total = gram(blocks[0].frames)
    for block in blocks[1:]:
        total += gram(block.frames)
    return total


def _of_gram(sums: list[np.ndarray]) -> Spectrum:
    return _checked(*directions_of_gram(add(sums)))


def _of_few_frames(blocks: list[Queries]) -> Spectrum:
    return _checked(*directions_of_rows(np.concatenate([block.frames for block in blocks])))


def find_spectrum(blocks: Blocks) -> Node:
    if blocks.bounds[-1] < blocks.n_features:  # the frames are smaller than XᵀX
        spectrum = task("spectrum", _of_few_frames, blocks.nodes)
    else:
        grams = [task("spectrum-sums", _gram, blocks.nodes[group]) for group in blocks.groups]
        spectrum = task("spectrum", _of_gram, few_sums("spectrum-add", grams))
    persist([spectrum])
    return spectrum

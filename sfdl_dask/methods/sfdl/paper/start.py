"""The state before the first iteration: W and each D_p from singular vectors, and A = 0."""

import numpy as np
from scipy.sparse import csr_array

from sfdl_dask.kernels.images import unit_rows
from sfdl_dask.kernels.labelled import Labelled
from sfdl_dask.kernels.ragged import starts_of
from sfdl_dask.methods.sfdl.blocks import ClassBlocks
from sfdl_dask.methods.sfdl.directions import class_directions
from sfdl_dask.methods.sfdl.paper.graph import Codes
from sfdl_dask.methods.sfdl.paper.spectrum import Spectrum
from sfdl_dask.methods.sfdl.paper.state import (
    Projection,
    State,
    dictionary_parts,
    project,
)
from sfdl_dask.runtime.tasks import Node, compute, persist, spread, task


def _first_projection(spectrum: Spectrum, n_components: int, seed: int | None) -> Projection:
    rank = len(spectrum.energies)
    rotated = np.eye(min(n_components, rank), rank, dtype=np.float32)
    if seed is not None:
        random = np.random.default_rng(seed).standard_normal(rotated.T.shape, np.float32)
        rotated = np.ascontiguousarray(np.linalg.qr(random).Q.T)
    return Projection(rotated @ spectrum.axes, rotated)


def start_projection(spectrum: Node, *, n_components: int, seed: int | None) -> Node:
    projection = task("start-W", _first_projection, spectrum, n_components, seed)
    persist([projection])
    return projection


def _first_atoms(bases: list[np.ndarray], classes: slice, seed: int | None) -> np.ndarray:
    atoms = np.concatenate(bases[classes])
    if seed is None:
        return atoms
    return unit_rows(np.random.default_rng([seed, classes.stop]).standard_normal(atoms.shape))


def _no_codes(block: Labelled, n_atoms: int) -> Codes:
    return Codes(block.numbers, csr_array((len(block.numbers), n_atoms), dtype=np.float32))


def start(blocks: ClassBlocks, projection: Node, *, n_atoms: int, seed: int | None) -> State:
    """A class gets no more atoms than its frames' rank. With a seed, they point at random."""
    projected = project(blocks, projection)
    bases = class_directions(blocks, projected, n_atoms)
    counted = task("start-D", starts_of, bases)
    persist([*projected, bases, counted])
    [starts] = compute([counted])
    atoms = [task("start-D", _first_atoms, bases, part, seed) for part in dictionary_parts(starts)]
    codes = [task("start-A", _no_codes, block, starts[-1]) for block in blocks.nodes]
    persist(spread(atoms) + codes)
    return State(0, [], starts, projection, projected, atoms, codes)

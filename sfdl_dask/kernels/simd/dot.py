"""Dot products and updates of short rows, in explicit vectors, for use inside kernels.

LLVM's own vectoriser spends longer entering and leaving a loop of 200 numbers than running it.
These loops have no remainder, because the matrices come from `padded`. Numba does not notice when
this file changes: delete the `__pycache__` beside it after an edit.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sfdl_dask.kernels.jit import ordered_kernel
from sfdl_dask.kernels.simd.vectors import (
    LANES,
    LLVM_VECTOR,
    emit_filled,
    emit_multiply_add,
    emit_shuffle,
    intrinsic,
)


@ordered_kernel
def padded_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """A float32 matrix whose rows are whole vectors and start on cache lines."""
    width = (n_columns + LANES - 1) // LANES * LANES
    flat = np.zeros(n_rows * width + 16, np.float32)
    skip = (64 - np.int64(flat.ctypes.data) % 64) % 64 // 4
    return flat[skip : skip + n_rows * width].reshape(n_rows, width)


def padded(*parts: np.ndarray) -> np.ndarray:
    """The matrices stacked, with columns of zeros added to fill the last vector."""
    n_columns = parts[0].shape[1]
    matrix = padded_zeros(sum(map(len, parts)), n_columns)
    np.concatenate(parts, out=matrix[:, :n_columns])
    return matrix


@contextmanager
def _each_vector(context: Any, builder: Any, *rows: tuple[Any, Any, Any]) -> Iterator[list[Any]]:
    """Loop over rows of equal width, each given as (matrix type, matrix, row number)."""
    starts = []
    for kind, value, row in rows:
        matrix = context.make_array(kind)(context, builder, value)
        width = builder.extract_value(matrix.shape, 1)
        first = builder.gep(matrix.data, [builder.mul(row, width)])
        starts.append(first)
    with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (at, _):
        yield [
            builder.bitcast(builder.gep(start, [at]), LLVM_VECTOR.as_pointer()) for start in starts
        ]


@intrinsic
def dot(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """left[i] · right[j]"""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums = cgutils.alloca_once_value(builder, ir.Constant(LLVM_VECTOR, None))
        with _each_vector(context, builder, (left, *args[:2]), (right, *args[2:])) as pointers:
            one, other = (builder.load(pointer, align=4) for pointer in pointers)
            builder.store(emit_multiply_add(builder, one, other, builder.load(sums)), sums)
        total, lanes = builder.load(sums), LANES
        while lanes := lanes // 2:
            halves = (list(range(lanes)), list(range(lanes, 2 * lanes)))
            total = builder.fadd(*(emit_shuffle(builder, total, half) for half in halves))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(left, types.intp, right, types.intp), generate


@intrinsic
def add_scaled(_: Any, target: Any, i: Any, scale: Any, source: Any, j: Any) -> Any:
    """target[i] += scale * source[j]"""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        scales = emit_filled(builder, args[2])
        with _each_vector(context, builder, (target, *args[:2]), (source, *args[3:])) as (out, row):
            step, old = builder.load(row, align=4), builder.load(out, align=4)
            builder.store(emit_multiply_add(builder, scales, step, old), out, 4)
        return context.get_dummy_value()

    return types.void(target, types.intp, types.float32, source, types.intp), generate

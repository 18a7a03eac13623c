"""Explicit vectors of 32 float32 numbers, for use inside kernels.

A sum held in one stays in registers through a loop, which LLVM's own vectoriser does not manage
for short loops. Numba does not notice when this file changes: delete the `__pycache__` beside it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32
LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic  # its hints miscount arguments


class _Vector(types.Type):
    pass


_VECTOR = _Vector("float32x32")
extending.register_model(_Vector)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, LLVM_VECTOR)
)


def emit_shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


def emit_filled(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(LLVM_VECTOR, None), number, ir.IntType(32)(0))
    return emit_shuffle(builder, first, [0] * LANES)


def emit_multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(addend, builder.fmul(left, right, flags=_FUSED), flags=_FUSED)


def _address(context: Any, builder: Any, kind: Any, matrix: Any, *place: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    first = cgutils.get_item_pointer(context, builder, kind, array, place)
    return builder.bitcast(first, LLVM_VECTOR.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES], of a C-ordered matrix. Bounds are not checked."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, matrix, *args), align=4)

    return _VECTOR(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, vector: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[0], _address(context, builder, matrix, *args[1:]), 4)
        return context.get_dummy_value()

    return types.void(_VECTOR, matrix, types.intp, types.intp), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _VECTOR(types.float32), lambda _, builder, __, args: emit_filled(builder, *args)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    signature = _VECTOR(_VECTOR, _VECTOR, _VECTOR)
    return signature, lambda _, builder, __, args: emit_multiply_add(builder, *args)


@intrinsic
def add_positive(_: Any, total: Any, addend: Any) -> Any:
    """total + np.maximum(addend, 0)"""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        zero = ir.Constant(LLVM_VECTOR, None)
        positive = builder.select(builder.fcmp_ordered(">", args[1], zero), args[1], zero)
        return builder.fadd(args[0], positive)

    return _VECTOR(_VECTOR, _VECTOR), generate


@intrinsic
def halves(_: Any, first: Any, second: Any) -> Any:
    """One number in the first half of the lanes, and another in the second."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = [0] * (LANES // 2) + [LANES] * (LANES // 2)
        mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes)
        return builder.shuffle_vector(*(emit_filled(builder, number) for number in args), mask)

    return _VECTOR(types.float32, types.float32), generate


@intrinsic
def lanes_below(_: Any, vector: Any, limits: Any) -> Any:
    """A bit for each lane of vector < limits, the first lane lowest."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES))

    return types.uint32(_VECTOR, _VECTOR), generate

"""Products of 16-bit integers, of which AVX2 does twice as many a cycle as of float32.

Numba does not notice when this file changes: delete the `__pycache__` of its callers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sfdl_dask.kernels.simd.vectors import emit_multiply_add, emit_shuffle, intrinsic

BLOCK = 64  # values that share a scale
ROWS, COLUMNS = 6, 16  # a tile, whose sums fill twelve of the sixteen registers
_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_HALF = COLUMNS // 2
_SUMS, _FLOATS = ir.VectorType(_INT32, _HALF), ir.VectorType(ir.FloatType(), _HALF)
_PAIRS = ir.VectorType(_INT16, COLUMNS)


def _filled(builder: Any, number: Any) -> Any:
    empty = ir.Constant(ir.VectorType(number.type, _HALF), None)
    return emit_shuffle(builder, builder.insert_element(empty, number, _INT32(0)), [0] * _HALF)


def _pair_products(builder: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring products. LLVM knows this pattern as one instruction."""
    wide = ir.VectorType(_INT32, COLUMNS)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even, odd = (emit_shuffle(builder, products, list(range(i, COLUMNS, 2))) for i in (0, 1))
    return builder.add(even, odd)


@intrinsic
def add_tile(
    _: Any, out: Any, codes: Any, steps: Any, weights: Any, scales: Any, place: Any
) -> Any:
    """Add one block of a quantised product to a tile of `out`. Bounds are not checked.

    With `place` = (row, panel, block), and for r < ROWS and c < COLUMNS:

        out[row + r, panel·COLUMNS + c] += steps[block, row + r] · scales[panel, block, c]
            · Σ_k codes[block, row + r, k] · weights[panel, block, k // 2, c, k % 2]
    """
    kinds = out, codes, steps, weights, scales

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        arrays = {k: context.make_array(kinds[k])(context, builder, args[k]) for k in range(5)}
        row, panel, block = cgutils.unpack_tuple(builder, args[5])
        number = row.type
        rows = [builder.add(row, number(r)) for r in range(ROWS)]

        def at(k: int, kind: Any, *place: Any) -> Any:
            indices = [*place, *[number(0)] * (kinds[k].ndim - len(place))]
            first = cgutils.get_item_pointer(context, builder, kinds[k], arrays[k], indices)
            return builder.bitcast(first, kind.as_pointer())

        zero = ir.Constant(_SUMS, None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in rows]
        pairs, panels = at(1, _INT32, block, row), at(3, _PAIRS, panel, block)
        with cgutils.for_range(builder, builder.extract_value(arrays[3].shape, 2)) as loop:
            left = builder.gep(pairs, [loop.index])
            right = builder.gep(panels, [builder.mul(loop.index, number(2))])
            halves = [builder.load(builder.gep(right, [number(i)]), align=2) for i in (0, 1)]
            for r, totals in enumerate(sums):
                pair = builder.load(builder.gep(left, [number(r * BLOCK // 2)]), align=2)
                repeated = builder.bitcast(_filled(builder, pair), _PAIRS)
                for total, half in zip(totals, halves, strict=True):
                    found = _pair_products(builder, repeated, half)
                    builder.store(builder.add(builder.load(total), found), total)
        for own, totals in zip(rows, sums, strict=True):
            step = _filled(builder, builder.load(at(2, ir.FloatType(), block, own)))
            for c, total in zip((0, _HALF), totals, strict=True):
                scale = builder.load(at(4, _FLOATS, panel, block, number(c)), align=4)
                column = builder.add(builder.mul(panel, number(COLUMNS)), number(c))
                target, found = at(0, _FLOATS, own, column), builder.load(total)
                found = builder.fmul(builder.sitofp(found, _FLOATS), step)
                added = emit_multiply_add(builder, found, scale, builder.load(target, align=4))
                builder.store(added, target, 4)
        return context.get_dummy_value()

    return types.void(*kinds, types.UniTuple(types.intp, 3)), generate


@intrinsic
def store_rounded(_: Any, codes: Any, block: Any, row: Any, values: Any, first: Any) -> Any:
    """codes[block, row] = values[0, first : first + BLOCK] / step, rounded. Returns the step.

    The step is the least with which all of them fit in 16 bits.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def at(kind: Any, value: Any, element: Any, *place: Any) -> Any:
            array = context.make_array(kind)(context, builder, value)
            start = cgutils.get_item_pointer(context, builder, kind, array, place)
            return builder.bitcast(start, ir.VectorType(element, BLOCK).as_pointer())

        def call(name: str, result: Any, *given: Any) -> Any:
            signature = ir.FunctionType(result, [value.type for value in given])
            function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
            return builder.call(function, given)

        single, zero, whole = ir.FloatType(), args[1].type(0), ir.VectorType(_INT32, BLOCK)
        found = builder.load(at(values, args[3], single, zero, args[4]), align=4)
        # Without their signs, floats are ordered as the integers that have the same bits.
        sizes = builder.and_(builder.bitcast(found, whole), whole([0x7FFFFFFF] * BLOCK))
        peak = builder.bitcast(call(f"vector.reduce.smax.v{BLOCK}i32", _INT32, sizes), single)
        step = builder.fadd(builder.fmul(peak, single(1 / 32766)), single(1e-30))
        gain = builder.insert_element(found, builder.fdiv(single(1), step), _INT32(0))
        scaled = builder.fmul(found, emit_shuffle(builder, gain, [0] * BLOCK))
        rounded = builder.fptosi(call(f"rint.v{BLOCK}f32", found.type, scaled), whole)
        for name, bound in (("smin", 32767), ("smax", -32768)):  # which makes packing cheap
            rounded = call(f"{name}.v{BLOCK}i32", whole, rounded, whole([bound] * BLOCK))
        narrow = builder.trunc(rounded, ir.VectorType(_INT16, BLOCK))
        builder.store(narrow, at(codes, args[0], _INT16, args[1], args[2], zero), 2)
        return step

    return types.float32(codes, types.intp, types.intp, values, types.intp), generate

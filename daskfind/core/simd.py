"""A vector of 64 float32 values for Numba kernels, which LLVM maps onto whatever registers the processor has.

Hot loops keep their sums in such vectors instead of in memory, and a comparison gives one word of a bit mask.
Every lane does the same operations in the same order, so a value never depends on its place in the vector.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import models, overload, register_model

intrinsic: Any = typed_intrinsic  # its type hints describe the definition, not the call

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("float32 lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `array[index]` for the first two arguments, unchecked."""
    kind, index = signature.args[:2]
    values = zip(cgutils.unpack_tuple(builder, args[1]), index, strict=True)
    indices = [context.cast(builder, value, its_type, types.intp) for value, its_type in values]
    item = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, args[0]), indices
    )
    return builder.bitcast(item, _VECTOR.as_pointer())


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), args)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 64 values from `array[index]` on. The last axis must be contiguous and long enough."""
    return _lanes(array, index), lambda *code: code[1].load(_pointer(*code), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=4)

    return types.void(array, index, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching what `load` would read into the cache. The index may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_pointer(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 4 * LANES, 64):
            builder.call(function, [builder.gep(start, [_INT(line)]), _INT(0), _INT(2), _INT(1)])

    return types.void(array, index), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), lambda _, builder, __, args: _repeated(builder, *args)


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """The absolute values."""
    return _lanes(vector), lambda _, builder, __, args: _call(builder, "fabs", *args)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""
    return _lanes(a, b, c), lambda _, builder, __, args: _call(builder, "fmuladd", *args)


@intrinsic
def exceeds(_: Any, vector: Any, limit: Any) -> Any:
    """A word whose bit i says whether |vector| > limit in lane i. NaN exceeds nothing."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">", _call(builder, "fabs", args[0]), args[1]), ir.IntType(LANES))

    return types.int64(vector, limit), generate


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The greater of each two lanes; that of `b` where `a` is NaN."""
    return _lanes(a, b), lambda _, builder, __, args: builder.select(builder.fcmp_ordered(">", *args), *args)


@intrinsic
def keep(_: Any, vector: Any, word: Any) -> Any:
    """The lanes whose bit is set in `word`; zero in the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.bitcast(args[1], ir.VectorType(ir.IntType(1), LANES)), args[0], _VECTOR(None))

    return _lanes(vector, types.int64), generate


@intrinsic
def tagged(_: Any, vector: Any, tag: Any) -> Any:
    """Each value with `tag` in place of its lowest nine bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(_INT, LANES)
        rest = builder.and_(builder.bitcast(args[0], words), words([~0x1FF] * LANES))
        return builder.bitcast(builder.or_(rest, _repeated(builder, args[1])), _VECTOR)

    return _lanes(vector, types.int32), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of a word's lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    @overload(symbol)
    def select(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == b == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

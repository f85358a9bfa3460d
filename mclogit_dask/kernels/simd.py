"""Short vectors as a Numba type, with the few operations that the kernels need.

Numba neither vectorises `exp` nor keeps a block of sums in registers, and its loops over 32 classes ran
3 to 8 times slower than these. LLVM lowers the vectors to whatever the processor has.

Arithmetic operators work lane by lane and accept scalars. Comparisons give masks for `where` and `bits`.
Memory is addressed by flat position in a C-contiguous array, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

_CHOSEN = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES, for compiling as if on another processor
_FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16

intrinsic: Any = extending.intrinsic  # whose callers leave out the first argument
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _coerce(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(count, _I32), lanes))


def _whole_or_part(builder: Any, count: Any, vector: Vector) -> Any:
    return builder.if_else(builder.icmp_signed(">=", count, count.type(vector.lanes)))


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Any, array: Any, registers: Any) -> Any:
    """A vector of zeros of the array's dtype, which fills a constant number of registers."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, registers.literal_value * REGISTER_BYTES * 8 // array.dtype.bitwidth)
    return vector(array, registers), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def lanes(typing: Any, vector: Any) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@intrinsic
def load(typing: Any, array: Any, position: Any, count: Any, like: Any) -> Any:
    """The next `count` values, or as many as fit; the lanes beyond them come from `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, start, count, rest = arguments
        address = _address(context, builder, array, data, start, rest.type)
        with _whole_or_part(builder, count, like) as (whole, part):
            with whole:
                full, full_block = builder.load(address, align=1), builder.block
            with part:
                name, mask = f"llvm.masked.load.{_suffix(rest.type)}.p0", _first_lanes(builder, count, like.lanes)
                some, some_block = _call(builder, name, rest.type, address, _I32(1), mask, rest), builder.block
        result = builder.phi(rest.type)
        result.add_incoming(full, full_block)
        result.add_incoming(some, some_block)
        return result

    return (like(array, types.intp, types.intp, like), generate) if array.dtype == like.dtype else None


@intrinsic
def store(typing: Any, array: Any, position: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes, or all of them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, start, count, value = arguments
        address = _address(context, builder, array, data, start, value.type)
        with _whole_or_part(builder, count, vector) as (whole, part):
            with whole:
                builder.store(value, address, align=1)
            with part:
                mask = _first_lanes(builder, count, vector.lanes)
                name = f"llvm.masked.store.{_suffix(value.type)}.p0"
                _call(builder, name, ir.VoidType(), value, address, _I32(1), mask)

    signature = types.void(array, types.intp, types.intp, vector)
    return (signature, generate) if array.dtype == vector.dtype else None


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), generate


def _lanewise(emit: Callable[..., Any], gives_mask: bool = False) -> Any:
    """An intrinsic on two operands, of which one may be a scalar."""

    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_coerce(context, builder, *pair, vector) for pair in pairs))

        return (Vector(types.boolean, vector.lanes) if gives_mask else vector)(a, b), generate

    return operation


def _define(operators: list[Any], operation: Any) -> None:
    def choose(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if isinstance(a, Vector) or isinstance(b, Vector) else None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(choose)


def _arithmetic(name: str) -> Any:
    # "contract" lets LLVM fuse a multiplication and an addition into one instruction.
    return _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))


def _comparison(symbol: str) -> Any:
    return _lanewise(lambda builder, a, b: builder.fcmp_ordered(symbol, a, b), gives_mask=True)


_define([operator.add, operator.iadd], _arithmetic("fadd"))
_define([operator.sub, operator.isub], _arithmetic("fsub"))
_define([operator.mul, operator.imul], _arithmetic("fmul"))
_define([operator.truediv], _arithmetic("fdiv"))
_define([operator.gt], _comparison(">"))
_define([operator.lt], _comparison("<"))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = a if isinstance(a, Vector) else b

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(arguments[0], *(_coerce(context, builder, *pair, vector) for pair in pairs))

    return vector(mask, a, b), generate


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


def _split(builder: Any, value: Any) -> list[Any]:
    half = value.type.count // 2
    picks = (ir.Constant(ir.VectorType(_I32, half), list(range(at, at + half))) for at in (0, half))
    return [builder.shuffle_vector(value, value, pick) for pick in picks]


@intrinsic
def halves(typing: Any, vector: Any) -> Any:
    """The sum of a vector's two halves."""
    half = Vector(vector.dtype, vector.lanes // 2)
    return half(vector), lambda context, builder, signature, arguments: builder.fadd(*_split(builder, *arguments))


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""
    return mask(mask), lambda context, builder, signature, arguments: builder.cttz(*arguments, cgutils.true_bit)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduction(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (value,) = arguments
            while value.type.count > 1:
                value = combine(builder, *_split(builder, value))
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), generate

    return reduction


total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def floor(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        return _call(builder, f"llvm.floor.{_suffix(value.type)}", value.type, value)

    return vector(vector), generate


@intrinsic
def power_of_two(typing: Any, vector: Any) -> Any:
    """2 ** vector, for whole numbers within the dtype's normal range."""
    width = vector.dtype.bitwidth
    mantissa, bias = (23, 127) if width == 32 else (52, 1023)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        # Adding 2 ** mantissa leaves the biased exponent in the low bits, from where it is shifted up.
        biased = builder.fadd(value, _splat(builder, value.type.element(2.0**mantissa + bias), vector.lanes))
        integers = builder.bitcast(biased, ir.VectorType(ir.IntType(width), vector.lanes))
        shift = _splat(builder, ir.IntType(width)(mantissa), vector.lanes)
        return builder.bitcast(builder.shl(integers, shift), value.type)

    return vector(vector), generate


def polynomial(single: list[float], double: list[float]) -> Any:
    """An intrinsic for a polynomial, given its coefficients (highest first) for float32 and for float64."""

    @intrinsic
    def evaluate(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (x,) = arguments
            coefficients = single if vector.dtype.bitwidth == 32 else double
            value, *others = (_splat(builder, x.type.element(c), vector.lanes) for c in coefficients)
            for coefficient in others:
                value = _call(builder, f"llvm.fmuladd.{_suffix(x.type)}", x.type, value, x, coefficient)
            return value

        return vector(vector), generate

    return evaluate

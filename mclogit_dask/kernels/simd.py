"""Short vectors as a Numba type, with the few operations that the kernels need.

Numba neither vectorises `exp` nor keeps a block of sums in registers, and its loops over 32 classes ran
3 to 8 times slower than these. LLVM lowers the vectors to whatever the processor has.

Arithmetic operators work lane by lane and accept scalars. Comparisons give masks for `where` and `bits`.
Memory is addressed by flat position in a C-contiguous array, without bounds checks.

An intrinsic is called while a kernel is compiled, with the Numba types of its arguments. It returns its signature and
a function that emits its LLVM instructions, or None to refuse those types. Kernels leave out the `typing` argument.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, cast

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import models, overload, register_model

_CHOSEN = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES, for compiling as if on another processor
_FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16

intrinsic: Any = extending.intrinsic  # whose callers leave out the first argument
_I32 = ir.IntType(32)

Arguments = tuple[ir.Value, ...]
Definition = tuple[Signature, Callable[..., ir.Value | None]]  # what an intrinsic returns
Intrinsic = Callable[..., Any]  # as kernels call it; Numba finds the type of the result


class Lanes(Protocol):
    """A vector as a kernel sees it, for annotations. Its Numba type is `Vector`."""

    def __add__(self, other: Lanes | float) -> Lanes: ...
    def __sub__(self, other: Lanes | float) -> Lanes: ...
    def __mul__(self, other: Lanes | float) -> Lanes: ...
    def __truediv__(self, other: Lanes | float) -> Lanes: ...
    def __radd__(self, other: float) -> Lanes: ...
    def __rsub__(self, other: float) -> Lanes: ...
    def __rmul__(self, other: float) -> Lanes: ...
    def __rtruediv__(self, other: float) -> Lanes: ...
    def __gt__(self, other: Lanes | float) -> Lanes: ...
    def __lt__(self, other: Lanes | float) -> Lanes: ...


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _the_vector(a: types.Type, b: types.Type) -> Vector:
    """The type of whichever operand is a vector."""
    return cast(Vector, a if isinstance(a, Vector) else b)


def _splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> ir.Value:
    """A vector with the scalar in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _coerce(context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, vector: Vector) -> ir.Value:
    """A value of the Numba type `kind`, which may be a scalar, as a vector."""
    if isinstance(kind, Vector):
        return value
    return _splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(vector: ir.Type) -> str:
    """The type as LLVM spells it in a function's name, such as v16f32."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _first_lanes(builder: ir.IRBuilder, count: ir.Value, lanes: int) -> ir.Value:
    """A mask of the first `count` lanes."""
    numbers = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(count, _I32), lanes))


def _whole_or_part(builder: ir.IRBuilder, count: ir.Value, vector: Vector) -> ir.Value:
    """Two branches: `count` values fill the vector, or they do not."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(vector.lanes)))


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, array: ir.Value, position: ir.Value, vector: ir.Type
) -> ir.Value:
    """A pointer to the vector at a flat position of an array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Context, array: types.Array, registers: types.Type) -> Definition | None:
    """A vector of zeros of the array's dtype, which fills a constant number of registers."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    dtype = cast(types.Float, array.dtype)
    vector = Vector(dtype, registers.literal_value * REGISTER_BYTES * 8 // dtype.bitwidth)
    return vector(array, registers), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def lanes(typing: Context, vector: Vector) -> Definition:
    """How many values the vector holds."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@intrinsic
def load(
    typing: Context, array: types.Array, position: types.Integer, count: types.Integer, like: Vector
) -> Definition | None:
    """The next `count` values, or as many as fit; the lanes beyond them come from `like`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        data, start, count, rest = arguments
        address = _address(context, builder, array, data, start, rest.type)
        with _whole_or_part(builder, count, like) as (whole, part):
            with whole:
                full = builder.load(address, align=1)
                full_block = builder.block
            with part:
                name = f"llvm.masked.load.{_suffix(rest.type)}.p0"
                mask = _first_lanes(builder, count, like.lanes)
                some = _call(builder, name, rest.type, address, _I32(1), mask, rest)
                some_block = builder.block
        result = builder.phi(rest.type)
        result.add_incoming(full, full_block)
        result.add_incoming(some, some_block)
        return result

    return (like(array, types.intp, types.intp, like), generate) if array.dtype == like.dtype else None


@intrinsic
def store(
    typing: Context, array: types.Array, position: types.Integer, count: types.Integer, vector: Vector
) -> Definition | None:
    """Write the first `count` lanes, or all of them."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> None:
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
def prefetch(typing: Context, array: types.Array, position: types.Integer) -> Definition:
    """Ask the processor to bring this position into its cache. It may lie outside the array."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), generate


def _lanewise(emit: Callable[..., ir.Value], gives_mask: bool = False) -> Intrinsic:
    """An intrinsic on two operands, of which one may be a scalar."""

    @intrinsic
    def operation(typing: Context, a: types.Type, b: types.Type) -> Definition:
        vector = _the_vector(a, b)

        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
        ) -> ir.Value:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_coerce(context, builder, *pair, vector) for pair in pairs))

        return (Vector(types.boolean, vector.lanes) if gives_mask else vector)(a, b), generate

    return operation


def _define(operators: list[Callable[..., object]], operation: Intrinsic) -> None:
    """Make Python's operators call `operation` wherever an operand is a vector."""

    def choose(a: types.Type, b: types.Type) -> Callable[..., Lanes] | None:
        def apply(a: Lanes | float, b: Lanes | float) -> Lanes:
            return operation(a, b)

        return apply if isinstance(a, Vector) or isinstance(b, Vector) else None

    for symbol in operators:
        # Not strict, since Numba would otherwise ask for the same annotations on `choose` and `apply`.
        overload(symbol, jit_options={"forceinline": True}, strict=False)(choose)


def _arithmetic(name: str) -> Intrinsic:
    # "contract" lets LLVM fuse a multiplication and an addition into one instruction.
    return _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))


def _comparison(symbol: str) -> Intrinsic:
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
def where(typing: Context, mask: Vector, a: types.Type, b: types.Type) -> Definition:
    """`a` in the lanes of the mask and `b` in the others. One of them may be a scalar."""
    vector = _the_vector(a, b)

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(arguments[0], *(_coerce(context, builder, *pair, vector) for pair in pairs))

    return vector(mask, a, b), generate


@intrinsic
def bits(typing: Context, mask: Vector) -> Definition:
    """A mask as an integer, lane 0 in the lowest bit."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


def _split(builder: ir.IRBuilder, value: ir.Value) -> list[ir.Value]:
    """A vector's lower and upper half."""
    half = value.type.count // 2
    picks = (ir.Constant(ir.VectorType(_I32, half), list(range(at, at + half))) for at in (0, half))
    return [builder.shuffle_vector(value, value, pick) for pick in picks]


@intrinsic
def halves(typing: Context, vector: Vector) -> Definition:
    """The sum of a vector's two halves."""
    half = Vector(vector.dtype, vector.lanes // 2)
    return half(vector), lambda context, builder, signature, arguments: builder.fadd(*_split(builder, *arguments))


@intrinsic
def lowest_bit(typing: Context, mask: types.Integer) -> Definition:
    """The position of the lowest set bit."""
    return mask(mask), lambda context, builder, signature, arguments: builder.cttz(*arguments, cgutils.true_bit)


def _across_lanes(combine: Callable[..., ir.Value]) -> Intrinsic:
    """An intrinsic that reduces a vector to a scalar, by combining its halves again and again."""

    @intrinsic
    def reduction(typing: Context, vector: Vector) -> Definition:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
        ) -> ir.Value:
            (value,) = arguments
            while value.type.count > 1:
                value = combine(builder, *_split(builder, value))
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), generate

    return reduction


total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def floor(typing: Context, vector: Vector) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        (value,) = arguments
        return _call(builder, f"llvm.floor.{_suffix(value.type)}", value.type, value)

    return vector(vector), generate


@intrinsic
def power_of_two(typing: Context, vector: Vector) -> Definition:
    """2 ** vector, for whole numbers within the dtype's normal range."""
    width = vector.dtype.bitwidth
    mantissa = 23 if width == 32 else 52  # bits
    bias = 127 if width == 32 else 1023

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        (value,) = arguments
        # Adding 2 ** mantissa leaves the biased exponent in the low bits, from where it is shifted up.
        biased = builder.fadd(value, _splat(builder, value.type.element(2.0**mantissa + bias), vector.lanes))
        integers = builder.bitcast(biased, ir.VectorType(ir.IntType(width), vector.lanes))
        shift = _splat(builder, ir.IntType(width)(mantissa), vector.lanes)
        return builder.bitcast(builder.shl(integers, shift), value.type)

    return vector(vector), generate


def polynomial(single: list[float], double: list[float]) -> Intrinsic:
    """An intrinsic for a polynomial, given its coefficients (highest first) for float32 and for float64."""

    @intrinsic
    def evaluate(typing: Context, vector: Vector) -> Definition:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
        ) -> ir.Value:
            (x,) = arguments
            coefficients = single if vector.dtype.bitwidth == 32 else double
            value, *others = (_splat(builder, x.type.element(c), vector.lanes) for c in coefficients)
            for coefficient in others:
                value = _call(builder, f"llvm.fmuladd.{_suffix(x.type)}", x.type, value, x, coefficient)
            return value

        return vector(vector), generate

    return evaluate

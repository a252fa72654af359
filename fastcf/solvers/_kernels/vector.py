"""One SIMD register as a Numba type.

Numba's auto-vectoriser will not keep a tile of sums in registers; with this type a kernel says so itself.
Loads and stores take a flat index from the start of an array, which is checked only under `CHECK_BOUNDS`.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from fastcf.solvers._kernels.compiler import CHECK_BOUNDS, inlined

Array = np.ndarray  # C-contiguous, float32 or float64
Vec = Any  # a value of the Numba type `Vector`, which Python never sees

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
REGISTER_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx" in _FEATURES else 128
_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int = 0) -> None:
        self.dtype = dtype
        self.width = width or REGISTER_BITS // dtype.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.width)
        super().__init__(f"Vector({dtype}x{self.width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int, mask: Any = None) -> Any:
    """A pointer to `lanes` items of the first argument, at the flat index in the second."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = arguments[1]
    if CHECK_BOUNDS:
        shape, strides = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))
        last = reduce(
            builder.add, (builder.mul(builder.sub(n, n.type(1)), step) for n, step in zip(shape, strides, strict=True))
        )
        _check_bounds(
            context, builder, index, builder.add(builder.sdiv(last, array.itemsize), index.type(1)), lanes, mask
        )
    item = builder.gep(array.data, [index])
    return builder.bitcast(item, ir.VectorType(context.get_value_type(array_type.dtype), lanes).as_pointer())


def _check_bounds(context: Any, builder: Any, index: Any, size: Any, lanes: int, mask: Any) -> None:
    """Raise IndexError if a lane lies outside the array, unless the mask leaves that lane out."""
    offsets = ir.Constant(ir.VectorType(index.type, lanes), list(range(lanes)))
    positions = builder.add(_broadcast(builder, index, lanes), offsets)
    outside = builder.icmp_unsigned(">=", positions, _broadcast(builder, size, lanes))  # negative ones too
    if mask is not None:
        outside = builder.and_(outside, mask)
    lane_bits = builder.bitcast(outside, ir.IntType(lanes))
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, lane_bits)):
        context.call_conv.return_user_exc(builder, IndexError, ("vector is out of bounds",))


def _convert(builder: Any, value: Any, dtype: Any) -> Any:
    target = ir.VectorType(Vector(dtype).llvm.element, value.type.count)
    if value.type == target:
        return value
    return builder.fpext(value, target) if dtype.bitwidth == 64 else builder.fptrunc(value, target)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, _INT(0))
    return _shuffle(builder, first, first, [0] * lanes)


def _call(builder: Any, name: str, vector: Vector, *arguments: Any, result: Any = None) -> Any:
    function_type = ir.FunctionType(result or vector.llvm, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.width}f{vector.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic
def width(typing: Any, array: Any) -> Any:
    """How many items of this array one register holds."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).width)


@intrinsic(prefer_literal=True)
def pitch(typing: Any, array: Any, axis: Any) -> Any:
    """The stride of an axis, in items."""
    if not isinstance(axis, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stride = builder.extract_value(
            context.make_array(array)(context, builder, arguments[0]).strides, axis.literal_value
        )
        return builder.sdiv(stride, stride.type(array.dtype.bitwidth // 8), flags=["exact"])

    return types.intp(array, axis), generate


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision of `like`."""
    vector = Vector(like.dtype)
    return vector(like, vector.dtype), lambda _, builder, __, args: _broadcast(builder, args[1], vector.width)


@intrinsic
def load_as(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """Load and convert to the precision of `like`."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, vector.width)
        return _convert(builder, builder.load(address, align=4), vector.dtype)

    return vector(array, types.intp, like), generate


@inlined
def load(array: Array, index: int) -> Vec:
    return load_as(array, index, array)


def _masked(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> tuple[Any, ...]:
    """The address, alignment and mask for arguments that start (array, index, first lane, end lane)."""
    lanes = ir.Constant(ir.VectorType(_INT, vector.width), list(range(vector.width)))
    first, end = (_broadcast(builder, bound, vector.width) for bound in arguments[2:4])
    mask = builder.and_(builder.icmp_signed(">=", lanes, first), builder.icmp_signed("<", lanes, end))
    return _address(context, builder, signature, arguments, vector.width, mask), _INT(4), mask


@intrinsic
def load_between_as(typing: Any, array: Any, index: Any, first: Any, end: Any, like: Any) -> Any:
    """Load only the lanes from `first` up to `end`, zero the others, and convert to the precision of `like`."""
    vector = Vector(like.dtype)
    held = Vector(array.dtype, vector.width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _masked(context, builder, signature, arguments, held)
        return _convert(
            builder, _call(builder, "masked.load", held, *operands, ir.Constant(held.llvm, None)), like.dtype
        )

    return vector(array, types.intp, types.int32, types.int32, like), generate


@inlined
def load_between(array: Array, index: int, first: int, end: int) -> Vec:
    return load_between_as(array, index, first, end, array)


@intrinsic
def store_between(typing: Any, array: Any, index: Any, first: Any, end: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = _masked(context, builder, signature, arguments, vector)
        _call(builder, "masked.store", vector, arguments[4], *operands, result=ir.VoidType())

    return types.void(array, types.intp, types.int32, types.int32, vector), generate


@inlined
def load_within(array: Array, index: int, room: int) -> Vec:
    """Load no more than `room` items."""
    return load(array, index) if room >= width(array) else load_between(array, index, 0, room)


@inlined
def store_within(array: Array, index: int, room: int, vector: Vec) -> None:
    """Store no more than `room` items."""
    if room >= width(array):
        store(array, index, vector)
    elif room > 0:
        store_between(array, index, 0, room, vector)


@intrinsic
def load_pairs(typing: Any, array: Any, index: Any, spacing: Any, first: Any, last: Any) -> Any:
    """Fill a register with the pairs of items at ``index + min(n, last) * spacing``, for n from `first` on."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, index, spacing, first, last = arguments
        pieces = []
        for pair in range(vector.width // 2):
            n = builder.add(first, first.type(pair))
            n = builder.select(builder.icmp_signed("<", n, last), n, last)
            at = builder.add(index, builder.mul(n, spacing))
            pieces.append(builder.load(_address(context, builder, signature, (source, at), 2), align=4))
        while len(pieces) > 1:
            halves = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in halves]
        return pieces[0]

    return vector(array, *[types.intp] * 4), generate


def _writer(*, adds: bool) -> Any:
    """Store a vector, or add it to what is there, in the precision of the array."""

    def write(typing: Any, array: Any, index: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = _address(context, builder, signature, arguments, vector.width)
            value = _convert(builder, arguments[2], array.dtype)
            if adds:
                value = builder.fadd(builder.load(address, align=4), value)
            builder.store(value, address, align=4)

        return types.void(array, types.intp, vector), generate

    return intrinsic(write)


store = _writer(adds=False)
add_into = _writer(adds=True)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line into L2. The index may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp), generate


def _lanewise(emit: Callable[..., Any], operands: int) -> Any:
    """An operation on one or two vectors, from ``emit(builder, vector type, *values)``."""

    def typed(*vectors: Any) -> Any:
        return vectors[0](*vectors), lambda _, builder, __, values: emit(builder, vectors[0], *values)

    return intrinsic((lambda typing, a: typed(a)) if operands == 1 else (lambda typing, a, b: typed(a, b)))


def _define_operator(operation: Any, instruction: str) -> None:
    # "contract" fuses multiply-adds and, unlike fastmath, leaves NaN and infinity alone.
    apply = _lanewise(lambda builder, _, a, b: getattr(builder, instruction)(a, b, flags=["contract"]), 2)
    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)


def _permutation(source: Callable[[int], int]) -> Any:
    """Lane i takes lane ``source(i)`` of the two operands laid end to end."""
    return _lanewise(lambda builder, v, a, b: _shuffle(builder, a, b, [source(i) for i in range(v.width)]), 2)


@intrinsic
def sum_lanes(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (count := value.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            value = builder.fadd(*(_shuffle(builder, value, value, half) for half in halves))
        return builder.extract_element(value, _INT(0))

    return vector.dtype(vector), generate


@partial(inlined, reorder_sums=True)
def dot(a: Array, b: Array, zero: Any) -> Any:
    """Of two rows, in the precision of `zero`."""
    total = zero
    for i in range(len(a)):
        total += type(zero)(a[i]) * type(zero)(b[i])
    return total


sqrt = _lanewise(lambda builder, vector, a: _call(builder, "sqrt", vector, a), 1)
magnitude = _lanewise(lambda builder, vector, a: _call(builder, "fabs", vector, a), 1)
smaller = _lanewise(lambda builder, vector, a, b: _call(builder, "minnum", vector, a, b), 2)
evens = _permutation(lambda i: 2 * i)
odds = _permutation(lambda i: 2 * i + 1)

"""SIMD intrinsics for Numba, on float32 memory given by address.

Numba's auto-vectorizer cannot keep a row in registers, so the kernel uses explicit vector
operations, which LLVM lowers to the host's instruction set. A `VectorType` is passed as an
argument, which makes its size a compile-time constant. A float operand applies to every element.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_CPU_FEATURES = config.CPU_FEATURES
if _CPU_FEATURES is None:
    _CPU_FEATURES = binding.get_host_cpu_features().flatten()
_LANE_COUNT = 16 if "+avx512f" in _CPU_FEATURES else 8
CACHE_LINE_BYTES = 64

Pointer = Any

_INT32 = ir.IntType(32)
_FLOAT = ir.FloatType()


class VectorType(types.Type):
    """The Numba type of `size` floats in zero-padded SIMD registers, and its code generation.

    An `offset` counts floats from `address`, which is a pointer or an integer.
    """

    def __init__(self, size: int) -> None:
        super().__init__(f"Vector({size})")
        self.size = size
        self.lane_count = _LANE_COUNT if size > 8 else 8
        self.offsets = range(0, size, self.lane_count)

    @property
    def register_type(self) -> Any:
        return ir.VectorType(_FLOAT, self.lane_count)

    def iter_registers(self) -> Iterator[tuple[int, Any, int]]:
        """Yield the index, the offset and the float count of each register."""
        for index, offset in enumerate(self.offsets):
            yield index, cgutils.intp_t(offset), min(self.lane_count, self.size - offset)

    def emit_load(self, builder: Any, address: Any, offset: Any, count: int) -> Any:
        """Load `count` floats. A partial register is not masked, since masks are slow on AVX2."""
        value = builder.load(_emit_pointer(builder, address, offset, count), align=4)
        lanes = [min(lane, count) for lane in range(self.lane_count)]
        return _emit_shuffle(builder, value, value.type(None), lanes)

    def emit_store(self, builder: Any, address: Any, offset: Any, count: int, value: Any) -> None:
        lanes = _emit_shuffle(builder, value, value, range(count))
        builder.store(lanes, _emit_pointer(builder, address, offset, count), align=4)

    def emit_broadcast(self, builder: Any, scalar: Any) -> Any:
        first_lane = builder.insert_element(self.register_type(None), scalar, _INT32(0))
        return _emit_shuffle(builder, first_lane, first_lane, [0] * self.lane_count)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        registers = ir.ArrayType(vector_type.register_type, len(vector_type.offsets))
        super().__init__(manager, vector_type, registers)


#: The largest vector that leaves 3 of AVX2's 16 registers free.
SEGMENT_TYPE = VectorType(13 * _LANE_COUNT)
#: The result of `compute_dot_products`.
SCORES_TYPE = VectorType(8)


def _emit_call(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    if name not in builder.module.globals:
        signature = ir.FunctionType(return_type, [value.type for value in values])
        ir.Function(builder.module, signature, name)
    return builder.call(builder.module.globals[name], values)


def _emit_pointer(builder: Any, address: Any, offset: Any, float_count: int) -> Any:
    convert = builder.inttoptr if isinstance(address.type, ir.IntType) else builder.bitcast
    pointer = builder.gep(convert(address, _FLOAT.as_pointer()), [offset])
    return builder.bitcast(pointer, ir.VectorType(_FLOAT, float_count).as_pointer())


def _emit_extremum(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _emit_call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def _emit_shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _emit_barrier(builder: Any) -> None:
    """Emit empty assembly code, which LLVM cannot vectorize or reorder with memory accesses."""
    barrier = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(barrier, [], attrs=("convergent", "nounwind"))


def _emit_lane_sums(builder: Any, registers: list[Any]) -> Any:
    """Sum each of 8 registers, starting with the fast shuffles within groups of 4 lanes."""
    lane_count = registers[0].type.count
    groups = range(0, lane_count, 4)

    def add_shuffles(a: Any, b: Any, shuffles: Any) -> Any:
        return reduce(builder.fadd, [_emit_shuffle(builder, a, b, lanes) for lanes in shuffles])

    # The first pattern interleaves single lanes of two registers, and the second pairs of lanes.
    for pattern in (0, lane_count, 1, lane_count + 1), (0, 1, lane_count, lane_count + 1):
        halves = [[group + half + lane for group in groups for lane in pattern] for half in (0, 2)]
        pairs = zip(registers[::2], registers[1::2], strict=True)
        registers = [add_shuffles(a, b, halves) for a, b in pairs]
    first_groups = [*range(4), *range(lane_count, lane_count + 4)]
    shuffles = [[group + lane for lane in first_groups] for group in groups]
    return add_shuffles(registers[0], registers[1], shuffles)


def _define_elementwise(emit: Callable[..., Any]) -> Any:
    """Turn `emit(builder, *registers)` into an intrinsic whose first argument is a vector."""

    def resolve_types(vector_type: VectorType, *other_types: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def get_register(numba_type: Any, value: Any, index: int) -> Any:
                if numba_type == vector_type:
                    return builder.extract_value(value, index)
                scalar = context.cast(builder, value, numba_type, types.float32)
                return vector_type.emit_broadcast(builder, scalar)

            result = values[0]
            for index in range(len(vector_type.offsets)):
                operands = zip(signature.args, values, strict=True)
                registers = [get_register(*operand, index) for operand in operands]
                result = builder.insert_value(result, emit(builder, *registers), index)
            return result

        return vector_type(vector_type, *other_types), generate_code

    # Numba takes the number of arguments from the typing function's signature.
    by_arity: list[Callable[..., Any]] = [
        lambda _, a: resolve_types(a),
        lambda _, a, b: resolve_types(a, b),
        lambda _, a, b, c: resolve_types(a, b, c),
    ]
    return intrinsic(by_arity[emit.__code__.co_argcount - 2])


fma = _define_elementwise(_emit_fma)  # a * b + c
maximum = _define_elementwise(lambda builder, a, b: _emit_extremum(builder, ">", a, b))
minimum = _define_elementwise(lambda builder, a, b: _emit_extremum(builder, "<", a, b))
multiply = _define_elementwise(lambda builder, a, b: builder.fmul(a, b))
subtract = _define_elementwise(lambda builder, a, b: builder.fsub(a, b))


@_define_elementwise
def sigmoid(builder: Any, x: Any) -> Any:
    """Compute 1 / (1 + exp(-x)), with a relative error below 4e-6 for abs(x) <= 40."""
    floats, integers = x.type, ir.VectorType(_INT32, x.type.count)
    power = builder.fmul(x, floats(-1.4426950408889634))  # exp(-x) == 2 ** power
    power = _emit_extremum(
        builder, ">", _emit_extremum(builder, "<", power, floats(60.0)), floats(-60.0)
    )
    # The biased exponent is positive, so truncation rounds down.
    exponent = builder.fptosi(builder.fadd(power, floats(127.5)), integers)
    fraction = builder.fsub(power, builder.sitofp(builder.sub(exponent, integers(127)), floats))
    series = floats(1.3333558e-3)  # the Taylor series of 2 ** fraction
    for coefficient in (9.6181291e-3, 5.5504109e-2, 0.24022651, 0.69314718, 1.0):
        series = _emit_fma(builder, series, fraction, floats(coefficient))
    scale = builder.bitcast(builder.shl(exponent, integers(23)), floats)
    return builder.fdiv(floats(1.0), _emit_fma(builder, series, scale, floats(1.0)))


@intrinsic
def make_zeros(_: Any, type_reference: Any) -> Any:
    vector_type = type_reference.instance_type
    return vector_type(type_reference), lambda context, *_: context.get_constant_null(vector_type)


@intrinsic
def load(_: Any, type_reference: Any, address: Any) -> Any:
    vector_type = type_reference.instance_type

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = context.get_constant_null(vector_type)
        for index, offset, count in vector_type.iter_registers():
            register = vector_type.emit_load(builder, values[1], offset, count)
            vector = builder.insert_value(vector, register, index)
        return vector

    return vector_type(type_reference, address), generate_code


@intrinsic
def store(_: Any, address: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        for index, offset, count in vector.iter_registers():
            register = builder.extract_value(values[1], index)
            vector.emit_store(builder, values[0], offset, count, register)
        return context.get_dummy_value()

    return types.void(address, vector), generate_code


@intrinsic
def accumulate(_: Any, address: Any, vector: Any, scale: Any) -> Any:
    """Add `scale * vector` to memory, one register at a time so that none is spilled."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        scales = vector.emit_broadcast(builder, values[2])
        for index, offset, count in vector.iter_registers():
            old = vector.emit_load(builder, values[0], offset, count)
            new = _emit_fma(builder, builder.extract_value(values[1], index), scales, old)
            vector.emit_store(builder, values[0], offset, count, new)
        return context.get_dummy_value()

    return types.void(address, vector, types.float32), generate_code


@intrinsic
def get_element(_: Any, scores: Any, index: Any) -> Any:
    """Return one float of a `SCORES_TYPE` vector."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.extract_element(builder.extract_value(values[0], 0), values[1])

    return types.float32(scores, types.intp), generate_code


@intrinsic
def compute_dot_products(_: Any, type_reference: Any, address: Any, other_addresses: Any) -> Any:
    """Multiply the vector at `address` by each of a tuple of up to 8 others."""
    vector_type = type_reference.instance_type

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        others = cgutils.unpack_tuple(builder, values[2])
        sums = [vector_type.register_type(None)] * SCORES_TYPE.size
        for _, offset, count in vector_type.iter_registers():
            register = vector_type.emit_load(builder, values[1], offset, count)
            for index, other in enumerate(others):
                other_register = vector_type.emit_load(builder, other, offset, count)
                sums[index] = _emit_fma(builder, register, other_register, sums[index])
            _emit_barrier(builder)  # otherwise LLVM computes one product after the other
        scores = context.get_constant_null(SCORES_TYPE)
        return builder.insert_value(scores, _emit_lane_sums(builder, sums), 0)

    return SCORES_TYPE(type_reference, address, other_addresses), generate_code


@intrinsic
def get_size(_: Any, type_reference: Any) -> Any:
    """Return the number of floats in a vector type."""
    size = type_reference.instance_type.size
    return types.intp(type_reference), lambda context, *_: context.get_constant(types.intp, size)


@intrinsic
def get_last_segment_type(_: Any, type_reference: Any) -> Any:
    """Return the type of the non-empty remainder of a vector after its `SEGMENT_TYPE` parts."""
    last_type = VectorType((type_reference.instance_type.size - 1) % SEGMENT_TYPE.size + 1)
    return types.TypeRef(last_type)(type_reference), lambda context, *_: context.get_dummy_value()


@intrinsic
def prefetch(_: Any, type_reference: Any, address: Any) -> Any:
    """Prefetch the cache lines of a vector for writing."""
    size = type_reference.instance_type.size

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        for offset in [*range(0, size - 1, CACHE_LINE_BYTES // 4), size - 1]:
            pointer = _emit_pointer(builder, values[1], _INT32(offset), 1)
            _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (1, 3, 1)))
        return context.get_dummy_value()

    return types.void(type_reference, address), generate_code


@intrinsic
def get_pointer(_: Any, array: Any) -> Any:
    """Return a C pointer to a contiguous array. Indexing it has no check for negative indices."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate_code


@intrinsic
def advance_pointer(_: Any, pointer: Any, count: Any) -> Any:
    """Return `pointer` advanced by `count` elements."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.gep(values[0], values[1:])

    return pointer(pointer, types.intp), generate_code


@intrinsic
def disable_unrolling(_: Any) -> Any:
    """Prevent LLVM from unrolling or vectorizing the enclosing loop, which has few iterations."""

    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        _emit_barrier(builder)
        return context.get_dummy_value()

    return types.void(), generate_code

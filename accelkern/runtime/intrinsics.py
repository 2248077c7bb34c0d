"""Machine operations that Numba lacks, in portable LLVM IR. Addresses are plain int64 values."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import jit

WORD = ir.IntType(64)
WORDS = types.CPointer(types.int64)
STACK_WORDS = 256

# What an intrinsic's definition returns: a signature and the function that emits its code.
Definition = tuple[Any, Callable[..., Any]]


@intrinsic
def pointer(typing: Any, address: Any, element: Any) -> Definition:
    """pointer(address, np.float32)[i] is the i-th float32 from that address."""
    result = types.CPointer(element.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(types.int64, element), emit


@intrinsic
def address_of(typing: Any, value: Any) -> Definition:
    """The address in a pointer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(values[0], WORD)

    return types.int64(value), emit


def emitter(signature: Any) -> Callable[[Callable], Any]:
    """Makes a function of that signature, for compiled code, from emit(context, builder, *values).

    Unlike with Numba's `intrinsic`, which is for types that vary, the values arrive by name.
    """

    def decorate(emit: Callable) -> Any:
        def cast_and_emit(context: Any, builder: Any, typed: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0], len(signature.args))
            casts = zip(given, typed.args[0], signature.args, strict=True)
            return emit(context, builder, *[context.cast(builder, *each) for each in casts])

        @intrinsic
        def function(typing: Any, *given: Any) -> Definition:
            return signature.return_type(types.StarArgTuple.from_types(given)), cast_and_emit

        return function

    return decorate


def linked_address(name: str, address: int) -> Any:
    """Makes a function that gives this address. The linker fills it in, so code can be cached."""
    symbol = f"accelkern_{name}"
    binding.add_symbol(symbol, address)

    @emitter(types.int64())
    def linked(context: Any, builder: Any) -> Any:
        if symbol not in builder.module.globals:
            ir.GlobalVariable(builder.module, ir.ArrayType(WORD, 0), symbol)
        return builder.ptrtoint(builder.module.globals[symbol], WORD)

    return linked


@emitter(WORDS())
def stack_words(context: Any, builder: Any) -> Any:
    """Room for STACK_WORDS int64 values, uninitialised, until the function returns."""
    with builder.goto_entry_block():
        return builder.alloca(WORD, size=STACK_WORDS)


def stack_buffer(nbytes: int) -> Any:
    """Makes a function like `stack_words` for the address of so many bytes, on a cache line."""

    @emitter(types.int64())
    def buffer(context: Any, builder: Any) -> Any:
        with builder.goto_entry_block():
            words = builder.alloca(WORD, size=nbytes // 8)
        words.align = 64
        return builder.ptrtoint(words, WORD)

    return buffer


@emitter(WORDS(types.int64))
def more_stack_words(context: Any, builder: Any, count: Any) -> Any:
    """Like `stack_words`, for a number that is known at run time. Each call takes new room."""
    return builder.alloca(WORD, size=count)


@emitter(types.int64(WORDS, types.int64))
def atomic_load(context: Any, builder: Any, words: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(words, [index]), "seq_cst", 8)


@emitter(types.int64(WORDS, types.int64, types.int64))
def atomic_add(context: Any, builder: Any, words: Any, index: Any, value: Any) -> Any:
    """Returns what was there before, as `atomic_exchange` does."""
    return builder.atomic_rmw("add", builder.gep(words, [index]), value, "seq_cst")


@emitter(types.int64(WORDS, types.int64, types.int64))
def atomic_exchange(context: Any, builder: Any, words: Any, index: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", builder.gep(words, [index]), value, "seq_cst")


@emitter(types.void())
def pause(context: Any, builder: Any) -> None:
    """Tell the core that this is a spin loop."""
    architecture = builder.module.triple.split("-")[0]
    if architecture == "x86_64":
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif architecture in ("aarch64", "arm64"):
        call(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))


@emitter(types.void(types.int64, *jit.TASK.args))
def call_task(context: Any, builder: Any, task: Any, *values: Any) -> None:
    _call_address(builder, task, ir.VoidType(), values)


@emitter(types.int64(types.int64, *jit.ENTRY.args))
def call_entry(context: Any, builder: Any, entry: Any, *values: Any) -> Any:
    return _call_address(builder, entry, WORD, values)


def c_caller(count: int) -> Any:
    """Makes call(address, *words), for a C function of so many pointers that returns an int."""

    @emitter(types.int64(*[types.int64] * (1 + count)))
    def caller(context: Any, builder: Any, address: Any, *values: Any) -> Any:
        return builder.sext(_call_address(builder, address, ir.IntType(32), values), WORD)

    return caller


def _call_address(builder: Any, address: Any, result: Any, values: tuple) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), values)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Ask for a cache line. Any address will do, mapped or not."""
    line = builder.inttoptr(address, ir.IntType(8).as_pointer())
    to_read, into_all_caches, as_data = map(ir.IntType(32), (0, 3, 1))
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, to_read, into_all_caches, as_data)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of an LLVM intrinsic or a C function."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

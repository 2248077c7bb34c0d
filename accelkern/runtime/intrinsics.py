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


def linked_address(name: str, address: int) -> Any:
    """Makes a function that gives this address. The linker fills it in, so code can be cached."""
    symbol = f"accelkern_{name}"
    binding.add_symbol(symbol, address)

    @intrinsic
    def linked(typing: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if symbol not in builder.module.globals:
                ir.GlobalVariable(builder.module, ir.ArrayType(WORD, 0), symbol)
            return builder.ptrtoint(builder.module.globals[symbol], WORD)

        return types.int64(), emit

    return linked


@intrinsic
def stack_words(typing: Any) -> Definition:
    """Room for STACK_WORDS int64 values, uninitialised, until the function returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(WORD, size=STACK_WORDS)

    return WORDS(), emit


def stack_buffer(nbytes: int) -> Any:
    """Makes a function like `stack_words` that gives the address of this many bytes, on a line."""

    @intrinsic
    def room(typing: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            with builder.goto_entry_block():
                words = builder.alloca(WORD, size=nbytes // 8)
            words.align = 64
            return builder.ptrtoint(words, WORD)

        return types.int64(), emit

    return room


@intrinsic
def more_stack_words(typing: Any, count: Any) -> Definition:
    """Like `stack_words`, for a number that is known at run time. Each call takes new room."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.alloca(WORD, size=values[0])

    return WORDS(types.int64), emit


@intrinsic
def atomic_load(typing: Any, words: Any, index: Any) -> Definition:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.gep(values[0], [values[1]]), "seq_cst", 8)

    return types.int64(WORDS, types.int64), emit


def _atomic_update(operation: str) -> Any:
    @intrinsic
    def update(typing: Any, words: Any, index: Any, value: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            slot = builder.gep(values[0], [values[1]])
            return builder.atomic_rmw(operation, slot, values[2], "seq_cst")

        return types.int64(WORDS, types.int64, types.int64), emit

    return update


# Each takes (words, index, value) and returns what was there before.
atomic_add = _atomic_update("add")
atomic_exchange = _atomic_update("xchg")


@intrinsic
def pause(typing: Any) -> Definition:
    """Tell the core that this is a spin loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        architecture = builder.module.triple.split("-")[0]
        if architecture == "x86_64":
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif architecture in ("aarch64", "arm64"):
            call(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))

    return types.void(), emit


def _emit_call_by_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    result = ir.VoidType() if signature.return_type == types.void else WORD
    kind = ir.FunctionType(result, [value.type for value in values[1:]])
    value = builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])
    return value if result == WORD else None


@intrinsic
def call_task(
    typing: Any, task: Any, arguments: Any, start: Any, stop: Any, chunk: Any
) -> Definition:
    return types.void(types.int64, *jit.TASK.args), _emit_call_by_address


@intrinsic
def call_entry(typing: Any, entry: Any, state: Any, arguments: Any, count: Any) -> Definition:
    return types.int64(types.int64, *jit.ENTRY.args), _emit_call_by_address


def emit_prefetch(builder: Any, address: Any) -> None:
    """Ask for a cache line. Any address will do, mapped or not."""
    line = builder.inttoptr(address, ir.IntType(8).as_pointer())
    to_read, into_all_caches, as_data = map(ir.IntType(32), (0, 3, 1))
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, to_read, into_all_caches, as_data)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of an LLVM intrinsic or a C function."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

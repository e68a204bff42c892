"""What depends on the machine: compiling, threads, and the two instructions that numba has no words for."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Value = TypeVar("Value")

HAS_AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
PERMUTED_SPLITS = 32


def compiled(function: Function) -> Function:
    """Compiles on first use, releases the GIL, and caches beside the source or else in the user's cache folder."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # Neither folder is writable.
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy"))


def thread_count() -> int:
    """The cores that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return int(config.NUMBA_NUM_THREADS)


def map_on_threads(function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """In order, on threads that all simulations share. `function` must not call this again."""
    if len(items) == 1 or thread_count() == 1:
        return map(function, items)
    return _pool(os.getpid()).map(function, items)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, since a fork inherits the pool without its threads."""
    return ThreadPoolExecutor(thread_count(), thread_name_prefix=f"aavalid-{process_id}")


def _count_bits(_: Any, word: Any) -> Any:
    return numba.int64(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def _add_permuted(_: Any, sums: Any, first: Any, tables: Any, table: Any, masks: Any, mask: Any) -> Any:
    """For 32 splits, sums[first + split] += the entry that each 4 bits of masks[mask + split] pick from 16 tables.

    A table of 16 sums fits in two AVX-512 registers, so that one permute does the look-up for 8 splits.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        floats, words = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(ir.IntType(64), 8)
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(floats, [floats, words, floats]), "llvm.x86.avx512.vpermi2var.pd.512"
        )

        def address(argument: int, offset: int, vector: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            position = builder.add(values[argument + 1], ir.IntType(64)(offset))
            return builder.bitcast(builder.gep(array.data, [position]), vector.as_pointer())

        splits = range(0, PERMUTED_SPLITS, 8)
        picks = [builder.load(address(4, split, words), align=8) for split in splits]
        totals = [builder.load(address(0, split, floats), align=8) for split in splits]
        for nibble in range(16):
            low, high = (builder.load(address(2, 16 * nibble + half, floats), align=8) for half in (0, 8))
            for group, pick in enumerate(picks):
                entries = builder.call(permute, [low, builder.lshr(pick, words([4 * nibble] * 8)), high])
                totals[group] = builder.fadd(totals[group], entries)
        for split, total in zip(splits, totals, strict=True):
            builder.store(total, address(0, split, floats), align=8)

    return numba.void(sums, numba.int64, tables, numba.int64, masks, numba.int64), generate


count_bits = intrinsic(_count_bits)
add_permuted = intrinsic(_add_permuted)

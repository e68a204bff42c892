"""What depends on the machine: compiling, threads, and the two instructions that numba has no words for."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from itertools import product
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


def _add_permuted(_: Any, columns: Any, sums: Any, first: Any, stride: Any, tables: Any, masks: Any) -> Any:
    """For 32 splits and a few columns, adds the entry that each 4 bits of a split's mask pick from 16 tables.

    A column's sums start at first + column * stride. A table of 16 entries fits in two AVX-512 registers, so that one
    permute does the look-up for 8 splits.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        integer = ir.IntType(64)
        floats, words = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(integer, 8)
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(floats, [floats, words, floats]), "llvm.x86.avx512.vpermi2var.pd.512"
        )

        def address(argument: int, vector: Any, *offsets: Any) -> Any:
            start = context.make_array(signature.args[argument])(context, builder, values[argument]).data
            return builder.bitcast(builder.gep(start, [reduce(builder.add, offsets)]), vector.as_pointer())

        splits, each_column = range(0, PERMUTED_SPLITS, 8), range(columns.literal_value)
        picks = {split: builder.load(address(5, words, integer(split)), align=8) for split in splits}
        places = {
            (column, split): address(1, floats, values[2], builder.mul(values[3], integer(column)), integer(split))
            for column, split in product(each_column, splits)
        }
        totals = {key: builder.load(place, align=8) for key, place in places.items()}
        for nibble, column in product(range(16), each_column):
            table = 256 * column + 16 * nibble
            low, high = (builder.load(address(4, floats, integer(table + half)), align=8) for half in (0, 8))
            for split, pick in picks.items():
                entries = builder.call(permute, [low, builder.lshr(pick, words([4 * nibble] * 8)), high])
                totals[column, split] = builder.fadd(totals[column, split], entries)
        for key, place in places.items():
            builder.store(totals[key], place, align=8)

    return numba.void(columns, sums, numba.int64, numba.int64, tables, masks), generate


count_bits = intrinsic(_count_bits)
add_permuted = intrinsic(prefer_literal=True)(_add_permuted)

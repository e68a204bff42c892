"""The instructions that numba has no words for. This is the one place that uses its compiler's internals."""

from functools import reduce
from itertools import product
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

HAS_AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
PERMUTED_REPLICATES = 32


def _count_bits(_: Any, word: Any) -> Any:
    return numba.int64(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def _add_permuted(_: Any, group: Any, sums: Any, first: Any, stride: Any, tables: Any, masks: Any) -> Any:
    """For 32 replicates and a group's columns, adds the entry that each 4 bits of a mask pick from 16 tables.

    A column's sums start at first + column * stride. A table of 16 entries fits in two AVX-512 registers, so that one
    permute does the look-up for 8 replicates.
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

        replicates, each_column = range(0, PERMUTED_REPLICATES, 8), range(len(group))
        picks = {replicate: builder.load(address(5, words, integer(replicate)), align=8) for replicate in replicates}
        places = {
            (column, replicate): address(
                1, floats, values[2], builder.mul(values[3], integer(column)), integer(replicate)
            )
            for column, replicate in product(each_column, replicates)
        }
        totals = {key: builder.load(place, align=8) for key, place in places.items()}
        for nibble, column in product(range(16), each_column):
            table = 256 * column + 16 * nibble
            low, high = (builder.load(address(4, floats, integer(table + half)), align=8) for half in (0, 8))
            for replicate, pick in picks.items():
                entries = builder.call(permute, [low, builder.lshr(pick, words([4 * nibble] * 8)), high])
                totals[column, replicate] = builder.fadd(totals[column, replicate], entries)
        for key, place in places.items():
            builder.store(totals[key], place, align=8)

    return numba.void(group, sums, numba.int64, numba.int64, tables, masks), generate


def _add_vectors(_: Any, group: Any, target: Any, place: Any, start: Any, tables: Any, entries: Any) -> Any:
    """Sets target[place] to target[start] plus each of tables[entries], where an item is `len(group)` floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        items, table = (_items(context, builder, signature, values, argument) for argument in (1, 4))
        terms = [builder.gep(table, [entry]) for entry in cgutils.unpack_tuple(builder, values[5])]
        _store_sum(builder, [*terms, builder.gep(items, [values[3]])], builder.gep(items, [values[2]]))

    return numba.void(group, target, numba.int64, numba.int64, tables, entries), generate


def _add_entries(_: Any, group: Any, sums: Any, place: Any, tables: Any, mask: Any, first: Any, end: Any) -> Any:
    """Adds to sums[place] the entry that each of a mask's bytes, from `first` up to `end`, picks from its own table."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        items, table = (_items(context, builder, signature, values, argument) for argument in (1, 3))
        integer, scale = ir.IntType(64), (8 * len(group)).bit_length() - 1
        terms, target = [], builder.gep(items, [values[2]])
        for byte in range(first.literal_value, end.literal_value):
            # One shift brings the byte to where it counts an entry's bytes. From an index, LLVM would make two.
            moved = (
                builder.lshr(values[4], integer(8 * byte - scale)) if byte else builder.shl(values[4], integer(scale))
            )
            start = builder.bitcast(builder.gep(table, [integer(256 * byte)]), cgutils.voidptr_t)
            terms.append(builder.bitcast(builder.gep(start, [builder.and_(moved, integer(255 << scale))]), table.type))
        _store_sum(builder, [*terms, target], target)

    return numba.void(group, sums, numba.int64, tables, numba.uint64, first, end), generate


def _items(context: Any, builder: Any, signature: Any, values: Any, argument: int) -> Any:
    """An array as vectors of the group's length. They are LLVM's own, so they compile for any processor."""
    first = context.make_array(signature.args[argument])(context, builder, values[argument]).data
    return builder.bitcast(first, ir.VectorType(ir.DoubleType(), len(signature.args[0])).as_pointer())


def _store_sum(builder: Any, addresses: list[Any], target: Any) -> None:
    builder.store(reduce(builder.fadd, (builder.load(address, align=8) for address in addresses)), target, 8)


count_bits = intrinsic(_count_bits)
add_permuted = intrinsic(_add_permuted)
add_vectors = intrinsic(_add_vectors)
add_entries = intrinsic(prefer_literal=True)(_add_entries)
